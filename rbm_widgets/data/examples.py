"""Encoded rows to train on, with their weights, their targets and their validation rows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..settings import Settings
from .arrays import to_host
from .lazy import LazyRows, has_missing_values, iterate_chunks, select_rows

#: The bounds on the number of held-out rows, which is otherwise a tenth.
MIN_HELD_OUT, MAX_HELD_OUT = 5, 1000
#: Rows that are fetched in runs are shuffled within this many runs.
SHUFFLED_RUNS = 100
#: The maximum number of values in a set of rows that is used only for measurement.
PROBED_VALUES = 2**24


@dataclass(frozen=True, eq=False)
class Examples:
    #: States of the visible units, with NaN where they are not known. They may be lazy.
    rows: Any
    #: Numbers to predict, or one-hot classes with a row of zeros where there is no label.
    targets: np.ndarray | None = None
    #: Each row's fraction of the total weight, or None for equal probabilities.
    probabilities: np.ndarray | None = None
    validation: Examples | None = None
    #: Whether `validation` was held out from the user's training rows.
    is_held_out: bool = False
    #: What the user gave: `x`, or `(x, y)`.
    origin: Any = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, indices: np.ndarray) -> Examples:
        targets = None if self.targets is None else self.targets[indices]
        return Examples(select_rows(self.rows, indices), targets)

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.rows, LazyRows)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {"rows": self.rows} | ({} if self.targets is None else {"targets": self.targets})

    @cached_property
    def has_missing_values(self) -> bool:
        return has_missing_values(self.rows)

    @cached_property
    def labelled(self) -> np.ndarray:
        """The indices of the rows that have a label; all rows if there are no classes."""
        is_classes = self.targets is not None and self.targets.dtype == bool
        return np.flatnonzero(self.targets.any(axis=1) if is_classes else np.ones(len(self)))  # type: ignore[union-attr]

    def with_weights(self, weights: Any) -> Examples:
        if weights is None:
            return self
        weights = to_host(weights).astype(float)
        if weights.shape != (len(self),):
            raise ValueError(
                f"sample_weight needs a number for each of {len(self)} rows, "
                f"but has shape {weights.shape}."
            )
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError("sample_weight must be finite, never negative, and not all zero.")
        indices = np.flatnonzero(weights)
        probabilities = weights[indices] / weights.sum()
        return replace(self[indices], probabilities=probabilities, validation=self.validation)

    def with_validation(self, seed: int) -> Examples:
        """Hold some rows out, unless there is validation data already or there are too few rows."""
        n = min(len(self.labelled) // 10, MAX_HELD_OUT)
        if self.validation is not None or n < MIN_HELD_OUT:
            return self
        out = np.random.default_rng(seed).permutation(self.labelled)[:n]
        held, rest = (
            self[part].with_weights(
                None if self.probabilities is None else self.probabilities[part]
            )
            for part in (out, np.delete(np.arange(len(self)), out))
        )
        return replace(rest, validation=held.draw_rows(n, seed), is_held_out=True)

    def get_batch_size(self, settings: Settings) -> int:
        """At most the row count, unless rows are weighted, in which case they can repeat."""
        is_weighted = self.probabilities is not None
        return settings.batch_size if is_weighted else min(settings.batch_size, len(self))

    def shuffle_epochs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The row indices of some epochs: each row once, or in proportion to its weight."""
        n = len(self)
        if self.probabilities is None:
            indices = np.broadcast_to(np.arange(n), (count, n))
        else:  # systematic resampling
            positions = (np.arange(n) + rng.random((count, 1))) / n
            indices = np.minimum(
                np.searchsorted(np.cumsum(self.probabilities), positions, "right"), n - 1
            )
        if not self.is_lazy or (length := self.rows.run_length) == 1:
            return rng.permuted(indices, axis=1).ravel()
        # Runs of adjacent rows are assigned to groups, and shuffled within each group.
        runs = np.broadcast_to(np.arange(math.ceil(n / length)), (count, math.ceil(n / length)))
        groups = (
            np.take_along_axis(rng.permuted(runs, axis=1), indices // length, 1) // SHUFFLED_RUNS
        )
        return np.take_along_axis(
            indices, (groups + rng.random(indices.shape)).argsort(), 1
        ).ravel()

    def draw_rows(self, n: int, seed: int) -> Examples:
        """Draw `n` rows at random."""
        sampled = self[
            self.shuffle_epochs(math.ceil(n / len(self)), np.random.default_rng(seed))[:n]
        ]
        return replace(sampled, rows=sampled.rows[:])

    def sample_rows(self, max_count: int, seed: int) -> Examples:
        """Up to the requested number of rows, and fewer if they are very long."""
        return self.draw_rows(min(max_count, len(self), self.max_probe_rows), seed)

    @property
    def max_probe_rows(self) -> int:
        return max(PROBED_VALUES // self.rows.shape[1], 100)

    def compute_mean(self) -> Any:
        """The mean of each column's known values, or 0 if there are none."""
        probabilities = np.ones(len(self)) if self.probabilities is None else self.probabilities
        total, missing = np.zeros((2, self.rows.shape[1]))
        for span, rows in iterate_chunks(self.rows):
            if self.has_missing_values:
                missing += np.einsum("i,ij->j", probabilities[span], missing_mask := np.isnan(rows))
                rows = np.where(missing_mask, 0, rows)
            total += np.einsum("i,ij->j", probabilities[span], rows)
        return total / np.maximum(probabilities.sum() - missing, 1e-300)

    @cached_property
    def total_variance(self) -> float:
        """The sum of the columns' variances, estimated from a sample of the rows."""
        return float(np.nan_to_num(self.sample_rows(500, seed=0).rows).var(axis=0).sum())

    def describe(self) -> str:
        text = f"{len(self):,} row{'s' * (len(self) > 1)}"
        if len(self.labelled) < len(self):
            text += f" ({len(self.labelled):,} labelled)"
        if self.validation is None:
            return text
        role = "held out" if self.is_held_out else "for validation"
        return f"{text}, {len(self.validation):,} {role}"
