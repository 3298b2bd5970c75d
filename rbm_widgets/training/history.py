"""Scores and changes against the step, in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

#: Points kept of each curve. At this many, half are dropped, evenly along the run.
CAPACITY = 4_000


class Event(NamedTuple):
    """A change to a run. `name` is a setting's, or "edit", "data" or "best"."""

    step: int
    name: str
    old: Any
    new: Any
    label: str


class History:
    """Scores that were measured together are kept as one table, with the step in column 0."""

    def __init__(self, tables: Mapping[tuple[str, ...], np.ndarray] | None = None) -> None:
        #: Each table with room to grow, and its number of rows.
        self._tables = {names: (rows, len(rows)) for names, rows in (tables or {}).items()}

    @property
    def tables(self) -> dict[tuple[str, ...], np.ndarray]:
        return {names: rows[:n] for names, (rows, n) in self._tables.items()}

    def copy_until(self, step: float = math.inf) -> History:
        """A history of its own up to a step. It shares these rows until it needs room for more."""
        return History(
            {n: x[: np.searchsorted(x[:, 0], step, "right")] for n, x in self.tables.items()}
        )

    def add_scores(self, step: int, scores: Mapping[str, float]) -> None:
        names = tuple(scores)
        rows, n = self._tables.get(names) or (np.empty((0, 1 + len(names))), 0)
        if n == len(rows):
            rows = np.resize(rows, (CAPACITY, rows.shape[1]))
        if n and rows[n - 1, 0] == step:
            n -= 1
        if n == CAPACITY:
            targets = np.linspace(rows[0, 0], rows[-1, 0], CAPACITY // 2)
            indices = np.unique(np.searchsorted(rows[:, 0], targets))
            rows, n = np.resize(rows[indices], rows.shape), len(indices)
        rows[n] = step, *scores.values()
        self._tables = {**self._tables, names: (rows, n + 1)}

    def get_curves(self, requested: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The steps, and a column for each of some scores that were measured together.

        Other threads may call this during a run.
        """
        for names, (rows, n) in self._tables.items():
            if requested[0] in names:
                return rows[:n, 0], rows[:n, [1 + names.index(name) for name in requested]]
        return np.empty(0), np.empty((0, len(requested)))

    def to_frame(self) -> Any:
        import pandas as pd

        tables = (pd.DataFrame(x, columns=["step", *n]) for n, x in self.tables.items() if len(x))
        frame = pd.DataFrame({"step": np.empty(0)})
        for table in tables:
            frame = frame.merge(table.dropna(axis=1, how="all"), on="step", how="outer")
        return frame.astype({"step": int})
