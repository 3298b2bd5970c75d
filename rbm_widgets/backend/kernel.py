"""Describe a fused group apart from its sizes and addresses, so that compiled code is reused."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from .fuse import Group
from .tape import LIBRARY_PRODUCT, Instruction, Operand, Untraceable
from .view import Buffer, Shape, View, get_broadcast_strides

#: Every kernel loops over sheets, rows and columns.
AXIS_COUNT = 3


class Slot(NamedTuple):
    """What a kernel may assume of an array argument."""

    dtype: np.dtype
    #: How it varies over the loop: not at all, by row only, or along unit or other column strides.
    layout: Literal["constant", "row", "contiguous", "strided"]
    #: Whether the elements of its lines are adjacent.
    has_packed_lines: bool


class Statement(NamedTuple):
    """One value of a kernel, made from earlier `values` and from array arguments."""

    op: str
    dtype: np.dtype
    values: tuple[int, ...] = ()
    slots: tuple[int, ...] = ()


class Kernel(NamedTuple):
    """All that determines the generated code. `number` statements read the numbers in order."""

    statements: tuple[Statement, ...]
    slots: tuple[Slot, ...]


class Launch(NamedTuple):
    """A kernel with its arguments. Each view has the loop's three axes and then its line."""

    kernel: Kernel
    shape: Shape
    views: list[View]
    numbers: list[np.generic]
    outputs: frozenset[Buffer]
    is_invariant: bool

    @property
    def is_library_product(self) -> bool:
        """If so, it has no kernel, and its views are the left, right and out matrices."""
        return not self.kernel.statements


#: Launches that do not depend on one another, and may run at the same time.
type Stage = list[Launch]


def describe_group(group: Group) -> Launch:
    """Turn a group into loads, arithmetic and stores."""
    outputs = frozenset(instruction.out.buffer for instruction in group.instructions)
    outputs -= frozenset() if group.is_solitary else group.private
    if (first := group.instructions[0]).op == LIBRARY_PRODUCT:
        matrices = [x for x in (*first.inputs, first.out) if isinstance(x, View)]
        return Launch(Kernel((), ()), (), matrices, [], outputs, group.is_invariant)
    # Unit axes are dropped so that a column of values is looped over as a row.
    is_matrix = any(instruction.op == "product" for instruction in group.instructions)
    axes = [axis for axis, n in enumerate(group.shape) if n != 1 or is_matrix]
    if len(axes) > AXIS_COUNT:
        raise Untraceable(f"arrays of more than {AXIS_COUNT} axes cannot be recorded")
    padding = AXIS_COUNT - len(axes)
    loop = (*[1] * padding, *(group.shape[axis] for axis in axes))

    statements: list[Statement] = []
    numbers: list[np.generic] = []
    slots: dict[View, int] = {}
    value_indices: dict[View, int] = {}

    def add_statement(*statement: Any) -> int:
        statements.append(Statement(*statement))
        return len(statements) - 1

    @cache
    def map_to_loop_axes(shape: Shape, strides: Shape, is_line: bool) -> tuple[Shape, Shape]:
        shape, strides = (shape, strides) if is_line else ((*shape, 1), (*strides, 0))
        strides = get_broadcast_strides(shape, strides, (*group.shape, shape[-1]))
        return (*loop, shape[-1]), (*[0] * padding, *(strides[n] for n in axes), strides[-1])

    def map_view(view: View, instruction: Instruction) -> View:
        layout = map_to_loop_axes(view.shape, view.strides, instruction.is_line(view))
        return View(view.buffer, view.offset, *layout)

    def get_slot(view: View) -> int:
        return slots.setdefault(view, len(slots))

    @cache
    def get_number(dtype: np.dtype, content: bytes) -> int:
        """Equal numbers are one value, so that the compiler finds common subexpressions."""
        numbers.append(np.frombuffer(content, dtype)[0])
        return add_statement("number", dtype)

    def get_value(operand: Operand, instruction: Instruction) -> int:
        if not isinstance(operand, View):
            return get_number(operand.dtype, operand.tobytes())
        view = map_view(operand, instruction)
        if view not in value_indices:
            value_indices[view] = add_statement("load", view.dtype, (), (get_slot(view),))
        return value_indices[view]

    for instruction in group.instructions:
        out, values, lines = map_view(instruction.out, instruction), [], []
        for x in instruction.inputs:
            if isinstance(x, View) and instruction.is_line(x):
                lines.append(get_slot(map_view(x, instruction)))
            else:
                values.append(get_value(x, instruction))
        if group.is_solitary:
            lines.append(get_slot(out))
        value_indices[out] = add_statement(instruction.op, out.dtype, tuple(values), tuple(lines))
        if not group.is_solitary and out.buffer not in group.private:
            add_statement("store", out.dtype, (value_indices[out],), (get_slot(out),))

    kernel = Kernel(tuple(statements), tuple(map(_describe_slot, slots)))
    return Launch(kernel, loop, list(slots), numbers, outputs, group.is_invariant)


def _describe_slot(view: View) -> Slot:
    *outer, column, line = view.strides
    packed = line == 1 or view.shape[-1] == 1
    if column == 0:
        return Slot(view.dtype, "row" if any(outer) else "constant", packed)
    return Slot(view.dtype, "contiguous" if column == 1 else "strided", packed)


def allocate_temporaries(stages: list[Stage], allocate: Callable[[int, np.dtype], Any]) -> None:
    """Give each stored temporary memory, and reuse that after the last stage that reads it."""
    accessed = [
        dict.fromkeys(v.buffer for launch in stage for v in launch.views if v.buffer.is_temporary)
        for stage in stages
    ]
    last_use = {buffer: index for index, buffers in enumerate(accessed) for buffer in buffers}
    invariant_count = sum(stage[0].is_invariant for stage in stages)
    persistent = {
        buffer
        for buffers in accessed[:invariant_count]
        for buffer in buffers
        if last_use[buffer] >= invariant_count
    }
    free_lists: dict[tuple[int, np.dtype], list[Any]] = defaultdict(list)
    for index, buffers in enumerate(accessed):
        for buffer in buffers:
            if buffer.memory is None:
                free = free_lists[buffer.size, buffer.dtype]
                buffer.memory = free.pop() if free else allocate(buffer.size, buffer.dtype)
        for buffer in buffers:
            if last_use[buffer] == index and buffer not in persistent:
                free_lists[buffer.size, buffer.dtype].append(buffer.memory)
