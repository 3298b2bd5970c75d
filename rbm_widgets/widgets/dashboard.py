"""The widgets of the trainer's view, and their update from a run's latest frame."""

from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets
import numpy as np

from ..evaluation.observers import SHOWN_FILTERS, project_filters
from ..insight import RunSnapshot
from ..settings import Choice
from ..training import Frame
from .colors import GREEN
from .controls import Controls
from .curves import Chart, Curves, Plot, Series, get_plots
from .gallery import Gallery
from .header import Header
from .navigator import Navigator
from .overview import render_frame
from .panels import Panel, PanelContext
from .pictures import Picture
from .static_image import StaticImage, StaticOutputs


class Dashboard:
    """`tabs` creates each tab on first use. `handle_action` receives the buttons' messages."""

    def __init__(
        self,
        context: PanelContext,
        tabs: Mapping[str, Callable[[], Any]],
        change: Callable[[str, Any], None],
        handle_action: Callable[[Mapping[str, Any]], None],
    ) -> None:
        self._context, self._tabs, self._handle_action = context, tabs, handle_action
        session = context.run.session
        plots = get_plots(context.model.task, context.model.has_energy)
        self.header, self.gallery = Header(context.model, context.run), Gallery()
        self.navigator = Navigator(tabs=["Overview", *map(str.capitalize, tabs)])
        self.charts = [Chart(plot, labelled=plot is plots[0]) for plot in plots]
        self._watch_charts: list[Chart] = []
        unused = (
            *session.plan.learner.objective.unused_settings,
            *["stage"] * (session.settings.stage is None),
        )
        self.controls = Controls(session.settings, unused, change)
        self.static_outputs = StaticOutputs(self.create_image)
        self._curves_box = ipywidgets.VBox([_create_chart_row(self.charts)]).add_class("rbm-curves")
        self._stack = ipywidgets.VBox([self.gallery])
        self.parts = [self.header, self._curves_box, self.navigator, self._stack, self.controls]
        #: The parts by name, and the tabs that have been created.
        self.widgets = {
            "header": self.header,
            "curves": self._curves_box,
            "timeline": self.navigator,
        }
        self.widgets |= {"pictures": self.gallery, "controls": self.controls}
        self._frame: Frame | None = None
        self._preview: Picture | None = None
        self._curves: dict[str, Curves] = {}
        for widget in self.header, self.navigator, self.gallery:
            widget.on_msg(self._handle_message)
        self.navigator.observe(lambda change: self._open_tab(change.new.lower()), "tab")

    def get_part(self, name: str) -> Any:
        names = tuple(name for name in {**self.widgets, **self._tabs} if ":" not in name)
        if name in ("inspect", "dream") and name not in names:
            raise ValueError(f"A {self._context.model.describe()} has nothing to {name}.")
        if Choice(names).validate_value("The panel", name) in self._tabs:
            if name not in self.widgets:
                self.widgets[name] = self._tabs[name]()
            return self.widgets[name]
        if (key := f"alone:{name}") not in self.widgets:
            self.widgets[key] = ipywidgets.VBox([self.widgets[name]]).add_class("rbm-part")
        return self.widgets[key]

    def show_layer(self, layer: int | None) -> None:
        self.header.layer = layer
        self.invalidate_frame()

    def show_watches(self, names: list[str]) -> None:
        old = self._curves_box.children[1:]
        plots = (Plot(name, "Your own watch.", (Series(name, "", GREEN),)) for name in names)
        self._watch_charts = [Chart(plot, labelled=False) for plot in plots]
        rows = [_create_chart_row(self._watch_charts[n : n + 3]) for n in range(0, len(names), 3)]
        self._curves_box.children = [self._curves_box.children[0], *rows]
        close_all(old)

    def invalidate_frame(self) -> None:
        """Force the next `draw_frame` to redraw, even without a new frame."""
        self._frame, self.header.is_stale = None, True

    def draw_frame(self) -> bool:
        """Show the latest frame, and return whether it was new."""
        session, model = self._context.run.session, self._context.model
        if (frame := session.executor.frame_sampler.frame) is None or frame is self._frame:
            return False
        self._frame = frame
        pictures = render_frame(
            frame, self._context.get_renderer(), self.header.layer, model.class_names
        )
        self.gallery.show_pictures(pictures | ({"filters": self._preview} if self._preview else {}))
        charts = self.charts + self._watch_charts
        has_validation = session.run_state.data.validation is not None
        self._curves = {
            x.plot.title: x.plot.select_curves(session.history, has_validation=has_validation)
            for x in charts
        }
        for chart in charts:
            chart.show_curves(
                self._curves[chart.plot.title],
                session.run_state.events,
                session.run_state.schedule.end_step or frame.step,
            )
        return True

    def update_static_outputs(self) -> None:
        self.static_outputs.update((self.gallery.frame["serial"], self.header.summary["status"]))

    def create_image(self, figure: str = "dashboard") -> StaticImage:
        summary, pictures = self.header.summary, self.gallery.pictures
        heading = " · ".join(summary[part] for part in ("status", "model", "counts"))
        complete = StaticImage(
            heading, self._curves, self._context.run.session.run_state.events, pictures
        )
        figures = {
            "dashboard": complete,
            "curves": complete._replace(pictures={}),
            "pictures": complete._replace(curves={}),
            **{
                name: StaticImage("", {}, (), {name: picture}) for name, picture in pictures.items()
            },
        }
        tabs = [name for name in ("inspect", "dream", "understand", "fit") if name in self._tabs]
        if Choice((*figures, *tabs)).validate_value("figure", figure) in figures:
            return figures[figure]
        panel: Panel = self.get_part(figure)
        panel.refresh()
        return panel.create_image()

    def _open_tab(self, name: str) -> None:
        """The overview's pictures stay in the page, since they acknowledge frames."""
        self.gallery.layout.display = None if name == "overview" else "none"
        self._stack.children = [
            self.gallery,
            *([] if name == "overview" else [self.get_part(name)]),
        ]

    def _handle_message(self, _widget: Any, message: Any, _buffers: Any) -> None:
        if message.get("action") == "preview":
            self._preview_checkpoint(message["step"])
        elif "action" in message:
            self._preview = None if message["action"] in ("rewind", "undo") else self._preview
            self._handle_action(message)
        elif (picture := self.gallery.pictures.get(message.get("picture"))) and picture.cells:
            top = len(self._context.run.frame.layers) - 1  # type: ignore[union-attr]
            unit, layer = picture.get_unit_at(message["x"], message["y"]), self.header.layer or top
            self._handle_action({"action": "inspect", "unit": unit, "layer": min(layer, top)})
            self.navigator.tab = "Inspect"

    def _preview_checkpoint(self, step: int | None) -> None:
        """Show the filters of the nearest checkpoint instead of the current ones."""
        points, self._preview = self._context.run.checkpointer.tree.path, None
        if step is not None and points and self._context.model.hidden_layers:
            checkpoint = min((x for x, _ in points), key=lambda x: abs(x.step - step))
            snapshot = RunSnapshot(self._context.model, checkpoint)
            means, weights = snapshot.observer.compute_hidden(
                checkpoint.state.arrays, checkpoint.run_state.data[np.arange(1)]
            )
            filters = project_filters(
                weights[: self.header.layer or len(means)], slice(SHOWN_FILTERS)
            )
            note, self.navigator.tab = f"at step {checkpoint.step:,}", "Overview"
            self._preview = (
                self._context.get_renderer().render_filters(filters)._replace(note=note, cells=None)
            )
        self.invalidate_frame()
        self._context.run.on_update()


def _create_chart_row(charts: list[Chart]) -> Any:
    return ipywidgets.Box(charts).add_class("rbm-charts")


def close_all(value: Any) -> None:
    """Close the widgets in a value recursively, including layouts, scales and marks."""
    if isinstance(value, ipywidgets.Widget) and value.comm is not None:
        held = [getattr(value, name) for name in value.keys]
        ipywidgets.Widget.close(value)
        close_all(held)
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            close_all(item)
