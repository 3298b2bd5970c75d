"""The architecture of a recommender. Its visible layer has a unit for each item."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ..backend import Backend, get_backend
from ..data import DataFormat, Encoding, Examples, Table, as_pair
from ..data.ratings import Ratings, as_table, create_sparse_log, get_entries, read_log
from ..evaluation import Observer
from ..evaluation.ratings import RatingsObserver
from ..learning import Objective, TrainingInputs
from ..learning.objectives import RatingsObjective
from ..networks import get_parameter_specs
from ..networks.user_rbm import UserRbm, fit_baseline
from ..settings import Stage
from ..state import State
from ..state.roles import FIXED, RATING_BASELINE, RATING_LOG
from ..training import ModelStore
from ..units import Gaussian
from .base import Architecture, Task
from .building import add_parameters, create_empty_state, validate_size


def create_index(ids: Any) -> Any:
    import pandas as pd

    return pd.Index(ids, tupleize_cols=False)


def get_rating_log(state: State) -> Any:
    """The stored ratings as a sparse matrix of shape (users, items)."""
    from scipy.sparse import csr_array

    starts, items, ratings = (state[name] for name in RATING_LOG)
    return csr_array((ratings, items, starts), (len(starts) - 1, state.layers[0].size))


@dataclass(frozen=True, eq=False, kw_only=True)
class RecommenderArchitecture(Architecture):
    """IDs are only ever appended, so the indices in earlier states keep their meaning."""

    task: ClassVar[Task] = "recommend"
    option_names = "user_ids", "column_names"

    user_ids: Sequence[Hashable] = ()
    #: The names of the user, item and rating columns, if they have any.
    column_names: list[Hashable] | None = None

    @cached_property
    def users(self) -> Any:
        return create_index(self.user_ids)

    @property
    def items(self) -> Any:
        return self.encoding.data_format.column_index

    def get_backend(self, store: ModelStore) -> Backend:
        return get_backend("numpy")

    def create_stage(self, stage: Stage, inputs: TrainingInputs) -> tuple[Objective, Observer]:
        assert isinstance(inputs.data, Ratings)
        return RatingsObjective(inputs), RatingsObserver(inputs.state, inputs.data)

    def read_data(self, x: Any) -> Table:
        return as_table(x)

    def fit_encoding(self, x: Any, y: Any, store: ModelStore) -> tuple[Self, Table]:
        users, items, _, names = read_log(table := as_table(x), self.column_names)
        known_items = self.fitted_encoding and self.encoding.data_format.columns
        item_ids = tuple(dict.fromkeys([*(known_items or ()), *items.tolist()]))
        data_format = DataFormat((len(item_ids),), item_ids)
        return replace(
            self,
            user_ids=create_index([*dict.fromkeys([*self.user_ids, *users.tolist()])]).tolist(),
            column_names=self.column_names or (list(names) if names else None),
            fitted_encoding=replace(_create_encoding(len(item_ids)), data_format=data_format),
        ), table

    def _encode_sets(
        self, store: ModelStore, x: Any, y: Any, validation: Any, sample_weight: Any
    ) -> Examples:
        if y is not None or sample_weight is not None:
            raise ValueError("A Recommender takes a log alone, with no y and no sample_weight.")
        entries = [new := self._index_ratings(x)]
        shape = int(new[0].max()) + 1, int(new[1].max()) + 1
        if not store.is_empty:
            entries.insert(0, get_entries(old := get_rating_log(store.read_snapshot())))
            shape = max(shape[0], old.shape[0]), max(shape[1], old.shape[1])
        log = create_sparse_log(map(np.concatenate, zip(*entries, strict=True)), shape)
        data = Ratings.from_log(log, evidence=log)
        if validation is None:
            return data
        given = self._index_ratings(as_pair(validation)[0])
        is_known = (given[0] < shape[0]) & (given[1] < shape[1])
        if not (held_out := create_sparse_log((x[is_known] for x in given), shape)).nnz:
            raise ValueError("validation has no rating of a known item by a known user.")
        return replace(data, validation=Ratings.from_log(held_out))

    def decode_examples(self, rows: np.ndarray) -> Any:
        return self.users[rows[:, 0]]

    def prepare_state(self, state: State | None, data: Examples) -> State:
        assert isinstance(data, Ratings)
        visible = _create_encoding(data.log.shape[1]).layer
        layers = visible, *(self.hidden if state is None else state.layers[1:])
        validate_size(layers, (specs := get_parameter_specs(layers)).values())
        baseline, offsets = fit_baseline(*get_entries(data.log), visible.size)
        known_count = 0 if state is None else state.layers[0].size
        if state is not None:  # what has been learned is on the old scale
            old = UserRbm.from_arrays(state.arrays).baseline
            offsets = (offsets * baseline.scale + baseline.mean - old.mean) / old.scale
            baseline = baseline._replace(mean=old.mean, scale=old.scale)
        state = state or create_empty_state(self.entropy)
        state = state.resize_axis("visible", np.arange(known_count), visible.size - known_count)
        state = add_parameters(state, layers, specs)
        new_weights = state["weights"][known_count:]
        new_weights[...] = self.sample_weights(state, "weights", new_weights.shape)
        state["visible_bias"][known_count:] = offsets[known_count:]
        log = data.evidence
        fixed = dict(zip(RATING_LOG, (log.indptr, log.indices, log.data), strict=True))
        return state.with_role(FIXED, fixed | {RATING_BASELINE: np.array(baseline, np.float32)})

    def _index_ratings(self, x: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        users, items, ratings, _ = read_log(x, self.column_names)
        rows = self.users.get_indexer(create_index(users))
        columns = self.items.get_indexer(create_index(items))
        is_known = (rows >= 0) & (columns >= 0)
        return rows[is_known], columns[is_known], ratings[is_known]


def _create_encoding(item_count: int) -> Encoding:
    return Encoding.create_identity(Gaussian(learn_variance=False), item_count)
