"""Adapt a model to one person: python -m emo_ssl.calibrate MODEL rest.edf task.edf --out PERSONAL_MODEL"""

from argparse import Namespace

from emo_ssl.cli.command import add_recordings, importing, model_parser, reading_options, short_errors, user_path
from emo_ssl.console import say
from emo_ssl.errors import UserError
from emo_ssl.outputs import Outputs


def parse_arguments() -> Namespace:
    parser = model_parser("calibrate", "Adapt a trained model to one person, from a short recording.")
    add_recordings(parser)
    parser.add_argument("--out", type=user_path, required=True, help="the folder for the personal model")
    labels = parser.add_mutually_exclusive_group()
    labels.add_argument("--labels", nargs="+", default=True, metavar="CLASS", help="each recording's class, in order")
    labels.add_argument("--no-labels", dest="labels", action="store_false", help="keep the shared read-out")
    return parser.parse_intermixed_args()


def calibrate(arguments: Namespace) -> None:
    with importing():
        from emo_ssl.inference.model import CARD, RUN_MODELS, WEIGHTS, Model, models_in

    if models_in(arguments.out, RUN_MODELS):
        raise UserError(
            f"{arguments.out} is a run's folder, and a second model in it would make its name ambiguous. "
            f"Give the personal model a folder of its own, such as --out {arguments.out / 'personal'}."
        )
    outputs = Outputs(arguments.out, "calibrate", "--out")
    outputs.require_free(CARD, WEIGHTS)
    shared = Model.load(arguments.model, arguments.accelerator)
    personal = shared.calibrate(arguments.recordings, labels=arguments.labels, **reading_options(arguments))
    outputs.write(personal.files())
    for note in personal.notes:
        say(f"Note: {note}", style="yellow")
    done = personal.card.calibration
    assert done
    fixed = ["the person's statistics"] * personal.card.adapts + ["the read-out"] * done.labelled
    say(f"Calibrated {' and '.join(fixed)} on {done.seconds:g} s of EEG: {arguments.out}")


if __name__ == "__main__":
    with short_errors():
        calibrate(parse_arguments())
