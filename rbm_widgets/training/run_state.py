"""The immutable state of a run. Undo, rewind, fork and a saved run all resume from a checkpoint."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..data import Examples
from ..learning import Defaults, Learner, TrainingInputs
from ..learning.learner import NUMERIC_SETTINGS
from ..learning.schedules import LEARNING_RATE, SCHEDULE_STEPS
from ..settings import LENGTH_SETTINGS, Settings, format_value
from ..state import State, add_prefix
from .history import Event, History
from .step_schedule import StepSchedule
from .validation import EarlyStoppingState, ScheduledValidation, choose_validation_step


class Command(NamedTuple):
    """What `to_code` needs to repeat a change: a method's name and its arguments."""

    step: int
    method: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class RunState:
    """Each transition returns a new one. `settings` arguments have the automatic ones resolved."""

    #: The user's settings, with None for the automatic ones.
    requested: Settings
    data: Examples
    defaults: Defaults = field(default_factory=Defaults.create_latest)
    step: int = 0
    epoch: float = 0.0
    schedule: StepSchedule = field(default_factory=StepSchedule)
    #: The learning rate before its decay. The adaptive schedule changes it.
    base_rate: float = 0.0
    early_stopping: EarlyStoppingState = field(default_factory=EarlyStoppingState)
    next_validation: ScheduledValidation = field(default_factory=ScheduledValidation)
    events: tuple[Event, ...] = ()
    commands: tuple[Command, ...] = ()

    @property
    def has_early_stopping(self) -> bool:
        return self.requested.patience is not None

    @property
    def is_over(self) -> bool:
        """Whether the stage has reached its length, or early stopping has ended it."""
        patience = self.requested.patience
        is_stale = patience is not None and self.early_stopping.stale_count >= patience
        return is_stale or self.schedule.count_remaining_steps(self.step) <= 0

    @property
    def has_finished(self) -> bool:
        return self.is_over and (self.step, "finish") in (x[:2] for x in self.commands)

    @property
    def is_validation_due(self) -> bool:
        return self.step >= self.next_validation.step

    def get_inputs(self, state: State) -> TrainingInputs:
        return TrainingInputs(state, self.requested, self.data, self.defaults)

    def get_epochs_per_step(self, settings: Settings) -> float:
        return self.data.get_batch_size(settings) / len(self.data)

    def get_learning_rate(self, settings: Settings) -> float:
        """The rate of the next step, after its decay."""
        decay = self.schedule.get_decay(settings.schedule)
        return float(
            self.base_rate * decay.compute_factor(self.step - self.schedule.decay_start_step)
        )

    def create_hyperparameters(self, settings: Settings) -> dict[str, np.ndarray]:
        """The arrays from which a step reads its numeric settings."""
        values = {name: getattr(settings, name) or 0 for name in NUMERIC_SETTINGS}
        values["linear_decay"], values["sqrt_decay"] = self.schedule.get_decay(settings.schedule)
        return add_prefix("setting", {name: np.full(1, float(x)) for name, x in values.items()}) | {
            LEARNING_RATE: np.full(1, self.base_rate),
            SCHEDULE_STEPS: np.full(1, self.step - self.schedule.decay_start_step, np.int64),
        }

    def add_event(self, name: str, old: Any, new: Any, label: str | None = None) -> RunState:
        """Without a `label`, the event is a change of the setting `name`."""
        label = f"{name} {format_value(new, 3) or 'off'}" if label is None else label
        return replace(self, events=(*self.events, Event(self.step, name, old, new, label)))

    def add_command(self, method: str, arguments: Mapping[str, Any]) -> RunState:
        return replace(self, commands=(*self.commands, Command(self.step, method, arguments)))

    def add_steps(self, step_count: int, settings: Settings) -> RunState:
        epoch = self.epoch + step_count * self.get_epochs_per_step(settings)
        return replace(self, step=self.step + step_count, epoch=epoch)

    def clear_best(self) -> RunState:
        return replace(self, early_stopping=EarlyStoppingState())

    def restart_schedule(self, learner: Learner, min_steps: int = 0) -> RunState:
        """Count the length, the decay and `patience` from this step."""
        settings = learner.settings
        schedule = StepSchedule.start_at(self.step, settings, self.get_epochs_per_step(settings))
        if schedule.end_step == self.step:
            schedule = schedule._replace(end_step=self.step + min_steps)
        early_stopping = self.early_stopping._replace(stale_count=0)
        restarted = replace(
            self, schedule=schedule, base_rate=settings.learning_rate, early_stopping=early_stopping
        )
        return restarted.schedule_validation(learner)

    def preserve_epochs(self, learner: Learner, previous_epochs_per_step: float) -> RunState:
        """Keep a length in epochs when the size of a batch or of the data has changed."""
        factor = previous_epochs_per_step / self.get_epochs_per_step(learner.settings)
        if learner.settings.epochs is None or factor == 1:
            return self
        return replace(
            self, schedule=self.schedule.scale_about(self.step, factor)
        ).schedule_validation(learner)

    def schedule_validation(self, learner: Learner, cost: float = 0) -> RunState:
        step = choose_validation_step(
            self.step, self.schedule, learner, cost, self.has_early_stopping
        )
        return replace(self, next_validation=self.next_validation._replace(step=step))

    def apply_settings(self, names: Collection[str], old: Settings, learner: Learner) -> RunState:
        """Follow an assignment to these settings, which has changed `old` into the learner's."""
        new, result = learner.settings, self
        for name in names:
            if (before := getattr(old, name)) != (
                after := getattr(new, name)
            ) or name in LENGTH_SETTINGS:
                result = result.add_event(name, before, after)
        if (old.patience is None) != (new.patience is None):
            result = replace(
                result.clear_best(), next_validation=ScheduledValidation(self.step + 1)
            )
        if is_restart(names, old, new):
            return result.restart_schedule(learner)
        result = result.preserve_epochs(learner, self.get_epochs_per_step(old))
        if (old.schedule, old.optimizer) != (
            new.schedule,
            new.optimizer,
        ) or "learning_rate" in names:
            schedule = result.schedule._replace(decay_start_step=self.step)
            result = replace(result, schedule=schedule, base_rate=new.learning_rate)
        return result


def is_restart(names: Collection[str], old: Settings, new: Settings) -> bool:
    """Whether assigning to these settings sets a new length or stage."""
    has_new_length = any(getattr(old, n) != getattr(new, n) or n in names for n in LENGTH_SETTINGS)
    return has_new_length or old.stage != new.stage


@dataclass(frozen=True, eq=False)
class Checkpoint:
    state: State
    run_state: RunState
    #: The scores of the run, and those of all of the model's training.
    history: History
    model_history: History

    @property
    def step(self) -> int:
        return self.run_state.step

    def iterate_arrays(self) -> Iterator[np.ndarray]:
        """The large arrays that it keeps alive."""
        for state in filter(None, (self.state, self.run_state.early_stopping.state)):
            yield from state.arrays.values()
