"""The choices that the config tree offers, so that a new file is tested without being listed anywhere."""

from importlib.util import find_spec

from emo_ssl.runner.config_tree import CONFIG_DIR


def choices(group):
    return sorted(path.stem for path in (CONFIG_DIR / group).glob("*.yaml"))


_LEFT_OUT = {"gscl_seed", "sgmc_seed"}  # the same methods with other values
_LEFT_OUT |= set() if find_spec("braindecode") else {"tsception", "conformer"}
METHODS = [name for name in choices("method") if name not in _LEFT_OUT]
