"""An array that records the operations on it, through NumPy's dispatch protocols."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .tape import Operand, Tape, Untraceable
from .view import Shape, View, get_broadcast_shape

FLOAT = np.dtype(np.float32)
COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
REAL_FUNCTIONS = {"divide", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "floor", "softplus"}
ARITHMETIC = {
    *("add", "subtract", "multiply", "negative", "absolute", "minimum", "maximum"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"),
}
#: Every element-wise operation that a recording back end has to supply.
PRIMITIVES = COMPARISONS | REAL_FUNCTIONS | ARITHMETIC | {"where"}


class Traced(NDArrayOperatorsMixin):
    """Replaces an array while a step is recorded.

    Types are promoted as in NumPy, except that float64 never arises from narrower operands. Slices,
    transposes and reshapes are views, as in NumPy.
    """

    def __init__(self, tape: Tape, view: View) -> None:
        self.tape, self.view = tape, view
        self.shape, self.dtype, self.ndim = view.shape, view.dtype, len(view.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise Untraceable("a traced array has no value yet; choose with np.where")

    __bool__ = __float__ = __int__ = __index__ = __array__

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        raise Untraceable(f"ndarray.{name} cannot be recorded")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        name, out = ufunc.__name__, options.pop("out", None)
        if method != "__call__" or options or not (name in PRIMITIVES or name in _COMPOSITES):
            raise Untraceable(f"{name} cannot be recorded")
        result = _COMPOSITES[name](*args) if name in _COMPOSITES else self._map_elements(name, args)
        if out is None:
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            raise Untraceable(f"{function.__name__} cannot be recorded")
        return _FUNCTIONS[function](self, *args, **options)

    def __getitem__(self, key: Any) -> Traced:
        if isinstance(key, Traced) and key.ndim == 1 and key.dtype.kind in "iu":
            return _take_along_axis(self, key.reshape(-1, *[1] * (self.ndim - 1)), 0)
        keys = key if isinstance(key, tuple) else (key,)
        if not all(k is None or k is ... or isinstance(k, int | slice) for k in keys):
            raise Untraceable("only slices and an array of row numbers can be recorded as indices")
        return self._rearrange_axes(lambda x: x[keys if ... in keys else (*keys, ...)])

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, Traced):
            raise Untraceable("writing through an array of indices cannot be recorded")
        create_operand = (
            value.view if isinstance(value, Traced) else self.dtype.type(_as_number(value))
        )
        self.tape.store_value(self[key].view, create_operand)

    @property
    def T(self) -> Traced:
        return self._rearrange_axes(np.transpose)

    def reshape(self, *shape: Any) -> Traced:
        shape = shape[0] if isinstance(shape[0], tuple) else shape
        try:
            return self._rearrange_axes(lambda x: np.reshape(x, shape, copy=False))
        except ValueError:
            packed = self._wrap_view(
                self.tape.allocate_view((int(np.prod(self.shape)),), self.dtype)
            )
            packed.reshape(self.shape)[...] = self
            return packed._rearrange_axes(lambda x: np.reshape(x, shape, copy=False))

    def astype(self, dtype: Any, copy: bool = True) -> Traced:
        if not copy and dtype == self.dtype:
            return self
        return self._wrap_view(self.tape.compute_elements("copy", self.shape, dtype, self.view))

    def copy(self) -> Traced:
        return self.astype(self.dtype)

    def sum(self, axis: int, dtype: Any = None, keepdims: bool = False) -> Traced:
        dtype = dtype or (self.dtype if self.dtype.kind == "f" else np.int64)
        return self._reduce_axis("sum", axis, np.dtype(dtype), keepdims)

    def mean(self, axis: int, dtype: Any = None, keepdims: bool = False) -> Traced:
        return self.sum(axis, dtype, keepdims) / self.shape[axis]

    def max(self, axis: int, keepdims: bool = False) -> Traced:
        return self._reduce_axis("max", axis, self.dtype, keepdims)

    def cumsum(self, axis: int) -> Traced:
        lines = self._move_axis(axis, -1).view
        totals = self.tape.compute_lines("cumsum", lines, self.shape[axis], self.dtype)
        return self._wrap_view(totals)._move_axis(-1, axis)

    def softplus(self) -> Traced:
        """NumPy has no such primitive, but it is twice as fast as its composition."""
        return self._map_elements("softplus", (self,))

    def _wrap_view(self, view: View) -> Traced:
        return Traced(self.tape, view)

    def _rearrange_axes(self, rearrange: Callable[[np.ndarray], np.ndarray]) -> Traced:
        return self._wrap_view(self.view.rearrange_axes(rearrange))

    def _move_axis(self, source: int, destination: int) -> Traced:
        return self._rearrange_axes(lambda x: np.moveaxis(x, source, destination))

    def _reduce_axis(self, op: str, axis: int, dtype: np.dtype, keepdims: bool) -> Traced:
        lines = self._rearrange_axes(lambda x: np.swapaxes(x[..., None], axis % self.ndim, -1))
        if not keepdims:
            lines = self._move_axis(axis, -1)
        return self._wrap_view(self.tape.reduce_lines(op, lines.view, dtype))

    def _map_elements(
        self, op: str, args: Sequence[Any], condition: Traced | None = None
    ) -> Traced:
        args = [x if isinstance(x, Traced) else _as_number(x) for x in args]
        arrays = [x for x in args if isinstance(x, Traced)]
        common = np.result_type(*(x.dtype if isinstance(x, Traced) else x for x in args))
        is_real = common.kind == "f" or op in REAL_FUNCTIONS
        if is_real and not any(x.dtype == np.float64 for x in arrays):
            common = FLOAT
        elif op in REAL_FUNCTIONS - {"divide", "sqrt", "floor"}:
            raise Untraceable(f"{op} cannot be recorded in float64")
        shapes = [x.shape for x in (*arrays, condition) if x is not None]
        shape = get_broadcast_shape(*shapes)

        def create_operand(x: Any, dtype: np.dtype) -> Operand:
            if isinstance(x, Traced):
                return self.tape.cast_view(x.view.broadcast_to(shape), dtype)
            return dtype.type(x)

        inputs = [create_operand(x, common) for x in args]
        if condition is not None:
            inputs.insert(0, create_operand(condition, np.dtype(bool)))
        return self._wrap_view(
            self.tape.compute_elements(op, shape, bool if op in COMPARISONS else common, *inputs)
        )


def _as_number(x: Any) -> Any:
    if isinstance(x, np.generic):
        return x.item()
    if not isinstance(x, int | float):
        raise Untraceable(f"a record would freeze the {type(x).__name__} that the step captured")
    return x


def _matmul(left: Traced, right: Traced) -> Traced:
    if not isinstance(left, Traced) or not isinstance(right, Traced):
        raise Untraceable("a record would freeze the matrix that the step captured")
    if max(left.ndim, right.ndim) > 2 or np.float64 in (left.dtype, right.dtype):
        raise Untraceable("only products of float32 matrices and vectors can be recorded")
    if left.shape[-1] != right.shape[0]:
        raise ValueError(f"Cannot multiply shapes {left.shape} and {right.shape}.")
    if left.ndim == 1:
        return _matmul(left[None], right)[0]
    if right.ndim == 1:
        return _matmul(left, right[:, None])[:, 0]
    return left._wrap_view(left.tape.multiply_matrices(left.view, right.view))


def _power(x: Traced, exponent: Any) -> Traced:
    if isinstance(exponent, Traced) or exponent not in (0.5, *range(1, 9)):
        raise Untraceable("only square roots and small integer powers can be recorded")
    if exponent == 0.5:
        return np.sqrt(x)
    return x.copy() if exponent == 1 else x * _power(x, exponent - 1)


def _take_along_axis(table: Traced, indices: Traced, axis: int) -> Traced:
    """Indices are clamped to the axis, so that no read is out of bounds."""
    lines = table._rearrange_axes(lambda x: np.swapaxes(x[..., None], axis % table.ndim, -1))
    shape = get_broadcast_shape(lines.shape[:-1], indices.shape)
    inputs = indices.view.broadcast_to(shape), lines.view.broadcast_to((*shape, table.shape[axis]))
    return table._wrap_view(table.tape.compute_elements("take", shape, table.dtype, *inputs))


def _concatenate(like: Traced, parts: Sequence[Traced], axis: int = 0) -> Traced:
    shape = list(like.shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    dtype = np.result_type(*(part.dtype for part in parts))
    joined, start = like._wrap_view(like.tape.allocate_view(tuple(shape), dtype)), 0
    for part in parts:
        stop = start + part.shape[axis]
        joined[(*[slice(None)] * (axis % like.ndim), slice(start, stop))] = part
        start = stop
    return joined


def _create_filled(like: Traced, shape: Shape, value: float, dtype: Any) -> Traced:
    return like._wrap_view(
        like.tape.compute_elements("copy", shape, dtype, np.dtype(dtype).type(value))
    )


_COMPOSITES: dict[str, Callable[..., Any]] = {
    "matmul": _matmul,
    "power": _power,
    "square": lambda x: x * x,
    "sign": lambda x: np.where(x > 0, 1.0, np.where(x < 0, -1.0, x)),
    "logaddexp": lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
}

#: Each takes the traced array that NumPy dispatched on, then the caller's arguments.
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: lambda like, condition, a, b: like._map_elements("where", (a, b), condition),
    np.clip: lambda _, x, low, high: np.minimum(np.maximum(x, low), high),
    np.broadcast_to: lambda like, x, shape: like._wrap_view(x.view.broadcast_to(tuple(shape))),
    np.take_along_axis: lambda _, *args, **options: _take_along_axis(*args, **options),
    np.concatenate: _concatenate,
    np.arange: lambda like, n, dtype=np.int64: like._wrap_view(
        like.tape.get_constant(np.arange(n, dtype=dtype))
    ),
    np.zeros_like: lambda like, x: _create_filled(like, x.shape, 0, x.dtype),
    np.ones_like: lambda like, x: _create_filled(like, x.shape, 1, x.dtype),
}
