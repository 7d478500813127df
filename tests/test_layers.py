"""The layers of docs/architecture.md. Their contracts are in pyproject.toml, and cover imports inside functions."""

import subprocess
import sys
from pathlib import Path


def test_imports_point_one_way():
    # In a process of its own, since the linter reconfigures logging.
    command = [sys.executable, "-c", "from importlinter.cli import lint_imports_command as lint; lint(['--no-cache'])"]
    linted = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, encoding="utf-8")
    assert linted.returncode == 0 and " 0 broken" in linted.stdout, linted.stdout + linted.stderr
