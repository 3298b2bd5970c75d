"""The product with a sparse left matrix: a sum of the rows that its non-zeros index."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..ir import INT, Value, Variable, divide_up
from .tile import LANES, PREFETCH_DISTANCE, TILE_ROWS, Tile, get_panel_width

#: The rows of the right matrix that fit in the L1 cache together.
BLOCK = 112
#: Blocking is faster above this many indices per block, and this many uses of each row.
MIN_BLOCK_INDICES, MIN_ROW_USES = 6, 2


def estimate_cost(tile: Tile) -> Value:
    return _count_nonzeros(tile).astype(np.float32) / tile.depth.astype(np.float32) * 0.65


def multiply_tile(tile: Tile) -> None:
    code, count = tile.code, _count_nonzeros(tile)
    block_count = divide_up(tile.depth, BLOCK).clamp_above(
        count // (MIN_BLOCK_INDICES * tile.row_count)
    )
    in_blocks = (block_count > 1) & (count > MIN_ROW_USES * tile.depth)
    with code.emit_if(in_blocks):
        for column, lanes in tile.iterate_strips(get_panel_width()):
            _add_by_blocks(tile, column, lanes, divide_up(tile.depth, block_count))
    with code.emit_if(in_blocks ^ 1):
        for column, lanes in tile.iterate_strips(get_panel_width()):
            for row in tile.iterate_rows():
                _add_indexed_rows(
                    tile,
                    row,
                    column,
                    tile.create_accumulator(lanes),
                    _get_list_start(tile, row),
                    tile.depth,
                )


def _add_by_blocks(tile: Tile, column: Any, lanes: int, block: Value) -> None:
    """While one block is summed, each index list prefetches its share of the next."""
    code, prefetch_rows = tile.code, divide_up(block, tile.row_count)
    cursors = code.allocate_stack(INT, TILE_ROWS)
    for row in tile.iterate_rows():
        (cursors + row).store(_get_list_start(tile, row))
    for first in code.range(0, tile.depth, block):
        end = (first + block).clamp_above(tile.depth)
        next_block = tile.get_right(end % tile.depth, column + end // tile.depth * lanes)
        for row in tile.iterate_rows():
            for k in code.range(
                row * prefetch_rows, (row * prefetch_rows + prefetch_rows).clamp_above(block)
            ):
                for part in range(0, lanes, LANES):
                    (next_block + (k * tile.right_stride + part)).prefetch()
            code.to_pointer(
                cursors[(row + PREFETCH_DISTANCE).clamp_above(tile.row_count - 1)], INT
            ).prefetch()
            total = tile.load_total(row, column, lanes, first)
            (cursors + row).store(_add_indexed_rows(tile, row, column, total, cursors[row], end))


def _add_indexed_rows(
    tile: Tile, row: Any, column: Any, total: Variable, start: Any, end: Any
) -> Value:
    """Add the listed rows before `end`, from an address in a list. Return the next address."""
    code, cursor, rows = tile.code, Variable(start), tile.get_right(0, column)
    with code.emit_loop() as continue_if:
        for _ in range(2):  # unrolled
            index = code.to_pointer(cursor.value, np.int32).load()
            continue_if((k := index.astype(INT)) < end)
            factor = 1 if tile.has_bits else tile.get_left(row, k).load()
            terms = (rows + k * tile.right_stride).load(total.lanes)
            total.value = code.call_math("fmuladd", factor, terms, total.value)
            cursor.value = cursor.value + index.dtype.itemsize
    tile.get_output(row, column).store(total.value)
    return cursor.value


def _get_list_start(tile: Tile, row: Any) -> Value:
    return tile.code.to_address(tile.get_nonzero_indices(row) + 1)


def _count_nonzeros(tile: Tile) -> Value:
    count = Variable(tile.code.create_constant(0))
    for row in tile.iterate_rows():
        count.value = count.value + tile.get_nonzero_indices(row).load().astype(INT)
    return count.value
