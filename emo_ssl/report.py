"""python -m emo_ssl.report runs/ --out report/"""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from emo_ssl.cli.command import importing, short_errors, user_path
from emo_ssl.console import say


def add_metrics_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--metrics",
        type=lambda text: text.replace(",", " ").split(),
        default=[],
        metavar="A,B",
        help="the comparison table's scores, such as accuracy,macro_f1,trial_accuracy",
    )


def main(arguments: Sequence[str] | None = None, *, show_tables: bool = False) -> None:
    parser = ArgumentParser(
        prog="python -m emo_ssl.report", description="Turn finished runs into one HTML page, tables and figures."
    )
    parser.add_argument("runs", nargs="+", type=user_path, metavar="RUNS", help="runs, studies, or folders above them")
    parser.add_argument("--out", type=user_path, default=Path("report"), metavar="DIR", help="default: report/")
    parser.add_argument(
        "--details", type=int, default=12, metavar="N", help="how many runs get figures of their own (default: 12)"
    )
    parser.add_argument("--probes", action="store_true", help="probe every run's embedding for subject and emotion")
    add_metrics_option(parser)
    options = parser.parse_args(arguments)
    if options.details < 0:
        parser.error("--details needs 0 or more")

    with short_errors():
        with importing():  # --help should not wait for matplotlib
            from emo_ssl.reporting.page import PAGE, write_report
            from emo_ssl.runner.published import published_for

        found = write_report(
            options.runs,
            options.out,
            published_for,
            detailed_runs=options.details,
            probe_all=options.probes,
            metrics=options.metrics,
            show_tables=show_tables,
        )
        for folder, reason in found.problems:
            say(f"{folder}: {reason}", style="yellow")
        say(f"Finished runs: {sum(map(bool, found.runs.values()))}\nReport: {options.out / PAGE}")


if __name__ == "__main__":
    main()
