"""What an install would fetch. CI's lowest-versions job runs the tests at the bounds themselves."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.platforms import needs_posix

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("name", "version", "admitted"),
    [("pymatreader", "1.2.1", False), ("submitit", "1.5.3", False), ("torch", "2.11.0", True)],
)
def test_the_ranges(name, version, admitted):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    (requirement,) = (each for each in map(Requirement, listed) if each.name == name)
    assert (version in requirement.specifier) == admitted


@needs_posix
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_shows_its_downloads_and_can_swap_torchs_build(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    pip = tmp_path / ".venv/bin/pip"
    pip.parent.mkdir(parents=True)
    pip.write_text('#!/bin/sh\necho "$@"\n')
    pip.chmod(0o755)

    def pip_calls(build):
        command = ["make", "--silent", "install", "PYTHON=true", f"TORCH_BUILD={build}"]
        said = subprocess.check_output(command, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, text=True)
        return [line for line in said.splitlines() if line.startswith("install")]

    pinned = (ROOT / "constraints.txt").read_text("utf-8").strip()
    first, second = pip_calls("cpu")
    assert first.endswith(f"{pinned}+cpu --index-url https://download.pytorch.org/whl/cpu")
    assert "--editable" in second and "--quiet" not in first + second
    assert pip_calls("") == []
    (swap,) = pip_calls("cu126")
    assert f"{pinned}+cu126" in swap
