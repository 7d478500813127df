"""Six folds from the files to the score, as a user types it, beside the first release on the same steps."""

import io
import json
import os
import subprocess
import sys
import tarfile
from contextlib import chdir

from benchmarks.processes import ROOT, scratch, watched
from benchmarks.table import speedup
from emo_ssl.dsp import caps
from tests import layouts

RELEASE = "a98e927"
SIX_FOLDS = "data=manifest protocol=subject_kfold protocol.n_folds=6 preprocessing.window_s=1"
# budget=quick as that release has it.
SAME_STEPS = {
    "gscl": "method.pretrain.max_steps=30 method.finetune.batch_size=64 method.finetune.epochs=15",
    "region_transformer": "",
    "dgcnn": "",
}
SAME_NETWORK = {"gscl": "method.stem_s=null preprocessing.sfreq=null"}


def six_folds():
    with scratch() as folder:
        # By default noise of eegmat's shape: two recordings of a minute from each of 36 people.
        manifest = os.environ.get("BENCH_MANIFEST") or layouts.write_manifest(
            folder / "data", 36, trials=2, seconds=60, electrodes=caps.TEN_TWENTY
        )
        release = _checkout(folder / "release")
        for method, steps in SAME_STEPS.items():
            settings = [f"method={method}", f"data.root={manifest}", *SIX_FOLDS.split()]
            sides = {ROOT: [*settings, *SAME_NETWORK.get(method, "").split()], release: settings}
            for code, given in sides.items():  # compiles the bytecode and numba's functions
                _run(code, *given, "budget=smoke", "folds=[0]", "logger=none")
            (ours, our_work), (theirs, their_work) = (
                _run(code, *given, *steps.split(), "budget=quick") for code, given in sides.items()
            )
            if our_work != their_work:
                raise SystemExit(f"The two runs of {method} differ in their windows or epochs.")
            yield speedup(f"Six folds of {method}, from the files to the score", ours, f"release {RELEASE}", theirs)


def _checkout(folder):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        raise SystemExit(f"This row needs commit {RELEASE}. Run it in a clone with the whole history.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def _run(code, *settings):
    """Its seconds with empty caches, and each fold's windows and epochs."""
    with scratch() as folder, chdir(code):  # python -m takes the package from there
        places = f"cache_dir={folder / 'cache'}", f"output_dir={folder / 'run'}"
        usage = watched([sys.executable, "-m", "emo_ssl.run", *settings, *places])
        folds = json.loads((folder / "run/results.json").read_bytes())["folds"]
        histories = [json.loads(file.read_bytes()) for file in sorted(folder.glob("run/models/*/history.json"))]
    epochs = [{stage: len(rows) for stage, rows in history.items()} for history in histories]
    return usage.seconds, ([fold["labelled_windows"] for fold in folds], epochs)
