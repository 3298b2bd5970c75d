"""What every model has: a device, `fit`, editable parameters, and `save`."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from ..architectures import Architecture
from ..architectures.building import MAX_HIDDEN
from ..backend import create_key
from ..data import Encoding, Examples
from ..serialization import FilePath, ModelRecord, write_file
from ..settings import SEED, Number, Settings, suggest_nearest
from ..state import State
from ..training import ModelStore, Run, RunState, TrainingSession, fit_with_progress, resolve_stage
from ..training.history import History
from ..units import Layer
from . import resizing
from .edit_transaction import EditTransaction
from .parameters import Parameter, ParameterDict, ParametersByLayer, create_read_only_view
from .resizing import Indices

DEFAULT_PATIENCE = 8


class Model(ABC):
    """The base of all models: an immutable `architecture`, and a `store` for its state.

    The state takes its shape from the first data. Methods work on one snapshot of it, so they
    neither wait for training nor disturb it.
    """

    architecture_type: ClassVar[type[Architecture]]
    architecture: Any
    #: In the copy that `edit` yields, the state being edited.
    transaction: EditTransaction | None = None
    #: The constructor's arguments, with `...` for a model; None if it was created otherwise.
    constructor_arguments: dict[str, Any] | None = None
    _call_count = 0

    def __new__(cls, *values: Any, **options: Any) -> Self:
        model = super().__new__(cls)
        if values or options:
            names = list(inspect.signature(cls.__init__).parameters)[1:]
            given = dict(zip(names, values, strict=False)) | options
            model.constructor_arguments = {
                n: ... if isinstance(x, Model) else x for n, x in given.items()
            }
        return model

    def __init__(
        self,
        architecture: Architecture,
        seed: int | None = None,
        init_scale: float | None = None,
        device: str = "auto",
    ) -> None:
        public_class = next(x for x in type(self).__mro__ if x.__module__.startswith(__package__))
        architecture = replace(architecture, model_name=public_class.__name__)
        self.architecture = architecture.with_initialization(seed, init_scale)
        self.store = ModelStore()
        self.device = device

    # Properties

    @property
    def task(self) -> str:
        """One of "generate", "classify", "regress", "encode" and "recommend"."""
        return self.architecture.task

    @property
    def seed(self) -> int | None:
        return self.architecture.seed

    @property
    def init_scale(self) -> float | None:
        return self.architecture.init_scale

    @property
    def device(self) -> str:
        """The device that the model computes on. Assign to it to move the model at any time."""
        return self.architecture.get_backend(self.store).name

    @device.setter
    def device(self, device: str) -> None:
        self.store.set_device(device)

    @property
    def history(self) -> Any:
        """A DataFrame of the scores measured during all of the model's training, by `step`."""
        return self.store.history.to_frame()

    @property
    def encoding(self) -> Encoding:
        """The mapping between the user's data and the visible units."""
        self.store.require_state()
        return self.architecture.encoding

    @property
    def layers(self) -> tuple[Layer, ...]:
        """Bottom first: the visible layer, the hidden ones, and any labels or outputs."""
        return tuple(layer for layer in self._state_layers if layer.role != "posterior")

    @property
    def visible(self) -> Layer:
        """The visible units that were chosen for the data."""
        return self._state_layers[0]

    @property
    def hidden_layers(self) -> tuple[Layer, ...]:
        layers = self.architecture.hidden if self.store.is_empty else self._state_layers
        return tuple(layer for layer in layers if layer.role == "hidden")

    @property
    def class_names(self) -> list[str]:
        """The labels that it predicts, as text."""
        classes = self.architecture.targets and self.architecture.targets.classes
        return [] if classes is None else list(map(str, classes))

    @property
    def has_energy(self) -> bool:
        """Whether it defines a distribution, and so has a free energy and a likelihood."""
        return False

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """Every parameter by name, as of one step. They are read-only outside `edit()`."""
        parameters = self.read_snapshot().parameters
        if self.transaction is None:
            parameters = {name: create_read_only_view(x) for name, x in parameters.items()}
        return ParameterDict(self, parameters)

    def describe(self) -> str:
        """The kind of model and its layers, in one line."""
        return f"{type(self).__name__} {' → '.join(map(str, self.layers))}"

    # Training

    def fit(
        self,
        x: Any,
        y: Any = None,
        validation: Any = None,
        sample_weight: Any = None,
        *,
        progress: bool = True,
        **settings: Any,
    ) -> Self:
        """Train the model. A second call continues from where the first stopped.

        Without `epochs` or `steps`, it stops when the validation score stops improving, and keeps
        the best model. If it then has no `validation`, it holds some rows out.

        Parameters
        ----------
        x : array, table or path of shape (n_rows, ...)
            The data, with a row or an image for each example. NaN marks a missing value.
        y : array of shape (n_rows,) or (n_rows, n_targets), optional
            A label or a target for each row. Models that predict nothing ignore it.
        validation : data like `x`, or a pair like `(x, y)`, optional
            The rows on which the model is validated.
        sample_weight : array of shape (n_rows,), optional
            Batches draw rows in proportion to these weights.
        progress : bool, default=True
            Whether to show a progress bar.
        **settings
            Any field of `rbm_widgets.Settings`.

        Returns
        -------
        self

        Raises
        ------
        DivergenceError
            If training diverges. The model keeps its last finite parameters.
        """
        requested = Settings().with_changes(settings)
        if not requested.has_length:
            requested = requested.with_defaults(patience=DEFAULT_PATIENCE)
        run = self.new_run(x, y, validation, sample_weight, requested, live=False)
        fit_with_progress(run, show=progress)
        return self

    def new_run(
        self, x: Any, y: Any, validation: Any, sample_weight: Any, asked: Settings, *, live: bool
    ) -> Run:
        """Create a run of this model under the `asked` settings. A `live` one has checkpoints."""
        self.store.require_unblocked("train")
        with self.store.lock:
            hold_out = live or asked.patience is not None
            data = self.take_in(x, y, validation, sample_weight, asked, hold_out=hold_out)
            run_state = RunState(asked, data)
            return Run(TrainingSession(self.store, self.architecture, run_state, is_live=live))

    def take_in(
        self, x: Any, y: Any, validation: Any, weights: Any, asked: Settings, *, hold_out: bool
    ) -> Examples:
        """Prepare the model for data, and return it encoded. Invalid input changes nothing."""
        with self.store.lock:
            architecture, table = self.architecture.fit_encoding(x, y, self.store)
            data = architecture.encode_training_data(
                self.store, table, y, validation, weights, hold_out=hold_out
            )
            previous = None if self.store.is_empty else self.store.read_state()
            state = architecture.prepare_state(previous, data)
            resolve_stage(architecture, RunState(asked, data).get_inputs(state))  # validates them
            self.architecture = architecture.release_initializers()
            if state is not previous:
                self.store.set_state(state)
        return replace(data, origin=x if y is None else (x, y))

    def training_data(
        self, x: Any, y: Any, validation: Any, sample_weight: Any, *, hold_out: bool
    ) -> Examples:
        """Encode data for a run. `hold_out` splits off validation rows if there are none."""
        return self.architecture.encode_training_data(
            self.store, x, y, validation, sample_weight, hold_out=hold_out
        )

    @abstractmethod
    def score(self, x: Any, y: Any = None) -> float:
        """One number by which to compare models on held-out data. Higher is better."""

    # Editing

    @contextmanager
    def edit(self) -> Iterator[Self]:
        """Change the model atomically, between two training steps.

        Yields
        ------
        Model
            A copy with writable parameters. If the block raises, the model is unchanged.

        Examples
        --------
        >>> import rbm_widgets as rw
        >>> model = rw.RBM.from_arrays([[1.0]], [0.0], [0.0])
        >>> with model.edit() as m:
        ...     m.weights[:, 0] = 0
        ...     m.add_hidden(2)
        >>> model.weights.shape
        (1, 3)
        """
        if self.transaction is not None:
            yield self
            return
        if self.store.lock.is_owned:
            raise RuntimeError(
                "Inside `with model.edit() as m`, change `m` rather than the model itself."
            )
        with self.store.lock:
            transaction = EditTransaction(self.store.read_state())
            try:
                yield self._create_instance(vars(self) | {"transaction": transaction})
            finally:
                transaction.close()
            if calls := transaction.calls:
                self.architecture.validate_edit(state := transaction.create_result())
                self.store.commit_edit(state, transaction.label, calls)

    def add_hidden(self, n: int, layer: int = -1) -> None:
        """Append `n` units with small random weights to a hidden layer, in training too.

        `layer` counts the hidden layers from 1, and -1 is the top one.
        """
        if n := Number(0, MAX_HIDDEN, is_integer=True).validate_value("n", n):
            index = self.get_layer_index(layer)
            with self._track_edit("add_hidden", n=n, layer=int(layer)) as transaction:
                resizing.add_units(transaction, self.architecture, index, n)

    def remove_hidden(self, indices: Indices, layer: int = -1) -> None:
        """Remove the units at `indices` of a hidden layer. The others keep their order."""
        index, units = self.select_units(indices, layer)
        if len(units) == self._state_layers[index].size:
            raise ValueError("indices names every hidden unit. Keep at least one.")
        if len(units):
            with self._track_edit("remove_hidden", indices=units.tolist(), layer=int(layer)) as x:
                resizing.remove_units(x, index, units)

    def reset_hidden(self, indices: Indices, layer: int = -1) -> None:
        """Reinitialize the units at `indices` of a hidden layer with small random weights."""
        index, units = self.select_units(indices, layer)
        with self._track_edit("reset_hidden", indices=units.tolist(), layer=int(layer)) as edit:
            resizing.reset_units(edit.state, index, units, self.architecture)

    def silence_hidden(self, indices: Indices, layer: int = -1) -> None:
        """Disconnect the units at `indices` of a hidden layer, and fix them at their minimum."""
        index, units = self.select_units(indices, layer)
        with self._track_edit("silence_hidden", indices=units.tolist(), layer=int(layer)) as edit:
            resizing.silence_units(edit.state, index, units)

    def save(self, path: FilePath) -> None:
        """Write a safetensors file with all that training needs to continue. `rw.load` reads it."""
        write_file(path, self.create_record(self._read_state(), self.store.history))

    # For the rest of the package

    def read_snapshot(self) -> State:
        return self.store.read_snapshot() if self.transaction is None else self.transaction.state

    def get_layer_index(self, number: int) -> int:
        return self.architecture.get_layer_index(self._state_layers, number)

    def select_units(self, indices: Indices, layer: int) -> tuple[int, np.ndarray]:
        """The index of a hidden layer, and the validated indices of some of its units."""
        index = self.get_layer_index(layer)
        return index, resizing.select_units(self._state_layers[index], indices)

    def assign_parameters(self, values: Mapping[str, Any]) -> None:
        with self.edit() as editor:
            assert editor.transaction is not None
            for name, array in values.items():
                if name not in (names := editor.transaction.state.parameter_specs):
                    raise AttributeError(
                        f"There is no parameter called {name!r}.{suggest_nearest(name, names)}"
                    )
                editor.transaction.assign_parameter(name, array)

    def copy_with_state(self, state: State | None, history: History | None = None) -> Self:
        """A model like this one, with a store of its own."""
        store = ModelStore(state, history, self.store.device)
        return self._create_instance(vars(self) | {"store": store, "transaction": None})

    def create_record(self, state: State, history: History) -> ModelRecord:
        return self.architecture.create_record(state, history, self._call_count)

    @classmethod
    def from_record(cls, record: ModelRecord) -> Self:
        model = cls._create_instance({"_call_count": record.call_count})
        model.architecture = cls.architecture_type.from_record(record)
        model.store = ModelStore(record.state, record.history)
        return model

    @classmethod
    def _create_instance(cls, attributes: Mapping[str, Any]) -> Self:
        vars(model := cls.__new__(cls)).update(attributes)
        return model

    @contextmanager
    def _track_edit(self, method: str, **arguments: Any) -> Iterator[EditTransaction]:
        """An edit that calling `method` with these arguments would repeat."""
        with self.edit() as editor:
            assert editor.transaction is not None
            with editor.transaction.track_call(method, **arguments):
                yield editor.transaction

    def _draw_seed(self, seed: int | None) -> int:
        """The seed of a call. If unset, it differs between calls and repeats with the model's."""
        if seed is not None:
            return SEED.validate_value("seed", seed)
        self._call_count += 1
        return int(create_key(self.architecture.entropy, self._call_count)[0])

    def _read_state(self) -> State:
        return self.transaction.create_result() if self.transaction else self.store.read_state()

    @property
    def _state_layers(self) -> tuple[Layer, ...]:
        return self.store.layers if self.transaction is None else self.transaction.state.layers

    def _is_parameter(self, name: str) -> bool:
        has_state = not name.startswith("_") and "store" in vars(self) and not self.store.is_empty
        return has_state and name in self.read_snapshot().parameter_specs

    def __getattr__(self, name: str) -> Any:
        if self._is_parameter(name):
            return self.parameters[name]
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")

    def __setattr__(self, name: str, value: Any) -> None:
        """In an edit, a misspelt parameter would otherwise be set with no error and no effect."""
        is_declared = isinstance(getattr(type(self), name, None), Parameter | ParametersByLayer)
        if not is_declared and (self._is_parameter(name) or (self.transaction and name[0] != "_")):
            self.assign_parameters({name: value})
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """Even a shallow copy has its own store."""
        state = None if self.store.is_empty else self._read_state()
        return vars(self.copy_with_state(state, self.store.history.copy_until()))

    def __repr__(self) -> str:
        layers = self.hidden_layers if self.store.is_empty else self.layers
        parts = "; ".join(f"{layer.name}: {layer}" for layer in layers)
        return f"{type(self).__name__}({parts}{'; no data yet' if self.store.is_empty else ''})"
