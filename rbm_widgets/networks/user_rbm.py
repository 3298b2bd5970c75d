"""An RBM for each user, over just the items that they rated, with shared parameters.

After Salakhutdinov, Mnih and Hinton (2007), with Gaussian visible units and hidden spins:

    (rating - mean) / scale = b_item + a_user + v,      v ~ N(W h, 1)

a_user is a shrunken mean of the user's own residuals, so no parameter belongs to a user.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..state.roles import RATING_BASELINE

EM_ITERATIONS = 30


class Baseline(NamedTuple):
    mean: float
    scale: float
    #: An offset is the mean of its ratings and this many pseudo-ratings of zero.
    user_prior: float
    item_prior: float
    lowest: float
    highest: float


def fit_baseline(
    users: np.ndarray, items: np.ndarray, ratings: np.ndarray, item_count: int
) -> tuple[Baseline, np.ndarray]:
    """Also return the items' offsets. Expectation-maximization sets the shrinkage of both kinds."""
    mean = ratings.mean(dtype=float)
    residuals, noise = ratings - mean, max(ratings.var(dtype=float), 1e-12)
    sides, priors, floor = (users, items), [5.0, 5.0], 1e-4 * noise
    counts = np.bincount(users), np.bincount(items, minlength=item_count)
    offsets = [np.zeros(len(count)) for count in counts]
    for _ in range(EM_ITERATIONS):
        uncertainty = 0.0
        for n, (side, count) in enumerate(zip(sides, counts, strict=True)):
            residuals = residuals + offsets[n][side]
            offsets[n] = np.bincount(side, residuals, len(count)) / (count + priors[n])
            residuals, variances = residuals - offsets[n][side], noise / (count + priors[n])
            priors[n] = noise / np.mean((offsets[n] ** 2 + variances)[count > 0])
            uncertainty += variances[side].mean()
        noise = max(np.mean(residuals**2) + uncertainty, floor)
    scale = np.sqrt(noise)
    baseline = Baseline(mean, scale, priors[0], priors[1], ratings.min(), ratings.max())
    return baseline, offsets[1] / scale


def _compact_indices(numbers: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of -1 to `count - 1` occur, and the index of each number among those."""
    occurs, indices = np.zeros(count + 1, bool), np.empty(count + 1, np.intp)
    occurs[shifted := numbers + 1] = True
    present = np.flatnonzero(occurs)
    indices[present] = np.arange(len(present))
    return present - 1, indices[shifted]


class RatingBatch:
    """Some rows of a sparse matrix of ratings, restricted to the items that occur in them.

    `users` and `items` index each rating within the batch; `item_numbers` index the whole matrix.
    """

    def __init__(self, log: Any, rows: np.ndarray) -> None:
        self.counts = log.indptr[1:][rows] - (firsts := log.indptr[:-1][rows])
        starts = np.concatenate([[0], self.counts.cumsum()])
        self.users = np.arange(len(rows)).repeat(self.counts)
        indices = np.arange(len(self.users)) + (firsts - starts[:-1])[self.users]
        self.item_indices, self.items = _compact_indices(log.indices[indices], log.shape[1])
        self.ratings, shape = log.data[indices], (len(rows), len(self.item_indices))
        self._matrix = type(log)((self.ratings, self.items, starts), shape)

    def sum_by_user(self, values: np.ndarray, of_items: np.ndarray) -> np.ndarray:
        """For each user, the sum over their ratings of a value times its item's row."""
        self._matrix.data = values  # constructing a sparse matrix takes longer than the product
        return self._matrix @ of_items

    def sum_by_item(self, values: np.ndarray, of_users: np.ndarray) -> np.ndarray:
        """The same for each item."""
        self._transposed.data = values
        return self._transposed @ of_users

    @cached_property
    def _transposed(self) -> Any:
        return self._matrix.T


class UserRbm(NamedTuple):
    """Methods that take `batch` need the parameters of only its items."""

    weights: np.ndarray
    item_bias: np.ndarray
    hidden_bias: np.ndarray
    baseline: Baseline

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> UserRbm:
        baseline = Baseline(*arrays[RATING_BASELINE].tolist())
        return cls(arrays["weights"], arrays["visible_bias"], arrays["hidden_bias"], baseline)

    def select_items(self, items: np.ndarray) -> UserRbm:
        return self._replace(
            weights=self.weights.take(items, axis=0), item_bias=self.item_bias[items]
        )

    def compute_residuals(self, batch: RatingBatch) -> tuple[np.ndarray, np.ndarray]:
        """v for each rating, and each user's offset."""
        mean, scale, prior, *_ = self.baseline
        values = (batch.ratings - mean) / scale - self.item_bias[batch.items]
        totals = np.bincount(batch.users, values, len(batch.counts))
        offsets = (totals / (batch.counts + prior)).astype(np.float32)
        return values - offsets[batch.users], offsets

    def compute_field(self, batch: RatingBatch, visible: np.ndarray) -> np.ndarray:
        return batch.sum_by_user(visible, self.weights) + self.hidden_bias

    def compute_visible_means(
        self, hidden: np.ndarray, users: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """W h for some pairs."""
        return np.einsum("ij,ij->i", hidden.take(users, axis=0), self.weights.take(items, axis=0))

    def infer_users(self, log: Any, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The hidden means and the offsets of some rows of a sparse matrix of ratings."""
        batch = RatingBatch(log, users)
        visible, offsets = (model := self.select_items(batch.item_indices)).compute_residuals(batch)
        return np.tanh(model.compute_field(batch, visible)), offsets

    def predict(self, log: Any, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The expected rating of some pairs, before clipping. -1 is a new user or item."""
        known_users, indices = _compact_indices(users, log.shape[0])
        hidden, offsets = self.infer_users(log, known_users)
        of_item = self.item_bias[items] + self.compute_visible_means(
            hidden * (known_users >= 0)[:, None], indices, items
        )
        standard = (offsets * (known_users >= 0))[indices] + of_item * (items >= 0)
        return self.baseline.mean + self.baseline.scale * standard

    def clip_ratings(self, ratings: np.ndarray) -> np.ndarray:
        return np.clip(ratings, self.baseline.lowest, self.baseline.highest)
