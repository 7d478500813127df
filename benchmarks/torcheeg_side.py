"""Runs in TorchEEG's environment: takes one job per line of input, and answers with its seconds."""

import sys
import time
from contextlib import redirect_stdout
from tempfile import mkdtemp

from torch.utils.data import DataLoader
from torcheeg import set_log_level, transforms
from torcheeg.datasets import DEAPDataset, FACEDDataset


def prepare(root, cache, features):
    return DEAPDataset(
        root_path=f"{root}/data_preprocessed_python",
        io_path=f"{mkdtemp(dir=cache)}/new",
        offline_transform=transforms.BandDifferentialEntropy() if features == "de" else None,
        online_transform=transforms.ToTensor(),
        label_transform=transforms.Compose([transforms.Select("valence"), transforms.Binary(5.0)]),
        verbose=False,
    )


def main(clock, root, cache):
    set_log_level("ERROR")
    now, prepared = getattr(time, clock), {}
    for job in map(str.strip, sys.stdin):
        started = now()
        with redirect_stdout(sys.stderr):
            if job == "epoch":
                for _ in DataLoader(prepared["signals"], batch_size=128, shuffle=True):
                    pass
            elif job == "faced":
                FACEDDataset(root_path=f"{root}/Processed_data", io_path=f"{mkdtemp(dir=cache)}/new", verbose=False)
            else:
                prepared[job] = prepare(root, cache, job)
        print(now() - started, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
