"""The base of the compiling back ends: trace a step, fuse it, and allocate its memory."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod

import numpy as np

from .eager import Array, Arrays, Backend, Replay, Step
from .fuse import Group, fuse_instructions
from .kernel import Stage, allocate_temporaries, describe_group
from .tape import Tape, Untraceable
from .trace import Traced
from .view import Buffer, View


class RecordingBackend(Backend, ABC):
    """Runs a step as compiled kernels, on arrays from its `upload_array` or `allocate_array`."""

    @abstractmethod
    def create_tape(self) -> Tape: ...

    def schedule_groups(self, groups: list[Group]) -> list[Stage]:
        """The order of execution, with the invariant stages first."""
        return [[describe_group(group)] for group in groups]

    @abstractmethod
    def assemble_program(self, stages: list[Stage]) -> Replay:
        """Compile the kernels and bind their arguments."""

    def record_step(self, step: Step, arrays: Arrays) -> Replay:
        try:
            with self.activate():
                return self.assemble_program(self.plan_stages(step, arrays))
        except Untraceable as reason:
            warnings.warn(f"Running as plain array code, which is slower: {reason}.", stacklevel=2)
            return super().record_step(step, arrays)

    def plan_stages(self, step: Step, arrays: Arrays) -> list[Stage]:
        """The stages of one step. They own every array that they point to."""
        tape = self.create_tape()
        views = {id(array): _create_view(array) for array in arrays.values()}
        step({name: Traced(tape, views[id(array)]) for name, array in arrays.items()})
        stages = self.schedule_groups(fuse_instructions(tape.instructions))
        for buffer, values in tape.constants.items():
            buffer.memory = self.upload_array(values, values.dtype)
        allocate_temporaries(stages, lambda size, dtype: self.allocate_array((size,), dtype))
        return stages

    def _store_result(self, value: Array) -> Array:
        if not isinstance(value, Traced):
            return value
        result = self._allocate_result(value.shape, value.dtype)
        Traced(value.tape, _create_view(result))[...] = value
        return result

    def _allocate_result(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        return self.allocate_array(shape, dtype)


def _create_view(array: Array) -> View:
    buffer = Buffer(array.dtype, array.size, array, is_temporary=False)
    strides = tuple(stride // array.dtype.itemsize for stride in array.strides)
    return View(buffer, 0, array.shape, strides)
