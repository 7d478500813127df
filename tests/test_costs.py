"""The costs in docs/studies.md follow from the shipped experiments and the step times in docs/performance.md."""

import re
from pathlib import Path

import pytest

from emo_ssl.runner.config import compose_experiment
from tests.designs import RATE, design

DOCS = Path(__file__).parents[1] / "docs"
SECONDS = {"ms": 1e-3, "s": 1, "minutes": 60, "hours": 3600}
DEAP = {"subjects": 32, "stimuli": 40, "seconds": 60, "classes": 2, "rated": True}
SEED = {"subjects": 15, "stimuli": 15, "seconds": 226, "classes": 3}
MPED = {"subjects": 23, "stimuli": 28, "seconds": 12, "classes": 7}  # its steps count pairs of subjects, not seconds


def row(page, start):
    (line,) = re.findall(rf"^\| {re.escape(start)}.*", (DOCS / page).read_text("utf-8"), re.MULTILINE)
    return line.strip("| ").split(" | ")


def seconds(text):
    value, unit = text.split()
    return float(value) * SECONDS[unit]


def measured(work):
    return seconds(row("performance.md", work)[1])


def gscl_step_on_seed():
    network_on_deap = measured("GSCL pretraining step, DEAP") - measured("DTW for a batch, DEAP")
    return 6.5 * network_on_deap + measured("DTW for a batch, SEED")


def steps_of(experiment, shape):
    """Of the first stage in the first fold."""
    windows = design(**shape)
    window_rows = RATE * experiment.preprocessing.window_s
    windows = windows[(windows.start < RATE * shape["seconds"]) & (windows.start % window_rows == 0)]
    windows.store.trials["standard_test"] = windows.store.trials["number"] > 9  # SEED's
    stage = experiment.method.stages()[0]
    return len(stage.loaders(experiment.protocol.splits(windows)[0])[0]) * stage.settings.epochs


@pytest.mark.parametrize(
    ("name", "shape", "step_s"),
    [
        ("gscl_deap", DEAP, lambda: measured("GSCL pretraining step, DEAP")),
        ("gscl_seed", SEED, gscl_step_on_seed),
        ("bsp_net_deap", DEAP, lambda: 128 / 8 * measured("BSP-Net pretraining step, 8 x")),
        ("hyperbolic_mped", MPED, lambda: measured("Hyperbolic pretraining step")),
        ("region_transformer_seed", SEED, lambda: measured("Region CNN-Transformer step")),
    ],
)
def test_a_cost_is_the_samplers_steps_times_the_measured_step(name, shape, step_s):
    _, _, steps, step, total = row("studies.md", f"`{name}` |")
    n_steps = steps_of(compose_experiment(f"experiment={name}"), shape)
    assert int(re.sub(r"\D", "", steps)) == n_steps
    assert seconds(step) == pytest.approx(step_s(), rel=0.01)
    assert seconds(total) == pytest.approx(n_steps * step_s(), rel=0.03)
