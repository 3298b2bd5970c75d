"""Rows that are too many for one dense array, and are fetched on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

#: The values in a chunk, and the maximum for a sparse or on-disk array to be read at once.
CHUNK_VALUES, MAX_DENSE_VALUES = 2**22, 2**25


class LazyRows:
    """A two-dimensional array that supports only row selection, by a slice or by indices.

    Fetching is fastest in runs of `run_length` adjacent rows.
    """

    def __init__(self, fetch: Callable[[Any], np.ndarray], length: int, run_length: int) -> None:
        self._fetch, self.run_length = fetch, run_length
        self.shape = length, fetch(slice(1)).shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self._fetch(rows)

    @cached_property
    def dtype(self) -> np.dtype:
        """This needs a pass over the data, since only some chunks may be binary."""
        return self._summary[0]

    @property
    def has_missing_values(self) -> bool:
        return self._summary[1]

    def map_chunks(self, function: Callable[[np.ndarray], np.ndarray]) -> LazyRows:
        return LazyRows(lambda rows: function(self[rows]), len(self), self.run_length)

    def select_rows(self, indices: np.ndarray) -> LazyRows:
        return LazyRows(lambda rows: self[indices[rows]], len(indices), self.run_length)

    @cached_property
    def _summary(self) -> tuple[np.dtype, bool]:
        summaries = {(chunk.dtype, has_missing_values(chunk)) for _, chunk in iterate_chunks(self)}
        return np.result_type(*(dtype for dtype, _ in summaries)), any(
            has_nan for _, has_nan in summaries
        )


def iterate_chunks(rows: Any, value_count: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
    """The span and the values of each chunk of an array or of lazy rows."""
    size = max((value_count or CHUNK_VALUES) // rows.shape[1], 1)
    for first in range(0, len(rows), size):
        yield (span := slice(first, first + size)), rows[span]


def select_rows(rows: Any, indices: np.ndarray) -> Any:
    """Select rows. Many rows of a lazy array stay lazy."""
    is_large = isinstance(rows, LazyRows) and len(indices) * rows.shape[1] > MAX_DENSE_VALUES
    return rows.select_rows(indices) if is_large else rows[indices]


def has_missing_values(rows: Any) -> bool:
    if isinstance(rows, LazyRows):
        return rows.has_missing_values
    return rows.dtype.kind == "f" and bool(np.isnan(rows.max()))
