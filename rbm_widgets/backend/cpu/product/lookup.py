"""The product with dense bits or spins: look up the 16 subset sums of each four rows.

This is the method of Arlazarov, Dinic, Kronrod and Faradzev (1970).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ..ir import BOOL, INT, Pointer, Value, Variable, divide_up
from .tile import LANES, TILE_ROWS, Tile

#: The rows and the columns of a table, such that the tables for a word of bits fit in the L1 cache
#: with the totals; and the words of each row that are packed at a time.
TABLE_BITS, TABLE_WIDTH, WORD_BITS, WORD_COUNT = 4, 32, 32, 32
SUM_COUNT, TABLE_COUNT = 2**TABLE_BITS, WORD_BITS // TABLE_BITS


def estimate_cost(tile: Tile) -> Value:
    is_possible = tile.code.create_constant(True if tile.has_bits else _has_only_signs(tile), BOOL)
    looking_up = tile.row_count.astype(np.float32) * 0.14 + (4 if tile.has_bits else 9)
    return tile.code.where(is_possible, looking_up, math.inf)


def multiply_tile(tile: Tile) -> None:
    code = tile.code
    tables = code.allocate_stack(np.float32, TABLE_COUNT * SUM_COUNT * TABLE_WIDTH)
    totals = code.allocate_stack(np.float32, TILE_ROWS * TABLE_WIDTH)
    packed = code.allocate_stack(np.uint32, TILE_ROWS * WORD_COUNT)

    def add_lookups(words: Pointer, table_count: int, lanes: int) -> None:
        for row in tile.iterate_rows():
            word, pointer = words[row].astype(INT), totals + row * lanes
            total = pointer.load(lanes)
            for table in range(table_count):
                index = word >> (table * TABLE_BITS) & (SUM_COUNT - 1)
                total = total + (tables + (index + table * SUM_COUNT) * lanes).load(lanes)
            pointer.store(total)

    def add_word(words: Pointer, first: Value, column: Any, lanes: int) -> None:
        """The last word of a row may need fewer tables."""
        needed = divide_up(tile.depth - first, TABLE_BITS).clamp_above(TABLE_COUNT)
        for fewer, table_count in pairwise((0, TABLE_COUNT // 4, TABLE_COUNT // 2, TABLE_COUNT)):
            with code.emit_if((needed > fewer) & (needed <= table_count)):
                for n in code.range(0, table_count):
                    _fill_table(
                        tile, tables + n * SUM_COUNT * lanes, first + n * TABLE_BITS, column, lanes
                    )
                add_lookups(words, table_count, lanes)

    for start in code.range(0, tile.depth, WORD_COUNT * WORD_BITS):
        word_count = divide_up(tile.depth - start, WORD_BITS).clamp_above(WORD_COUNT)
        for row in tile.iterate_rows():
            for n in code.range(0, word_count):
                word = _pack_word(tile, row, start + n * WORD_BITS, lambda x: x > 0)
                (packed + (n * tile.row_count + row)).store(word)
        for column, lanes in tile.iterate_strips(TABLE_WIDTH):
            for row in tile.iterate_rows():
                (totals + row * lanes).store(tile.load_total(row, column, lanes, start).value)
            for n in code.range(0, word_count):
                add_word(packed + n * tile.row_count, start + n * WORD_BITS, column, lanes)
            for row in tile.iterate_rows():
                tile.get_output(row, column).store((totals + row * lanes).load(lanes))


def _fill_table(tile: Tile, table: Pointer, first: Value, column: Any, lanes: int) -> None:
    """Write the sum of each subset of the rows from `first`; for signs, minus the other rows."""
    code, ks = tile.code, [first + bit for bit in range(TABLE_BITS)]
    for part in code.range(0, lanes, LANES):
        sums: list[Any] = [code.create_constant(0, np.float32, LANES)]
        for k in ks:
            (tile.get_right(k + WORD_BITS, column) + part).prefetch()
            terms = (tile.get_right(k.clamp_above(tile.depth - 1), column) + part).load(LANES)
            if tile.has_bits:
                sums += [terms, *(total + terms for total in sums[1:])]
            else:
                terms = code.where(k < tile.depth, terms, 0)
                sums = [*(total - terms for total in sums), *(total + terms for total in sums)]
        for slot, total in enumerate(sums):
            (table + (slot * lanes + part)).store(total)


def _pack_word(tile: Tile, row: Value, first: Value, test: Callable[[Value], Any]) -> Value:
    """A bit for each entry of a row from `first` on, set if it passes the test."""
    mask = (1 << (tile.depth - first).clamp_above(WORD_BITS)) - 1
    passes = test(tile.get_left(row, first).load(WORD_BITS))
    return passes.view(np.uint32, 1) & mask.astype(np.uint32)


def _has_only_signs(tile: Tile) -> Value:
    """Whether each entry is 1 or -1. It exits at the first row with another value."""
    code = tile.code
    others = Variable(code.create_constant(0, np.uint32))
    for row in tile.iterate_rows():
        for first in code.range(0, code.where(others.value == 0, tile.depth, 0), WORD_BITS):
            others.value = others.value | _pack_word(tile, row, first, lambda x: x * x != 1)
    return others.value == 0
