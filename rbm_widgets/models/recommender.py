"""The recommender."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from ..architectures import RecommenderArchitecture
from ..architectures.building import create_hidden_layer
from ..architectures.recommender import create_index, get_rating_log
from ..data.ratings import read_log
from ..networks.user_rbm import UserRbm
from ..settings import Number
from ..state import State
from ..state.roles import RATING_LOG
from .base import Model
from .parameters import Parameter

#: The pairs that are predicted at a time.
CHUNK_PAIRS = 100_000


class Recommender(Model):
    """An RBM on a log of (user, item, rating) (Salakhutdinov, Mnih and Hinton 2007).

    Its time and memory are proportional to the number of ratings. `fit` takes a table or a list of
    such rows, with any IDs, or a path to one. The model keeps the log, and predicts from it.
    Another `fit` adds its ratings to the log, new users and items too.

    Parameters
    ----------
    n_hidden : int, default=16
        The number of hidden units, each a preference that a user has or lacks; 5 to 100.
    **options
        As for `RBM`. It computes on the CPU whatever `device` is.

    Examples
    --------
    >>> log = [("a", "tea", 5), ("a", "rum", 1), ("b", "tea", 4), ("b", "ale", 2), ("c", "ale", 3)]
    >>> Recommender(2, seed=0).fit(log, steps=10, progress=False).recommend("c").index.tolist()
    ['tea', 'rum']
    """

    architecture_type = RecommenderArchitecture
    architecture: RecommenderArchitecture
    weights, visible_bias, hidden_bias = Parameter(), Parameter(), Parameter()
    _log_cache: tuple[np.ndarray, Any, np.ndarray] | None = None

    def __init__(self, n_hidden: int = 16, **options: Any) -> None:
        hidden = (create_hidden_layer(n_hidden, "spin"),)
        super().__init__(RecommenderArchitecture(hidden=hidden), **options)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_log_cache": None}

    @property
    def n_hidden(self) -> int:
        """The current number of hidden units."""
        return self.hidden_layers[0].size

    @property
    def users(self) -> Any:
        """A pandas Index of the known users."""
        return self.architecture.users[: self._get_log(self.read_snapshot())[0].shape[0]]

    @property
    def items(self) -> Any:
        """A pandas Index of the known items, in the order of the rows of `weights`."""
        item_count = self.visible.size
        return self.architecture.items[:item_count]

    def predict(self, pairs: Any) -> np.ndarray:
        """Predict ratings. A new user gets the item's baseline, and a new item the user's.

        Parameters
        ----------
        pairs : table or list of shape (n_pairs, 2), or one (user, item)

        Returns
        -------
        array of shape (n_pairs,), or one number
        """
        is_short = isinstance(pairs, tuple | list) and len(pairs) == 2
        is_single = is_short and not all(isinstance(x, tuple | list) for x in pairs)
        log = read_log(
            [pairs] if is_single else pairs, self.architecture.column_names, has_ratings=False
        )
        ratings = self._predict_ratings(log.users, log.items)
        return ratings[0] if is_single else ratings

    def recommend(self, user: Hashable, n: int = 10) -> Any:
        """Rank the items that `user` has not rated. A new user gets the best rated overall.

        Returns
        -------
        Series of length at most `n`
            The expected ratings by item, highest first.
        """
        import pandas as pd

        state, n = self.read_snapshot(), Number(1, is_integer=True).validate_value("n", n)
        rbm, (log, is_rated) = UserRbm.from_arrays(state.arrays), self._get_log(state)
        (row,) = _find_indices(self.architecture.users, [user], log.shape[0])
        is_candidate = is_rated.copy()
        if row >= 0:
            is_candidate[log.indices[slice(*log.indptr[row : row + 2])]] = False
        items = np.flatnonzero(is_candidate)
        ratings = rbm.predict(log, np.full(len(items), row), items)
        best = _find_highest(ratings, n)
        names = self.architecture.items[items[best]].rename("item")
        return pd.Series(rbm.clip_ratings(ratings[best]), names, name="rating")

    def score(self, x: Any, y: Any = None) -> float:
        """Return minus the root mean squared error on the log of ratings `x`. `y` is ignored."""
        users, items, ratings, _ = read_log(x, self.architecture.column_names)
        return -float(np.sqrt(np.mean((self._predict_ratings(users, items) - ratings) ** 2)))

    def _get_log(self, state: State) -> tuple[Any, np.ndarray]:
        """The ratings as a sparse matrix, and which items have any. Both are cached."""
        ratings = state[RATING_LOG[-1]]
        if (cache := self._log_cache) is None or cache[0] is not ratings:
            log = get_rating_log(state)
            cache = self._log_cache = (
                ratings,
                log,
                np.bincount(log.indices, minlength=log.shape[1]) > 0,
            )
        return cache[1:]

    def _predict_ratings(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        state = self.read_snapshot()
        rbm, (log, _) = UserRbm.from_arrays(state.arrays), self._get_log(state)
        rows = _find_indices(self.architecture.users, users, log.shape[0])
        columns = _find_indices(self.architecture.items, items, log.shape[1])
        chunks = (slice(first, first + CHUNK_PAIRS) for first in range(0, len(rows), CHUNK_PAIRS))
        return rbm.clip_ratings(np.hstack([rbm.predict(log, rows[x], columns[x]) for x in chunks]))


def _find_highest(values: np.ndarray, count: int) -> np.ndarray:
    """The indices of the highest values, in descending order. Ties keep their order."""
    threshold = np.partition(values, -count)[-count] if count < len(values) else -np.inf
    indices = np.flatnonzero(values >= threshold)
    return indices[np.argsort(-values[indices], kind="stable")[:count]]


def _find_indices(known: Any, ids: Any, count: int) -> np.ndarray:
    """The index of each ID among the first `count` known ones, or -1. "3" matches 3."""
    indices = known.get_indexer(ids := create_index(ids))
    if {ids.inferred_type, known.inferred_type} == {"string", "integer"}:
        indices = known.astype(str).get_indexer(ids.astype(str))
    return np.where(indices < count, indices, -1)
