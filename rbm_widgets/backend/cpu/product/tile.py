"""The shape of a product's tiles, and the operands of one."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..ir import BOOL, Function, Pointer, Value, Variable
from ..jit import has_wide_registers

LANES = 16
#: The rows whose totals the dense product holds in registers.
BAND = 6
#: The upper bounds on a tile's floats and rows.
TILE_SIZE, TILE_ROWS = 44 * BAND * 64, 44 * BAND
#: Multiplications above which a product has two tiles at least, so that threads can share it.
MIN_SPLIT_WORK = 2_000_000
#: The prefetch distance, in rows.
PREFETCH_DISTANCE = 2


def get_panel_width() -> int:
    """The columns whose totals fit in registers."""
    return 128 if has_wide_registers() else 64


def get_panel_offset(column: Any, stride: Any) -> Any:
    """A column's offset in its row, if panels start at `stride` times their first column.

    A stride of 1 gives ordinary rows.
    """
    return (column & -get_panel_width()) * stride + (column & (get_panel_width() - 1))


def choose_tile_shape(row_count: int, column_count: int, depth: int) -> tuple[int, int]:
    """A deep product's tiles are narrow, so that their part of the right matrix stays in cache."""
    columns = get_panel_width() if column_count > 256 else 64
    if depth <= 256 and row_count * column_count > 8 * TILE_SIZE:
        columns = 128
    is_narrow_and_large = (
        column_count <= columns and row_count * column_count * depth > MIN_SPLIT_WORK
    )
    down = max(math.ceil(row_count / (TILE_SIZE // columns)), 1 + is_narrow_and_large)
    return BAND * math.ceil(row_count / down / BAND), columns


class Tile:
    """The arguments of the routine that computes `out = left @ right`.

    Each row of `listed` holds the number of non-zeros in that row of `left`, their columns, and
    the depth. The right matrix is read on to the next multiple of `LANES` columns.
    """

    def __init__(self, left_dtype: np.dtype) -> None:
        self.code, self.has_bits = Function(13), left_dtype == BOOL
        addresses, sizes, strides = (
            self.code.parameters[a:b] for a, b in ((0, 4), (4, 8), (8, 13))
        )
        dtypes = np.float32, np.uint8 if self.has_bits else left_dtype, np.int32, np.float32
        self._out, self._left, self._indices, self._right = map(
            self.code.to_pointer, addresses, dtypes
        )
        self.row_count, self.first_column, self.width, self.depth = sizes
        self._out_stride, self._left_stride, self._index_stride = strides[:3]
        self.right_stride, self._panel_stride = strides[3:]

    def iterate_rows(self) -> Iterator[Value]:
        return self.code.range(0, self.row_count)

    def get_output(self, row: Any, column: Any) -> Pointer:
        return self._out + (row * self._out_stride + column)

    def get_left(self, row: Any, k: Any) -> Pointer:
        return self._left + (row * self._left_stride + k)

    def get_nonzero_indices(self, row: Any) -> Pointer:
        return self._indices + row * self._index_stride

    def get_right(self, k: Any, column: Any) -> Pointer:
        along = get_panel_offset(self.first_column + column, self._panel_stride)
        return self._right + along + k * self.right_stride

    def create_accumulator(self, lanes: int) -> Variable:
        return Variable(self.code.create_constant(0, np.float32, lanes))

    def load_total(self, row: Any, column: Any, lanes: int, depth_done: Value) -> Variable:
        total = self.create_accumulator(lanes)
        with self.code.emit_if(depth_done > 0):
            total.value = self.get_output(row, column).load(lanes)
        return total

    def iterate_strips(self, widest: int) -> Iterator[tuple[Any, int]]:
        """Loop over (first column, lanes) that cover the tile with the widest vectors allowed."""
        done = Variable(self.code.create_constant(0))
        for lanes in (n for n in (128, 64, 32, LANES) if n <= widest):
            with self.code.emit_loop() as continue_if:
                column = done.value
                continue_if(column + lanes - LANES < self.width)
                yield column, lanes
                done.value = column + lanes
