"""The order in which steps read the rows."""

from __future__ import annotations

import math

import numpy as np

from ..backend import Array, Arrays, Backend
from ..state import add_prefix
from ..state.roles import ROW_COUNT
from .examples import Examples

#: The row indices that are kept on the device at a time, and that are shuffled at a time.
WINDOW_ROWS, SHUFFLE_ROWS = 2**18, 2**14
#: The values of lazy rows that are kept on the device at a time.
LAZY_VALUES = 2**24


class Batches:
    """Rows on a device, read as one infinite stream of shuffled epochs.

    The stream depends on the seed alone. A batch may span two epochs, so all have the same size.
    """

    def __init__(self, data: Examples, backend: Backend, seed: int) -> None:
        self.data, self.size, self.rows_consumed = data, 0, 0
        self._backend, self._seed = backend, seed
        self._shuffled = -1, np.empty(0)
        self._window = range(0)
        resident = {} if data.is_lazy else add_prefix("batch", data.arrays)
        self.arrays = backend.upload_arrays({**resident, "batch/cursor": np.zeros(1, np.int64)})

    def seek_row(self, rows_consumed: int, size: int) -> None:
        """Set the batch size and the position in the stream."""
        self.rows_consumed, self.size, self._window = rows_consumed, size, range(0)
        capacity = (
            min(LAZY_VALUES // self.data.rows.shape[1], WINDOW_ROWS)
            if self.data.is_lazy
            else WINDOW_ROWS
        )
        self.arrays["batch/order"] = self._backend.upload_array(
            order := np.arange(max(capacity, 4 * size))
        )
        for name, values in (
            add_prefix("batch", self.data.arrays).items() if self.data.is_lazy else ()
        ):
            empty = np.zeros((len(order), values.shape[1]), values.dtype)
            self.arrays[name] = self._backend.upload_array(empty)

    def get_batch(self, arrays: Arrays, ahead: int = 0) -> tuple[Array, Array]:
        """Inside a step: the rows and any targets of its batch, or of the next."""
        cursor = arrays["batch/cursor"]
        indices = arrays["batch/order"][
            cursor + ahead * self.size + np.arange(self.size, like=cursor)
        ]
        targets = arrays.get("batch/targets")
        return arrays["batch/rows"][indices], None if targets is None else targets[indices]

    def advance_cursor(self, arrays: Arrays) -> None:
        """Inside a step: advance to the next batch."""
        for name in "batch/cursor", ROW_COUNT:
            arrays[name][...] += self.size

    def refill_indices(self) -> int:
        """Between steps: refill the buffer of the stream, and return how many steps it covers."""
        if self.rows_consumed + 2 * self.size > self._window.stop:
            window = range(self.rows_consumed, self.rows_consumed + len(self.arrays["batch/order"]))
            indices = self._generate_indices(window)
            if self.data.is_lazy:  # the rows themselves are uploaded, in the order of their use
                for name, values in add_prefix("batch", self.data.arrays).items():
                    self._backend.write_array(self.arrays[name], values[indices])
            else:
                self._backend.write_array(self.arrays["batch/order"], indices)
            self._backend.write_array(self.arrays["batch/cursor"], np.zeros(1, np.int64))
            self._window = window
        return (self._window.stop - self.rows_consumed) // self.size - 1

    def _generate_indices(self, window: range) -> np.ndarray:
        epoch_count = math.ceil(SHUFFLE_ROWS / len(self.data.rows))
        length, parts = epoch_count * len(self.data.rows), []
        for block_index in range(window.start // length, math.ceil(window.stop / length)):
            if self._shuffled[0] != block_index:
                rng = np.random.default_rng([self._seed, block_index])
                self._shuffled = block_index, self.data.shuffle_epochs(epoch_count, rng)
            parts.append(
                self._shuffled[1][
                    max(window.start - block_index * length, 0) : window.stop - block_index * length
                ]
            )
        return np.concatenate(parts)
