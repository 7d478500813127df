"""The choices that the config tree offers, so that a new file is tested without being listed anywhere."""

from importlib.util import find_spec

import pytest

from emo_ssl.runner.config_tree import CONFIG_DIR


def choices(group):
    return sorted(path.stem for path in (CONFIG_DIR / group).glob("*.yaml"))


_LEFT_OUT = {"gscl_seed", "sgmc_seed"}  # the same methods with other values
_LEFT_OUT |= set() if find_spec("braindecode") else {"tsception", "conformer"}
METHODS = [name for name in choices("method") if name not in _LEFT_OUT]
_QUICK = {"gscl", "bsp_net", "region_transformer", "hyperbolic", "de_linear"}


def case(*values, slow=True):
    """Arguments of a test, which `make test` leaves to `make test-slow` if they are `slow`."""
    return pytest.param(*values, marks=[pytest.mark.slow] if slow else [])


def each_method(form="{}", among=METHODS):
    """For a test that trains. The papers' methods and the default baseline stand for all in `make test`."""
    return [case(form.format(name), slow=name not in _QUICK) for name in among]
