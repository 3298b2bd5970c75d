"""Scores by step, with a mark at each change."""

import html
import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import bqplot
import ipywidgets
import numpy as np

from ..training.history import Event, History
from .colors import BLUE, GREEN, GREY, ORANGE

MAX_POINTS, MAX_MARKS, LABEL_ROWS = 300, 40, 5
IGNORED_START_FRACTION = 0.02
HEIGHT, MARGIN = "140px", {"top": 6, "bottom": 20, "left": 44, "right": 12}


class Series(NamedTuple):
    score: str
    label: str
    color: str

    @property
    def key(self) -> str:
        swatch = f'<i style="background: {self.color}"></i>'
        return f'<span class="rbm-key">{swatch}{html.escape(self.label)}</span>' * bool(self.label)


class Curves(NamedTuple):
    """A row of values for each series, and the steps of all or of each."""

    steps: np.ndarray
    values: np.ndarray
    series: list[Series]


class Plot(NamedTuple):
    title: str
    caption: str
    series: tuple[Series, ...]
    #: Whether its values are comparable between models.
    is_comparable: bool = True

    def select_curves(self, history: History, *, has_validation: bool) -> Curves:
        """The series being measured. bqplot cannot end a line on NaN, nor draw infinity."""
        steps, values = history.get_curves([series.score for series in self.series])
        # A stride that only doubles keeps the drawn points stable between frames.
        stride = 1 << (len(steps) // MAX_POINTS).bit_length()
        # The last point may be duplicated, since bqplot treats a series of one as a scalar.
        indices = np.append(np.arange(0, len(steps), stride), np.arange(len(steps))[-1:])
        values = values[indices].T.astype(np.float32)
        values[~np.isfinite(values)] = np.nan
        drawn = np.flatnonzero(np.isfinite(values[:, -1:]).any(axis=1))
        series = [self.series[n] for n in drawn]
        if not has_validation and [item.label for item in self.series] == ["held out"]:
            series = [item._replace(label="training", color=BLUE) for item in series]
        return Curves(steps[indices] if series else np.empty(0), values[drawn], series)


def _create_series_pair(score: str) -> tuple[Series, ...]:
    return Series(f"{score}_train", "training", BLUE), Series(
        f"{score}_validation", "held out", ORANGE
    )


FREE_ENERGY = Plot(
    "Free energy",
    "Nats. Held out drifting up is overfitting.",
    (*_create_series_pair("free_energy"), Series("free_energy_chains", "chains", GREEN)),
    is_comparable=False,
)
RECONSTRUCTION_ERROR = Plot(
    "Reconstruction error",
    "Squared. It can fall as a model worsens.",
    _create_series_pair("reconstruction_error"),
)
LOG_LIKELIHOOD = Plot(
    "Log-likelihood",
    "Nats a row, by step. Higher is better.",
    (Series("log_likelihood", "held out", ORANGE),),
)
LOSS = Plot("Loss", "Nats a row. Lower is better.", _create_series_pair("loss"))


def get_plots(task: str, has_energy: bool) -> tuple[Plot, ...]:
    if task == "generate":
        return (
            (FREE_ENERGY, RECONSTRUCTION_ERROR, LOG_LIKELIHOOD)
            if has_energy
            else (RECONSTRUCTION_ERROR,)
        )
    units = {"classify": "The share that is wrong", "recommend": "Root mean squared"}
    unit = units.get(task, "Squared, on the encoded scale")
    checked = (Series("checked_error", "held out", ORANGE),)
    return (
        *[LOSS] * (task != "recommend"),
        Plot("Error", f"{unit}. A gap is overfitting.", _create_series_pair("error")),
        Plot("Checked error", "The same over many more rows.", checked),
    )


def get_event_labels(events: Sequence[Event]) -> dict[int, str]:
    """The latest steps at which something changed, each with one label."""
    labels_by_step = {
        step: ", ".join(dict.fromkeys(e.label for e in group))
        for step, group in groupby(events, lambda e: e.step)
    }
    return dict(list(labels_by_step.items())[-MAX_MARKS:])


class Chart(ipywidgets.VBox):
    def __init__(self, plot: Plot, *, labelled: bool) -> None:
        self.plot = plot
        self._shown: Any = None
        self._marked: Any = None
        # Without a format, an axis never redraws after an empty series.
        self._x_axis, self._y_axis = (
            bqplot.Axis(scale=bqplot.LinearScale(min=0, max=1), tick_values=[0], **options)
            for options in (
                {"tick_format": "~s", "grid_lines": "none"},
                {"tick_format": ".5~g", "side": "left"},
            )
        )
        self.lines = bqplot.Lines(
            scales={"x": self._x_axis.scale, "y": self._y_axis.scale},
            colors=[series.color for series in plot.series],
            stroke_width=1.6,
        )
        overlay = {"x": self._x_axis.scale, "y": bqplot.LinearScale(min=0, max=1)}
        self.rules = bqplot.Lines(
            scales=overlay, colors=[GREY], stroke_width=1, line_style="dotted"
        )
        style = {
            "scales": overlay,
            "default_size": 10,
            "font_weight": "normal",
            "apply_clip": False,
        }
        sides = (("start", 3), ("end", -3)) if labelled else ()
        self.labels = [bqplot.Label(**style, align=side, x_offset=shift) for side, shift in sides]
        figure = bqplot.Figure(
            marks=[self.rules, self.lines, *self.labels],
            axes=[self._x_axis, self._y_axis],
            fig_margin=MARGIN,
            padding_y=0,
            display_toolbar=False,
            layout={"width": "100%", "height": HEIGHT},
        )
        self._heading = ipywidgets.HTML(self._format_legend(plot.series))
        caption = ipywidgets.HTML(f'<div class="rbm-caption">{plot.caption}</div>')
        super().__init__([self._heading, figure, caption])
        self.add_class("rbm-panel")

    def show_curves(
        self, curves: Curves, events: Sequence[Event], last_step: int, *, has_keys: bool = True
    ) -> None:
        steps, values, series = curves
        x_range = round_range(0, max(last_step, 10))
        _set_range(self._x_axis, x_range)
        if (shown := (steps.tobytes(), values.tobytes())) != self._shown:
            self._shown = shown
            if len(steps):
                _set_range(self._y_axis, get_value_range(steps, values))
            with self.lines.hold_sync():
                self.lines.x, self.lines.y = steps, values if series else []
                self.lines.colors = [item.color for item in series or self.plot.series]
        self._heading.value = self._format_legend(series if has_keys else ())
        if (marked := (events, x_range.high)) != self._marked:
            self._marked = marked
            self._draw_marks(get_event_labels(events), x_range.high)

    def _draw_marks(self, labels_by_step: dict[int, str], width: float) -> None:
        steps = np.array(list(labels_by_step), float)
        texts = np.array(list(labels_by_step.values()), str)
        with self.rules.hold_sync():
            self.rules.x = np.repeat(steps[:, None], 2, axis=1) if labels_by_step else []
            self.rules.y = np.tile([0.0, 1.0], (len(steps), 1)) if labels_by_step else []
        # A label goes on the side of its mark that has more space.
        heights, is_early = 0.93 - 0.13 * (np.arange(len(steps)) % LABEL_ROWS), steps < width / 2
        for labels, is_selected in zip(self.labels, (is_early, ~is_early), strict=False):
            with labels.hold_sync():
                labels.x = steps[is_selected]
                labels.y = heights[is_selected]
                labels.text = texts[is_selected]

    def _format_legend(self, series: Sequence[Series]) -> str:
        title = f'<span class="rbm-title">{html.escape(self.plot.title)}</span>'
        return f'<div class="rbm-heading">{title}{"".join(item.key for item in series)}</div>'


class Range(NamedTuple):
    low: float
    high: float
    ticks: list[float]


def round_range(low: float, high: float) -> Range:
    """A slightly wider range with round ticks. It is quantized, so the axes rarely move."""
    extent = max(high - low, 1e-3 * abs(high), 1e-9)
    power = 10.0 ** math.floor(math.log10(extent / 2))
    spacing = max(n * power for n in (1, 2, 5) if n * power <= extent / 1.999)
    first, last = math.floor(4 * low / spacing), math.floor(4 * high / spacing) + 1
    ticks = [n * spacing for n in range(math.ceil(first / 4), last // 4 + 1)]
    return Range(first * spacing / 4, last * spacing / 4, ticks)


def get_value_range(steps: np.ndarray, values: np.ndarray) -> Range:
    """The steep start of a run is clipped, since it would flatten the rest of the curve."""
    recent = values[
        np.broadcast_to(steps >= IGNORED_START_FRACTION * steps[..., -1:], values.shape)
    ]
    return round_range(float(np.nanmin(recent)), float(np.nanmax(recent)))


def _set_range(axis: Any, target: Range) -> None:
    if (axis.scale.min, axis.scale.max) != target[:2]:
        with axis.scale.hold_sync():
            axis.scale.min, axis.scale.max = target[:2]
        axis.tick_values = target.ticks
