"""Digests of values, for cache keys and checksums."""

import json
from typing import Any

import numpy as np
import xxhash

from emo_ssl.settings import plain


def digest(*parts: Any) -> str:
    """16 hex digits that depend on every part: arrays, settings or JSON values."""
    hasher = xxhash.xxh3_64()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).data)
        else:
            hasher.update(json.dumps([plain(part)], sort_keys=True).encode())
    return hasher.hexdigest()
