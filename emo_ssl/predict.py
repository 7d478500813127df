"""Score new recordings: python -m emo_ssl.predict MODEL recording.edf --out emotions.csv"""

from argparse import Namespace
from io import BytesIO

from emo_ssl.cli.command import add_recordings, importing, model_parser, reading_options, short_errors, user_path
from emo_ssl.console import say
from emo_ssl.errors import UserError
from emo_ssl.outputs import Outputs

_SUFFIXES = {"out": (".csv",), "timeline": (".png", ".pdf", ".svg"), "embeddings": (".npy",)}


def parse_arguments() -> Namespace:
    parser = model_parser("predict", "Class probabilities over time.")
    add_recordings(parser)
    parser.add_argument("--out", type=user_path, help="a .csv to write, with one row per window")
    parser.add_argument("--timeline", type=user_path, help="draw the probabilities, as .png, .pdf or .svg")
    parser.add_argument("--embeddings", type=user_path, help="write (windows, features) as .npy")
    return parser.parse_intermixed_args()


def check_outputs(arguments: Namespace) -> None:
    for option, suffixes in _SUFFIXES.items():
        if (output := getattr(arguments, option)) is None:
            continue
        if output.suffix.lower() not in suffixes:
            raise UserError(f"--{option} {output} must end in {' or '.join(suffixes)}.")
        if output.resolve() in [path.resolve() for path in (*arguments.recordings, *(arguments.baseline or ()))]:
            raise UserError(f"--{option} {output} would overwrite an input. Choose another name.")
        _outputs(arguments, option).require_free(output.name)


def _outputs(arguments: Namespace, option: str) -> Outputs:
    return Outputs(getattr(arguments, option).parent, "predict", f"--{option}")


def predict(arguments: Namespace) -> None:
    with importing():
        import numpy as np

        from emo_ssl.inference.model import Model
        from emo_ssl.storage import csv_bytes

    model = Model.load(arguments.model, arguments.accelerator)
    if arguments.timeline:
        model.card.require_classes()
    prediction = model(arguments.recordings, **reading_options(arguments), embeddings=bool(arguments.embeddings))
    files = {"out": csv_bytes(prediction.windows)} if arguments.out else {}
    if prediction.embeddings is not None:
        np.save(array := BytesIO(), prediction.embeddings)
        files["embeddings"] = array.getvalue()
    if arguments.timeline:
        from emo_ssl.reporting.model_figures import timeline

        kind = arguments.timeline.suffix[1:].lower()
        files["timeline"] = timeline(prediction.windows, model.card.classes, model.card.preprocessing.window_s, kind)
    for option, content in files.items():
        _outputs(arguments, option).write({getattr(arguments, option).name: content})
    say(prediction.summary.to_string(index=False, float_format="{:.3f}".format, formatters={"seconds": "{:g}".format}))
    for note in prediction.notes:
        say(f"Note: {note}", style="yellow")
    say(f"{len(prediction.windows):,} windows: {arguments.out or 'add --out FILE.csv to keep them'}")


if __name__ == "__main__":
    with short_errors():
        parsed = parse_arguments()
        check_outputs(parsed)
        predict(parsed)
