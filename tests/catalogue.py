"""The choices that the config tree offers, so that a new file is tested without being listed anywhere."""

from emo_ssl.runner.config import CONFIG_DIR


def choices(group):
    return sorted(path.stem for path in (CONFIG_DIR / group).glob("*.yaml"))


METHODS = [name for name in choices("method") if name != "gscl_seed"]  # the same method with other values
