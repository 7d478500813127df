from functools import partial

import pytest

from emo_ssl.readers.deap import DEAP
from emo_ssl.readers.faced import FACED
from emo_ssl.readers.seed import SEED_IV
from emo_ssl.readers.seed_v import SEED_V
from tests import layouts

DOWNLOADS = {
    "deap": (DEAP, layouts.write_deap, "s01.dat"),
    "faced": (FACED, layouts.write_faced, "sub001.pkl"),
    "seed_iv": (SEED_IV, partial(layouts.write_seed_iv, sessions=1), "eeg_raw_data/1/1_*.mat"),
    "seed_v": (SEED_V, partial(layouts.write_seed_v, sessions=1), "1_*.cnt"),
}


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_numbered_file_stands_in_for_its_plain_name_alone(tmp_path, name):
    reader, write, pattern = DOWNLOADS[name]
    plain = next(write(tmp_path, 1, 1).rglob(pattern))

    def found():
        return [(source.paths[0], source.details) for source in reader(root=tmp_path).catalog().sources]

    ((_, details),) = found()
    for number in (" (1)", "-003"):
        numbered = plain.rename(plain.with_stem(plain.stem + number))
        assert found() == [(numbered, details)]
        numbered.rename(plain)
        numbered.write_text("a second download that broke off")
        assert found() == [(plain, details)]
        numbered.unlink()
