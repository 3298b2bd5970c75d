"""The training loop. `fit` runs it in the calling thread, and a trainer on a thread of its own."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Literal

from ..settings import Settings
from ..state import State
from .callbacks import Callbacks
from .checkpointing import Checkpointer
from .device_state import DivergenceError
from .frames import Frame
from .model_store import EditCalls
from .run_state import Checkpoint
from .session import TrainingSession
from .stages import resolve_stage

type Status = Literal["ready", "running", "paused", "finished", "failed"]
#: The seconds of training in a burst under `max_speed`.
THROTTLED_BURST_SECONDS = 0.05


class Run:
    """Decides which thread trains, and when. Each change is applied between two bursts.

    `on_update` is called from any thread when there is something new to show, and must be brief.
    `on_settings` is called after a change that may have affected any setting, even an automatic
    one. A stage that begins by itself calls only `on_update`.
    """

    def __init__(self, session: TrainingSession) -> None:
        self.session, self.store = session, session.store
        self._checkpointer = Checkpointer(session) if session.is_live else None
        self.callbacks = Callbacks()
        self.status: Status = "ready"
        self.message = ""
        self.error: Exception | None = None
        self.on_update: Callable[[], None] = lambda: None
        self.on_settings: Callable[[], None] = lambda: None
        self._thread: threading.Thread | None = None
        self._stop_step: int | None = None
        self._idle, self._wake = threading.Event(), threading.Event()
        self._idle.set()
        session.executor.on_update = lambda: self.on_update()
        with self.store.lock:
            self.store.listeners.add(self)

    @property
    def checkpointer(self) -> Checkpointer:
        """Only a live run has one."""
        assert self._checkpointer is not None
        return self._checkpointer

    @property
    def step(self) -> int:
        return self.session.run_state.step

    @property
    def frame(self) -> Frame | None:
        return self.session.executor.frame_sampler.frame

    @property
    def is_open(self) -> bool:
        return self in self.store.listeners

    def start(self) -> None:
        """Train on a new thread."""
        with self.store.lock:
            if self.status != "running":
                thread = threading.Thread(
                    target=self._run_loop, name="rbm_widgets trainer", daemon=True
                )
                self._begin_training(thread)
                thread.start()

    def train_steps(
        self, step_count: int | None = None, report: Callable[[], object] = lambda: None
    ) -> None:
        """Train in this thread, for exactly `step_count` steps or else to the end."""
        self.store.require_unblocked("train")
        try:
            with self.store.lock:
                self._begin_training(threading.current_thread())
                self._stop_step = None if step_count is None else self.step + step_count
            self._run_loop(report)
        except BaseException:
            with self.store.lock:
                self.session.executor.unload_state()  # an interrupt may have come during a burst
                self._stop_training("paused")
            raise

    def pause(self, message: str = "") -> None:
        """Return once no step is in progress."""
        with self.store.lock:
            if self.status == "running":
                self._stop_training("paused", message)

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the run stops, and return whether it has."""
        self.store.require_unblocked("wait for training")
        return self._idle.wait(timeout)

    def close(self) -> None:
        """Stop permanently, and free the device."""
        with self.store.lock:
            self.pause()
            self.release_device()
            self.store.listeners.discard(self)
            self.callbacks.clear()
            if self._checkpointer:
                self._checkpointer.tree.clear_nodes()

    @contextmanager
    def change_session(self, *, is_undoable: bool = True) -> Iterator[TrainingSession]:
        """Hold the run between two bursts, for a change to its session."""
        with self.store.lock:
            checkpointer = self._checkpointer if is_undoable and self.is_open else None
            with checkpointer.track_change() if checkpointer else nullcontext():
                yield self.session
            if self.status == "finished" and not self.session.run_state.is_over:
                self.status, self.message = "paused", ""
        self._notify_change()
        self.on_settings()

    def go_back(self, move: Callable[[Checkpointer], None]) -> None:
        """Undo or rewind. A run that was training continues from there."""
        self.store.require_no_edit("go back")
        with self.change_session(is_undoable=False):
            self.require_open()
            move(self.checkpointer)
            if self.status != "running":
                self.reset_status()
            elif self._stop_step is not None:
                self._stop_training("paused")
            for listener in list(self.store.listeners):
                listener.invalidate_frame()

    def create_checkpoint(self) -> Checkpoint:
        """The run as it is now."""
        with self.store.lock:
            return self.checkpointer.sync_session().create_checkpoint()

    def get_chains(self) -> Any:
        """The encoded visible states of the chains that the next step starts from."""
        with self.store.lock:
            learner, is_loaded = self.session.plan.learner, self.session.executor.is_loaded
            state = (
                self.store.read_snapshot()
                if is_loaded
                else learner.initialize_state(self.store.read_state())
            )
            return learner.objective.get_chains(state)

    def refresh_frame(self) -> None:
        """Bring the frame up to date, unless a burst is about to."""
        if self._needs_frame() and not self.store.lock.is_owned:
            with self.store.lock:
                if self._needs_frame():
                    self.session.refresh_frame()

    def reset_status(self) -> None:
        """Derive the status from a run state that has just been restored."""
        self.status = "finished" if self.session.run_state.has_finished else "paused"
        self.message, self.error = "", None

    def require_open(self) -> None:
        if not self.is_open:
            raise RuntimeError(
                "This trainer is closed. Its model is intact: create a new Trainer for it."
            )

    # StoreListener

    def validate_state(self, state: State) -> None:
        resolve_stage(self.session.architecture, self.session.run_state.get_inputs(state))

    @contextmanager
    def handle_edit(self, label: str, calls: EditCalls) -> Iterator[None]:
        with self.change_session() as session:
            yield
            session.record_edit(label, calls)

    def release_device(self) -> None:
        self.session.release_device()

    def invalidate_frame(self) -> None:
        self.session.executor.frame_sampler.is_stale = True

    def _needs_frame(self) -> bool:
        is_stale = self.session.executor.frame_sampler.is_stale
        return self.status != "running" and is_stale and self.is_open

    def _begin_training(self, thread: threading.Thread) -> None:
        self.require_open()
        for listener in list(self.store.listeners):
            if listener is not self:
                listener.pause("Paused, because this model began to train elsewhere.")
        self.session.sync_with_store()
        if self.status == "finished":
            self.session.restart_schedule()
        self._thread, self.status, self.message, self.error = thread, "running", "", None
        self._stop_step = None
        self._idle.clear()
        self._notify_change()

    def _run_loop(self, report: Callable[[], object] = lambda: None) -> None:
        due_time, thread = time.monotonic(), threading.current_thread()
        while True:
            with self.store.lock:
                if self._thread is not thread:
                    return
                self._wake.clear()
                speed, before = self.session.settings.max_speed, self.step
                is_due = not speed or time.monotonic() >= due_time or before == self._stop_step
                try:
                    self._run_burst(speed) if is_due else self.session.refresh_frame()
                except Exception as error:
                    self._handle_failure(error)
                after = self.step
            if after > before:
                self._invoke_callbacks(after)
            report()
            if speed and self._thread is thread and after != self._stop_step:
                if is_due:
                    due_time = max(due_time, time.monotonic() - THROTTLED_BURST_SECONDS)
                    due_time += (after - before) / speed
                was_woken = self._wake.wait(max(due_time - time.monotonic(), 0))
                if was_woken and self.session.settings.max_speed != speed:
                    due_time = time.monotonic()

    def _run_burst(self, speed: float | None) -> None:
        session, run_state = self.session, self.session.run_state
        remaining = math.inf if self._stop_step is None else self._stop_step - self.step
        if run_state.is_validation_due:
            session.validate_burst()
        elif not remaining:
            self._stop_training("paused")
        elif run_state.is_over and session.has_next_stage:
            session.enter_next_stage()
        elif run_state.is_over and self._stop_step is None:
            self._stop_training("finished", session.finish_training())
        elif run_state.is_over:
            session.restart_schedule(min_steps=int(remaining))
        else:
            if self._checkpointer:
                self._checkpointer.add_due_checkpoint()
            throttled = max(1, int(speed * THROTTLED_BURST_SECONDS)) if speed else math.inf
            session.train_burst(
                min(remaining, throttled, self.callbacks.count_steps_to_next(self.step))
            )

    def _invoke_callbacks(self, step: int) -> None:
        self.store.callback_threads.add(thread := threading.get_ident())
        try:
            self.callbacks.invoke_due(step)
        except Exception as error:
            with self.store.lock:
                self.pause(f"Paused at step {step:,}, because a callback raised {error!r}.")
                self.error = error
        finally:
            self.store.callback_threads.discard(thread)

    def _handle_failure(self, error: Exception) -> None:
        self.session.executor.unload_state()
        if isinstance(error, DivergenceError):
            error = DivergenceError(_describe_divergence(self.session.settings, self.step))
        self.error, has_message = error, isinstance(error, DivergenceError | MemoryError)
        self._stop_training("failed", str(error) if has_message else repr(error))

    def _stop_training(self, status: Status, message: str = "") -> None:
        self._thread, self.status, self.message = None, status, message
        self._idle.set()
        self._notify_change()

    def _notify_change(self) -> None:
        self._wake.set()
        self.on_update()


def _describe_divergence(settings: Settings, step: int) -> str:
    cause = f"the learning rate of {settings.learning_rate:g} is probably too high"
    if settings.optimizer == "sgd" and settings.l2 * settings.learning_rate > 1:
        cause += f" for l2 = {settings.l2:g}"
    return (
        f"Training diverged after step {step:,}: {cause}. The model is as it was at that step. "
        "Lower learning_rate and continue."
    )
