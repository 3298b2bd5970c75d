"""The interface of an objective."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from ...backend import Array, Arrays, Backend, Replay
from ...data import Batches, Examples
from ...networks import Gradient
from ...sampling.samplers import Sampler
from ...sampling.step_context import StepContext
from ...settings import OPTIMIZER_TYPES, Settings, suggest_nearest
from ...state import ParameterSpec, State, StateBuilder
from ...units import Layer
from ..defaults import Defaults

#: The unit states that one step may hold.
MAX_STATES = 500_000_000


class TrainingInputs(NamedTuple):
    state: State
    #: The user's settings, with None for the automatic ones.
    requested: Settings
    data: Examples
    defaults: Defaults


@dataclass(frozen=True)
class GradientEstimate:
    #: The direction of ascent.
    gradient: Gradient
    #: The loss of each row, or None if only the gradient is estimated.
    losses: Array = None


class StepRecorder(Protocol):
    """What an objective may use of its optimizer."""

    momentum_names: list[str]

    def record_step(self, backend: Backend, arrays: Arrays, batches: Batches) -> Replay: ...


class Objective(ABC):
    """A function of some parameters, with its settings resolved and validated.

    A gradient step calls `compute_gradient`, `penalize_gradient` and `precondition_gradient`,
    applies the optimizer's rule, calls `convert_update`, moves the iterate, and calls
    `apply_constraints`.
    """

    unused_settings: ClassVar[tuple[str, ...]] = ()
    #: The iterations in a step of L-BFGS, which double from 10. Each step forgets the curvature.
    max_iterations: ClassVar[int] = 10
    #: None if it needs no chains.
    sampler: Sampler | None = None

    def __init__(self, inputs: TrainingInputs, specs: Iterable[ParameterSpec]) -> None:
        self.data, self.defaults, names = inputs.data, inputs.defaults, inputs.state.parameter_specs
        for name in (name for name in inputs.requested.frozen if name not in names):
            raise ValueError(
                f"frozen names {name!r}, but the parameters are {', '.join(names)}."
                + suggest_nearest(name, names)
            )
        settings = self._resolve_settings(self.defaults.resolve_optimizer(inputs.requested))
        self.settings = self.defaults.resolve_momentum(settings)
        self.batch_size = self.data.get_batch_size(settings)
        self.trainable_specs = {x.name: x for x in specs if x.name not in settings.frozen}

    @abstractmethod
    def _resolve_settings(self, settings: Settings) -> Settings:
        """Fill in the automatic settings, and raise ValueError for unsupported ones."""

    @abstractmethod
    def compute_gradient(self, context: StepContext) -> GradientEstimate:
        """The gradient at the iterate, on the step's batch."""

    @property
    @abstractmethod
    def work_per_evaluation(self) -> float:
        """The cost of `compute_gradient`, in the unit of `Learner.work_per_step`."""

    def penalize_gradient(self, gradient: Gradient, context: StepContext) -> Gradient:
        """The gradient of the trainable parameters, less that of the penalties on weights."""
        penalized, costs = {}, context.hyperparameters
        for name, values in gradient.items():
            if spec := self.trainable_specs.get(name):
                penalized[name] = values
                if spec.kind == "weight":
                    penalty = costs.l2 * (weights := context.iterate[name])
                    penalty = penalty + costs.l1 * np.sign(weights) if self.settings.l1 else penalty
                    penalized[name] = values - penalty
        return penalized

    # A subclass overrides those of the following that it needs.

    def prepare_parameters(self, state: State) -> State:
        """Add or remove the parameters that only some stages have."""
        return state

    def create_arrays(self, builder: StateBuilder) -> None:  # noqa: B027
        """Declare the arrays that it keeps between steps."""

    def record_step(
        self, optimizer: StepRecorder, backend: Backend, arrays: Arrays, batches: Batches
    ) -> Replay:
        return optimizer.record_step(backend, arrays, batches)

    def run_update(
        self, update: Callable[[StepContext], None], arrays: Arrays, batches: Batches
    ) -> None:
        """Call `update` with the context of a step."""
        update(StepContext(arrays, batches, self.settings))

    def precondition_gradient(self, gradient: Gradient, estimate: GradientEstimate) -> Gradient:
        """The gradient in the coordinates that the optimizer works in."""
        return gradient

    def convert_update(
        self, direction: Gradient, estimate: GradientEstimate, context: StepContext
    ) -> Gradient:
        """The optimizer's direction as a change of the stored parameters, at a rate of 1."""
        return direction

    def compute_bias_shifts(self, change: Gradient, read: Callable[[str], np.ndarray]) -> Gradient:
        """On the host: what a change in the gradient's coordinates adds to the biases besides."""
        return {}

    def apply_constraints(self, estimate: GradientEstimate, context: StepContext) -> None:
        """Project the iterate onto its feasible set."""
        for name, spec in self.trainable_specs.items():
            if np.isfinite(spec.lower_bound):
                context.iterate[name][...] = np.maximum(context.iterate[name], spec.lower_bound)

    def update_derived_parameters(self, arrays: Arrays) -> None:  # noqa: B027
        """After averaging, write the parameters that are functions of others."""

    def get_chains(self, state: State) -> np.ndarray:
        """The visible rows that the chains of an initialized state generate."""
        raise ValueError("This model has no chains: its gradient is exact.")


class ExactObjective(Objective):
    """An objective whose loss and gradient are computed without chains."""

    unused_settings: ClassVar[tuple[str, ...]] = (
        *("sampler", "k", "n_chains", "n_temperatures", "mean_field_steps", "gradient"),
        *("sparsity_target", "sparsity_cost"),
    )

    def _resolve_settings(self, settings: Settings) -> Settings:
        if settings.schedule == "adaptive":
            raise ValueError('schedule="adaptive" needs chains. Use "decay" or "constant".')
        requires_loss = OPTIMIZER_TYPES[settings.optimizer].requires_loss
        return resolve_smooth_settings(settings) if requires_loss else settings


def resolve_smooth_settings(settings: Settings) -> Settings:
    """The settings of an optimizer that compares values of the loss."""
    for name, off in {"dropout": 0, "input_dropout": 0, "l1": 0, "sparsity_target": None}.items():
        if getattr(settings, name) not in (off, None):
            raise ValueError(
                f'optimizer="{settings.optimizer}" needs a fixed, smooth objective, but '
                f"{name}={getattr(settings, name):g}. Use {name}={off}."
            )
    return replace(settings, averaging=0.0, dropout=0.0, input_dropout=0.0)


def validate_step_size(row_count: int, layers: Iterable[Layer]) -> None:
    if row_count * sum(layer.size for layer in layers) > MAX_STATES:
        raise ValueError(
            f"A step over {row_count:,} rows or chains exceeds the limit of {MAX_STATES:,} unit "
            "states. Lower batch_size, n_chains or n_temperatures."
        )
