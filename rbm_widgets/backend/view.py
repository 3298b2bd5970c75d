"""Buffers and strided views of them: arrays whose memory need not exist yet."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

Shape = tuple[int, ...]

CACHE_LINE = 64
_NO_BYTES = np.empty(1, dtype=[])


@dataclass(eq=False)
class Buffer:
    """`size` contiguous elements. A temporary has no `memory` until a recording allocates it."""

    dtype: np.dtype
    size: int
    memory: Any = None
    is_temporary: bool = True


class View(NamedTuple):
    """Part of a buffer. The offset and the strides count elements."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    @property
    def dtype(self) -> np.dtype:
        return self.buffer.dtype

    def rearrange_axes(self, rearrange: Callable[[np.ndarray], np.ndarray]) -> View:
        """Apply a NumPy slice, transpose or reshape, through an array of zero-byte elements."""
        before = as_strided(_NO_BYTES, self.shape, self.strides)
        after = rearrange(before)
        offset = self.offset + after.ctypes.data - before.ctypes.data
        return View(self.buffer, offset, after.shape, after.strides)

    def broadcast_to(self, shape: Shape) -> View:
        """Broadcast to `shape`. Axes of length 1 get stride 0, so equal views compare equal."""
        return View(
            self.buffer, self.offset, shape, get_broadcast_strides(self.shape, self.strides, shape)
        )


# A step has thousands of operations and a few shapes, and is traced again at each resize.
get_broadcast_shape = lru_cache(1024)(np.broadcast_shapes)


@lru_cache(1024)
def get_broadcast_strides(shape: Shape, strides: Shape, target_shape: Shape) -> Shape:
    if get_broadcast_shape(shape, target_shape) != target_shape:
        raise ValueError(f"Cannot broadcast shape {shape} to {target_shape}.")
    kept_strides = (0 if n == 1 else step for n, step in zip(shape, strides, strict=True))
    return *[0] * (len(target_shape) - len(shape)), *kept_strides


def create_view(shape: Shape, dtype: np.dtype, *, is_padded: bool) -> View:
    """Lay a new temporary out in row-major order.

    Padded rows take an odd number of cache lines. They start aligned, and a column of them
    spreads over all the cache's sets where a power-of-two stride would crowd into a few.
    """
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if is_padded and shape and strides[0] > 1:
        per_line = CACHE_LINE // dtype.itemsize
        strides[0] = (math.ceil(strides[0] / per_line) | 1) * per_line
    size = shape[0] * strides[0] if shape else 1
    return View(Buffer(dtype, size), 0, shape, tuple(strides))
