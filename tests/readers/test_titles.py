import pytest

from emo_ssl.runner.config import compose_experiment


@pytest.mark.parametrize(
    ("table", "subjects", "name"),
    [
        ("lab/films.csv", "01 02", "films"),
        ("films 2024/trials.csv", "01 02", "films 2024"),
        ("films/data/Manifest_2.csv", "01 02", "films"),
        ("jane_doe/trials.csv", "01", "manifest"),
        ("lab/AnnaAndBob.csv", "anna bob", "manifest"),
        ("mia/data/trials.csv", "01 02", "manifest"),  # the home folder
        ("Users/tom/trials.csv", "01 02", "manifest"),
    ],
)
def test_runs_are_named_after_the_data_but_never_after_a_person(tmp_path, monkeypatch, table, subjects, name):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "mia"))
    (path := tmp_path / table).parent.mkdir(parents=True)
    path.write_text("file,subject\n" + "".join(f"{n}.edf,{subject}\n" for n, subject in enumerate(subjects.split())))
    monkeypatch.chdir(path.parent)
    assert compose_experiment("data=manifest", f"data.root={path.name}").title == f"gscl_{name}"


def test_a_bids_dataset_is_named_after_its_folder(tmp_path):
    for subject in ("sub-01", "sub-02"):
        (tmp_path / "flicker" / "rawdata" / subject).mkdir(parents=True)
    assert compose_experiment("data=bids", f"data.root={tmp_path}/flicker/rawdata").title == "gscl_flicker"
    assert compose_experiment("data=bids", f"data.root={tmp_path}/absent").title == "gscl_bids"
