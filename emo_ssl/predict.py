"""Score new recordings: python -m emo_ssl.predict MODEL recording.edf --out emotions.csv"""

from argparse import ArgumentParser, Namespace
from io import BytesIO

from emo_ssl.cli.command import short_errors, user_path
from emo_ssl.console import say
from emo_ssl.errors import UserError
from emo_ssl.outputs import Outputs

_SUFFIXES = {"out": (".csv",), "timeline": (".png", ".pdf", ".svg"), "embeddings": (".npy",)}


def parse_arguments() -> Namespace:
    parser = ArgumentParser(prog="python -m emo_ssl.predict", description="Class probabilities over time.")
    parser.add_argument("model", type=user_path, help="a model's folder, or a run's output_dir that holds just one")
    parser.add_argument("recordings", type=user_path, nargs="+", help="one person's files, or a manifest")
    parser.add_argument("--out", type=user_path, required=True, help="the .csv to write, with one row per window")
    parser.add_argument("--timeline", type=user_path, help="also draw the probabilities, as .png, .pdf or .svg")
    parser.add_argument("--embeddings", type=user_path, help="also write (windows, features) as .npy")
    parser.add_argument("--annotations", action="store_true", help="score each annotated stretch as a trial")
    parser.add_argument("--markers", type=user_path, help="a table of the markers at which trials begin")
    parser.add_argument("--montage", help="one of MNE's built-in montages, or a file of positions")
    parser.add_argument("--channels", type=_names, metavar="Fp1,Fp2,...", help="the EEG channels' sites, in order")
    parser.add_argument("--unit", help="V, mV, uV or nV, for files that state none or a wrong one")
    parser.add_argument("--sfreq", type=float, help="Hz, for files that state none or a wrong one")
    parser.add_argument(
        "--baseline", type=user_path, nargs="+", help="resting recordings, for a model trained with one"
    )
    parser.add_argument("--accelerator", choices=["auto", "cpu", "cuda", "mps"], default="auto")
    return parser.parse_intermixed_args()


def _names(text: str) -> list[str]:
    """With or without the brackets of data.channels."""
    return [name.strip() for name in text.strip("[] ").split(",")]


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
    import numpy as np

    from emo_ssl.inference.model import Model
    from emo_ssl.storage import csv_bytes

    model = Model.load(arguments.model, arguments.accelerator)
    prediction = model(
        arguments.recordings,
        baseline=arguments.baseline,
        **{
            name: getattr(arguments, name)
            for name in ("annotations", "markers", "montage", "channels", "unit", "sfreq")
        },
        embeddings=bool(arguments.embeddings),
    )
    files = {"out": csv_bytes(prediction.windows)}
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
    say(f"{len(prediction.windows):,} windows: {arguments.out}")


if __name__ == "__main__":
    with short_errors():
        parsed = parse_arguments()
        check_outputs(parsed)
        predict(parsed)
