"""From files in DEAP's layout to a leave-one-subject-out score with DGCNN: our command beside TorchEEG's program."""

import shutil
from functools import partial

from benchmarks import torcheeg_jobs as torcheeg
from benchmarks.processes import command, scratch
from benchmarks.table import speedup
from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.runner.config import compose_experiment
from tests.layouts import write_deap

SUBJECTS, TRIAL_S = 4, 20  # with trials under 8 s, min_steps would give our epochs more steps than theirs
TRIED_EPOCHS = 10
# TorchEEG's network at its default size. Its hidden layer is fixed, and it has neither dropout nor a penalty.
NETWORK = {"num_layers": 2, "hid_channels": 32}
SAME_NETWORK = (
    *(f"method.network.polynomials={NETWORK['num_layers']}", f"method.network.width={NETWORK['hid_channels']}"),
    *("method.network.hidden=64", "method.network.dropout=0", "method.penalty=0"),
)


def loso():
    with scratch() as folder:
        root, cache = write_deap(folder / "deap", SUBJECTS, TRIAL_S), folder / "cache"
        settings = ("method=dgcnn", "data=deap", f"data.root={root}", "protocol=loso", "accelerator=cpu", *SAME_NETWORK)
        ours = {}
        for state in ("cold", "warm"):
            ours[state] = command("run", *settings, f"cache_dir={cache}", f"output_dir={folder / state}")
            for kept in set(cache.iterdir()) - {cache / "stores"}:  # so that nothing trained is reused
                shutil.rmtree(kept)

        experiment = compose_experiment(*settings)
        fitting, sides = experiment.method.train, _sides(experiment, cache)
        job = {"kind": "own_de", "root": root, "scratch": folder, "network": NETWORK, "sides": sides}
        job |= {"batch_size": fitting.batch_size, "lr": fitting.lr, "epochs": fitting.epochs}
        best = torcheeg.best_storage("own_de") | _best_training(job)
        io_path = torcheeg.new_cache(root)
        theirs = {state: torcheeg.whole_process("loso", **job, **best, io_path=io_path) for state in ours}
    work = f"DGCNN from files to a score, {SUBJECTS} subjects with trials of {TRIAL_S} s, {fitting.epochs} epochs, cold"
    yield speedup(work, ours["cold"].seconds, torcheeg.named(best), theirs["cold"].seconds)
    yield speedup("The same with warm data caches", ours["warm"].seconds, torcheeg.TORCHEEG, theirs["warm"].seconds)


def _sides(experiment, cache):
    """The file of each subject that we test, and that of the one who validates in that fold."""
    store = open_store(experiment.data, experiment.preprocessing, cache)
    files = store.trials["source"]
    splits = experiment.protocol.splits(Dataset.of(experiment.data, store).windows)
    return {files[split.test.trial[0]]: files[split.validation.trial[0]] for split in splits}


def _best_training(job):
    """Tried on a few epochs of one fold. Its features have the same shape, and are quicker to make."""
    short = {"kind": "equal_de", "io_path": torcheeg.new_cache(job["root"]), "io_mode": "pickle", "in_memory": True}
    fold = partial(torcheeg.seconds, "loso", **job | short | {"sides": dict([*job["sides"].items()][:1])})
    fold(epochs=1, loader_workers=0, threads=1)  # prepares and imports
    choices = {"loader_workers": torcheeg.LOADER_WORKERS, "threads": sorted({1, torcheeg.CORES})}
    return {"in_memory": True} | torcheeg.fastest(partial(fold, epochs=TRIED_EPOCHS), **choices)
