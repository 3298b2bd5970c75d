"""The back end that runs a step without compiling it, and the interface of all back ends."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

#: A NumPy array, a CuPy array, or a traced array while a step is recorded.
type Array = Any
type Arrays = Mapping[str, Array]
#: Changes the arrays that it is given by writing into them, and has no other effect.
type Step = Callable[[Arrays], None]
#: Runs a recorded step a given number of times, synchronously.
type Replay = Callable[[int], None]
#: Computes new arrays from those that it is given.
type Function = Callable[[Arrays], Arrays]
#: Computes a result for each of some rows.
type RowFunction = Callable[[Arrays, Array], Array]


class Backend:
    """Plain NumPy. In float64 it is the reference for every other back end."""

    def __init__(self, dtype: Any = np.float32) -> None:
        self.name = "numpy"
        self.dtype = np.dtype(dtype)

    def activate(self) -> AbstractContextManager[object]:
        """The context in which a thread may compute with this back end's arrays."""
        return nullcontext()

    def upload_array(self, values: np.ndarray, dtype: Any = None) -> Array:
        """A copy that steps can use. Floats have this back end's precision, or `dtype`."""
        dtype = dtype or (self.dtype if values.dtype.kind == "f" else values.dtype)
        array = self.allocate_array(values.shape, np.dtype(dtype))
        self.write_array(array, values)
        return array

    def upload_arrays(self, values: Mapping[str, np.ndarray]) -> dict[str, Array]:
        return {name: self.upload_array(value) for name, value in values.items()}

    def allocate_array(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        return np.empty(shape, dtype)

    def write_array(self, array: Array, values: np.ndarray) -> None:
        array[...] = values

    def read_array(self, array: Array) -> np.ndarray:
        """A read-only copy in host memory."""
        # NumPy's copy releases the GIL, and a busy cell then holds it for milliseconds.
        return np.frombuffer(memoryview(array).tobytes(), array.dtype).reshape(array.shape)

    def record_step(self, step: Step, arrays: Arrays) -> Replay:
        """Prepare `step(arrays)` to be run many times. Recording does not modify the arrays."""

        def replay(times: int) -> None:
            # Overflow is divergence, which callers detect by looking at the results.
            with self.activate(), np.errstate(all="ignore"):
                for _ in range(times):
                    step(arrays)

        return replay

    def record_function(self, compute: Function, arrays: Arrays) -> Callable[[], Arrays]:
        """Record `compute(arrays)`. The results of a call are valid until the next call."""
        replay, results = self._record_with_results(compute, arrays)
        return lambda: replay(1) or results

    def map_rows(
        self, compute: RowFunction, arrays: Arrays, rows: Any, size: int, dtype: Any
    ) -> np.ndarray:
        """`compute(arrays, rows)` in host memory, evaluated in chunks of `size` rows."""
        chunk = self.allocate_array(
            (size, rows.shape[1]), rows.dtype if rows.dtype == bool else self.dtype
        )
        self.write_array(chunk, rows[:size])
        replay, results = self._record_with_results(
            lambda arrays: {"out": compute(arrays, arrays["rows"]).astype(dtype, copy=False)},
            {**arrays, "rows": chunk},
        )
        if not results:  # it is not recorded, so only a call gives their shape
            replay(1)
        out = np.empty((len(rows), *results["out"].shape[1:]), dtype)
        for first in (*range(0, len(rows) - size, size), len(rows) - size):
            if first:
                self.write_array(chunk, rows[first : first + size])
            self._replay_into(replay, results, out[first : first + size])
        return out

    def _record_with_results(self, compute: Function, arrays: Arrays) -> tuple[Replay, Arrays]:
        results: dict[str, Array] = {}

        def step(arrays: Arrays) -> None:
            results.update({name: self._store_result(x) for name, x in compute(arrays).items()})

        return self.record_step(step, arrays), results

    def _store_result(self, value: Array) -> Array:
        """The array that holds a function's result."""
        return value

    def _replay_into(self, replay: Replay, results: Arrays, destination: np.ndarray) -> None:
        """Replay a function, and put its result in host memory."""
        replay(1)
        destination[...] = self.read_array(results["out"])
