"""The part of a trainer that controls a run, independent of rendering."""

import asyncio
import threading
import warnings
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, Self

import ipywidgets
import traitlets

from ..data import as_pair
from ..models import Model
from ..settings import SETTINGS, Number, Settings, suggest_nearest
from ..training import Run
from ..training.callbacks import Callback
from ..training.history import Event
from .pictures import Renderer
from .publisher import mark_kernel_busy
from .undo_groups import get_undo_group, separate_undo_group

POLL_SECONDS = 0.05


class SettingTrait(traitlets.TraitType):  # type: ignore[type-arg]
    """A trait whose value is the run's own, so that the two cannot disagree."""

    def get(self, obj: Any, cls: Any = None) -> Any:
        return getattr(obj.settings, str(self.name))

    def set(self, obj: Any, value: Any) -> None:
        obj.change(**{str(self.name): value})


_WithSettings: Any = type(
    "_WithSettings",
    (ipywidgets.VBox,),
    {name: SettingTrait(help=s.doc) for name, s in SETTINGS.items()},
)


class TrainerBase(_WithSettings):
    def _attach_run(self, model: Model, run: Run, validation: Any) -> None:
        self._model, self._run, self._validation = model, run, validation
        self._notified_settings, self._notify_lock = self.settings, threading.RLock()
        run.checkpointer.get_undo_group = get_undo_group

    @abstractmethod
    def _flush_views(self) -> None:
        """Bring every view up to date."""

    @abstractmethod
    def _show_settings(self, settings: Settings) -> None:
        """Show settings that have changed."""

    @abstractmethod
    def get_renderer(self) -> Renderer: ...

    # Control

    def start(self) -> Self:
        """Start or resume in the background. A finished run repeats its schedule."""
        self._run.start()
        return self

    def pause(self) -> None:
        self._run.pause()
        self._flush_views()

    def next_stage(self) -> None:
        """Advance a deep model to its next stage now."""
        with self._run.change_session() as session:
            session.enter_next_stage()

    def step(self, n: int = 1) -> None:
        """Take exactly `n` steps, and return with the trainer paused."""
        steps = Number(is_integer=True).validate_value("n", n)
        with self._block_kernel():
            self._run.train_steps(steps)

    def wait(self, timeout: float | None = None) -> bool:
        """Block until training stops or `timeout` seconds pass, and return whether it stopped.

        An interrupt pauses it. The dashboard's controls are unresponsive meanwhile; with `await
        trainer` they stay responsive.
        """
        with self._block_kernel():
            return self._run.wait(timeout)

    def __await__(self) -> Generator[Any, None, None]:
        async def wait_until_stopped() -> None:
            with self._block_kernel():
                while not self._run.wait(0):
                    await asyncio.sleep(POLL_SECONDS)

        return wait_until_stopped().__await__()

    # State

    @property
    def model(self) -> Model:
        return self._model

    @property
    def run(self) -> Run:
        return self._run

    @property
    def status(self) -> str:
        """One of "ready", "running", "paused", "finished" and "failed"."""
        return self._run.status

    @property
    def message(self) -> str:
        """The reason for the status, or an empty string."""
        return self._run.message

    @property
    def steps_done(self) -> int:
        return self._run.step

    @property
    def settings(self) -> Settings:
        """All settings, with the automatic ones filled in."""
        return self._run.session.settings

    @property
    def history(self) -> Any:
        """A DataFrame of the plotted scores, by `step`."""
        return self._run.session.history.to_frame()

    @property
    def events(self) -> Any:
        """A DataFrame of the changes made, by `step`."""
        import pandas as pd

        return pd.DataFrame(self._run.session.run_state.events[:], columns=Event._fields)

    @property
    def chains(self) -> Any:
        """The visible states of the training chains, as data."""
        return self._model.architecture.decode_examples(self._run.get_chains())

    # Change

    def change(self, **settings: Any) -> None:
        """Change several settings atomically, between two steps."""
        with self._run.change_session() as session:
            session.change_settings(settings)

    @property
    def data(self) -> Any:
        """The training data: `x`, or `(x, y)`. Assigned rows have no sample weights."""
        return self._run.session.run_state.data.origin

    @data.setter
    def data(self, data: Any) -> None:
        x, y = as_pair(data)
        if y is not None and self._model.task == "generate" and not self._model.class_names:
            y = None  # labels would add a layer that this dashboard cannot display
        with self._run.change_session() as session:
            requested, validation = session.run_state.requested, self._validation
            session.change_data(
                self._model.take_in(x, y, validation, None, requested, hold_out=True)
            )

    def edit(self) -> Any:
        """The model's `edit()`: change parameters or sizes atomically, between two steps."""
        return self._model.edit()

    # Undo and rewind

    def undo(self) -> None:
        """Restore the whole run to just before the last change, or the last cell's changes."""
        self._run.go_back(lambda checkpointer: checkpointer.undo_change())
        self._flush_views()

    def rewind(self, step: int) -> None:
        """Restore the whole run to `step`, after any changes made at it. `undo` reverses this."""
        self._run.go_back(lambda checkpointer: checkpointer.rewind_to(step))
        self._flush_views()

    def model_at(self, step: int) -> Model:
        """Return a copy of the model as it was at `step`. The run is unchanged."""
        self._run.require_open()
        checkpoint = self._run.checkpointer.compute_checkpoint(step)
        return self._model.copy_with_state(checkpoint.state, checkpoint.model_history.copy_until())

    @property
    def memory_budget(self) -> int:
        """The bytes that checkpoints may use. It is assignable, and 256 MiB by default."""
        return self._run.checkpointer.tree.budget

    @memory_budget.setter
    def memory_budget(self, size: int) -> None:
        self._run.checkpointer.tree.budget = int(Number().validate_value("memory_budget", size))

    def every(self, n: int, function: Callable[[Self], object]) -> Callback:
        """Call `function(trainer)` whenever `steps_done` becomes a multiple of `n`.

        Parameters
        ----------
        n : int
            The interval, in steps.
        function : callable
            Training waits for it. It may change anything, but not `step`, `wait` or `fit` this
            model. An error in it pauses the run.

        Returns
        -------
        Callback
            Its `cancel()` stops the calls.
        """
        if not callable(function):
            raise TypeError(f"every needs a function of the trainer, not {function!r}.")

        def invoke_callback() -> None:
            with separate_undo_group():
                function(self)

        self._run.callbacks.append(
            callback := Callback(Number(1, is_integer=True).validate_value("n", n), invoke_callback)
        )
        return callback

    def __setattr__(self, name: str, value: Any) -> None:
        if not (name.startswith("_") or hasattr(type(self), name) or name == "notify_change"):
            raise AttributeError(
                f"A trainer has no setting called {name!r}.{suggest_nearest(name, SETTINGS)}"
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<Trainer of {self._model!r}: {self.status} at step {self.steps_done:,}>"

    @contextmanager
    def _block_kernel(self) -> Iterator[None]:
        try:
            with mark_kernel_busy():
                yield
        except (KeyboardInterrupt, asyncio.CancelledError):
            self.pause()
            raise
        self._flush_views()
        if self._run.error is not None:
            warnings.warn(self.message, RuntimeWarning, stacklevel=4)

    def _notify_setting_changes(self) -> None:
        """Notify the controls and the observers of each setting that has changed."""
        with self._notify_lock:
            old, new = self._notified_settings, self.settings
            self._notified_settings = new
            if old != new:
                self._show_settings(new)
        for name in SETTINGS:
            if getattr(old, name) != getattr(new, name):
                self._notify_trait(name, getattr(old, name), getattr(new, name))
