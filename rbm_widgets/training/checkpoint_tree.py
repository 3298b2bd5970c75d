"""The checkpoints of a run, within a memory budget."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

from .run_state import Checkpoint

MEMORY_BUDGET = 2**28
#: The limits on each kind of node, however small the checkpoints are.
MAX_WAYPOINTS, MAX_CHANGES = 48, 50


class Node(NamedTuple):
    checkpoint: Checkpoint
    #: An anchor follows a change. A waypoint only shortens the replay from the anchor before it.
    is_anchor: bool


class UndoPoint(NamedTuple):
    """A branch: the run just before a change, and the path from the root that led to it."""

    checkpoint: Checkpoint
    path: tuple[Node, ...]
    #: Changes in one group, such as one execution of a cell, are undone together.
    group: Hashable


class CheckpointTree:
    """Branches share the nodes of their common prefix. `path` leads to the present.

    Plain training from a node reaches every step up to the next node of its path.
    """

    def __init__(self) -> None:
        self.budget = MEMORY_BUDGET
        self.path: tuple[Node, ...] = ()
        self.undo_points: list[UndoPoint] = []

    @property
    def size(self) -> int:
        """In bytes, including training data that the run has since replaced."""
        checkpoints = [node.checkpoint for node in self._get_nodes()]
        checkpoints += [point.checkpoint for point in self.undo_points]
        arrays = {id(array): array for x in checkpoints for array in x.iterate_arrays()}
        current = self.path[-1].checkpoint.run_state.data if self.path else None
        for data in {x.run_state.data for x in checkpoints} - {current}:
            if not data.is_lazy:
                arrays[id(data.rows)] = data.rows
        return sum(array.nbytes for array in arrays.values())

    def clear_nodes(self) -> None:
        self.path, self.undo_points = (), []

    def add_node(self, node: Node) -> None:
        self.path += (node,)
        self._enforce_limits()

    def push_undo(self, checkpoint: Checkpoint, group: Hashable) -> None:
        if group is None or not self.undo_points or self.undo_points[-1].group != group:
            self.undo_points.append(UndoPoint(checkpoint, self.path, group))
            self._enforce_limits()

    def pop_undo(self) -> Checkpoint:
        """Move to the latest undo point's branch."""
        if not self.undo_points:
            raise ValueError("There is no change to undo.")
        checkpoint, self.path, _ = self.undo_points.pop()
        self.undo_points[-1:] = [point._replace(group=None) for point in self.undo_points[-1:]]
        return checkpoint

    def find_checkpoint(self, step: int) -> Checkpoint:
        """The last checkpoint on the path at `step` or earlier."""
        if step < (first_step := self.path[0].checkpoint.step):
            raise ValueError(
                f"step must be at least {first_step:,}, the earliest that is kept, not {step:,}."
            )
        return next(x.checkpoint for x in reversed(self.path) if x.checkpoint.step <= step)

    def truncate_path(self, step: int) -> None:
        self.path = tuple(node for node in self.path if node.checkpoint.step <= step)

    def _get_nodes(self) -> list[Node]:
        paths = self.path, *(point.path for point in self.undo_points)
        return list({id(node): node for path in paths for node in path}.values())

    def _enforce_limits(self) -> None:
        """Drop waypoints first, and then the oldest changes. The latest of each kind stays."""
        while True:
            waypoints = [x for x in self._get_nodes() if not x.is_anchor]
            is_over = self.size > self.budget
            anchor_count = sum(node.is_anchor for node in self.path)
            if len(waypoints) > (0 if is_over else MAX_WAYPOINTS):
                self._remove_node(min(waypoints, key=self._measure_gap))
            elif len(self.undo_points) > (1 if is_over else MAX_CHANGES):
                del self.undo_points[0]
                if is_over and anchor_count > max(len(self.undo_points), 1):
                    self._remove_node(self.path[0])
            elif anchor_count > (1 if is_over else MAX_CHANGES):
                self._remove_node(self.path[0])
            else:
                return

    def _measure_gap(self, node: Node) -> float:
        """The steps between its neighbours on the path, or 0 if it is on another branch."""
        steps = [x.checkpoint.step for x in self.path]
        index = next((n for n, x in enumerate(self.path) if x is node), None)
        if index is None:
            return 0
        return steps[index + 1] - steps[index - 1] if 0 < index < len(steps) - 1 else math.inf

    def _remove_node(self, node: Node) -> None:
        def remove_from(path: tuple[Node, ...]) -> tuple[Node, ...]:
            return tuple(x for x in path if x is not node)

        self.path = remove_from(self.path)
        self.undo_points = [x._replace(path=remove_from(x.path)) for x in self.undo_points]
