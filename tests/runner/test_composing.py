import shutil

import hydra
import pytest
from omegaconf import OmegaConf

from emo_ssl.runner import config_tree
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.config_tree import compose_config


def test_an_experiment_is_composed_inside_a_running_hydra_which_goes_on(tmp_path):
    """As when `run` looks up a paper's figure for W&B, or a user's Hydra program asks for a recipe."""
    (tmp_path / "own.yaml").write_text("answer: 42\n")
    config_tree._merged.cache_clear()
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert compose_experiment("method=dgcnn").method.name() == "dgcnn"
        assert hydra.compose("own").answer == 42


@pytest.mark.parametrize(
    "typed",
    [
        "method.width=5 method=gscl seeds=[1,2] experiment=gscl_seed",
        "method.pretrain.lr=1 method={pretrain:{lr:2,epochs:3}} method.pretrain.epochs=4",
        "+data@sources.more=seed sources.more.root=SEED data@source=dreamer ~logger ++trainer.min_epochs=2",
    ],
)
def test_values_laid_over_a_shared_merge_give_what_hydra_composes_and_leave_no_trace(typed):
    groups = [each for each in typed.split() if not config_tree._as_value(each)]
    for arguments in (typed.split(), groups):
        with hydra.initialize_config_dir(str(config_tree.CONFIG_DIR), version_base="1.3"):
            expected = hydra.compose("config", arguments)
        assert OmegaConf.to_container(compose_config(*arguments)) == OmegaConf.to_container(expected)


def test_an_edited_file_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(config_tree, "CONFIG_DIR", shutil.copytree(config_tree.CONFIG_DIR, tmp_path / "experiments"))
    assert compose_experiment().label_fraction == 1
    file = config_tree.CONFIG_DIR / "config.yaml"
    file.write_text(file.read_text("utf-8").replace("label_fraction: 1.0", "label_fraction: 0.5"), "utf-8")
    assert compose_experiment().label_fraction == 0.5
