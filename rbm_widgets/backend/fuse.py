"""Group a tape's instructions into the fewest loops that preserve their semantics."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from .tape import Instruction
from .view import Buffer, Shape, View


@dataclass
class Group:
    """Instructions that one loop over `shape` runs together, in order."""

    shape: Shape
    #: An instruction that writes whole lines is a routine, in a group by itself.
    is_solitary: bool
    instructions: list[Instruction] = field(default_factory=list)
    #: Temporaries that no other group reads. They stay in registers.
    private: set[Buffer] = field(default_factory=set)
    #: Whether it gives the same result in every step, from arrays that the step never writes.
    is_invariant: bool = False


class _Access(NamedTuple):
    group: int
    view: View
    is_line: bool
    writes: bool


def fuse_instructions(instructions: list[Instruction]) -> list[Group]:
    """Traverse the tape backwards, sinking each instruction towards its first consumer."""
    groups: list[Group] = []  # latest first
    later: dict[Buffer, list[_Access]] = defaultdict(list)

    for instruction in reversed(instructions):
        out = instruction.out
        if out.buffer.is_temporary and not later[out.buffer]:
            continue  # dead code
        views = [out, *(x for x in instruction.inputs if isinstance(x, View))]
        current = [_Access(-1, x, instruction.is_line(x), i == 0) for i, x in enumerate(views)]
        conflicts = [(a, b) for a in current for b in later[a.view.buffer] if a.writes or b.writes]
        index = _choose_group(instruction, conflicts, groups)
        if index == len(groups):
            groups.append(Group(instruction.shape, is_solitary=instruction.is_line(out)))
        groups[index].instructions.append(instruction)
        for access in current:
            later[access.view.buffer].append(_Access(index, *access[1:]))
        later[out.buffer] = _prune_accesses(later[out.buffer], index)

    for buffer, accesses in later.items():
        if buffer.is_temporary and len({access.group for access in accesses}) == 1:
            groups[accesses[0].group].private.add(buffer)
    for group in groups:
        group.instructions.reverse()
    return _hoist_invariants(groups[::-1])


def _hoist_invariants(groups: list[Group]) -> list[Group]:
    written = [{instruction.out.buffer for instruction in group.instructions} for group in groups]
    writers = Counter(buffer for buffers in written for buffer in buffers)
    changing = {buffer for buffer, n in writers.items() if n > 1 or not buffer.is_temporary}
    for group, outputs in zip(groups, written, strict=True):
        inputs = (x for instruction in group.instructions for x in instruction.inputs)
        read = {x.buffer for x in inputs if isinstance(x, View)}
        group.is_invariant = changing.isdisjoint(outputs | read)
        if not group.is_invariant:
            changing |= outputs
    return sorted(groups, key=lambda group: not group.is_invariant)


def _prune_accesses(accesses: list[_Access], written_in: int) -> list[_Access]:
    """Drop the accesses that a later write already orders, except one that represents them."""
    superseded = [access for access in accesses if access.group < written_in]
    return [*superseded[:1], *(access for access in accesses if access.group >= written_in)]


def _choose_group(
    instruction: Instruction, conflicts: list[tuple[_Access, _Access]], groups: list[Group]
) -> int:
    if instruction.is_line(instruction.out):
        return len(groups)
    first = max((b.group for _, b in conflicts), default=-1)
    if first >= 0 and _can_join_group(instruction, conflicts, groups[first], first):
        return first
    for index in range(len(groups) - 1, first, -1):
        if groups[index].shape == instruction.shape and not groups[index].is_solitary:
            return index
    return len(groups)


def _can_join_group(
    instruction: Instruction, conflicts: list[tuple[_Access, _Access]], group: Group, index: int
) -> bool:
    """Whether the instruction can run inside a group that depends on it."""
    if group.is_solitary or any(a.is_line or b.is_line for a, b in conflicts if b.group == index):
        return False
    if instruction.shape != group.shape:
        # A value per row joins a wider loop, if that loop is its only consumer.
        shape, inputs = instruction.shape, instruction.inputs
        sizes = zip(reversed(shape), reversed(group.shape), strict=False)
        if not (
            instruction.is_fresh
            and shape[-1:] in ((), (1,))
            and len(shape) <= len(group.shape)
            and all(size in (1, group_size) for size, group_size in sizes)
            and not any(isinstance(x, View) and instruction.is_line(x) for x in inputs)
            and all(b.group == index for a, b in conflicts if a.writes)
        ):
            return False
    return all(
        a.view.broadcast_to(group.shape) == b.view.broadcast_to(group.shape)
        for a, b in conflicts
        if b.group == index
    )
