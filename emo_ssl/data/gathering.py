"""Copying windows out of a store's rows, and turning them so that time comes last."""

import numpy as np
import torch


def gather_windows(rows: np.ndarray, first_rows: np.ndarray, length: int) -> np.ndarray:
    """(rows, electrodes) -> (windows, electrodes, length). Both steps use all of torch's threads."""
    n_windows, width = len(first_rows), rows.shape[1]
    values = torch.from_dlpack(rows).view(-1)  # from_numpy would warn that a store is read-only
    blocks = values.unfold(0, length * width, width).index_select(0, torch.from_numpy(first_rows))
    # Shuffling channels-last pixels is torch's vectorised transposition, and twice as fast as .mT.contiguous().
    pixels = blocks.view(1, n_windows, 1, length * width).permute(0, 3, 1, 2)
    turned = torch.channel_shuffle(pixels, groups=length).permute(0, 2, 3, 1)
    return turned.reshape(n_windows, width, length).numpy()
