import json
from unittest.mock import ANY

import pytest
import wandb

from emo_ssl.dashboard import main
from tests.wandb_server import stand_in

pytestmark = pytest.mark.filterwarnings("ignore:Pydantic V1 style")


@pytest.fixture(autouse=True)
def server(tmp_path):
    with stand_in(tmp_path) as server:
        yield server


def test_the_server_gets_a_view_of_finished_summaries_with_leaky_runs_apart(server, capsys):
    main(["--entity", "lab", "--project", "eeg"])
    main(["--entity", "lab", "--leaky"])
    assert [(view["entityName"], view["projectName"]) for view in server.views] == [("lab", "eeg"), ("lab", "emo_ssl")]
    for view, leaky in zip(server.views, (False, True), strict=True):
        section = json.loads(view["spec"])["section"]
        (runs,) = section["runSets"]
        conditions = {
            (each["key"]["section"], each["key"]["name"].removesuffix(".value"), each["op"], each["value"])
            for each in runs["filters"]["filters"]
        }
        assert conditions == {
            ("config", "leaky", "=", leaky),
            ("run", "jobType", "=", "summary"),
            ("run", "state", "=", "finished"),
        }
        panels = {part["name"]: len(part["panels"]) for part in section["panelBankConfig"]["sections"]}
        assert panels == {"Results": ANY, "Tables": 2, "Figures": 4, "Pretraining": 1, "Classifier": 4}
    assert f"Dashboard: {server.url}/lab/eeg?nw=" in capsys.readouterr().out
    assert not server.unknown


@pytest.mark.parametrize("fault", [401, 503, "hang", "no key"])
def test_a_failure_is_a_short_error(server, monkeypatch, fault):
    monkeypatch.setattr(wandb.Api, "_HTTP_TIMEOUT", 1)
    if fault == "no key":
        monkeypatch.delenv("WANDB_API_KEY")
    else:
        server.fault = fault
    with pytest.raises(SystemExit, match=r"^Error: W&B did not save the dashboard \(.+\). Run wandb login"):
        main(["--entity", "lab"])
    assert not server.views
