"""One hidden unit at a time."""

from typing import Any

import ipywidgets
import numpy as np

from ...insight import UnitReport
from ...settings import Number
from ..pictures import Picture
from ..plots import render_histogram
from .base import Panel, PanelContext

SHOWN_EXAMPLES = 12


class InspectPanel(Panel):
    """A unit's weights, its activity, and the rows that activate it most."""

    def __init__(self, context: PanelContext) -> None:
        self._layer_control, self._unit_control = (
            ipywidgets.BoundedIntText(min=low, max=10**6, description=name)
            for name, low in (("layer", 1), ("unit", 0))
        )
        self._is_selecting = False
        controls = [
            self._bind_control(self._unit_control, self._handle_selection),
            self._bind_control(self._layer_control, self._handle_selection),
            self._create_button(
                "Silence", "Cut it off, and hold it at its lowest state", self.silence
            ),
            self._create_button("Reset", "Give it new random weights", self.reset),
            self._create_button("Delete", "Remove it from the model", self.delete),
        ]
        super().__init__(context, controls)

    def select(self, unit: int, layer: int = -1) -> None:
        """Select a unit. Layers are numbered from 1, and -1 is the highest trained so far."""
        means = self._context.take_snapshot().hidden.means
        layer = len(means) if layer == -1 else layer
        layer = Number(1, len(means), is_integer=True).validate_value("layer", layer)
        unit = Number(0, means[layer - 1].shape[1] - 1, is_integer=True).validate_value(
            "unit", unit
        )
        self._show_selection(unit, layer)
        self.refresh()

    @property
    def unit(self) -> int:
        return self._unit_control.value

    @property
    def layer(self) -> int:
        return self._layer_control.value

    @property
    def weights(self) -> np.ndarray:
        """Its weights over the encoded data, projected through any layers below."""
        return self._report.weights

    @property
    def activity(self) -> np.ndarray:
        """Its mean for each of up to 500 training rows, in descending order."""
        return self._report.activity

    @property
    def examples(self) -> Any:
        """The rows of `activity`, in the same order."""
        return self._context.model.architecture.decode_examples(self._report.rows)

    def silence(self) -> None:
        self._edit_unit(self._context.model.silence_hidden)

    def reset(self) -> None:
        self._edit_unit(self._context.model.reset_hidden)

    def delete(self) -> None:
        self._edit_unit(self._context.model.remove_hidden)

    @property
    def _report(self) -> UnitReport:
        self.refresh()
        return self._snapshot_shown.report_unit(self.unit, self.layer)

    def _handle_selection(self, _: int) -> None:
        if not self._is_selecting:
            self.refresh()

    def _show_selection(self, unit: int, layer: int) -> None:
        with self._lock:
            self._is_selecting = True
            self._unit_control.value, self._layer_control.value = unit, layer
            self._is_selecting = False

    def _edit_unit(self, method: Any) -> None:
        method(self.unit, self.layer)
        self.refresh()

    def _render_pictures(self) -> dict[str, Picture]:
        means, renderer = self._snapshot_shown.hidden.means, self._context.get_renderer()
        self._layer_control.layout.display = None if len(means) > 1 else "none"
        layer = min(self.layer, len(means))
        self._show_selection(min(self.unit, means[layer - 1].shape[1] - 1), layer)
        weights, activity, rows = self._snapshot_shown.report_unit(self.unit, self.layer)
        low, high = min(activity.min(), 0), max(activity.max(), 1)
        pictures = {
            "weights": renderer.render_filters(weights[None])._replace(
                title=f"Unit {self.unit}",
                note=f"largest weight {abs(weights).max():.2g}",
                cells=None,
            ),
            "activity": render_histogram(
                "Activity", "How many rows excite it how much.", activity, low, high
            )._replace(note=f"mean {activity.mean():.2f}"),
        }
        if self._context.model.task != "recommend":
            rows = np.nan_to_num(rows[:, : self._context.model.visible.size].astype(np.float32))
            pictures["favourites"] = renderer.render_samples(rows[:SHOWN_EXAMPLES], rows)._replace(
                title="What excites it most", caption="Training rows, the strongest first."
            )
        return pictures
