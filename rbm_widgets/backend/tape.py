"""The instructions of a traced step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .view import Buffer, Shape, View, create_view

Operand = View | np.generic
#: An instruction that passes three whole matrices to a library, outside any loop.
LIBRARY_PRODUCT = "library_product"


class Untraceable(TypeError):
    """A step used an operation that cannot be recorded."""


class Instruction(NamedTuple):
    """`out = op(*inputs)` at every index of `shape`.

    An operand of that shape is read element by element. One with an extra axis supplies a whole
    *line* at each index: the terms of a sum, or the choices of an indexed read.
    """

    op: str
    shape: Shape
    out: View
    inputs: tuple[Operand, ...]
    #: Whether `out` is a new temporary that nothing else has written.
    is_fresh: bool = False

    def is_line(self, view: View) -> bool:
        return len(view.shape) > len(self.shape)


class Tape:
    """Collects instructions. A back end subclasses it to implement matrix products."""

    is_padded = False

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.constants: dict[Buffer, np.ndarray] = {}
        self._derived: dict[Buffer, dict[tuple[str, View], View]] = {}
        self._constant_views: dict[object, View] = {}

    def multiply_matrices(self, left: View, right: View) -> View:
        """The product of two matrices."""
        raise NotImplementedError

    def reduce_lines(self, op: str, lines: View, dtype: np.dtype) -> View:
        """The `sum` or `max` along the last axis."""
        return self.compute_elements(op, lines.shape[:-1], dtype, lines)

    def allocate_view(self, shape: Shape, dtype: Any) -> View:
        return create_view(shape, np.dtype(dtype), is_padded=self.is_padded)

    def get_constant(self, values: np.ndarray) -> View:
        """An array that is uploaded once, and never written."""
        if (key := (values.shape, values.dtype, values.tobytes())) not in self._constant_views:
            view = self._constant_views[key] = self.allocate_view(values.shape, values.dtype)
            view.buffer.is_temporary = False
            self.constants[view.buffer] = values
        return self._constant_views[key]

    def compute_elements(self, op: str, shape: Shape, dtype: Any, *inputs: Operand) -> View:
        """An element of a new temporary from each index of the inputs."""
        out = self.allocate_view(shape, dtype)
        self.instructions.append(Instruction(op, shape, out, inputs, is_fresh=True))
        return out

    def compute_lines(self, op: str, lines: View, length: int, dtype: Any) -> View:
        """A line of a new temporary from each line of the input."""
        out = self.allocate_view((*lines.shape[:-1], length), dtype)
        self.instructions.append(Instruction(op, lines.shape[:-1], out, (lines,)))
        return out

    def cast_view(self, view: View, dtype: Any) -> View:
        return (
            view if view.dtype == dtype else self.compute_elements("copy", view.shape, dtype, view)
        )

    def store_value(self, out: View, value: Operand) -> None:
        if isinstance(value, View):
            if value == out:
                return
            if value.buffer is out.buffer:
                value = self.compute_elements("copy", value.shape, value.dtype, value)
            value = value.broadcast_to(out.shape)
        self._derived.pop(out.buffer, None)
        self.instructions.append(Instruction("copy", out.shape, out, (value,)))

    def get_derived(self, name: str, view: View, derive: Callable[[], View]) -> View:
        """Reuse what was derived from `view`, such as its transpose, until it is written."""
        derived_views = self._derived.setdefault(view.buffer, {})
        if (name, view) not in derived_views:
            derived_views[name, view] = derive()
        return derived_views[name, view]
