"""Kernels that turn each line of one array into a line of another."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..view import CACHE_LINE
from .arguments import KernelFunction
from .ir import Pointer, Variable, divide_up
from .jit import has_wide_registers
from .product import LANES, PREFETCH_DISTANCE, get_panel_offset, get_panel_width

#: For each byte, the positions of its set bits, first to last.
_SET_BITS = np.argsort(~(np.arange(256)[:, None] >> np.arange(8)) & 1, kind="stable").astype(
    np.int32
)
#: The padding of an index list, for its count and for the last vector that is written to it.
LIST_MARGIN = 1 + 8


def _iterate_lines(code: KernelFunction) -> Iterator[tuple[Pointer, Pointer]]:
    source, target = code.arrays
    for sheet, top, bottom, left, right in code.iterate_tiles():
        for row in code.range(top, bottom):
            for column in code.range(left, right):
                yield source.get_pointer(sheet, row, column), target.get_pointer(sheet, row, column)


def cumsum(code: KernelFunction) -> None:
    """Write the running totals of each line."""
    source = code.arrays[0]
    for terms, totals in _iterate_lines(code):
        total = Variable(code.create_constant(0, source.slot.dtype))
        for k in code.range(0, source.line_length):
            total.value = total.value + terms[k * source.line_stride]
            (totals + k).store(total.value)


def list_non_zeros(code: KernelFunction) -> None:
    """Write each line's count of non-zeros, their indices, and the line's length."""
    (source, target), length = code.arrays, code.arrays[0].line_length
    set_bits = code.to_pointer(code.link_symbol("set_bits", _SET_BITS.ctypes.data), np.int32)

    def append_indices(
        entries: Pointer, start: Any, mask: Any, indices: Pointer, count: Variable
    ) -> None:
        byte = (entries + start).load(8).astype(bool).view(np.uint8, 1).astype(np.int64) & mask
        (indices + count.value + 1).store((set_bits + byte * 8).load(8) + start.astype(np.int32))
        count.value = count.value + code.call_math("ctpop", byte)

    for entries, indices in _iterate_lines(code):
        count, vector_end = Variable(code.create_constant(0)), length & -8
        for start in code.range(0, vector_end, 8):
            append_indices(entries, start, 255, indices, count)
        append_indices(entries, vector_end, (1 << (length - vector_end)) - 1, indices, count)
        indices.store(count.value.astype(np.int32))
        (indices + count.value + 1).store(length.astype(np.int32))
        # Another core last wrote or read the following lines.
        for k in code.range(0, length, CACHE_LINE // source.slot.dtype.itemsize):
            (entries + (PREFETCH_DISTANCE * source.column_stride + k)).prefetch()
        for k in code.range(0, count.value + LANES, LANES):
            (indices + (PREFETCH_DISTANCE * target.column_stride + k)).prefetch(to_write=True)


def transpose(code: KernelFunction) -> None:
    """Make the lines of a matrix with contiguous columns contiguous."""
    for *_, left, right in code.iterate_tiles():
        _transpose_range(code, (0, code.arrays[0].line_length), (left, right))


def transpose_to_panels(code: KernelFunction) -> None:
    """Transpose into panels. Each is written by the thread that will multiply by it."""
    length, width = code.arrays[0].line_length, get_panel_width()
    first, last = code.get_part_range(divide_up(length, width))
    _transpose_range(
        code, (first * width, (last * width).clamp_above(length)), (0, code.column_count)
    )


def _transpose_range(code: KernelFunction, along: tuple[Any, Any], lines: tuple[Any, Any]) -> None:
    """Transpose a range of some lines, in square blocks."""
    source, target = code.arrays
    length, side = source.line_length, LANES if has_wide_registers() else LANES // 2
    low = [lane // 2 + lane % 2 * side for lane in range(side)]
    high = [lane + side // 2 for lane in low]

    def transpose_square(k: Any, line: Any) -> None:
        corner = source.get_pointer(0, 0, line)
        pointers = [
            corner + (k + n).clamp_above(length - 1) * source.line_stride for n in range(side)
        ]
        square = [pointer.load(side) for pointer in pointers]
        for _ in range(side.bit_length() - 1):
            pairs = zip(square[: side // 2], square[side // 2 :], strict=True)
            square = [a.shuffle(b, order) for a, b in pairs for order in (low, high)]
        # Lines past the edge are written to the last valid line, which is overwritten afterwards.
        for n in reversed(range(side)):
            pointer = target.get_pointer(0, 0, (line + n).clamp_above(lines[1] - 1))
            (pointer + get_panel_offset(k, target.line_stride)).store(square[n])

    for first in code.range(*along, LANES):
        for line in code.range(*lines, side):
            for k in code.range(first, first + LANES, side):
                transpose_square(k, line)


ROUTINES: dict[str, Callable[[KernelFunction], None]] = {
    "cumsum": cumsum,
    "list_non_zeros": list_non_zeros,
    "transpose": transpose,
    "transpose_to_panels": transpose_to_panels,
}
