"""Applies changes, bursts of training and validations to a run's state and to its model's store."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ..backend import Work, limit_blas_threads
from ..data import Examples
from ..learning.reviews import (
    conclude_state,
    corrects_modes,
    count_steps_to_review,
    needs_conclusion,
    needs_review,
    review_state,
)
from ..learning.schedules import LEARNING_RATE
from ..settings import LENGTH_SETTINGS, Settings
from ..state import ArraySpec, State
from ..state.roles import COUNT, STAGE_START
from .device_executor import DeviceExecutor
from .history import History
from .model_store import EditCalls, ModelStore
from .run_state import Checkpoint, RunState, is_restart
from .stages import StagePlan, Trainable, enter_stage, get_current_stage, resolve_stage
from .validation import ScheduledValidation

#: With reviews, validations are at most about the steps so far divided by this apart.
REVIEWED_INTERVAL_DIVISOR = 6


class TrainingSession:
    """Any thread may read the attributes. The methods need the store's lock.

    A live session captures frames.
    """

    plan: StagePlan
    run_state: RunState

    def __init__(
        self, store: ModelStore, architecture: Trainable, run_state: RunState, *, is_live: bool
    ) -> None:
        self.store, self.architecture, self.is_live = store, architecture, is_live
        self.history = History()
        self.executor = DeviceExecutor(
            store, lambda: architecture.get_backend(store), is_live=is_live
        )
        #: These count the changes that plain training would not repeat, and the times that another
        #: run has trained the model.
        self.revision = self.external_training_count = 0
        self._step_offset = store.read_snapshot().step_count
        #: The validation in progress, with the device state and the schedule that it belongs to.
        self._validation: tuple[Work[None], weakref.ref[Any], object] | None = None
        plan = resolve_stage(architecture, run_state.get_inputs(store.read_snapshot()))
        self._set_plan(plan, run_state)
        self.restart_schedule()

    @property
    def settings(self) -> Settings:
        return self.plan.learner.settings

    @property
    def has_next_stage(self) -> bool:
        is_automatic = self.run_state.requested.stage is None
        return is_automatic and self.settings.stage != self.plan.stages[-1]

    # Changes

    def restart_schedule(self, min_steps: int = 0) -> None:
        self.run_state = self.run_state.restart_schedule(self.plan.learner, min_steps)
        self.revision += 1
        self._write_hyperparameters()

    def change_settings(self, changes: Mapping[str, Any]) -> None:
        """Apply all of the changes or, if one is invalid, none."""
        old, previous = self.plan.learner, self.run_state.requested
        requested = previous.with_changes(changes)
        self._resolve_plan(replace(self.run_state, requested=requested))
        if requested != previous or {*changes} & {*LENGTH_SETTINGS, "learning_rate"}:
            self._add_command("change", {name: getattr(requested, name) for name in changes})
        if (previous.patience is None) != (requested.patience is None):
            self.executor.release_device()  # the validation budget changes
        elif old.structure != self.plan.learner.structure:
            self.executor.unload_state()
        self.run_state = self.run_state.apply_settings(changes, old.settings, self.plan.learner)
        self.revision += is_restart(changes, old.settings, self.settings)
        self._write_hyperparameters()

    def change_data(self, data: Examples) -> None:
        epochs_per_step = self.run_state.get_epochs_per_step(self.settings)
        self._resolve_plan(replace(self.run_state, data=data).clear_best())
        self.executor.release_device()
        run_state = self.run_state.preserve_epochs(self.plan.learner, epochs_per_step)
        self.run_state = run_state.add_event("data", None, data.describe(), "new data")
        self._add_command("data", {})

    def enter_next_stage(self) -> None:
        if (stage := self.settings.stage) == (stages := self.plan.stages)[-1]:
            raise ValueError(
                "This model trains in one stage."
                if stage is None
                else f"There is no stage after {stage!r}. Set `stage` to return to an earlier one."
            )
        next_stage = stages[stages.index(stage) + 1]
        if self.run_state.requested.stage is not None:
            self.change_settings({"stage": next_stage})
            return
        self._conclude_stage()
        self.store.set_state(enter_stage(self.store.read_state(), next_stage))
        self._add_command("next_stage", {})
        self.sync_with_store()

    def record_edit(self, label: str, calls: EditCalls) -> None:
        """Follow an edit that the store has just committed."""
        self.executor.unload_state()
        self.run_state = self.run_state.clear_best().add_event("edit", None, label, label)
        for call in calls:
            self._add_command(*call)
        self.sync_with_store()

    def sync_with_store(self) -> None:
        """Follow any change that was made to the model by an edit or by another run."""
        if self.executor.is_loaded:
            return
        stage = self.settings.stage
        self._resolve_plan(self.run_state)
        offset = self.store.read_snapshot().step_count - self.run_state.step
        if offset != self._step_offset:
            self._step_offset, self.run_state = offset, self.run_state.clear_best()
            self.external_training_count += 1
            self._add_command("elsewhere", {})
        if stage != self.settings.stage:
            self.run_state = self.run_state.add_event("stage", stage, self.settings.stage)
            self.restart_schedule()

    def finish_training(self) -> str:
        """Restore the best state, if one was kept, and return a message that says so."""
        self._add_command("finish", {})
        return self._conclude_stage()

    # Checkpoints

    def create_checkpoint(self) -> Checkpoint:
        histories = self.history.copy_until(), self.store.history.copy_until()
        return Checkpoint(self.store.read_state(), self.run_state, *histories)

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Continue from a checkpoint exactly as the run that created it did."""
        old, run_state = self.run_state, checkpoint.run_state
        self.store.set_state(checkpoint.state)
        self.executor.unload_state()
        if (run_state.data, run_state.has_early_stopping) != (old.data, old.has_early_stopping):
            self.executor.release_device()
        self._resolve_plan(run_state)
        self.run_state, self._step_offset = run_state, checkpoint.state.step_count - run_state.step
        self.history = checkpoint.history.copy_until()
        self.store.history = checkpoint.model_history.copy_until()
        self.revision += 1

    # Training

    def train_burst(self, max_steps: float) -> None:
        executor, state = self.executor, self.executor.load_state(self.plan, self.run_state)
        if not state.is_recorded and needs_review(self.plan.learner.objective, state.read_state()):
            self._review_state()
        is_first = executor.frame_sampler.is_stale and state.burst_sizer.steps == 1
        if not state.is_recorded:
            if self.is_live:  # an edit shows while its step is compiled
                self._capture_frame()
            with executor.report_compiling():
                state.record_step()
        review_steps = self._count_steps_to_review()
        max_steps = min(max_steps, self.run_state.next_validation.step - self.run_state.step)
        step_count = state.train_burst(int(min(max_steps, review_steps)))
        self.run_state = self.run_state.add_steps(step_count, self.settings)
        executor.frame_sampler.is_stale = True
        if self.settings.schedule == "adaptive":
            rate = state.read_hyperparameter(LEARNING_RATE)
            self.run_state = replace(self.run_state, base_rate=rate)
        if self.is_live and (is_first or executor.frame_sampler.is_due):
            self._capture_frame()
        if step_count == review_steps:
            self._review_state()

    def validate_burst(self) -> None:
        """Run a burst of the due validation. It restarts if the model or its step changed."""
        state = self.executor.load_state(self.plan, self.run_state)
        due, pending = self.run_state.next_validation, self._validation
        if not pending or pending[1]() is not state or pending[2] is not due:
            pending = self._validation = self._validate_model(), weakref.ref(state), due
        if next(pending[0], None) is None:
            self._validation = None

    def refresh_frame(self) -> None:
        """Capture a frame without training. The state is not changed, so neither is the run."""
        if self.executor.frame_sampler.is_stale and self.is_live:
            if not self.executor.is_loaded:
                self.sync_with_store()
                self.executor.upload_state(self.plan, self.run_state)
            self._capture_frame()

    def release_device(self) -> None:
        self._validation = None
        self.executor.release_device()

    def _validate_model(self) -> Work[None]:
        run_state, validator, cost = self.run_state, self.executor.data.validator, 0.0
        if run_state.has_early_stopping or self.is_live or run_state.data.validation is not None:
            step, due = run_state.step, run_state.next_validation
            scores, merit = yield from validator.validate_model(step, due.annealing_steps)
            best = self.run_state.early_stopping
            if run_state.has_early_stopping:
                elapsed = step - run_state.schedule.start_step
                best = best.add_score(
                    merit, step, elapsed * self.plan.learner.step_equivalent, self.store.read_state
                )
            due = ScheduledValidation(step, validator.steps)
            self.run_state = replace(self.run_state, early_stopping=best, next_validation=due)
            if "log_likelihood" in scores:
                log_jacobians = self.architecture.compute_log_jacobians(validator.rows)
                scores["log_likelihood"] += log_jacobians.mean()
            self._record_scores(scores)
            cost = validator.work_between_validations
        if not self.is_live:
            self._capture_frame()
        self.run_state = self.run_state.schedule_validation(self.plan.learner, cost)
        if corrects_modes(self.plan.learner.objective):
            self._align_validation()

    def _count_steps_to_review(self, delay: int = 0) -> float:
        """Counted from `delay` steps ahead."""
        age = self._step_offset + self.run_state.step + delay - self._stage_start
        return count_steps_to_review(self.plan.learner.objective, age)

    def _align_validation(self) -> None:
        """Validate a model just after its modes have been corrected."""
        run_state, step = self.run_state, self.run_state.step
        delay = run_state.next_validation.step - 1 - step
        if run_state.has_early_stopping:  # beside a review, a validation is not expensive
            delay = min(delay, (step - run_state.schedule.start_step) // REVIEWED_INTERVAL_DIVISOR)
        remaining = max(run_state.schedule.count_remaining_steps(step), 1)
        self._set_validation_step(step + min(delay + self._count_steps_to_review(delay), remaining))

    def _set_validation_step(self, step: float) -> None:
        due = self.run_state.next_validation._replace(step=int(step))
        self.run_state = replace(self.run_state, next_validation=due)

    def _review_state(self, review: Callable[..., State] = review_state) -> None:
        """A review is part of plain training, so a replay repeats it."""
        executor, sampler = self.executor, self.settings.sampler
        state = executor.load_state(self.plan, self.run_state)
        objective, backend = self.plan.learner.objective, executor.data.backend
        with limit_blas_threads():
            state.write_state(review(objective, state.read_state(), backend))
        self._resolve_plan(self.run_state)
        if sampler != self.settings.sampler:
            executor.unload_state()
            self.run_state = self.run_state.add_event("sampler", sampler, self.settings.sampler)
            self._review_state()
            self._set_validation_step(self.run_state.step)

    def _capture_frame(self) -> None:
        run_state, executor = self.run_state, self.executor
        scores = executor.frame_sampler.capture_frame(
            executor.data.monitor, run_state.step, pictures=self.is_live
        )
        rate = run_state.get_learning_rate(self.settings)
        self._record_scores({"epoch": run_state.epoch, **scores, "learning_rate": rate})
        executor.on_update()

    def _record_scores(self, scores: Mapping[str, float]) -> None:
        self.history.add_scores(self.run_state.step, scores)
        if self.executor.is_loaded:
            self.store.history.add_scores(self._step_offset + self.run_state.step, scores)

    def _add_command(self, method: str, arguments: Mapping[str, Any]) -> None:
        self.run_state = self.run_state.add_command(method, arguments)
        self.revision += 1

    def _conclude_stage(self) -> str:
        """Restore the best state, and correct its modes."""
        message = self._restore_best()
        self._resolve_plan(self.run_state)
        step_count = self.run_state.step - self.run_state.schedule.start_step
        if needs_conclusion(self.plan.learner.objective, step_count):
            self._review_state(partial(conclude_state, step_count=step_count))
            self.executor.frame_sampler.is_stale = True
        return message

    def _restore_best(self) -> str:
        best, step = self.run_state.early_stopping, self.run_state.step
        if best.state is None or best.step == step:
            return ""
        counts = self.store.read_snapshot().select_arrays(
            lambda x: isinstance(x, ArraySpec) and x.role == COUNT
        )
        self.store.set_state(best.state.with_values(counts.arrays))
        self.executor.unload_state()
        self.run_state = self.run_state.add_event("best", step, best.step, "best kept")
        return f"Kept the best model, from step {best.step:,}."

    def _resolve_plan(self, run_state: RunState) -> None:
        """Adopt `run_state`, unless its settings or its data are invalid for the model."""
        plan = resolve_stage(self.architecture, run_state.get_inputs(self.store.read_snapshot()))
        if plan.learner.settings.stage != self.settings.stage:
            self.executor.unload_state()
            run_state = run_state.clear_best()
        self._set_plan(plan, run_state)

    def _set_plan(self, plan: StagePlan, run_state: RunState) -> None:
        settings = plan.learner.settings
        if settings.stage != get_current_stage(self.store.read_snapshot(), plan.stages):
            self.store.set_state(enter_stage(self.store.read_state(), settings.stage))
        if settings.schedule != "adaptive":
            run_state = replace(run_state, base_rate=settings.learning_rate)
        self.plan, self.run_state = plan, run_state
        self._stage_start = int(self.store.read_snapshot()[STAGE_START][0])

    def _write_hyperparameters(self) -> None:
        self.executor.write_hyperparameters(self.run_state.create_hyperparameters(self.settings))
