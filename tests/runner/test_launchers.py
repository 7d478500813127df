import json
import os
import re
import shutil
import signal
import subprocess
import time
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock

from emo_ssl import UserError
from emo_ssl.runner import jobs
from emo_ssl.runner.driver import run_experiments
from emo_ssl.runner.jobs import waves_of
from emo_ssl.runner.launchers import local, slurm
from emo_ssl.runner.launchers.base import Needs
from emo_ssl.runner.launchers.local import Local
from emo_ssl.runner.launchers.slurm import Slurm
from emo_ssl.runner.launchers.workers import Workers
from tests.commands import python
from tests.platforms import needs_posix

SHARED_PRETRAINING = ["method=simclr", "protocol=loso", "protocol.pretrain_folds=2", "folds=[0,1,7]"]
FAKE_SLURM = Slurm(executor="local")


def outcomes_of(launcher, folder, *actions):
    class Chore(str):  # local, so that a worker needs neither this module nor torch, and starts at once
        def __call__(self):
            if self == "refuse":
                raise UserError("Too large. Lower it.")
            if self == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if self == "crash":
                raise KeyError("bug")
            return str(self)

    return dict(launcher.train(map(Chore, actions), Needs("cpu", 1, folder)))


@pytest.fixture(autouse=True)
def workers_like_this_process(monkeypatch, request):
    monkeypatch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))  # threads change the rounding
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    monkeypatch.setattr(slurm, "ASK_SLURM_EVERY_S", 0.1)


def written(folder):
    results = json.loads((folder / "results.json").read_bytes())
    files = [folder / "predictions.csv", *sorted(folder.glob("models/*/*"))]
    return results | {"config": None}, [(path.relative_to(folder), path.read_bytes()) for path in files]


def test_local_workers_write_what_a_serial_run_does_and_train_each_stage_once(run, experiment, tmp_path):
    _, serial = run(*SHARED_PRETRAINING, f"cache_dir={tmp_path / 'serial'}")
    changes = ["seeds=[0]", "method.finetune.lr=1e30"]
    spread = [experiment(*SHARED_PRETRAINING, "launcher=local", "launcher.workers=2", change) for change in changes]
    _, failure = run_experiments(spread)
    assert written(spread[0].output_folder) == written(serial)
    assert isinstance(failure, UserError) and str(failure).startswith("Stage classify diverged")
    logs = "".join(path.read_text() for path in tmp_path.glob("cache/jobs/*/*.log"))
    assert (logs.count("pretrain: "), logs.count("pretrain: already trained")) == (6, 4) and "Waiting" not in logs


@pytest.mark.slow
@needs_posix
def test_a_submitted_run_writes_what_a_serial_one_does_and_the_submitter_opens_no_data(run, monkeypatch, tmp_path):
    settings = ["method=de_linear", "folds=[0]", "+search.space.method.c=[0.01,1]"]
    _, serial = run(*settings)
    monkeypatch.delattr(jobs, "Selector")
    for folder in ("stages", "trials"):
        shutil.rmtree(tmp_path / "cache" / folder)
    assert written(run(*settings, "launcher=slurm", "launcher.executor=local")[1]) == written(serial)


def test_where_a_run_happens_is_no_part_of_its_identity(experiment):
    places = [
        "launcher=auto",
        "launcher=serial",
        "launcher=local",
        "launcher=slurm",
        "compile=true",
        "data_on_device=false",
    ]
    assert len({experiment(place).identity for place in places}) == 1
    assert experiment("devices=2").identity != experiment().identity


def test_folds_that_share_a_pretraining_wait_for_the_first_of_them():
    folds = [jobs.FoldJob(None, "", 0, index, "", stage) for index, stage in enumerate(["a", "a", None, "b", None])]
    assert [[job.index for job in wave] for wave in waves_of(folds)] == [[0, 2, 3, 4], [1]]


