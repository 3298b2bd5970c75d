"""Order a step's loops so that independent ones share a launch.

A small step costs about as much as the latency of its launches, so their number is minimised.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ..fuse import Group
from ..kernel import Launch, Stage
from ..view import Buffer, View

#: A larger loop is launched alone: it hides the latency, and gets the registers that it needs.
MAX_SHARED_ELEMENTS = 2**21
#: The array arguments of one launch. They must fit in the 4 KB of a kernel's parameters.
MAX_VIEWS = 80


def split_group(group: Group) -> list[Group]:
    """The parts of a group that have no data dependence, so that none waits for another's input."""
    written = {instruction.out.buffer for instruction in group.instructions}
    components: list[set[Buffer]] = []
    for instruction in group.instructions:
        views = (x for x in (instruction.out, *instruction.inputs) if isinstance(x, View))
        buffers = written.intersection(view.buffer for view in views)
        joined = buffers.union(*(other for other in components if other & buffers))
        components = [*(other for other in components if not other & buffers), joined]
    return [
        replace(group, instructions=[i for i in group.instructions if i.out.buffer in buffers])
        for buffers in components
    ]


def schedule_stages(launches: list[Launch]) -> list[Stage]:
    """Run each launch as early as its dependences allow. Invariant launches stay first.

    Where it saves a level, the loop is rotated: the temporaries that a step starts from, such as
    its batch indices, are computed before the first step, and then at the end of the previous one.
    """
    prologue = [launch for launch in launches if launch.is_invariant]
    levels = _sort_into_levels([launch for launch in launches if not launch.is_invariant])
    if len(levels) > 1:
        needed_next = {v.buffer for x in levels[1] for v in x.views if v.buffer.is_temporary}
        moved = [launch for launch in levels[0] if launch.outputs <= needed_next]
        remaining = [x for level in levels for x in level if not any(x is y for y in moved)]
        if len(rotated := _sort_into_levels(remaining + moved)) < len(levels):
            levels = rotated
            prologue += (launch._replace(is_invariant=True) for launch in moved)
    return [
        stage
        for level in (*_sort_into_levels(prologue), *levels)
        for stage in _merge_launches(level)
    ]


def _sort_into_levels(launches: list[Launch]) -> list[list[Launch]]:
    levels: dict[int, list[Launch]] = defaultdict(list)
    last_write: dict[Buffer, int] = defaultdict(int)
    last_access: dict[Buffer, int] = defaultdict(int)
    for launch in launches:
        buffers = {view.buffer for view in launch.views}
        level = 1 + max((last_access if b in launch.outputs else last_write)[b] for b in buffers)
        levels[level].append(launch)
        last_write.update(dict.fromkeys(launch.outputs, level))
        last_access.update({buffer: max(last_access[buffer], level) for buffer in buffers})
    return [levels[level] for level in sorted(levels)]


def _merge_launches(launches: list[Launch]) -> Iterator[Stage]:
    stage: Stage = []
    for launch in launches:
        if launch.is_library_product or math.prod(launch.shape) > MAX_SHARED_ELEMENTS:
            yield [launch]
        elif stage and sum(len(x.views) for x in (*stage, launch)) > MAX_VIEWS:
            yield stage
            stage = [launch]
        else:
            stage.append(launch)
    if stage:
        yield stage
