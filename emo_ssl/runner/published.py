"""The accuracies that the papers report, each with the command-line settings that reproduce its conditions."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from emo_ssl.evaluation.results import Published, Results
from emo_ssl.runner.config import compose_experiment
from emo_ssl.settings import leaves

_BSP_NET_INPUT = (
    "preprocessing.sfreq=128 preprocessing.band=[4,45] preprocessing.window_s=2 "
    "preprocessing.ica=${budget:true,false,false}"
)
# DEAP valence and arousal, then DREAMER's.
_BSP_NET_PAPER = [
    ("bsp_net", "protocol=loso", 3, (68.2, 69.1, 67.0, 67.9)),
    ("eegnet", f"protocol=loso {_BSP_NET_INPUT}", 3, (60.6, 61.9, 59.5, 60.6)),
    ("dgcnn", f"protocol=loso {_BSP_NET_INPUT}", 3, (61.5, 61.1, 60.8, 61.9)),
    ("dann", f"protocol=loso {_BSP_NET_INPUT}", 3, (63.6, 64.5, 62.4, 63.5)),
    ("bsp_net", "protocol=loso method.training=random_probe", 4, (52.5, 53.1, 51.9, 52.6)),
    ("bsp_net", "protocol=loso method.training=supervised_probe", 4, (61.5, 62.2, 60.7, 61.4)),
    ("bsp_net", "protocol=loso method.training=probe", 4, (65.0, 65.7, 64.1, 64.9)),
    ("bsp_net", "protocol=window_split protocol.per_subject=true", 5, (95.0, 95.4, 95.8, 96.1)),
    ("bsp_net", "protocol=within_subject", 5, (92.5, 93.0, 93.0, 93.5)),
    ("bsp_net", "protocol=loso protocol.transductive=true", 5, (68.6, 69.5, 67.4, 68.2)),
]
# DEAP valence, arousal and quadrant, then SEED.
_GSCL_PAPER = [
    ("label_fraction=1", (94.91, 95.29, 92.78, 95.25)),
    ("label_fraction=0.5", (92.57, 93.13, 88.81, 94.61)),
    ("label_fraction=0.1", (85.28, 84.82, 73.55, 93.64)),
    ("label_fraction=0.01", (69.86, 67.16, 48.46, 92.77)),
    ("label_fraction=1 method.training=scratch", (92.48, 93.41, 89.74, 90.43)),
    ("label_fraction=0.5 method.training=scratch", (89.01, 89.75, 82.77, 86.44)),
    ("label_fraction=0.1 method.training=scratch", (74.72, 77.21, 61.48, 57.98)),
    ("label_fraction=0.01 method.training=scratch", (57.88, 60.11, 35.61, 43.66)),
]
# The papers leave these open, or they change only how often the same test is repeated.
_OPEN = {
    *(f"data.{key}" for key in ("root", "release", "ties")),
    *(f"protocol.{key}" for key in ("seed", "n_folds", "pretrain_folds", "validation_share")),
    "method._target_",  # its name is compared instead, since a class may have moved
    *("min_steps", "warmup_steps", "sharpness", "resist_outliers"),  # of any stage
}
_DECIDING = (
    "data",
    "protocol",
    "method",
    "preprocessing",
    "label_fraction",
    "control",
    "source",
    "encoder",
    "alignment",
)


def all_published() -> Iterator[Published]:
    tasks = [(dataset, target) for dataset in ("deap", "dreamer") for target in ("valence", "arousal")]
    for method, settings, table, percents in _BSP_NET_PAPER:
        for (dataset, target), percent in zip(tasks, percents, strict=True):
            command = f"method={method} data={dataset} {settings}"
            yield Published(method, dataset, target, command, percent, f"the BSP-Net paper, table {table}")
    tasks = [("deap", "valence"), ("deap", "arousal"), ("deap", "quadrant"), ("seed", "emotion")]
    for settings, percents in _GSCL_PAPER:
        for (dataset, target), percent in zip(tasks, percents, strict=True):
            command = f"experiment=gscl_{dataset}_published {settings}"
            yield Published("gscl", dataset, target, command, percent, "the GSCL paper, table 1")
    command = "experiment=hyperbolic_mped_published"
    yield Published("hyperbolic", "mped", "code", command, 39.4, "the hyperbolic paper, section 5.2")


def published_for(results: Results) -> Published | None:
    """The figure for this very method, dataset, target and protocol. An ablation or a control has none."""
    subject = (results.method, results.dataset, results.config.data.get("target"))
    conditions = _conditions(results.config.model_dump())
    for figure in all_published():
        is_candidate = (figure.method, figure.dataset, figure.target) == subject
        # Results of an earlier release lack the keys that were added since.
        if is_candidate and conditions.items() <= _published_conditions(figure, results.budget).items():
            return figure
    return None


@cache
def _published_conditions(figure: Published, budget: str) -> dict[str, Any]:
    overrides = [*figure.settings.split(), f"data.target={figure.target}", f"budget={budget}"]
    return _conditions(compose_experiment(*overrides).config())


def _conditions(config: dict[str, Any]) -> dict[str, Any]:
    deciding = {key: config[key] for key in _DECIDING if key in config}
    deciding["label_unit"] = config["label_unit"] if config["label_fraction"] < 1 else None
    deciding["searched"] = any(config.get("search", {}).get(key) for key in ("space", "variants"))
    return {key: value for key, value in leaves(deciding) if not _OPEN & {key, key.rpartition(".")[2]}}
