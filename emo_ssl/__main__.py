"""emo-ssl run experiment=demo, which is python -m emo_ssl.run experiment=demo"""

import runpy
import sys
from pathlib import Path

from emo_ssl import __version__
from emo_ssl.errors import did_you_mean

COMMANDS = {
    "prepare": "Preprocess a dataset, and check its quality",
    "pretrain": "Train an encoder alone, on one or several datasets, with or without labels",
    "run": "Train and test one experiment, or a sweep",
    "study": "Run every experiment behind a table or figure",
    "report": "Turn finished runs into a page of tables and figures",
    "predict": "Score new recordings with a trained model",
    "calibrate": "Adapt a trained model to one person, from a short recording",
    "live": "Score a Lab Streaming Layer stream, or replay a recording",
    "dashboard": "Save a view in W&B that compares experiments",
}


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in ("-h", "--help"):
        rows = "\n".join(f"  {name:11}{purpose}" for name, purpose in COMMANDS.items())
        print(f"usage: emo-ssl COMMAND [ARGUMENTS]\n\n{rows}\n\nemo-ssl COMMAND --help lists a command's arguments.")
    elif command == "--version":
        print(f"emo_ssl {__version__}")
    elif command in COMMANDS:
        del sys.argv[1]
        if not sys.flags.safe_path:
            sys.path.insert(0, str(Path.cwd()))  # as python -m does, so that a user's own method is found
        runpy.run_module(f"emo_ssl.{command}", run_name="__main__", alter_sys=True)
    else:
        sys.exit(f"Error: There is no command '{command}'. {did_you_mean(command, COMMANDS)}")


if __name__ == "__main__":
    main()
