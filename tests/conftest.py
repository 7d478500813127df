import gc
import os
import shutil
from functools import cache
from itertools import count

import omegaconf.base
import pytest
from hypothesis import settings

from emo_ssl.data import building
from emo_ssl.readers import manifest
from emo_ssl.readers.base import Reading
from emo_ssl.runner.config import compose_experiment

os.environ.setdefault("OMP_NUM_THREADS", "1")  # as under make test; launcher=auto then keeps folds in this process
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
omegaconf.base.parse = cache(omegaconf.base.parse)  # thousands of experiments hold the same few interpolations
os.fsync = os.fstat  # no test cuts the power, so none waits for the disk


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from walking, again and again, the million objects that the libraries make."""
    gc.disable()
    collected = yield
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    return collected


@pytest.fixture(scope="session")
def stores_so_far(tmp_path_factory):
    return tmp_path_factory.mktemp("stores")


@pytest.fixture(scope="module")
def opened_so_far():
    return {}


@pytest.fixture
def reused_data(stores_so_far, opened_so_far, monkeypatch):
    """The same store is built, and the same EDF file opened, only once. Stages are never shared, so all tests train."""
    build, open_recording = building._build, manifest.open_recording

    def build_or_copy(selection, preprocessing, folder):
        if not (kept := stores_so_far / folder.name).exists():
            build(selection, preprocessing, kept)
        shutil.copytree(kept, folder)

    def open_or_recall(path, reader, cap, listed):
        reading = [getattr(reader, name) for name in Reading.model_fields]
        if path.suffix != ".edf" or any(reading) or not path.is_file():  # other files would have a say
            return open_recording(path, reader, cap, listed)
        if (key := (path, hash(path.read_bytes()), tuple(cap), tuple(listed))) not in opened_so_far:
            opened_so_far[key] = open_recording(path, reader, cap, listed)
        return opened_so_far[key]

    monkeypatch.setattr(building, "_build", build_or_copy)
    monkeypatch.setattr(manifest, "open_recording", open_or_recall)


@pytest.fixture
def experiment(tmp_path, reused_data):
    """Compose a smoke experiment on a little synthetic EEG. Later overrides win; each gets its own output folder."""
    numbers = count()

    def compose(*overrides):
        defaults = ["budget=smoke", "logger=none", "accelerator=cpu", f"cache_dir={tmp_path / 'cache'}"]
        if not any(override.startswith("data=") for override in overrides):
            defaults += ["data=synthetic", "data.n_subjects=8", "data.n_stimuli=9", "data.seconds=6"]
        return compose_experiment(*defaults, f"output_dir={tmp_path / f'run{next(numbers)}'}", *overrides)

    return compose


@pytest.fixture
def run(experiment):
    """Run such an experiment; returns its results and its output folder."""
    from emo_ssl.runner.driver import run_experiment

    def run_it(*overrides):
        composed = experiment(*overrides)
        return run_experiment(composed), composed.output_folder

    return run_it
