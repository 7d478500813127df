"""A small study in which people differ more than their states do, and models of it that several tests share."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from emo_ssl import Model, compose_experiment, run_experiment
from tests import layouts

CAP, RATE = layouts.TEN_TWENTY[4:14], 128
AS_ARRAYS = {"electrodes": CAP, "sfreq": RATE}
_FOLDER = TemporaryDirectory()


def eeg(person, happy, seconds, take=0, rate=RATE):
    """Each person has their own gain at each electrode. When they are happy, the first three are larger."""
    gains = np.exp(np.random.default_rng(person).normal(0, 0.4, (len(CAP), 1)))
    gains[:3] *= 1.6 if happy else 1
    return 10 * gains * np.random.default_rng([person, happy, take]).normal(size=(len(CAP), round(seconds * rate)))


@cache
def manifest():
    """Six people, with six trials of 8 s. The odd ones are happy."""

    def signal(slot):
        return eeg(slot.subject, slot.trial % 2, 8, slot.trial)

    return layouts.write_manifest(Path(_FOLDER.name), 6, 8, trials=6, electrodes=CAP, signal=signal)


@cache
def trained(overrides=""):
    """The output folder."""
    settings = f"method=de_linear data=manifest protocol=train_all budget=smoke logger=none accelerator=cpu {overrides}"
    experiment = compose_experiment(*settings.split(), f"data.root={manifest()}", f"cache_dir={_FOLDER.name}/cache")
    experiment = experiment.model_copy(update={"output_dir": Path(_FOLDER.name, experiment.folder_name)})
    run_experiment(experiment)
    return experiment.output_folder


def model(overrides=""):
    return Model.load(trained(overrides))
