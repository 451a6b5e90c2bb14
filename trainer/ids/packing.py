"""Ink and critics in a model file, at a byte a cell."""

import base64
import math
import zlib
from typing import Any

import numpy as np

from inkloop.base.arrays import Matrix


def pack(array: Matrix) -> dict[str, Any]:
    """An array as JSON: a byte for each number, between the bounds of its own last axis."""
    low, high = array.min(axis=-1, keepdims=True), array.max(axis=-1, keepdims=True)
    shades = np.rint(255 * (array - low) / np.where(high > low, high - low, 1.0))
    raw = np.array([low, high], dtype="<f4").tobytes() + shades.astype(np.uint8).tobytes()
    return {"shape": list(array.shape), "data": base64.b64encode(zlib.compress(raw)).decode()}


def unpack(packed: dict[str, Any], shape: tuple[int, ...]) -> Matrix:
    """Undo `pack`. Raises ValueError unless the result is finite and has the expected shape."""
    size, rows = math.prod(shape), math.prod(shape[:-1])
    try:
        raw = zlib.decompressobj().decompress(base64.b64decode(packed["data"]), 8 * rows + size + 1)
    except (zlib.error, KeyError, TypeError) as error:
        raise ValueError("not a packed array") from error
    low, high = np.frombuffer(raw, "<f4", 2 * rows).astype(np.float64).reshape(2, *shape[:-1], 1)
    shades = np.frombuffer(raw, np.uint8, offset=8 * rows).reshape(shape)
    if not np.isfinite([low, high]).all():
        raise ValueError("not finite")
    return np.asarray(low + (high - low) * shades / 255)
