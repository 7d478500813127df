import hydra

from emo_ssl.runner.config import compose_experiment


def test_an_experiment_is_composed_inside_a_running_hydra_which_goes_on(tmp_path):
    """As when `run` looks up a paper's figure for W&B, or a user's Hydra program asks for a recipe."""
    (tmp_path / "own.yaml").write_text("answer: 42\n")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert compose_experiment("method=dgcnn").method.name() == "dgcnn"
        assert hydra.compose("own").answer == 42
