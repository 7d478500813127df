"""What every reader of a download must put up with."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from emo_ssl.errors import UserError
from emo_ssl.readers import dataset_files
from emo_ssl.readers.dataset_files import find_files
from emo_ssl.readers.deap import DEAP
from emo_ssl.readers.dreamer import DREAMER
from emo_ssl.readers.faced import FACED
from emo_ssl.readers.manifest import Manifest
from emo_ssl.readers.mped import MPED
from emo_ssl.readers.seed import SEED, SEED_IV
from emo_ssl.readers.seed_v import SEED_V
from tests import layouts
from tests.platforms import needs_posix
from tests.readers.reading import read_all, refusal

WRITERS = {
    DEAP: lambda folder: layouts.write_deap(folder, 2, 1),
    DREAMER: lambda folder: layouts.write_dreamer(folder, 1, 1),
    SEED: lambda folder: layouts.write_seed(folder, 1, 1, sessions=2),
    SEED_IV: lambda folder: layouts.write_seed_iv(folder, 1, 1, sessions=2),
    SEED_V: lambda folder: layouts.write_seed_v(folder, 1, sessions=1),
    FACED: lambda folder: layouts.write_faced(folder, 2, 1),
    MPED: lambda folder: layouts.write_mped(folder, 1),
    Manifest: lambda folder: layouts.write_manifest(folder, 1, 1),
}
DOWNLOADS = [reader for reader in WRITERS if reader is not Manifest]


def download(reader, folder):
    """Write the dataset, and return its first file of signals."""
    WRITERS[reader](folder)
    return reader(root=folder).catalog().sources[0].paths[0]


@pytest.mark.parametrize("reader", WRITERS)
@needs_posix
def test_an_untidy_download_reads_as_a_clean_one(tmp_path, monkeypatch, reader):
    file = download(reader, tmp_path / "clean")
    clean = read_all(reader(root=tmp_path / "clean"))
    folder = tmp_path / "我的 数据" / "archive [1]" / "inner"
    shutil.move(tmp_path / "clean", folder)
    file = folder / file.relative_to(tmp_path / "clean")
    for litter in (".DS_Store", f"._{file.name}", "readme.txt", "all_32.dat", f"__MACOSX/{file.name}"):
        (file.parent / litter).parent.mkdir(exist_ok=True)
        (file.parent / litter).write_bytes(b"\0\5litter")
    (folder / "loop").symlink_to(folder)
    monkeypatch.setenv("HOME", str(tmp_path))
    before = sorted(tmp_path.rglob("*"))

    for root in ("~/我的 数据", folder / "trials.csv" if reader is Manifest else file):
        dataset = read_all(reader(root=root))
        assert dataset.content == clean.content
        described = [[source.name, source.details] for source in dataset.catalog.sources]
        assert str(tmp_path) not in json.dumps(described)
    assert sorted(tmp_path.rglob("*")) == before  # so a read-only folder will do


@pytest.mark.parametrize("reader", DOWNLOADS)
def test_a_second_copy_is_harmless_unless_it_differs(tmp_path, reader):
    file = download(reader, tmp_path / "a")
    n_sources = len(reader(root=tmp_path).catalog().sources)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert len(reader(root=tmp_path).catalog().sources) == n_sources
    file.write_bytes(file.read_bytes() + bytes(8))
    assert "different versions" in refusal(reader(root=tmp_path))


@pytest.mark.parametrize("reader", WRITERS)
def test_a_truncated_or_wrong_file_is_named(tmp_path, reader):
    file = download(reader, tmp_path)
    whole = file.read_bytes()
    for content in (b"", whole[:100], whole[: len(whole) // 2], whole[:-100], b"<html>503</html>" * 50):
        file.write_bytes(content)
        message = refusal(reader(root=tmp_path))
        assert ("<participant 1>_d.mat" if reader is MPED else file.name) in message
        if content:
            assert ("is truncated" in message) == whole.startswith(content)


@pytest.mark.parametrize("reader", WRITERS)
def test_missing_data_come_with_directions(tmp_path, reader):
    for root, cause in [(None, "not set"), (tmp_path / "typo", "does not exist"), (tmp_path, "Found no")]:
        message = refusal(reader(root=root))
        assert all(part in message for part in (cause, reader.how_to_get, "data.root=", "data=synthetic"))


@pytest.mark.parametrize("reader", WRITERS)
def test_the_config_lists_every_field_with_its_default(reader):
    config = OmegaConf.load(Path(__file__).parents[2] / f"experiments/data/{reader.__name__.lower()}.yaml")
    assert dict(config) == {"_target_": f"{reader.__module__}.{reader.__name__}", **dict(reader())}


def test_readers_import_no_heavy_library():
    modules = ", ".join(reader.__module__ for reader in WRITERS)
    script = f"import sys, {modules}; print(sorted({{'mne', 'scipy', 'pandas', 'torch'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_the_search_is_bounded(tmp_path, monkeypatch):
    deepest = tmp_path.joinpath(*"abcdef")
    (deepest / "g").mkdir(parents=True)
    (deepest / "x.dat").touch()
    (deepest / "g" / "x.dat").touch()
    assert find_files(tmp_path, r"x\.dat") == [deepest / "x.dat"]
    monkeypatch.setattr(dataset_files, "MAX_ENTRIES", 3)
    with pytest.raises(UserError, match="too many to search"):
        find_files(tmp_path, r"x\.dat")
