"""python -m emo_ssl.prepare data=seed data.root=~/SEED"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from emo_ssl.cli.launch import launch

if TYPE_CHECKING:  # --help should wait for none of the work's imports
    from emo_ssl.data.store import Store
    from emo_ssl.readers.base import Reader
    from emo_ssl.runner.experiment import Experiment


def prepare(experiment: Experiment) -> None:
    """Build the stores that a run of this experiment will use, and describe them."""
    from emo_ssl.data.building import open_store
    from emo_ssl.data.sources import open_together

    preprocessing = experiment.preprocessing
    if experiment.encoder:  # only this needs torch
        from emo_ssl.inference.model import Model
        from emo_ssl.training.transfer import preprocessing_for

        preprocessing = preprocessing_for(Model.load(experiment.encoder, "cpu"), preprocessing)
    if not experiment.encoder_only:
        store = open_store(experiment.data, preprocessing, experiment.cache_dir)
        _describe(experiment.data, store, experiment.output_dir, is_tested=True)
        preprocessing = store.preprocessing  # as in the run, sources take the tested dataset's rate and bands
    for name, store in open_together(experiment.pretrains_on, preprocessing, experiment.cache_dir).items():
        _describe(experiment.pretrains_on[name], store, experiment.output_dir, is_tested=False)


def _describe(reader: Reader, store: Store, output_dir: Path | None, *, is_tested: bool) -> None:
    from emo_ssl.cli.data_figure import data_figure_png
    from emo_ssl.cli.data_summary import file_table, show_contents, show_quality
    from emo_ssl.console import say
    from emo_ssl.data.dataset import Dataset, labels_of, require_classes
    from emo_ssl.data.quality import measure
    from emo_ssl.outputs import Outputs
    from emo_ssl.storage import csv_bytes

    dataset = Dataset.of(reader, store, checked=False, needs_labels=False)
    if (labels := labels_of(reader, store)).no_labels:
        say(f"These data can serve pretraining only. {labels.no_labels}", style="yellow")
    elif is_tested:
        require_classes(labels)
    files, quality = file_table(dataset), measure(store) if len(store.good) else None
    show_contents(reader.title(), dataset, files)
    if quality:
        show_quality(store, quality, reader.row_readings())
    assert store.file is not None
    folder = store.file.parent
    figure, table = ((output_dir or folder.parent) / f"{folder.name}.{kind}" for kind in ("png", "csv"))
    Outputs(figure.parent, "prepare", "output_dir").write(
        {
            figure.name: data_figure_png(reader.title(), dataset, files, quality),
            table.name: csv_bytes(files.reset_index()),
        }
    )
    say(f"Store: {folder}\nTable of files: {table}\nFigure: {figure}")
    dataset.require_trainable()  # refuse what a run would, now that the user can see why


if __name__ == "__main__":
    launch(prepare)
