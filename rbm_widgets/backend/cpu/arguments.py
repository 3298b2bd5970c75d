"""The block of 64-bit words through which a kernel gets its sizes, addresses and numbers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..kernel import AXIS_COUNT, Kernel, Launch, Slot
from ..view import View
from .ir import INT, Function, Pointer, Value, divide_up

#: The loop's shape and a tile's come first. Then each view has an address, strides and a length.
HEADER_WORDS, VIEW_WORDS = AXIS_COUNT + 2, 1 + (AXIS_COUNT + 1) + 1


def pack_arguments(launch: Launch, tile: tuple[int, int]) -> np.ndarray:
    words = [*launch.shape, *tile]
    for view in launch.views:
        words += [_get_address(view, view.buffer.memory), *view.strides, view.shape[-1]]
    words += [int.from_bytes(x.tobytes(), "little", signed=True) for x in launch.numbers]
    return np.array(words, INT)


def redirect_arguments(
    block: np.ndarray, launch: Launch, array: np.ndarray, other: np.ndarray
) -> None:
    """Point a block's views of one array at another array."""
    for n, view in enumerate(launch.views):
        if view.buffer.memory is array:
            block[HEADER_WORDS + n * VIEW_WORDS] = _get_address(view, other)


def _get_address(view: View, memory: np.ndarray) -> int:
    return int(memory.ctypes.data + view.offset * view.dtype.itemsize)


class Argument(NamedTuple):
    """An array argument of the compiled code."""

    slot: Slot
    start: Pointer
    sheet_stride: Value
    row_stride: Value
    column_stride: Value
    line_stride: Value
    line_length: Value

    def get_pointer(self, sheet: Any, row: Any, column: Any = 0) -> Pointer:
        stride = 1 if self.slot.layout == "contiguous" else self.column_stride
        return self.start + (self.sheet_stride * sheet + self.row_stride * row + stride * column)


class KernelFunction(Function):
    """`main(block, part, part_count)`, which processes that part of the tiles."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(3)
        self._part, self._part_count = self.parameters[1:]
        self._word = self.to_pointer(self.parameters[0], INT)
        self.sheet_count, self.row_count, self.column_count = self._read_words(AXIS_COUNT)
        self.tile_rows, self.tile_columns = self._read_words(2)
        self.arrays = [
            Argument(
                slot,
                self.to_pointer(self._read_words(1)[0], slot.dtype),
                *self._read_words(VIEW_WORDS - 1),
            )
            for slot in kernel.slots
        ]

    def read_number(self, dtype: np.dtype) -> Value:
        number = Pointer(self, self._word.name, dtype).load()
        self._word += 1
        return number

    def get_part_range(self, count: Value, is_divided: Any = True) -> list[Value]:
        """The start and the end of this part's items, or of all items."""
        is_divided = self.create_constant(is_divided, bool)
        ends = (count * n // self._part_count for n in (self._part, self._part + 1))
        return [self.where(is_divided, *pair) for pair in zip(ends, (0, count), strict=True)]

    def iterate_tiles(self) -> Any:
        """Loop over `(sheet, first row, end row, first column, end column)`, rows innermost.

        A part is a band of whole rows if they divide evenly enough. Two cores that write to the
        same rows prefetch each other's cache lines, and can be slower than one.
        """
        down = divide_up(self.row_count, self.tile_rows)
        across = divide_up(self.column_count, self.tile_columns)
        in_bands = (down % self._part_count == 0) | (down > 4 * self._part_count)
        first, last = self.get_part_range(down, in_bands)
        down = last - first
        start, stop = self.get_part_range(self.sheet_count * down * across, in_bands ^ 1)
        for tile in self.range(start, stop):
            top = (first + tile % down) * self.tile_rows
            left = tile // down % across * self.tile_columns
            bottom = (top + self.tile_rows).clamp_above(self.row_count)
            right = (left + self.tile_columns).clamp_above(self.column_count)
            yield tile // down // across, top, bottom, left, right

    def _read_words(self, count: int) -> list[Value]:
        return [self.read_number(INT) for _ in range(count)]