def test_a_fold_refuses_to_run_on_code_that_changed_while_it_waited(experiment, monkeypatch):
    job = jobs.Run(experiment("method=de_linear"))().jobs[0]
    monkeypatch.setattr(jobs, "code_digest", lambda *_: "edited")
    jobs.open_run.cache_clear()  # as in the worker that starts later
    with pytest.raises(UserError, match="changed after this run was started"):
        job()


@needs_posix
def test_a_submitted_job_that_fails_in_any_way_gives_a_short_error_and_spares_the_others(tmp_path):
    outcomes = outcomes_of(FAKE_SLURM, tmp_path, "refuse", "die", "crash", "work")
    assert outcomes.pop("work") == "work" and all(isinstance(error, UserError) for error in outcomes.values())
    assert str(outcomes["refuse"]) == "Too large. Lower it."
    assert "cancelled or killed" in str(outcomes["die"]) and "KeyError: 'bug'" in str(outcomes["crash"])


@needs_posix
def test_a_job_inherits_where_the_cluster_is_but_not_the_job_that_submits_it(monkeypatch, tmp_path):
    monkeypatch.setenv("SLURM_CONF", "theirs.conf")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "1")
    inherited = [lambda: [name for name in os.environ if name.startswith("SLURM_")]]
    assert [names for _, names in FAKE_SLURM.train(inherited, Needs("cpu", 1, tmp_path))] == [["SLURM_CONF"]]


@needs_posix
@pytest.mark.parametrize("forks", [False, True])
def test_a_worker_that_fails_in_any_way_gives_a_short_error_and_spares_the_others(tmp_path, forks):
    workers = Workers(gpus=(None, None), threads=1, forks=forks)
    outcomes = outcomes_of(workers, tmp_path, "refuse", "die", "crash", "work")
    assert outcomes["work"] == "work" and str(outcomes["refuse"]) == "Too large. Lower it."
    assert re.search(r"killed.*launcher\.workers \(now 2\)", str(outcomes["die"]))
    assert "KeyError: 'bug'" in str(outcomes["crash"]) and "Traceback" in (tmp_path / "crash.log").read_text()


@needs_posix
def test_a_worker_takes_no_job_that_its_failure_made_unwanted(tmp_path):
    class Refusal(str):
        def __call__(self):
            raise UserError("Too large.")

    failed = []
    needs = Needs("cpu", 1, tmp_path, is_wanted=lambda job: not failed)
    for job, _ in Workers(gpus=(None,), threads=1, forks=True).train(map(Refusal, "ab"), needs):
        failed.append(job)
    assert failed == ["a"]


@needs_posix
def test_jobs_that_no_worker_is_left_for_fail_too(tmp_path):
    outcomes = outcomes_of(Workers(gpus=(None,), threads=1, forks=True), tmp_path, "die", "work")
    assert ["killed" in str(outcome) for outcome in outcomes.values()] == [True, True]


def test_a_worker_of_a_pool_starts_none_of_its_own(monkeypatch, tmp_path):
    monkeypatch.setattr(local, "current_process", lambda: SimpleNamespace(daemon=True))
    assert outcomes_of(Local(workers=2), tmp_path, "a", "b") == {"a": "a", "b": "b"}
    assert not list(tmp_path.glob("*.log"))


def test_each_local_worker_gets_its_own_gpus(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 5)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,6,3,2,0")
    assert local._gpu_groups(1) == ["7", "6", "3", "2", "0"]

    def meet():  # both workers must be at it, or one could take both jobs
        (tmp_path / f"{os.getpid()}.here").touch()
        for _ in range(6000):
            time.sleep(0.01 * (len(list(tmp_path.glob("*.here"))) < 2))
        return os.environ["CUDA_VISIBLE_DEVICES"]

    assert {gpus for _, gpus in Local().train([meet, meet], Needs("cuda", 2, tmp_path))} == {"7,6", "3,2"}


