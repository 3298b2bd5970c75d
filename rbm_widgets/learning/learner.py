"""An objective with the optimizer that its settings choose."""

from __future__ import annotations

from ..backend import Arrays, Backend, Replay
from ..data import Batches
from ..settings import OPTIMIZER_TYPES, Settings
from ..state import State, StateBuilder
from .objectives.base import Objective
from .optimizers import Optimizer

#: The settings that a step reads from arrays, so that they change without a new recording.
NUMERIC_SETTINGS = (
    *("bias_rate", "momentum", "averaging", "l1", "l2", "sparsity_target", "sparsity_cost"),
    *("max_grad_norm", "dropout", "input_dropout"),
)


class Learner:
    def __init__(self, objective: Objective, settings: Settings) -> None:
        """`settings` are the objective's, with the stage and its length."""
        self.objective, self.settings = objective, settings
        self.optimizer: Optimizer = OPTIMIZER_TYPES[self.settings.optimizer](objective)

    @property
    def work_per_step(self) -> float:
        """A step's cost, in multiply-adds of one product for each of its sweeps or passes."""
        return self.objective.work_per_evaluation * self.optimizer.evaluation_count

    @property
    def step_equivalent(self) -> int:
        """The ordinary steps that one counts as, in the schedule of validations."""
        return self.optimizer.evaluation_count if self.objective.sampler else 1

    @property
    def structure(self) -> tuple[object, ...]:
        """All that the recorded step depends on in the settings."""
        s = self.settings
        sizes = s.batch_size, s.k, s.n_chains, s.n_temperatures, s.mean_field_steps
        rules = s.sampler, s.gradient, s.optimizer, s.schedule == "adaptive", s.frozen
        options = s.momentum, s.averaging, s.l1, s.max_grad_norm, s.dropout, s.input_dropout
        return *sizes, *rules, s.sparsity_target is None, *map(bool, options)

    def initialize_state(self, state: State) -> State:
        """The state with exactly the arrays that a step needs. Existing ones keep their values."""
        builder = StateBuilder(self.objective.prepare_parameters(state))
        self.objective.create_arrays(builder)
        self.optimizer.create_arrays(builder)
        return builder.state

    def record_step(self, backend: Backend, arrays: Arrays, batches: Batches) -> Replay:
        return self.objective.record_step(self.optimizer, backend, arrays, batches)
