"""The fused loop: products, reductions and element-wise operations, tile by tile.

Loads may run one vector past the end of a row, for which the back end pads its arrays. Stores,
gathers and reductions are masked.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..kernel import Kernel, Statement
from . import elementary
from .arguments import Argument, KernelFunction
from .ir import INT, Pointer, Value, Variable
from .jit import has_wide_registers
from .product import LANES, PREFETCH_DISTANCE, TILE_SIZE, compile_tile_product

ONCE, PER_ROW, PER_VECTOR = range(3)


class FusedLoop:
    """Emits each statement in the outermost loop in which its value is invariant."""

    def __init__(self, code: KernelFunction, kernel: Kernel) -> None:
        self.code, self.statements = code, kernel.statements
        self.values: dict[int, Value] = {}
        self.tiles: dict[Statement, Pointer] = {}
        self.depths: list[int] = []
        for statement in self.statements:
            self.depths.append(self._get_loop_depth(statement))

    def emit_kernel(self) -> None:
        code = self.code
        self.sheet = self.row = self.column = code.create_constant(0)
        self._emit_at(ONCE)
        for self.sheet, self.top, bottom, self.left, right in code.iterate_tiles():
            for statement in dict.fromkeys(s for s in self.statements if s.op == "product"):
                self.tiles[statement] = self._emit_product(statement, bottom, right)
            for self.row in code.range(self.top, bottom):  # noqa: B020
                self._emit_at(PER_ROW)
                for self.column in code.range(self.left, right, LANES):  # noqa: B020
                    self.remaining = right - self.column
                    self._emit_at(PER_VECTOR)

    def _get_loop_depth(self, statement: Statement) -> int:
        if statement.op == "load":
            layout = self.code.arrays[statement.slots[0]].slot.layout
            return {"constant": ONCE, "row": PER_ROW}.get(layout, PER_VECTOR)
        if statement.slots:
            return PER_VECTOR
        return max((self.depths[n] for n in statement.values), default=ONCE)

    def _emit_at(self, depth: int) -> None:
        for n, statement in enumerate(self.statements):
            if self.depths[n] == depth:
                self.values[n] = self._emit_statement(statement)

    def _emit_statement(self, statement: Statement) -> Any:
        values = [self.values[n] for n in statement.values]
        arrays = [self.code.arrays[n] for n in statement.slots]
        match statement.op:
            case "number":
                return self.code.read_number(statement.dtype)
            case "copy":
                return values[0].astype(statement.dtype)
            case "load":
                return self._emit_load(arrays[0], self.code.create_constant(0))
            case "store":
                return self._emit_store(arrays[0], values[0].broadcast_lanes(LANES))
            case "take":
                index = values[0].astype(INT).clamp_below(0).clamp_above(arrays[0].line_length - 1)
                return self._emit_load(arrays[0], index * arrays[0].line_stride)
            case "sum" | "max":
                return self._emit_reduction(statement, arrays)
            case "product":
                offset = (self.row - self.top) * self.code.tile_columns + (self.column - self.left)
                return (self.tiles[statement] + offset).load(LANES)
            case op:
                return elementary.emit_primitive(op, values)

    def _create_mask(self, count: Value) -> Any:
        first = count.clamp_above(LANES).astype(np.int32)
        return self.code.create_vector(range(LANES), np.int32) < first

    def _get_lane_offsets(self, array: Argument) -> Any:
        return self.code.create_vector(range(LANES), INT) * array.column_stride

    def _emit_load(self, array: Argument, offset: Any) -> Value:
        varies = array.slot.layout in ("contiguous", "strided")
        pointer = array.get_pointer(self.sheet, self.row, self.column if varies else 0)
        if offset.lanes > 1 or array.slot.layout == "strided":
            return pointer.gather(
                self._get_lane_offsets(array) + offset, self._create_mask(self.remaining)
            )
        return (pointer + offset).load(LANES if varies else 1)

    def _emit_store(self, array: Argument, value: Value) -> None:
        pointer = array.get_pointer(self.sheet, self.row, self.column)
        if array.slot.layout == "strided":
            pointer.scatter(self._get_lane_offsets(array), self._create_mask(self.remaining), value)
            return
        # A cache line that another core owns is slow to acquire, and stores would wait for each in
        # turn.
        (pointer + array.row_stride * PREFETCH_DISTANCE).prefetch(to_write=True)
        with self.code.emit_if(self.remaining >= LANES):
            pointer.store(value)
        with self.code.emit_if(self.remaining < LANES):
            if has_wide_registers():
                pointer.store_masked(self._create_mask(self.remaining), value)
            else:  # where a masked store takes longer than many plain ones
                (spilled := self.code.allocate_stack(value.dtype, LANES)).store(value)
                for lane in self.code.range(0, self.remaining):
                    (pointer + lane).store(spilled[lane], volatile=True)

    def _emit_reduction(self, statement: Statement, arrays: list[Argument]) -> Value:
        """The sum or maximum along lines; of their element-wise product, if there are two."""
        code, dtype, length = self.code, statement.dtype, arrays[0].line_length
        op, lowest = "add" if statement.op == "sum" else "maximum", _get_lowest_value(dtype)
        identity = code.create_constant(0 if op == "add" else lowest, dtype, LANES)

        def accumulate_term(
            total: Variable, factors: list[Value], mask: Value | None = None
        ) -> None:
            term: Any = math.prod(factors[1:], start=factors[0].astype(dtype))
            term = term if mask is None else code.where(mask, term, identity)
            total.value = elementary.emit_primitive(op, [total.value, term])

        results = Variable(identity)
        if not all(array.slot.has_packed_lines for array in arrays):
            for k in code.range(0, length):
                accumulate_term(
                    results, [self._emit_load(array, k * array.line_stride) for array in arrays]
                )
            return results.value

        for lane in code.range(0, self.remaining.clamp_above(LANES)):
            lines = [
                array.get_pointer(self.sheet, self.row, self.column + lane) for array in arrays
            ]
            total, vector_end = Variable(identity), length & -LANES
            for k in code.range(0, vector_end, LANES):
                accumulate_term(total, [(line + k).load(LANES) for line in lines])
            accumulate_term(
                total,
                [(line + vector_end).load(LANES) for line in lines],
                self._create_mask(length - vector_end),
            )
            folded = total.value
            for shift in (8, 4, 2, 1):
                rotated = folded.shuffle(folded, [n ^ shift for n in range(LANES)])
                folded = elementary.emit_primitive(op, [folded, rotated])
            is_lane = code.create_vector(range(LANES), np.int32) == lane.astype(np.int32)
            results.value = code.where(is_lane, folded, results.value)
        return results.value

    def _emit_product(self, statement: Statement, bottom: Value, right: Value) -> Pointer:
        code = self.code
        a, indices, b = (code.arrays[n] for n in statement.slots)
        tile = code.allocate_stack(np.float32, TILE_SIZE)
        pointers = tile, a.get_pointer(0, self.top), indices.get_pointer(0, self.top), b.start
        sizes = bottom - self.top, self.left, right - self.left, a.line_length
        strides = (
            code.tile_columns,
            a.row_stride,
            indices.row_stride,
            b.line_stride,
            b.column_stride,
        )
        routine = code.link_symbol(f"product_{a.slot.dtype}", compile_tile_product(a.slot.dtype))
        code.emit_call(routine, *map(code.to_address, pointers), *sizes, *strides)
        return tile


def _get_lowest_value(dtype: np.dtype) -> float:
    if dtype.kind == "f":
        return -math.inf
    return int(np.iinfo(dtype).min) if dtype.kind == "i" else 0
