"""One table or figure of a paper: python -m emo_ssl.study bsp_net_labels data.root=~/DEAP"""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from importlib import import_module
from pathlib import Path

from emo_ssl import report
from emo_ssl.cli.command import importing, short_errors, user_path
from emo_ssl.cli.launch import data_found
from emo_ssl.errors import UserError
from emo_ssl.fingerprint import digest
from emo_ssl.reporting.wording import check_metrics
from emo_ssl.runner.overrides import quoted
from emo_ssl.runner.studies import dry_run, load_study, run_study, shipped_studies


def parse_arguments() -> Namespace:
    parser = ArgumentParser(
        prog="python -m emo_ssl.study",
        description="Run every experiment of a study, then write its report. The same command resumes.",
        epilog="studies:\n" + "\n".join(f"  {name:31}{load_study(name).title}" for name in shipped_studies()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("study", help="one of those below, or a YAML file of your own")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="for every run, as in emo_ssl.run")
    parser.add_argument("--only", action="append", default=[], metavar="AXIS=LABEL", help="leave out the other labels")
    parser.add_argument("--select", action="append", default=[], metavar="AXIS", help="choose its label on validation")
    parser.add_argument("--dry-run", action="store_true", help="forecast what is left: stages, memory and time")
    parser.add_argument("--config-dir", "-cd", type=user_path, metavar="DIR", help="more configs, as in emo_ssl.run")
    report.add_metrics_option(parser)
    arguments = parser.parse_intermixed_args()
    if folder := arguments.config_dir:
        if not folder.is_dir():
            raise UserError(f"--config-dir {folder} is not a folder. Give the one that holds method/ or data/.")
        arguments.overrides.insert(0, f"hydra.searchpath=[{quoted(f'file://{folder.resolve()}')}]")
    return arguments


def main(arguments: Namespace) -> None:
    study, name = load_study(arguments.study, arguments.select), Path(arguments.study).stem
    check_metrics(arguments.metrics)  # now, and not after days of training
    cells = study.cells(arguments.overrides, arguments.only)
    with data_found([cell.experiment for cell in cells]):
        with importing():
            import_module("emo_ssl.runner.driver")
        identity = digest([cell.experiment.identity for cell in cells])
        folder = cells[0].experiment.output_dir or Path("runs", f"{name}-{identity[:8]}")
        if arguments.dry_run:
            dry_run(cells, folder)
            return
        failures = run_study(name, study, cells, folder)
    if len(failures) < len(cells):
        report.main(
            [str(folder), "--out", str(folder / "report"), "--metrics", ",".join(arguments.metrics)], show_tables=True
        )
    if failures:
        raise UserError("\n".join([f"{len(failures)} of {len(cells)} runs failed.", *failures]))


if __name__ == "__main__":
    with short_errors():
        main(parse_arguments())
