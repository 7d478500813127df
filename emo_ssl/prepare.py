"""python -m emo_ssl.prepare data=seed data.root=~/SEED"""

from pathlib import Path

from emo_ssl.cli.launch import launch
from emo_ssl.console import say
from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.quality import measure
from emo_ssl.data.store import Store
from emo_ssl.experiment import Experiment
from emo_ssl.outputs import Outputs
from emo_ssl.readers.base import Reader
from emo_ssl.reporting.data_summary import show_data_summary


def prepare(experiment: Experiment) -> None:
    """Build the stores that a run of this experiment will use, and describe them."""
    preprocessing = experiment.preprocessing
    if experiment.encoder:  # only this needs torch
        from emo_ssl.inference.model import Model
        from emo_ssl.training.inheritance import preprocessing_for

        preprocessing = preprocessing_for(Model.load(experiment.encoder, "cpu"), preprocessing)
    store = open_store(experiment.data, preprocessing, experiment.cache_dir)
    _describe(experiment.data, store, experiment.output_dir)
    if experiment.source is not None:  # as in the run, it takes the tested dataset's rate and bands
        source_store = open_store(experiment.source, store.preprocessing, experiment.cache_dir)
        _describe(experiment.source, source_store, experiment.output_dir)


def _describe(reader: Reader, store: Store, output_dir: Path | None) -> None:
    from emo_ssl.reporting.data_figure import data_figure_png  # --help should not wait for matplotlib

    dataset, quality = Dataset.of(reader, store), measure(store)
    show_data_summary(reader.name(), dataset, quality, reader.row_readings())
    assert store.file is not None
    folder = store.file.parent
    figure = (output_dir or folder.parent) / f"{folder.name}.png"
    Outputs(figure.parent, "prepare", "output_dir").write({figure.name: data_figure_png(reader.name(), store, quality)})
    say(f"Store: {folder}\nFigure: {figure}")


if __name__ == "__main__":
    launch(prepare)
