"""Plain CuPy on one GPU."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..eager import Array, Arrays, Backend, Replay


class CupyBackend(Backend):
    """Runs a step without compiling it.

    All work goes on private non-blocking streams, so that a user's cell and a trainer never wait
    for each other. Every call synchronizes before it returns, so any thread may use the result.
    """

    def __init__(self, device_index: int, name: str) -> None:
        import cupy

        super().__init__()
        self.name, self.cupy, self._device_index = name, cupy, device_index
        self._idle_streams: list[Any] = []
        self._thread = threading.local()

    @contextmanager
    def activate(self) -> Iterator[Any]:
        """Yields a stream that no other thread is using."""
        if (stream := getattr(self._thread, "stream", None)) is not None:
            yield stream
            return
        with self.cupy.cuda.Device(self._device_index):
            try:  # CuPy pools memory by stream, so streams are reused
                stream = self._idle_streams.pop()
            except IndexError:
                stream = self.cupy.cuda.Stream(non_blocking=True)
            self._thread.stream = stream
            try:
                with stream:
                    yield stream
            except MemoryError as error:
                raise MemoryError(
                    f"The GPU is out of memory ({error}). The model is intact. Free some, use "
                    'fewer rows, chains or hidden units, or set model.device = "cpu".'
                ) from error
            finally:
                self._thread.stream = None
                stream.synchronize()
                self._idle_streams.append(stream)

    def allocate_array(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        with self.activate():
            return self.cupy.empty(shape, dtype)

    def write_array(self, array: Array, values: np.ndarray) -> None:
        values = np.ascontiguousarray(values, array.dtype)
        with self.activate() as stream:
            array.set(values)
            stream.synchronize()  # before `values` is freed

    def read_array(self, array: Array) -> np.ndarray:
        with self.activate():
            values = array.get()
        values.flags.writeable = False
        return values

    def _replay_into(self, replay: Replay, results: Arrays, destination: np.ndarray) -> None:
        with self.activate():
            replay(1)
            results["out"].get(out=destination)
