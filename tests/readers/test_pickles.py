import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from emo_ssl.errors import UserError
from emo_ssl.readers.pickles import read_arrays
from tests.layouts import python2_pickle


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("pickles") / "s01.dat"


@given(
    array=hnp.arrays(hnp.floating_dtypes() | hnp.integer_dtypes(), hnp.array_shapes(max_side=4)),
    protocol=st.integers(0, 5),
    data=st.data(),
)
def test_arrays_come_back_from_every_protocol_and_memory_order(path, array, protocol, data):
    array = array.transpose(data.draw(st.permutations(range(array.ndim))))
    path.write_bytes(pickle.dumps({"data": array}, protocol))
    np.testing.assert_array_equal(read_arrays(path)["data"], array, strict=True)


@pytest.mark.parametrize("shape", [(3, 4), (30, 40)])
def test_python_2_pickles_read_as_the_standard_library_reads_them(path, shape):
    array = np.random.default_rng(0).normal(size=shape)
    path.write_bytes(python2_pickle({"before": -array, "data": array}))
    np.testing.assert_array_equal(pickle.loads(path.read_bytes(), encoding="latin1")["data"], array)
    np.testing.assert_array_equal(read_arrays(path)["data"], array)


def test_code_in_a_pickle_is_not_run(path, tmp_path):
    class CreatesAFile:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    for content in (CreatesAFile(), np.array([CreatesAFile()])):
        path.write_bytes(pickle.dumps({"data": content}))
        with pytest.raises(UserError, match=r"s01\.dat holds .* Nothing in it was run"):
            read_arrays(path)
    assert not (tmp_path / "ran").exists()


@given(position=st.integers(0, 150), byte=st.integers(0, 255))
def test_a_corrupted_pickle_gives_a_dictionary_or_a_short_error(path, position, byte):
    content = bytearray(python2_pickle({"data": np.ones(2)}))
    content[position] = byte
    path.write_bytes(content)
    with suppress(UserError):
        assert isinstance(read_arrays(path), dict)


@pytest.mark.parametrize("protocol", ["python 2", *range(6)])
def test_a_long_array_comes_back_and_one_that_is_cut_short_is_refused(path, protocol):
    content = {"data": np.random.default_rng(0).normal(size=(3, 2**16))}
    whole = python2_pickle(content) if protocol == "python 2" else pickle.dumps(content, protocol)
    path.write_bytes(whole)
    np.testing.assert_array_equal(read_arrays(path)["data"], content["data"], strict=True)
    path.write_bytes(whole[: len(whole) * 3 // 4])
    with pytest.raises(UserError, match="truncated"):
        read_arrays(path)
