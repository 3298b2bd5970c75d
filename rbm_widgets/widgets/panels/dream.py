"""An interactive Gibbs chain: restart it, clamp parts of it, paint on it."""

import time
from collections.abc import Mapping
from typing import Any

import ipywidgets
import numpy as np

from ...insight import Dream
from ...models.generation import create_partial_row
from ...networks import Topology
from ...settings import Number
from ..pictures import ImageRenderer, Picture
from .base import Panel, PanelContext

#: The maximum frames per second during playback.
FRAME_RATE = 15
#: The radius of each tool, as a fraction of the picture's side.
TOOLS = {"ink": 0.05, "paper": 0.07, "erase": 0.13}


class DreamPanel(Panel):
    """One Gibbs chain under the current model.

    Attributes
    ----------
    temperature : float
        Assignable. The energy is divided by it.
    speed : float
        Assignable. The sweeps per second during playback.
    """

    _interval = 1 / FRAME_RATE

    def __init__(self, context: PanelContext) -> None:
        self._model, self._dream = context.model, Dream(context.model.architecture.entropy)
        #: The row that is clamped or was started from, with NaN where the chain is free.
        self._canvas = np.full(self._model.visible.size, np.nan, np.float32)
        self._sweeps_due, self._played_at, self._example_count = 0, 0.0, 0
        slider = {"continuous_update": False, "readout_format": ".3g"}
        self._play = ipywidgets.ToggleButton(description="Play", tooltip="Run the chain")
        self._temperature = ipywidgets.FloatSlider(
            1, min=0.1, max=3, step=0.05, description="temperature", **slider
        )
        self._speed = ipywidgets.FloatLogSlider(30, min=0, max=3, description="speed", **slider)
        self._tool = ipywidgets.Dropdown(options=list(TOOLS), value="erase", description="tool")
        self._clamp_control = ipywidgets.Checkbox(description="hold what is given", indent=False)
        self._label = ipywidgets.Dropdown(
            options=[("any", None), *((x, n) for n, x in enumerate(self._model.class_names))],
            description="label",
        )
        self._units = ipywidgets.Text(
            description="hold units", placeholder="3, 7", continuous_update=False
        )
        self._is_image = isinstance(context.get_renderer(), ImageRenderer)
        controls = [
            self._bind_control(self._play, self._toggle_playback),
            self._create_button("Noise", "Start from noise", self.restart),
            self._create_button("Example", "Start from a training row", self._load_next_example),
            *[self._create_button("Blank", "Start a drawing", self._clear_canvas), self._tool]
            * self._is_image,
            self._bind_control(self._clamp_control, lambda _: self._request_redraw()),
            self._temperature,
            self._speed,
            *[self._bind_control(self._label, lambda _: self._request_redraw())]
            * bool(self._model.class_names),
            self._bind_control(self._units, self._clamp_typed_units),
        ]
        super().__init__(context, controls)

    @property
    def temperature(self) -> float:
        return self._temperature.value

    @temperature.setter
    def temperature(self, value: float) -> None:
        value, slider = Number(excluded=0).validate_value("temperature", value), self._temperature
        slider.min, slider.max, slider.value = min(slider.min, value), max(slider.max, value), value

    @property
    def speed(self) -> float:
        return self._speed.value

    @speed.setter
    def speed(self, value: float) -> None:
        self._speed.value = Number(1, 1000).validate_value("speed", value)

    @property
    def sample(self) -> Any:
        """The chain's current visible means, as one row of data."""
        self.refresh()
        return self._model.encoding.decode_rows(self._dream.means[None].copy())

    def restart(self, start: Any = None) -> None:
        """Restart from the row `start`, or from noise. A row with NaN clamps its other values."""
        row = np.full_like(self._canvas, np.nan) if start is None else self._encode_row(start)
        self._start_from(row, is_clamped=start is not None and bool(np.isnan(row).any()))

    def clamp(self, given: Any = None, label: Any = None, units: Any = (), layer: int = 1) -> None:
        """Replace the clamps. Those that are omitted are released.

        Parameters
        ----------
        given : mapping or one row of data, optional
            Values by column name, or a row with NaN where the chain is free.
        label : optional
            A class of a model with labels.
        units : sequence of int, optional
            The indices of hidden units to clamp on.
        layer : int, default=1
            The hidden layer of `units`.
        """
        index, chosen = (
            self._model.select_units(units, layer) if np.size(units) else (0, np.empty(0))
        )
        if label is not None and str(label) not in self._model.class_names:
            raise ValueError(f"label must be one of {self._model.class_names}, not {label!r}.")
        if given is not None:
            self._canvas = self._encode_row(given)
        self._units.value = ", ".join(map(str, chosen))
        self._dream.units = {(index, int(unit)) for unit in chosen}
        self._label.value = None if label is None else self._model.class_names.index(str(label))
        self._clamp_control.value = given is not None
        self.refresh()

    def play(self) -> None:
        """Run the chain while the panel is visible."""
        self._play.value = True

    def pause(self) -> None:
        self._play.value = False

    def step(self, n: int = 1) -> None:
        """Run `n` sweeps now."""
        self._sweeps_due = Number(0, 10**6, is_integer=True).validate_value("n", n)
        self.refresh()

    def _encode_row(self, x: Any) -> np.ndarray:
        x = create_partial_row(self._model.encoding, x) if isinstance(x, Mapping) else x
        if len(rows := self._model.encoding.encode_rows(x)[0]) != 1:
            raise ValueError(f"A dream takes one row, not {len(rows)}.")
        return rows[0].astype(np.float32)

    def _start_from(self, row: np.ndarray, *, is_clamped: bool) -> None:
        with self._lock:
            self._canvas = row
            self._dream.restart_chain(row)
        self._clamp_control.value = is_clamped
        self.refresh()

    def _load_next_example(self) -> None:
        self._example_count += 1
        row = self._context.run.session.run_state.data.draw_rows(1, self._example_count).rows[0]
        self._start_from(row.astype(np.float32), is_clamped=False)

    def _clear_canvas(self) -> None:
        self.pause()
        self._tool.value = "ink"
        self._start_from(
            np.full_like(self._canvas, self._get_tool_levels()["paper"]), is_clamped=False
        )

    def _get_tool_levels(self) -> dict[str, float]:
        rows = self._context.run.session.run_state.data.sample_rows(50, seed=0).rows
        return {"ink": np.nanmax(rows), "paper": np.nanmin(rows), "erase": np.nan}

    def _handle_pointer(self, picture: str, x: float, y: float) -> None:
        """Erasing clamps the rest, so that the erased pixels are imputed. Painting restarts."""
        if isinstance(renderer := self._context.get_renderer(), ImageRenderer):
            is_blank, tool = np.isnan(self._canvas).all(), self._tool.value
            row = (self._dream.means if is_blank else self._canvas).astype(np.float32)
            row[renderer.get_units_near(x, y, TOOLS[tool])] = self._get_tool_levels()[tool]
            self._start_from(row, is_clamped=self._clamp_control.value or tool == "erase")
            if tool == "erase":
                self.play()

    def _clamp_typed_units(self, text: str) -> None:
        if not all(word.isdecimal() for word in text.replace(",", " ").split()):
            raise ValueError(f"Give the numbers of hidden units, such as 3, 7, not {text!r}.")
        layer = len(self._context.take_snapshot().hidden.means)
        units = list(map(int, text.replace(",", " ").split()))
        self._dream.units = {(layer, unit) for unit in units}

    def _toggle_playback(self, is_on: bool) -> None:
        self._play.description, self._played_at = "Pause" if is_on else "Play", time.monotonic()
        self._request_redraw()

    def _request_redraw(self) -> None:
        self._drawn = -1, -1
        self._context.wake()

    def _is_animated(self) -> bool:
        return self._play.value

    def _advance_frame(self) -> None:
        if self._play.value:
            sweeps = min(time.monotonic() - self._played_at, max(0.2, 1 / self.speed)) * self.speed
            self._sweeps_due = int(sweeps + 1e-9)
            self._played_at = time.monotonic() if self._sweeps_due else self._played_at
        self.refresh()

    def _render_pictures(self) -> dict[str, Picture]:
        dream, snapshot, renderer = self._dream, self._snapshot_shown, self._context.get_renderer()
        topology: Topology = snapshot.observer.topology  # type: ignore[attr-defined]
        dream.temperature, dream.label = self.temperature, self._label.value
        dream.given = self._canvas if self._clamp_control.value else None
        sweeps, self._sweeps_due = self._sweeps_due, 0
        dream.advance_chain(topology, snapshot.state, sweeps)
        data = np.nan_to_num(snapshot.examples.rows[:50].astype(np.float32))
        hint = "Paint or erase here. Blue is left free." if self._is_image else "Where it started."
        return {
            "given": renderer.render_row(self._canvas, data)._replace(
                title="Given", caption=hint, is_canvas=self._is_image
            ),
            "dream": renderer.render_row(dream.means, data)._replace(
                title="Dream", caption="What the chain expects now.", note=f"sweep {dream.sweeps:,}"
            ),
        }
