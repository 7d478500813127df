"""python -m emo_ssl.dashboard --entity my-team --project emo_ssl"""

import os
from argparse import ArgumentParser
from collections.abc import Sequence

from emo_ssl.cli.command import short_errors
from emo_ssl.console import say
from emo_ssl.errors import UserError


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(
        prog="python -m emo_ssl.dashboard", description="Save a view in a W&B project that compares its experiments."
    )
    parser.add_argument("--entity", required=True, help="your W&B user or team")
    parser.add_argument("--project", default="emo_ssl", help="default: emo_ssl")
    parser.add_argument("--leaky", action="store_true", help="show the leaky runs instead of the leak-free ones")
    options = parser.parse_args(arguments)

    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    with short_errors():
        from emo_ssl.reporting.workspace import comparison_workspace  # --help should not wait for wandb

        workspace = comparison_workspace(options.entity, options.project, leaky=options.leaky)
        try:
            workspace.save()
        except Exception as error:  # the client has no common base for login, network and server errors
            raise UserError(
                f"W&B did not save the dashboard ({error}). Run wandb login, and check that "
                f"{options.entity}/{options.project} exists; wandb sync uploads offline runs."
            ) from error
        say(f"Dashboard: {workspace.url}")


if __name__ == "__main__":
    main()
