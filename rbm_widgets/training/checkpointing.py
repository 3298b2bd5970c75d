"""Undo and rewind. Training repeats bit for bit, so a few checkpoints give every step."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..settings import Number
from .checkpoint_tree import CheckpointTree, Node
from .model_store import ModelStore
from .run_state import Checkpoint
from .session import TrainingSession

#: The minimum time between two waypoints, and the fraction of all time that they may take.
WAYPOINT_SECONDS, WAYPOINT_FRACTION = 1.0, 0.005


class Checkpointer:
    """Its methods need the store's lock, except `compute_checkpoint`, which takes it briefly."""

    def __init__(self, session: TrainingSession) -> None:
        self.tree = CheckpointTree()
        #: The undo group of a change that the calling thread makes. None is a group of its own.
        self.get_undo_group: Callable[[], Hashable] = lambda: None
        self._session, self._revision, self._due_time = session, -1, 0.0
        self._external_training_count = session.external_training_count

    def add_due_checkpoint(self) -> None:
        """Call this before each burst of training."""
        session, start_time = self.sync_session(), time.monotonic()
        if (is_anchor := self._revision != session.revision) or start_time >= self._due_time:
            self.tree.add_node(Node(session.create_checkpoint(), is_anchor))
            self._revision, cost = session.revision, time.monotonic() - start_time
            self._due_time = start_time + max(WAYPOINT_SECONDS, cost / WAYPOINT_FRACTION)

    @contextmanager
    def track_change(self) -> Iterator[None]:
        """Make any change that the block makes to the run undoable."""
        before, revision = self.sync_session().create_checkpoint(), self._session.revision
        yield
        if self._session.revision != revision:
            self.tree.push_undo(before, self.get_undo_group())

    def undo_change(self) -> None:
        self.sync_session().restore_checkpoint(self.tree.pop_undo())

    def rewind_to(self, step: int, group: Hashable = None) -> None:
        target, current = self.compute_checkpoint(step), self._session.create_checkpoint()
        self.tree.push_undo(current, group)
        self.tree.truncate_path(target.step)
        self._session.restore_checkpoint(target)

    def rewind_near(self, step: int) -> None:
        """Rewind to the nearest reachable step, within the current undo group."""
        self.add_due_checkpoint()
        step = min(max(step, self.tree.path[0].checkpoint.step), self._session.run_state.step)
        self.rewind_to(step, self.get_undo_group())

    def compute_checkpoint(self, step: int) -> Checkpoint:
        """The run at an earlier step, after any changes that were made at it."""
        with self._session.store.lock:
            current = self.sync_session().create_checkpoint()
            if (
                step := Number(0, current.step, is_integer=True).validate_value("step", step)
            ) == current.step:
                return current
            self.add_due_checkpoint()
            start = self.tree.find_checkpoint(step)
        target = start if start.step == step else self._replay_from(start, step)
        model_history = current.model_history.copy_until(target.state.step_count)
        return replace(
            target, history=current.history.copy_until(step), model_history=model_history
        )

    def sync_session(self) -> TrainingSession:
        """Once another run has trained the model, going back here would discard that training."""
        self._session.sync_with_store()
        if self._external_training_count != self._session.external_training_count:
            self._external_training_count = self._session.external_training_count
            self.tree.clear_nodes()
        return self._session

    def _replay_from(self, start: Checkpoint, step: int) -> Checkpoint:
        """Train a private session from a checkpoint to `step`."""
        store = ModelStore(start.state, device=self._session.store.device)
        session = TrainingSession(store, self._session.architecture, start.run_state, is_live=False)
        session.restore_checkpoint(start)
        if not start.run_state.has_early_stopping:  # validations then do not affect the state
            postponed = start.run_state.next_validation._replace(step=step)
            session.run_state = replace(start.run_state, next_validation=postponed)
        while (remaining := step - session.run_state.step) > 0:
            if session.run_state.is_validation_due:
                session.validate_burst()
            else:
                session.train_burst(remaining)
        return session.create_checkpoint()
