"""The live trainer."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from IPython.display import display

from ..insight import Finding, write_commands, write_preamble
from ..models import Model
from ..models.runs import fork_run, save_run
from ..serialization import FilePath, RunView
from ..settings import Number, Settings
from ..training import Run
from .background_worker import BackgroundWorker
from .comparison import compare
from .dashboard import Dashboard, close_all
from .panels import DreamPanel, FitPanel, InspectPanel, Panel, PanelContext, UnderstandPanel
from .pictures import Renderer, choose_renderer, get_image_shape
from .publisher import Publisher
from .run_tabs import CodeView, ForkView
from .trainer_base import TrainerBase
from .undo_groups import separate_undo_group


class Trainer(TrainerBase):
    """A dashboard that trains a model in the background while other cells change it.

    Every setting is a trait: read it, assign to it or observe it at any time.

    Parameters
    ----------
    model : Model
        The model to train. It is initialized from the data if it is new.
    x, y, validation, sample_weight, **settings
        As for `fit`. Without `validation`, some rows are held out. Without `epochs` or `steps`,
        training continues until it is paused.
    image_shape : tuple, optional
        How to draw a flat row: (height, width) or (height, width, 3).

    Attributes
    ----------
    forks : list of Trainer
        The trainers that `fork` has created from this one.
    """

    #: The trainers that have not been closed, oldest first.
    open_trainers: ClassVar[list[Trainer]] = []

    def __init__(
        self,
        model: Model,
        x: Any,
        y: Any = None,
        validation: Any = None,
        sample_weight: Any = None,
        image_shape: Any = None,
        **settings: Any,
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"Give a model first, such as rw.RBM(128), not {type(model).__name__}.")
        requested, is_new = Settings().with_changes(settings), model.store.is_empty
        run = model.new_run(x, y, validation, sample_weight, requested, live=True)
        given = {"y": y, "validation": validation, "sample_weight": sample_weight}
        view = RunView(image_shape, write_preamble(model, is_new, requested, given))
        self._open_views(model, run, validation, view)

    @classmethod
    def from_run(cls, model: Model, run: Run, validation: Any, view: RunView) -> Self:
        """The trainer of an existing live run. `validation` is kept for when `data` is assigned."""
        cls._open_views(trainer := cls.__new__(cls), model, run, validation, view)
        return trainer

    def _open_views(self, model: Model, run: Run, validation: Any, view: RunView) -> None:
        self._attach_run(model, run, validation)
        if view.image_shape is not None:
            shape = get_image_shape(model.encoding.data_format, view.image_shape)
            view = view._replace(image_shape=shape)
        self._view, self._sidecar = view, None
        self._forks: list[Trainer] = []
        self._cached_renderer = model.encoding, choose_renderer(model, view.image_shape)
        wake = threading.Event()
        self._context = PanelContext(model, run, self.get_renderer, wake.set, self.report_error)
        self._dashboard = Dashboard(
            self._context, self._get_tab_factories(), self._handle_control, self._handle_action
        )
        super().__init__(self._dashboard.parts)
        self.add_class("rbm-part").add_class("rbm-dashboard")
        run.on_settings = self._notify_setting_changes
        self._publisher = Publisher(run, self._dashboard, wake.set)
        self._worker = BackgroundWorker(self._context, wake, self._publish_results)
        self.open_trainers.append(self)

    # Views

    def dock(self) -> None:
        """Show the dashboard in a pane beside the notebook."""
        from sidecar import Sidecar

        self._run.require_open()
        close_all(self._sidecar)
        title = f"{type(self._model).__name__} trainer"
        self._sidecar = sidecar = Sidecar(title=title, anchor="split-right")
        with sidecar:
            display(self._repr_mimebundle_(), raw=True)

    def show_layer(self, layer: int | None) -> None:
        """Display the hidden layer with this number. None follows the layer in training."""
        layers = Number(0, len(self._model.hidden_layers), is_integer=True)
        self._dashboard.show_layer(
            layer if layer is None else layers.validate_value("layer", layer)
        )
        self._flush_views()

    def panel(self, name: str) -> Any:
        """Return a part of the dashboard, as a widget for a custom layout.

        Parameters
        ----------
        name : str
            "header", "curves", "timeline", "pictures", "controls", or a tab: "inspect", "dream",
            "understand", "fit", "fork" or "code".
        """
        self._run.require_open()
        return self._dashboard.get_part(name)

    def inspect(self, unit: int, layer: int = -1) -> InspectPanel:
        """Return the panel for a hidden unit.

        Parameters
        ----------
        unit : int
            The unit's index.
        layer : int, default=-1
            Hidden layers are numbered from 1, and -1 is the highest trained so far.
        """
        (panel := self.panel("inspect")).select(unit, layer)
        return panel

    def dream(self, start: Any = None, **clamps: Any) -> DreamPanel:
        """Return the panel for an interactive Gibbs chain.

        Parameters
        ----------
        start : one row of data, optional
            The chain's initial state. By default it is noise.
        **clamps
            The arguments of `DreamPanel.clamp`.
        """
        (panel := self.panel("dream")).clamp(**clamps)
        panel.restart(clamps.get("given") if start is None else start)
        if clamps.get("given") is not None:
            panel.clamp(**clamps)
        return panel

    def understand(self) -> UnderstandPanel:
        """The panel that shows how the model learns."""
        return self.panel("understand")

    def watch(self, name: str, function: Callable[[Model], float] | None) -> None:
        """Plot a function of the model live, and add it to `history`.

        Parameters
        ----------
        name : str
            The plot's title, and the column of `history`.
        function : callable or None
            Maps a snapshot of the model to a number. It runs on another thread, for at most a tenth
            of the time. None removes the watch.
        """
        observer = self._context.take_snapshot().observer
        reserved = (
            *observer.scores,
            "step",
            "epoch",
            "learning_rate",
            "log_likelihood",
            "checked_error",
            "checked_loss",
        )
        if not isinstance(name, str) or name in reserved:
            raise ValueError(f"name must be a string that no built-in score has, not {name!r}.")
        if function is None:
            self._worker.watches.pop(name, None)
        else:
            # Call it once here, so that an error raises in the user's cell.
            float(function(self._model.copy_with_state(self._model.read_snapshot())))
            self._worker.watches[name] = function
        self._dashboard.show_watches(list(self._worker.watches))
        self._worker.watch_task.run_now()

    def close(self) -> None:
        """Stop permanently and remove the dashboard. The model, `history` and `events` remain."""
        if self not in self.open_trainers:
            return
        self._run.store.require_no_edit("close a trainer")
        self.open_trainers.remove(self)
        self.pause()
        self.stop_threads()
        self._run.close()
        close_all([self, self._sidecar, self._dashboard.widgets])

    # Health

    @property
    def health(self) -> list[Finding]:
        """The run's current problems, which the header also shows."""
        for task in self._worker.health_tasks:
            task.run_if_stale()
        return self._worker.findings

    def mend(self, finding: Finding | None = None) -> None:
        """Apply the remedy of `finding`, or of the first in `health`. One `undo` reverses it."""
        if finding is None and (finding := next(iter(self.health), None)) is None:
            raise ValueError("Nothing is wrong with this run.")
        with separate_undo_group():
            if (step := finding.step) is not None:
                self._run.go_back(lambda checkpointer: checkpointer.rewind_near(step))
            if finding.units is not None:
                self._model.reset_hidden(finding.units[1], finding.units[0])
            self.change(**finding.changes)
        self._worker.clear_findings()
        self._publish_results()

    # Forking and saving

    @property
    def forks(self) -> list[Trainer]:
        return self._forks[:]

    def fork(self, **settings: Any) -> Trainer:
        """Copy the run and its model.

        Parameters
        ----------
        **settings
            The settings to change. With none, the copy continues bit for bit as this run does.

        Returns
        -------
        Trainer
            It is paused, and shares this one's checkpoints.
        """
        fork = self.from_run(
            *fork_run(self._model, self._run, settings), self._validation, self._view
        )
        self._forks = [*(x for x in self._forks if x in self.open_trainers), fork]
        return fork

    def save(self, path: FilePath) -> None:
        """Write the model and the run to a file. `rw.load(path, x)` restores the trainer."""
        save_run(self._model, self._run, path, self._view)

    def to_code(self) -> str:
        """Return a script that reproduces the run, with a comment wherever it cannot."""
        return "\n".join(
            [*self._view.preamble, *write_commands(self._context.take_snapshot().run_state), ""]
        )

    def export(self, path: FilePath, figure: str = "dashboard") -> None:
        """Write a figure as a PNG file.

        Parameters
        ----------
        path : str or Path
        figure : str, default="dashboard"
            "dashboard", "curves", "pictures", the name of a tab, or the name of one picture.
        """
        self._flush_views()
        self._dashboard.create_image(figure).write_png(path)

    def _get_tab_factories(self) -> dict[str, Callable[[], Any]]:
        """A factory for each tab that this model supports."""

        def register_panel(kind: Callable[[PanelContext], Panel]) -> Callable[[], Panel]:
            def create_panel() -> Panel:
                self._worker.panels.append(panel := kind(self._context))
                return panel

            return create_panel

        def fork_and_compare(settings: dict[str, Any]) -> Any:
            self.fork(**settings).start()
            return compare(self, *self._forks[-7:])

        tabs: dict[str, Callable[[], Any]] = {
            "inspect": register_panel(InspectPanel),
            "dream": register_panel(DreamPanel),
            "understand": register_panel(UnderstandPanel),
            "fit": register_panel(FitPanel),
            "fork": lambda: ForkView(fork_and_compare, self.report_error),
            "code": lambda: CodeView(
                self.to_code, lambda: self._dashboard.create_image().encode_png(scale=2)
            ),
        }
        is_supported = {
            "inspect": self._model.hidden_layers,
            "dream": hasattr(self._model, "sample"),
            "fit": hasattr(self._model, "diagnose_fit"),
        }
        return {
            name: create_panel
            for name, create_panel in tabs.items()
            if is_supported.get(name, True)
        }

    def get_renderer(self) -> Renderer:
        if self._cached_renderer[0] is not (encoding := self._model.encoding):
            self._cached_renderer = (
                encoding,
                choose_renderer(self._model, self._view.image_shape),
            )
        return self._cached_renderer[1]

    def _flush_views(self) -> None:
        if self in self.open_trainers and not self._run.store.lock.is_owned:
            self._worker.watch_task.run_if_stale()
        self._publisher.flush_views()

    def _show_settings(self, settings: Settings) -> None:
        self._dashboard.controls.show_settings(settings)

    def report_error(self, text: str) -> None:
        self._publisher.report_error(text)

    def _publish_results(self) -> None:
        self._dashboard.header.findings = self._worker.findings
        self._dashboard.invalidate_frame()
        self._run.on_update()

    def _handle_control(self, name: str, value: Any) -> None:
        if not self._try_action(lambda: self.change(**{name: value})):
            self._show_settings(self.settings)

    def _handle_action(self, message: Mapping[str, Any]) -> None:
        actions: dict[str, Callable[[], object]] = {
            "play": self._run.start,
            "pause": self._run.pause,
            "step": lambda: self._run.train_steps(1),
            "next": self.next_stage,
            "show": lambda: self.show_layer(message["layer"]),
            "mend": lambda: self.mend(self._worker.findings[message["finding"]]),
            "undo": self.undo,
            "rewind": lambda: self.rewind(message["step"]),
            "inspect": lambda: self.inspect(message["unit"], message["layer"]),
        }
        self._try_action(actions[message["action"]])

    def _try_action(self, action: Callable[[], object]) -> bool:
        """Run a control's action, and show any error in the header."""
        self.report_error("")
        try:
            with separate_undo_group():
                action()
        except (ValueError, IndexError, RuntimeError) as error:
            self.report_error(str(error))
            return False
        return True

    def stop_threads(self) -> None:
        self._worker.thread.close()
        self._publisher.thread.close()

    def _ipython_display_(self) -> None:
        self._dashboard.static_outputs.display_after(self if self in self.open_trainers else None)


@atexit.register
def _stop_all() -> None:
    """A thread that sends while the kernel shuts down fills the server's log with tracebacks."""
    for trainer in Trainer.open_trainers:
        trainer.stop_threads()
        trainer.run.pause()
