"""The scores and the pictures of a recommender during training."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backend import Arrays
from ..data import Examples
from ..data.ratings import Ratings, get_entries
from ..networks.user_rbm import UserRbm
from ..state import State
from .observers import (
    SHOWN_ACTIVATIONS,
    HiddenLayers,
    NamedArrays,
    Observer,
    Probe,
    get_layer_pictures,
)

MONITORED_RATINGS, VALIDATED_RATINGS = 300, 5_000


class RatingsObserver(Observer):
    """It samples its own ratings to score, since a probe's rows are users."""

    scores = "error_train", "error_validation"

    def __init__(self, state: State, data: Ratings) -> None:
        self.layers, self.work_per_row, self._data = state.layers, state.layers[1].size, data
        self._entries: dict[str, list[np.ndarray]] = {}

    def measure_frame(
        self, arrays: Arrays, probes: Mapping[str, Probe]
    ) -> tuple[NamedArrays, NamedArrays]:
        user_rbm, scores = UserRbm.from_arrays(arrays), NamedArrays()
        for name in probes:
            targets, predictions = self._predict_ratings(user_rbm, name, MONITORED_RATINGS)
            scores[f"error_{name}"] = _root_mean_square(targets - predictions)
        hidden = self.compute_hidden(
            arrays, self._data[np.arange(len(self._data))[:SHOWN_ACTIVATIONS]]
        )
        return scores, {"targets": targets, "predictions": predictions} | get_layer_pictures(
            *hidden
        )

    def compute_hidden(self, arrays: Arrays, examples: Examples) -> HiddenLayers:
        user_rbm = UserRbm.from_arrays(arrays)
        return HiddenLayers(
            [user_rbm.infer_users(self._data.log, examples.rows[:, 0])[0]], [user_rbm.weights]
        )

    def compute_validation_scores(self, arrays: Arrays, probe: Probe) -> NamedArrays:
        name = "train" if self._data.validation is None else "validation"
        targets, predictions = self._predict_ratings(
            UserRbm.from_arrays(arrays), name, VALIDATED_RATINGS
        )
        return {"error": _root_mean_square(targets - predictions)}

    def _predict_ratings(
        self, user_rbm: UserRbm, name: str, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        if name not in self._entries:
            data: Any = self._data if name == "train" else self._data.validation
            indices = np.random.default_rng(0).permutation(data.log.nnz)[:VALIDATED_RATINGS]
            self._entries[name] = [x[indices] for x in get_entries(data.log)]
        users, items, targets = (x[:count] for x in self._entries[name])
        return targets, user_rbm.clip_ratings(user_rbm.predict(self._data.log, users, items))


def _root_mean_square(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(errors**2, keepdims=True))
