from dataclasses import replace

import numpy as np
import pytest
import torch

from emo_ssl.data.loader import gather
from tests.designs import design


@pytest.mark.parametrize("columns", [None, np.array([2, 0, 2])])
@pytest.mark.parametrize("shape", [(0,), (5,), (3, 2)])
def test_values_are_each_windows_rows_with_time_last(shape, columns):
    windows, rng = design(), np.random.default_rng(0)
    rows = rng.standard_normal((len(windows.store.rows), 3), np.float32)
    mixing = None if columns is None else np.eye(rows.shape[1], dtype=np.float32)[columns]
    windows = replace(windows, store=replace(windows.store, rows=rows, mixing=mixing))
    index = rng.integers(len(windows), size=shape)
    expected = rows[windows.first_row[index][..., None] + np.arange(windows.length)].swapaxes(-1, -2)
    np.testing.assert_array_equal(
        gather(windows, index).numpy(), expected if columns is None else expected[..., columns, :]
    )


def test_a_window_beyond_the_store_is_an_error():
    last = design()[-1:]
    with pytest.raises(IndexError):
        gather(replace(last, start=last.start + 1), np.array([0]))


def test_sites_are_copied_mixed_or_masked_in_float32_under_autocast():
    windows = design()
    rows = np.random.default_rng(0).standard_normal((len(windows.store.rows), 3), np.float32)
    mixing = np.float32([[0, 0, 0], [0, 1, 0], [0.3, -0.2, 0.9], [0, 0, 0]])
    windows, index = replace(windows, store=replace(windows.store, rows=rows, mixing=mixing)), np.array([4, 0, 2])
    with torch.autocast("cpu"):
        x = gather(windows, index)
    expected = mixing @ rows[windows.first_row[index][:, None] + np.arange(windows.length)].swapaxes(1, 2)
    np.testing.assert_allclose(x.numpy(), expected, atol=1e-6)
