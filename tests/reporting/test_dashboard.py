import pytest

from emo_ssl.dashboard import main

pytestmark = pytest.mark.filterwarnings("ignore:Pydantic V1 style")
WORKSPACE = "wandb_workspaces.workspaces.Workspace"


@pytest.fixture
def saved(monkeypatch):
    workspaces = []
    monkeypatch.setattr(f"{WORKSPACE}.save", lambda self: workspaces.append(self))
    monkeypatch.setattr(f"{WORKSPACE}.url", "the address")
    return workspaces


def test_the_command_saves_one_view_and_keeps_leaky_runs_apart(saved, capsys):
    main(["--entity", "lab", "--project", "eeg"])
    main(["--entity", "lab", "--leaky"])
    assert [(each.entity, each.project) for each in saved] == [("lab", "eeg"), ("lab", "emo_ssl")]
    for workspace, leaky in zip(saved, (False, True), strict=True):
        (runs,) = workspace._to_model().spec.section.run_sets  # what the server would get
        (condition,) = runs.filters["filters"]
        assert (condition["key"]["name"].removesuffix(".value"), condition["value"]) == ("leaky", leaky)
    assert "Dashboard: the address" in capsys.readouterr().out


def test_a_refusal_is_a_short_error(monkeypatch):
    def refuse(_):
        raise ValueError("no key")

    monkeypatch.setattr(f"{WORKSPACE}.save", refuse)
    with pytest.raises(SystemExit, match=r"Error: W&B did not save the dashboard \(no key\). Run wandb login"):
        main(["--entity", "lab"])
