"""The interface of an architecture."""

from __future__ import annotations

import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ..backend import Backend
from ..data import Encoding, Examples, Table, Targets, VisibleUnits, as_pair, read_table
from ..evaluation import Observer
from ..learning import Objective, TrainingInputs
from ..serialization import ModelRecord
from ..settings import SEED, Number, Stage
from ..state import State
from ..training import ModelStore
from ..training.history import History
from ..units import Layer
from .building import create_hidden_layer

type Task = Literal["generate", "classify", "regress", "encode", "recommend"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Architecture(ABC):
    """All that is fixed about a model. It is immutable: fitting an encoding returns a new one.

    The sizes of the layers belong to the state, since an edit can change them.
    """

    #: What training is judged by.
    task: ClassVar[Task] = "generate"
    #: The fields of a subclass that a file stores.
    option_names: ClassVar[tuple[str, ...]] = ()

    #: The hidden layers that it was constructed with.
    hidden: tuple[Layer, ...]
    visible_units: VisibleUnits = None
    model_name: str = ""
    #: The seed as it was given, and as it is used.
    seed: int | None = None
    entropy: int = 0
    init_scale: float | None = None
    #: None until the model has seen data.
    fitted_encoding: Encoding | None = None
    targets: Targets | None = None

    @abstractmethod
    def prepare_state(self, state: State | None, data: Examples) -> State:
        """The state from which to train on this data: a first one, or `state` adapted to it."""

    @abstractmethod
    def create_stage(self, stage: Stage, inputs: TrainingInputs) -> tuple[Objective, Observer]:
        """What a stage optimizes, and what is measured of it."""

    def get_stages(self, state: State) -> tuple[Stage, ...]:
        return (None,)

    def get_backend(self, store: ModelStore) -> Backend:
        return store.backend

    def validate_edit(self, state: State) -> None:  # noqa: B027
        """Raise ValueError if edited parameters violate a constraint."""

    def with_initialization(self, seed: int | None, init_scale: float | None) -> Self:
        """The architecture with these validated arguments. Without a seed, `entropy` is random."""
        seed = None if seed is None else SEED.validate_value("seed", seed)
        scale = None if init_scale is None else Number().validate_value("init_scale", init_scale)
        entropy = secrets.randbits(63) if seed is None else seed
        return replace(self, seed=seed, entropy=entropy, init_scale=scale)

    # Files

    def create_record(self, state: State, history: History, call_count: int) -> ModelRecord:
        header = self.model_name, self.seed, self.entropy, call_count, self.init_scale, self.hidden
        options = {name: getattr(self, name) for name in self.option_names}
        return ModelRecord(*header, self.encoding, self.targets, options, state, history)

    @classmethod
    def from_record(cls, record: ModelRecord) -> Self:
        options = {name: record.options[name] for name in cls.option_names}
        options |= {"fitted_encoding": record.encoding, "targets": record.targets}
        architecture = cls(model_name=record.model_name, hidden=record.hidden, **options)
        architecture = architecture.with_initialization(record.seed, record.init_scale)
        return replace(architecture, entropy=record.entropy)

    # Data

    @property
    def encoding(self) -> Encoding:
        assert self.fitted_encoding is not None
        return self.fitted_encoding

    @property
    def labels(self) -> Targets:
        if self.targets is None:
            raise ValueError("The model has no labels. Train it with fit(x, y).")
        return self.targets

    def read_data(self, x: Any) -> Table:
        """The user's training data, as a table whose rows can be selected."""
        return read_table(x, like=self.encoding.data_format if self.fitted_encoding else None)

    def fit_targets(self, y: Any) -> Targets | None:
        """The encoding of `y`, if the model uses it."""
        return None

    def fit_encoding(self, x: Any, y: Any, store: ModelStore) -> tuple[Self, Table]:
        """The architecture with any encoding that it lacks, and `x` as it was read for that."""
        targets, table = self.targets or self.fit_targets(y), self.read_data(x)
        encoding = self.fitted_encoding or Encoding.fit(table, self.visible_units)
        return replace(self, fitted_encoding=encoding, targets=targets), table

    def encode_examples(self, store: ModelStore, x: Any, y: Any) -> Examples:
        return Examples(self.encoding.encode_lazily(x)[0])

    def encode_training_data(
        self, store: ModelStore, x: Any, y: Any, validation: Any, weights: Any, *, hold_out: bool
    ) -> Examples:
        data = self._encode_sets(store, x, y, validation, weights)
        return data.with_validation(self.entropy) if hold_out else data

    def _encode_sets(
        self, store: ModelStore, x: Any, y: Any, validation: Any, sample_weight: Any
    ) -> Examples:
        data = self.encode_examples(store, x, y).with_weights(sample_weight)
        if validation is None:
            return data
        rows, targets = as_pair(validation)
        if targets is None and self.task in ("classify", "regress"):
            raise ValueError("validation must be a pair (x, y), since this model predicts y.")
        return replace(data, validation=self.encode_examples(store, rows, targets))

    def decode_examples(self, rows: np.ndarray) -> Any:
        """The inverse of `encode_examples`, for its rows."""
        return self.encoding.decode_rows(rows[:, : self.encoding.layer.size].copy())

    def compute_log_jacobians(self, rows: np.ndarray) -> np.ndarray:
        return self.encoding.compute_log_jacobians(rows)

    # Layers and their initial values

    def release_initializers(self) -> Self:
        """The architecture without the arrays that only its first state needed."""
        return self

    def resize_hidden(self, n_hidden: Any) -> Self:
        """The architecture with other sizes for its hidden layers, before it has a state."""
        if len(sizes := np.atleast_1d(n_hidden)) != len(self.hidden):
            raise ValueError(f"n_hidden needs {len(self.hidden)} sizes, not {n_hidden!r}.")
        hidden = tuple(
            replace(layer, blocks=create_hidden_layer(size, layer.units[0]).blocks)
            for layer, size in zip(self.hidden, sizes, strict=True)
        )
        return replace(self, hidden=hidden)

    def get_layer_index(self, layers: Sequence[Layer], number: int) -> int:
        """The index of a hidden layer. They are numbered from 1, or back from -1 at the top."""
        indices = [index for index, layer in enumerate(layers) if layer.role == "hidden"]
        if not indices:
            raise ValueError("This model has no hidden units.")
        if number not in range(-len(indices), len(indices) + 1) or not number:
            numbers = "1" if len(indices) == 1 else f"from 1 to {len(indices)},"
            raise ValueError(f"layer must be {numbers} or -1 for the top one, not {number!r}.")
        return indices[int(number) - (number > 0)]

    def get_weight_scale(self, state: State, name: str) -> float:
        """The standard deviation of new weights, unless `init_scale` is set."""
        return 0.01

    def sample_weights(
        self, state: State, name: str, shape: Sequence[int], *entropy: int
    ) -> np.ndarray:
        index = list(state.parameter_specs).index(name)
        rng = np.random.default_rng([self.entropy, index, state.step_count, *entropy])
        scale = self.get_weight_scale(state, name) if self.init_scale is None else self.init_scale
        return rng.standard_normal(tuple(shape), np.float32) * scale

    def randomize_weights(self, state: State, names: Sequence[str]) -> State:
        return state.with_values({n: self.sample_weights(state, n, state[n].shape) for n in names})
