"""Marks for tests that cannot run on every system."""

import sys

import pytest

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, shell scripts or file semantics")
needs_gloo = pytest.mark.skipif(sys.platform == "win32", reason="torch's Windows builds often fail to start gloo")
