"""launcher=auto: what it makes of a machine, and that its workers change nothing but the wait."""

import os
import re
import sys
from types import SimpleNamespace

import joblib
import pytest
import torch

from emo_ssl import UserError, console
from emo_ssl.console import Advance
from emo_ssl.runner import driver, free_memory, jobs
from emo_ssl.runner.launchers import local
from emo_ssl.runner.launchers.base import Load, Needs, Serial
from emo_ssl.runner.launchers.local import GIB, Auto
from emo_ssl.runner.launchers.workers import Workers
from emo_ssl.runner.progress import following

needs_fork = pytest.mark.skipif(sys.platform != "linux" or torch.cuda.is_available(), reason="workers are not forked")
TINY = Load()
SMALL = Load({"classify": 400}, {"classify": 4e9})  # a second
LAUNCH_BOUND = Load({"classify": 10**5}, {"classify": 1e14}, device_bytes=GIB)
HEAVY = Load({"pretrain": 10**4}, {"pretrain": 1e16}, device_bytes=8 * GIB)


@pytest.fixture
def machine(monkeypatch):
    def equip(cores, gib=256, cards=(), system="linux"):
        """`cards` holds each one's name and free GiB, of 24."""

        def free_bytes(device):
            return GIB * (cards[device.index][1] if device.type == "cuda" else gib)

        monkeypatch.setattr(joblib, "cpu_count", lambda **_: cores)
        monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
        monkeypatch.setattr(free_memory, "free_bytes", free_bytes)
        monkeypatch.setattr(local, "sys", SimpleNamespace(platform=system))
        monkeypatch.setattr(local, "_kind", lambda needs: "cuda" if cards else "cpu")
        monkeypatch.setattr(torch.accelerator, "is_available", lambda: bool(cards))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda card: SimpleNamespace(name=cards[card][0]))
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda card: (cards[card][1] * GIB, 24 * GIB))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return equip


def arranged(load, n_folds):
    return Auto().arranged([load] * n_folds, Needs("auto", 1, None))


@pytest.mark.parametrize(
    ("hardware", "load", "n_folds", "expected"),
    [
        ({"cores": 2}, SMALL, 6, (2, 1, True)),
        ({"cores": 2}, SMALL, 1, None),
        ({"cores": 1}, HEAVY, 6, None),
        ({"cores": 2}, TINY, 2, None),  # over before a worker has started
        ({"cores": 2, "system": "darwin"}, SMALL, 6, None),  # each worker would import torch anew
        ({"cores": 2, "system": "darwin"}, SMALL, 60, (2, 1, False)),
        ({"cores": 16}, SMALL, 4, (4, 1, True)),
        ({"cores": 16}, HEAVY, 4, (4, 4, False)),
        ({"cores": 2}, HEAVY, 3, None),  # the third would leave a core idle
        ({"cores": 16, "gib": 24}, HEAVY, 32, (2, 8, False)),
        ({"cores": 16, "gib": 16}, HEAVY, 32, None),
    ],
)
def test_cores_are_shared_when_that_pays_and_memory_allows(machine, hardware, load, n_folds, expected):
    machine(**hardware)
    chosen = arranged(load, n_folds)
    assert (None if chosen == Serial() else (len(chosen.gpus), chosen.threads, chosen.forks)) == expected


@pytest.mark.parametrize(
    ("cards", "load", "expected"),
    [
        ([("A", 23)], LAUNCH_BOUND, "0000"),
        ([("A", 6)], LAUNCH_BOUND, "00"),
        ([("A", 23)], HEAVY, ""),
        ([("A", 23)], SMALL, ""),
        ([("A", 23), ("A", 23)], HEAVY, "01"),
        ([("A", 23), ("A", 12), ("B", 23), ("A", 23)], HEAVY, "03"),  # one is in use, and one of another model
    ],
)
def test_small_folds_share_a_card_and_large_ones_take_one_each(machine, cards, load, expected):
    machine(16, cards=cards)
    chosen = arranged(load, 12)
    assert "".join(getattr(chosen, "gpus", "")) == expected and not getattr(chosen, "forks", False)


@pytest.fixture
def two_workers(monkeypatch):
    workers = Workers(gpus=(None, None), threads=1, forks=True)
    monkeypatch.setattr(Auto, "arranged", lambda *_: workers)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@needs_fork
def test_folds_that_fail_only_in_workers_run_here_and_give_the_serial_result(run, two_workers, monkeypatch, capsys):
    here, record = os.getpid(), jobs._record

    def fail_elsewhere(fold, classes):
        if fold.index == 1 and os.getpid() != here:
            os._exit(1)
        return record(fold, classes)

    settings = ["method=mlp", "folds=[0,1,2]"]
    monkeypatch.setattr(jobs, "_record", fail_elsewhere)
    _, folder = run(*settings)
    assert "fold 1 failed in its worker (A worker was killed, perhaps for lack of memory)" in capsys.readouterr().out
    _, serial = run(*settings, "launcher=serial", f"cache_dir={folder.parent / 'other'}")
    assert (folder / "predictions.csv").read_bytes() == (serial / "predictions.csv").read_bytes()


@needs_fork
def test_a_fault_of_the_run_itself_ends_it_as_it_would_without_workers(run, two_workers):
    with pytest.raises(UserError, match=r"^Stage classify diverged"):
        run("method=mlp", "method.train.lr=1e30")


@needs_fork
def test_a_run_is_written_as_soon_as_its_own_folds_have_ended(experiment, two_workers):
    first, second = (experiment("method=mlp", "folds=[0,1]", f"seeds={seeds}") for seeds in ("[0]", "[1,2]"))
    outcomes = driver.run_experiments([first, second])
    assert next(outcomes)["metrics"] and not (second.output_folder / "results.json").exists()
    assert len(next(outcomes)["folds"]) == 4 and not list(outcomes)


@needs_fork
def test_a_workers_warning_reaches_the_terminal_once(run, two_workers, monkeypatch, capsys):
    record = jobs._record
    monkeypatch.setattr(jobs, "_record", lambda *given: console.say("Mind this", "yellow") or record(*given))
    run("method=de_linear", "folds=[0,1,2]")
    assert capsys.readouterr().out.count("Mind this") == 1


def test_a_resumed_run_is_arranged_as_the_whole_one_was(run, experiment, monkeypatch):
    asked = []
    monkeypatch.setattr(Auto, "arranged", lambda _, loads, needs: asked.append(len(loads)) or Serial())
    _, folder = run("method=de_linear", "folds=[0,1,2]")
    (folder / ".folds" / "seed0_fold1.json").unlink()
    run("method=de_linear", "folds=[0,1,2]", f"output_dir={folder}")
    assert set(asked) - {0} == {3} and asked.count(3) == 2


def test_the_time_left_follows_the_work_and_ignores_what_was_done_before(monkeypatch, capsys):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: clock.now))
    load = Load({"pretrain": 3 * 10**6, "classify": 10**6})
    folds = [jobs.FoldJob(None, "", 0, index, "", None, load) for index in range(2)]
    with following(folds, "cpu") as progress:
        progress.advance(folds[0], Advance("pretrain", 1, skipped=True))
        clock.now = 600  # for one eighth of all steps, with four eighths to go
        progress.advance(folds[0], Advance("classify", 1))
    assert re.fullmatch(r"All folds: 50%, 40 min left, 0 of 2 done\n", capsys.readouterr().out)
