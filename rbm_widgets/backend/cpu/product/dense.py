"""The general product, which accumulates a band of rows in registers."""

from __future__ import annotations

import numpy as np

from ..ir import Value
from ..jit import has_wide_registers
from .tile import BAND, LANES, Tile

#: The floats in a block of the right matrix, which fits in the L1 cache.
BLOCK_SIZE = 6144
#: A table lookup converts a bool without occupying the arithmetic units.
_ZERO_AND_ONE = np.array([0, 1], np.float32)


def estimate_cost(tile: Tile) -> Value:
    return (tile.row_count.astype(np.float32) + BAND / 2) * (0.34 if has_wide_registers() else 0.4)


def multiply_tile(tile: Tile) -> None:
    code, widest = tile.code, 64 if has_wide_registers() else LANES
    packed = code.allocate_stack(np.float32, BLOCK_SIZE)
    zero_and_one = code.to_pointer(code.link_symbol("bits", _ZERO_AND_ONE.ctypes.data), np.float32)
    for first in code.range(0, tile.depth, block := BLOCK_SIZE // widest):
        length = (tile.depth - first).clamp_above(block)
        for column, lanes in tile.iterate_strips(widest):
            for k in code.range(0, length):
                (tile.get_right(first + k, column) + lanes).prefetch()
                (packed + k * lanes).store(tile.get_right(first + k, column).load(lanes))
            for top in code.range(0, tile.row_count, BAND):
                band = [top + r for r in range(BAND)]
                rows = [tile.get_left(row.clamp_above(tile.row_count - 1), first) for row in band]
                totals = [tile.load_total(row, column, lanes, first) for row in band]
                for k in code.range(0, length):
                    terms = (packed + k * lanes).load(lanes)
                    for factors, total in zip(rows, totals, strict=True):
                        factor = zero_and_one[factors[k]] if tile.has_bits else factors[k]
                        total.value = code.call_math("fmuladd", factor, terms, total.value)
                for row, total in zip(band, totals, strict=True):
                    tile.get_output(row, column).store(total.value)
