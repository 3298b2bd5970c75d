"""The base of the panels."""

import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ipywidgets

from ...insight import RunSnapshot
from ...models import Model
from ...training import Run
from ..gallery import Gallery
from ..pictures import Picture, Renderer
from ..static_image import StaticImage, StaticOutputs
from ..undo_groups import separate_undo_group

#: The maximum fraction of the time that a panel spends on refreshes.
MAX_TIME_FRACTION = 0.15


class PanelContext(NamedTuple):
    """The parts of a trainer that a panel uses."""

    model: Model
    run: Run
    get_renderer: Callable[[], Renderer]
    #: Wakes the trainer's background worker.
    wake: Callable[[], None]
    report_error: Callable[[str], None]

    def take_snapshot(self) -> RunSnapshot:
        return RunSnapshot.from_run(self.model, self.run)

    @property
    def version(self) -> tuple[int, int]:
        """It changes whenever the model may have changed."""
        return self.run.step, self.run.session.revision


class Panel(ipywidgets.VBox):
    """Pictures above controls. The pictures are redrawn while a view requests frames."""

    #: The minimum interval between two refreshes during training.
    _interval = 0.5

    def __init__(self, context: PanelContext, controls: Sequence[Any]) -> None:
        self._context, self._gallery = context, Gallery(on_demand=True)
        self._lock, self._static_outputs = threading.RLock(), StaticOutputs(self.create_image)
        self._is_requested, self._due, self._drawn = False, 0.0, (-1, -1)
        self._gallery.on_msg(self._handle_message)
        super().__init__([self._gallery, ipywidgets.Box(controls).add_class("rbm-tools")])
        self.add_class("rbm-part").add_class("rbm-tab")

    @abstractmethod
    def _render_pictures(self) -> dict[str, Picture]: ...

    def refresh(self) -> None:
        """Redraw now, even if it is not visible."""
        start_time, version = time.monotonic(), self._context.version
        # This takes the model's lock, so no other lock may be held.
        snapshot = self._context.take_snapshot()
        with self._lock:
            self._snapshot_shown = snapshot
            self._gallery.show_pictures(self._render_pictures())
            self._is_requested, self._drawn = False, version
            self._due = start_time + max(
                self._interval, (time.monotonic() - start_time) / MAX_TIME_FRACTION
            )

    def _is_animated(self) -> bool:
        """Whether it changes even while the model does not."""
        return False

    def refresh_if_due(self) -> float | None:
        """Redraw if due, and return the seconds until the next refresh may be."""
        if not self._is_requested or (
            self._drawn == self._context.version and not self._is_animated()
        ):
            return None
        if (wait := self._due - time.monotonic()) > 0:
            return wait
        self._is_requested = False
        self._advance_frame()
        return None

    def _advance_frame(self) -> None:
        self.refresh()

    def _handle_pointer(self, picture: str, x: float, y: float) -> None:
        """The pointer is down on a picture, at these fractions of its width and height."""

    def _handle_message(self, _widget: Any, content: Any, _buffers: Any) -> None:
        if "painted" in content:
            self._is_requested = True
            self._context.wake()
        else:
            self._catch_errors(self._handle_pointer)(content["picture"], content["x"], content["y"])

    def _catch_errors(self, action: Callable[..., object]) -> Callable[..., None]:
        """Wrap a control's action, so that its errors show in the header."""

        def run_action(*arguments: Any) -> None:
            try:
                with separate_undo_group():
                    self._context.report_error("")
                    action(*arguments)
            except (ValueError, TypeError, RuntimeError) as error:
                self._context.report_error(str(error))

        return run_action

    def _create_button(self, text: str, tooltip: str, action: Callable[[], object]) -> Any:
        button = ipywidgets.Button(description=text, tooltip=tooltip)
        button.on_click(self._catch_errors(lambda _: action()))
        return button

    def _bind_control(self, control: Any, action: Callable[[Any], object]) -> Any:
        control.observe(self._catch_errors(lambda change: action(change.new)), "value")
        return control

    def create_image(self) -> StaticImage:
        return StaticImage("", {}, (), self._gallery.pictures)

    def _ipython_display_(self) -> None:
        self.refresh()
        self._static_outputs.display_after(self)
