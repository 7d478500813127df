import os
from itertools import count

import pytest
from hypothesis import settings

from emo_ssl.runner.config import compose_experiment

os.environ.setdefault("OMP_NUM_THREADS", "1")  # as under make test; launcher=auto then keeps folds in this process
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def experiment(tmp_path):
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
