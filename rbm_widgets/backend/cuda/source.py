"""Write independent fused loops as one CUDA kernel, in which each loop has a range of blocks."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..kernel import Launch, Statement
from ..tape import Untraceable
from . import lanes
from .blas import get_address
from .expressions import C_TYPES, EXPRESSIONS
from .hardware import BLOCK_THREADS, Hardware

MAX_ELEMENTS = 2**32 - 2**12
#: A thread computes this many elements of a row where the loop is large enough. They share the
#: row's part of the noise hash, and their loads overlap.
THREAD_ELEMENTS, MIN_GROUPED_ELEMENTS, MIN_GROUPED_COLUMNS = 4, 2**15, 64
REDUCTIONS = "sum", "max"

_PRELUDE = "extern __shared__ double shared_memory[];\n" + lanes.SOURCE


class KernelCall(NamedTuple):
    """`definition` has no sizes or addresses in it, so it identifies compiled code."""

    definition: str
    arguments: tuple[np.generic, ...]
    block_count: int
    shared_bytes: int


def write_module(definitions: dict[str, str]) -> str:
    """The source of kernels, given by name. The launch bounds leave room for two blocks."""
    header = f'extern "C" __global__ void __launch_bounds__({BLOCK_THREADS}, 2)'
    return "\n".join([_PRELUDE, *(f"{header} {name}{text}" for name, text in definitions.items())])


def write_kernel(launches: Sequence[Launch], hardware: Hardware) -> KernelCall:
    parameters = _Parameters()
    loops = [_LoopWriter(launch, parameters, hardware) for launch in launches]
    lines = ["unsigned block = blockIdx.x;"]
    for loop in loops:
        block_count = parameters.add_parameter(np.uint32(loop.block_count))
        lines += _write_block(f"if (block < {block_count})", [*loop.lines, "return;"])
        lines.append(f"block -= {block_count};")
    return KernelCall(
        "\n".join(_write_block(f"({', '.join(parameters.declarations)})", lines[:-1])),
        tuple(parameters.values),
        sum(loop.block_count for loop in loops),
        max(loop.shared_bytes for loop in loops),
    )


def _write_block(header: str, lines: Iterable[str]) -> list[str]:
    return [f"{header} {{", textwrap.indent("\n".join(lines), "    "), "}"]


def _write_unrolled_loop(header: str, lines: Iterable[str], count: int) -> list[str]:
    return [f"#pragma unroll {count}", *_write_block(header, lines)]


class _Parameters:
    def __init__(self) -> None:
        self.declarations: list[str] = []
        self.values: list[np.generic] = []

    def add_parameter(self, value: np.generic, c_type: str | None = None) -> str:
        """Declare a parameter with this argument, and return its name."""
        name = f"p{len(self.values)}"
        self.declarations.append(f"{c_type or C_TYPES[value.dtype.name]} {name}")
        self.values.append(value)
        return name


class _LoopWriter:
    """Writes one launch: the work that threads share, and then the element-wise statements."""

    def __init__(self, launch: Launch, parameters: _Parameters, hardware: Hardware) -> None:
        if (element_count := math.prod(launch.shape)) > MAX_ELEMENTS:
            raise Untraceable(f"an array of {element_count:,} elements is too large for one kernel")
        self._launch, self._parameters, self._hardware = launch, parameters, hardware
        self._statements = launch.kernel.statements
        self._names: dict[object, str] = {}
        #: For each statement that threads compute together, the expression of its result.
        self._shared_results: dict[int, str] = {}
        self.block_count = self.shared_bytes = 0

        if scans_or_reductions := self._find_statements("cumsum", *REDUCTIONS):
            self.lines = self._write_lanes(scans_or_reductions)
        else:
            self.lines = self._write_flat()

    def _write_flat(self) -> list[str]:
        """Each thread computes elements of one row, evenly spaced so that accesses coalesce."""
        *outer_shape, column_count = self._launch.shape
        is_large = math.prod(self._launch.shape) >= MIN_GROUPED_ELEMENTS
        element_count = THREAD_ELEMENTS if is_large and column_count >= MIN_GROUPED_COLUMNS else 1
        spacing = math.ceil(column_count / element_count)
        self.block_count = math.ceil(math.prod(outer_shape) * spacing / BLOCK_THREADS)
        return [
            *self._write_position(f"block * {BLOCK_THREADS} + threadIdx.x", spacing),
            f"if (sheet >= {self._get_size(0)}) return;",
            *self._write_elements(element_count),
        ]

    def _write_lanes(self, statements: dict[int, Statement]) -> list[str]:
        """Several threads share each line, and the first of them computes the element."""
        slot = max((s.slots[0] for s in statements.values()), key=self._get_line_length)
        is_packed = self._launch.kernel.slots[slot].has_packed_lines
        line_count, length = math.prod(self._launch.shape), self._get_line_length(slot)
        lane_count = lanes.count_lanes(line_count, length, is_packed, self._hardware)
        block_lines = BLOCK_THREADS // lane_count
        self.block_count = math.ceil(line_count / block_lines)
        self.shared_bytes = lanes.SHARED_BYTES
        count, stride = (
            self._parameters.add_parameter(np.uint32(n))
            for n in (lane_count, 1 if is_packed else block_lines)
        )
        position = f"block * ({BLOCK_THREADS} / {count}) + lanes.get_line()"
        lines = [
            f"Lanes lanes = {{{count}, {stride}}};",
            *self._write_position(position, self._launch.shape[2]),
            f"bool is_inside = sheet < {self._get_size(0)};",
            f"sheet = min(sheet, {self._get_size(0)} - 1);",
            "unsigned column = first_column;",
        ]
        for index, statement in statements.items():
            if statement.op == "cumsum":  # it is alone in its launch
                return [*lines, *self._write_scan(statement)]
            name = f"partial{index}"
            lines += self._write_reduction(statement, name, "lanes.get_index()", count)
            self._shared_results[index] = name
        lines += (
            f"{name} = lanes.reduce<{str(statements[index].op == 'max').lower()}>({name});"
            for index, name in self._shared_results.items()
        )
        return [*lines, "if (!is_inside || lanes.get_index()) return;", *self._write_elements(1)]

    def _write_position(self, index: str, spacing: int) -> list[str]:
        spacing_name = self._parameters.add_parameter(np.uint32(spacing))
        return [
            f"unsigned index = {index}, spacing = {spacing_name};",
            "unsigned first_column = index % spacing;",
            f"unsigned row = index / spacing % {self._get_size(1)};",
            f"unsigned sheet = index / spacing / {self._get_size(1)};",
        ]

    def _write_elements(self, count: int) -> list[str]:
        """All loads come first, so that none waits behind a store that might alias it."""
        declarations, loads, computations, stores = [], [], [], []
        numbers = iter(self._launch.numbers)
        for index, statement in enumerate(self._statements):
            c_type, name = C_TYPES[statement.dtype.name], f"v{index}[e]"
            if statement.op == "store":
                stores.append(
                    f"{self._get_element(statement.slots[0])} = v{statement.values[0]}[e];"
                )
                continue
            declarations.append(f"{c_type} v{index}[{count}];")
            if statement.op == "load":
                loads.append(f"{name} = {self._get_element(statement.slots[0])};")
            elif statement.op == "number":
                computations.append(f"{name} = {self._parameters.add_parameter(next(numbers))};")
            elif index in self._shared_results:
                computations.append(f"{name} = {self._shared_results[index]};")
            elif statement.op in REDUCTIONS:
                computations += self._write_reduction(statement, f"total{index}", "0", "1")
                computations.append(f"{name} = total{index};")
            else:
                computations.append(f"{name} = ({c_type})({self._format_expression(statement)});")
        column_count = self._get_size(2)
        column = f"unsigned column = min(first_column + e * spacing, {column_count} - 1);"
        guarded_stores = _write_block(f"if (first_column + e * spacing < {column_count})", stores)
        for phase in loads, computations, guarded_stores:
            declarations += _write_unrolled_loop(
                f"for (int e = 0; e < {count}; e++)", [column, *phase], count
            )
        return declarations

    def _format_expression(self, statement: Statement) -> str:
        values = [f"v{index}[e]" for index in statement.values]
        if statement.op == "take":
            last = f"{self._get_length(statement.slots[0])} - 1"
            clamped = f"max(0LL, min((long long){values[0]}, {last}))"
            return self._get_element(statement.slots[0], clamped)
        if statement.op == "invert" and statement.dtype == bool:
            return f"!{values[0]}"
        return EXPRESSIONS[statement.op].format(*values, f="f" * (statement.dtype == np.float32))

    def _write_reduction(self, statement: Statement, name: str, start: str, step: str) -> list[str]:
        c_type, first_slot = C_TYPES[statement.dtype.name], statement.slots[0]
        term = " * ".join(f"({c_type}){self._get_element(slot, 'k')}" for slot in statement.slots)
        if statement.op == "max":
            initial, update = self._get_element(first_slot), f"get_maximum({name}, {term})"
        else:
            initial, update = "0", f"{name} + {term}"
        header = f"for (long long k = {start}; k < {self._get_length(first_slot)}; k += {step})"
        loop = _write_unrolled_loop(header, [f"{name} = {update};"], lanes.LANE_TERMS)
        return [f"{c_type} {name} = {initial};", *loop]

    def _write_scan(self, statement: Statement) -> list[str]:
        """Each lane sums a segment, and writes its running totals on top of the preceding ones."""
        c_type, length = C_TYPES[statement.dtype.name], self._get_length(statement.slots[0])
        term, total = (self._get_element(slot, "k") for slot in statement.slots)
        header = "for (long long k = start; k < end; k++)"
        return [
            f"long long segment = ({length} + lanes.count - 1) / lanes.count;",
            "long long start = lanes.get_index() * segment;",
            f"long long end = is_inside ? min(start + segment, {length}) : 0;",
            f"{c_type} sum = 0, running = 0;",
            *_write_unrolled_loop(header, [f"sum += {term};"], lanes.LANE_TERMS),
            f"{c_type} offset = lanes.sum_preceding(sum);",
            *_write_unrolled_loop(
                header, [f"{total} = offset + (running += {term});"], lanes.LANE_TERMS
            ),
        ]

    def _find_statements(self, *ops: str) -> dict[int, Statement]:
        return {index: s for index, s in enumerate(self._statements) if s.op in ops}

    def _get_line_length(self, slot: int) -> int:
        return self._launch.views[slot].shape[-1]

    def _get_element(self, slot: int, line_index: str | None = None) -> str:
        """The element of an array at the loop's position, and at an index along its line."""
        layout, offsets = self._launch.kernel.slots[slot].layout, list[str]()
        if layout != "constant":
            offsets += (
                f"{index} * {self._get_stride(slot, axis)}"
                for axis, index in enumerate(("sheet", "row"))
            )
        if layout == "contiguous":
            offsets.append("column")
        elif layout == "strided":
            offsets.append(f"column * {self._get_stride(slot, 2)}")
        if line_index:
            offsets.append(f"{line_index} * {self._get_stride(slot, 3)}")
        return f"{self._get_pointer(slot)}[{' + '.join(offsets) or 0}]"

    def _get_pointer(self, slot: int) -> str:
        view = self._launch.views[slot]
        c_type = f"{C_TYPES[view.dtype.name]}* __restrict__"
        return self._get_parameter(("pointer", slot), np.uint64(get_address(view)), c_type)

    def _get_stride(self, slot: int, axis: int) -> str:
        stride = self._launch.views[slot].strides[axis]
        return self._get_parameter(("stride", slot, axis), np.int64(stride))

    def _get_length(self, slot: int) -> str:
        return self._get_parameter(("length", slot), np.int64(self._get_line_length(slot)))

    def _get_size(self, axis: int) -> str:
        return self._get_parameter(("size", axis), np.uint32(self._launch.shape[axis]))

    def _get_parameter(self, key: object, value: np.generic, c_type: str | None = None) -> str:
        if key not in self._names:
            self._names[key] = self._parameters.add_parameter(value, c_type)
        return self._names[key]