@needs_posix
@pytest.mark.parametrize(
    ("accelerator", "offered", "gres"),
    [("auto", "gpu:a100:4", "gpu:a100:2"), ("auto", "(null)", None), ("cuda", "", "gpu:a100:2"), ("cpu", "gpu", None)],
)
def test_slurm_is_asked_for_what_the_settings_say(experiment, monkeypatch, tmp_path, accelerator, offered, gres):
    typed = ["launcher.gpu_type=a100", "launcher.hours=1.5", "launcher.memory_gb=8", "+launcher.sbatch.qos=long"]
    launcher, needs = experiment("launcher=slurm", *typed).launcher, Needs(accelerator, 2, tmp_path)
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=offered))
    script = launcher._executor(needs, "big", launcher._n_gpus(needs))._make_submission_file_text("true", "")
    options = dict(line[len("#SBATCH --") :].split("=") for line in script.splitlines() if line.startswith("#SBATCH"))
    expected = {"partition": "big", "time": "90", "mem": "8192M", "qos": "long", "gres": gres, "wckey": None}
    assert {name: options.get(name) for name in expected} == expected


@needs_posix
@pytest.mark.parametrize(
    ("settings", "seen"),
    [
        ({}, {"ACCOUNT", "PARTITION", "QOS"}),
        ({"partition": "big"}, {"ACCOUNT", "QOS"}),
        ({"account": "mine", "sbatch": {"qos": "long"}}, {"PARTITION"}),
    ],
)
def test_sbatch_sees_the_shells_choices_unless_they_would_overrule_a_setting(monkeypatch, tmp_path, settings, seen):
    for name in ("ACCOUNT", "PARTITION", "QOS", "TIMELIMIT", "ARRAY_INX"):
        monkeypatch.setenv(f"SBATCH_{name}", "shell")
    for command in ("sbatch", "srun"):
        (tmp_path / command).write_text(f"#!/bin/sh\nenv > '{tmp_path}/environment'\necho full >&2\nexit 1\n")
        (tmp_path / command).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(UserError, match="Slurm refused the job: full"):
        outcomes_of(Slurm(**settings), tmp_path / "logs", "work")
    assert set(re.findall(r"^SBATCH_(\w+)=shell", (tmp_path / "environment").read_text(), re.MULTILINE)) == seen


def test_gpus_are_looked_for_in_the_shells_partition(monkeypatch, tmp_path):
    monkeypatch.setenv("SBATCH_PARTITION", "plain")
    monkeypatch.setattr(slurm, "_ask", lambda *words: "(null)" if "--partition=plain" in words else "gpu:4")
    needs = Needs("auto", 1, tmp_path)
    assert (Slurm()._n_gpus(needs), Slurm(partition="big")._n_gpus(needs)) == (0, 1)


# Each job holds a lock, which the system frees when its worker ends.
PARENT = """
import os, time
from pathlib import Path
from threading import Thread
from filelock import FileLock, Timeout
from emo_ssl.runner.launchers.base import Needs
from emo_ssl.runner.launchers.local import Local

class Nap(str):
    def __call__(self):
        with FileLock(f"{self}.lock"):
            Path(f"{self}.asleep").touch()
            time.sleep(60)

def die_once_both_are_asleep():
    while len(list(Path().glob("*.asleep"))) < 2:
        time.sleep(0.05)
    try:
        FileLock("a.lock").acquire(timeout=0)
    except Timeout:
        os._exit(9)  # as abrupt as a kill

Thread(target=die_once_both_are_asleep, daemon=True).start()
list(Local(workers=2).train(map(Nap, "ab"), Needs("cpu", 1, Path("logs"))))
"""


@pytest.mark.slow
def test_local_workers_end_when_their_parent_is_killed(tmp_path):
    assert python("-c", PARENT, cwd=tmp_path).returncode == 9
    for name in "ab":
        with FileLock(tmp_path / f"{name}.lock", timeout=20):
            pass
