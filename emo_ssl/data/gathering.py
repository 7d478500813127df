"""Copying windows out of a store's rows, and turning them so that time comes last."""

import numpy as np
import torch
from torch import Tensor

from emo_ssl.data.windows import Windows


def gather(windows: Windows, index: np.ndarray) -> Tensor:
    """(*index.shape, *windows.shape). The copying and the turning both use all of torch's threads."""
    if windows.features is not None:
        return torch.from_numpy(windows.features[index]).contiguous()
    store, length, width = windows.store, windows.length, windows.store.rows.shape[1]
    values = torch.from_dlpack(store.rows).view(-1)  # from_numpy would warn that a store is read-only
    first_rows = torch.from_numpy(windows.first_row[index].ravel())
    blocks = values.unfold(0, length * width, width).index_select(0, first_rows)  # (windows, length * width)
    # Shuffling channels-last pixels is torch's vectorised transposition, and twice as fast as .mT.contiguous().
    pixels = blocks.view(1, index.size, 1, length * width).permute(0, 3, 1, 2)
    turned = torch.channel_shuffle(pixels, groups=length).permute(0, 2, 3, 1).reshape(*index.shape, width, length)
    return turned if store.columns is None else turned.index_select(-2, torch.from_numpy(store.columns))
