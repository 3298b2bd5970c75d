"""`rw.compare`: runs on shared axes, with their samples side by side."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import ipywidgets
import numpy as np

from ..models import Model
from ..models.energy_model import EnergyModel
from ..settings import format_value
from ..state.roles import CHAINS
from ..training import Run
from ..training.history import History
from .colors import SERIES
from .curves import MAX_POINTS, Chart, Curves, Plot, Series, get_plots
from .dashboard import close_all
from .gallery import Gallery
from .pictures import Picture, Renderer, choose_renderer, get_first_filters
from .static_image import StaticImage, StaticOutputs
from .trainer_base import TrainerBase

REFRESH_SECONDS, SHOWN_SAMPLES = 0.25, 24


class ComparedRun(NamedTuple):
    model: Model
    run: Run | None
    renderer: Renderer

    @property
    def history(self) -> History:
        return self.model.store.history if self.run is None else self.run.session.history

    def render_picture(self) -> Picture | None:
        """Its chains, or else its first filters."""
        state, frame = self.model.read_snapshot(), self.run and self.run.frame
        chains = frame.pictures.get("chains") if frame else _get_chain_rows(self.model)
        if chains is not None:
            return self.renderer.render_samples(
                chains, frame.pictures["examples"] if frame else chains
            )
        filters = get_first_filters(state)
        return self.renderer.render_filters(filters[:SHOWN_SAMPLES])._replace(cells=None)


def compare(*runs: Any, **named: Any) -> Comparison:
    """Show trainers or trained models on shared axes, updated while they train.

    Parameters
    ----------
    *runs : Trainer or Model, or the table of a `sweep`
        Up to 8. A table stands for its best trials. Trainers are labelled with the settings in
        which they differ.
    **named : Trainer or Model
        Further runs, labelled with their keywords.

    Returns
    -------
    Comparison
        A widget, with `refresh()`, `export(path)` and `close()`.
    """
    if len(runs) == 1 and isinstance(runs[0], list | tuple):
        runs = tuple(runs[0])
    if len(runs) == 1 and "model" in getattr(table := runs[0], "columns", ()):
        trials = table[table["model"].notna()].head(len(SERIES) - len(named))
        points = trials.drop(columns=["score", "seconds", "error", "model"]).to_dict("records")
        runs, labels = tuple(trials["model"]), _create_labels(points)
    else:
        labels = _create_labels(
            [asdict(x.settings) if isinstance(x, TrainerBase) else {} for x in runs]
        )
    compared_runs = dict(zip(labels, runs, strict=True)) | named
    if not 0 < len(compared_runs) <= len(SERIES):
        raise ValueError(f"Give from 1 to {len(SERIES)} runs to compare, not {len(compared_runs)}.")
    return Comparison({name: _create_compared_run(item) for name, item in compared_runs.items()})


def _create_labels(points: list[dict[str, Any]]) -> list[str]:
    differing = [n for n in (points or [{}])[0] if len({repr(x.get(n)) for x in points}) > 1][:3]
    return [
        f"{number}. "
        + (", ".join(f"{n} {format_value(point.get(n), 3) or 'off'}" for n in differing) or "run")
        for number, point in enumerate(points, 1)
    ]


def _get_chain_rows(model: Model) -> np.ndarray | None:
    """The encoded rows that a model's first training chains represent, if it has chains."""
    if not isinstance(model, EnergyModel):
        return None
    snapshot = model.take_snapshot()
    stack = snapshot.topology.bind_arrays(snapshot.state.arrays).condition_on_typical_row()
    chains = snapshot.state.arrays.get(CHAINS.get_name(stack.top.visible.name))
    return None if chains is None else stack.propagate_down(chains[:SHOWN_SAMPLES])[0]


def _create_compared_run(item: Any) -> ComparedRun:
    if isinstance(item, TrainerBase):
        return ComparedRun(item.model, item.run, item.get_renderer())
    if not isinstance(item, Model):
        raise TypeError(f"compare takes trainers, models or a sweep, not a {type(item).__name__}.")
    return ComparedRun(item, None, choose_renderer(item))


class Comparison(ipywidgets.VBox):
    def __init__(self, compared_runs: Mapping[str, ComparedRun]) -> None:
        self._compared_runs, self._gallery = compared_runs, Gallery(on_demand=True)
        self._static_outputs = StaticOutputs(self.create_image)
        first = next(iter(compared_runs.values())).model
        plots = [x for x in get_plots(first.task, first.has_energy) if x.is_comparable]
        self._charts = [
            Chart(self._create_shared_plot(plot), labelled=False) for plot in reversed(plots)
        ]
        self._scores = [[series.score for series in reversed(x.series)] for x in reversed(plots)]
        self._curves: dict[str, Curves] = {}
        self._lock, self._timer, self._shown = threading.RLock(), None, None  # type: Any, Any, Any
        keys = "".join(series.key for series in self._charts[0].plot.series)
        legend = ipywidgets.HTML(f'<div class="rbm-legend">{keys}</div>')
        super().__init__(
            [legend, ipywidgets.Box(self._charts).add_class("rbm-charts"), self._gallery]
        )
        self.add_class("rbm-part").add_class("rbm-comparison")
        self._gallery.on_msg(lambda *_: self._schedule_refresh())
        self.refresh()

    def refresh(self) -> None:
        """Redraw now, even if it is not visible."""
        with self._lock:
            self._shown, pictures = self._version, {}
            for n, (name, compared) in enumerate(self._compared_runs.items()):
                if compared.run is not None:
                    compared.run.refresh_frame()
                if picture := compared.render_picture():
                    pictures[f"run-{n}"] = picture._replace(title=name, caption=picture.title)
            for chart, scores in zip(self._charts, self._scores, strict=True):
                curves = self._curves[chart.plot.title] = self._collect_curves(chart.plot, scores)
                chart.show_curves(curves, (), int(curves.steps.max(initial=0)), has_keys=False)
            self._gallery.show_pictures(pictures)

    def export(self, path: Any) -> None:
        """Write it as a PNG file."""
        self.refresh()
        self.create_image().write_png(path)

    def close(self) -> None:
        if self.comm is not None:
            close_all(self)

    @property
    def _version(self) -> list[object]:
        return [
            x.run and (x.run.step, x.run.session.revision) for x in self._compared_runs.values()
        ]

    def _create_shared_plot(self, plot: Plot) -> Plot:
        series = (
            Series("", name, color)
            for name, color in zip(self._compared_runs, SERIES, strict=False)
        )
        return plot._replace(series=tuple(series))

    def _collect_curves(self, plot: Plot, scores: list[str]) -> Curves:
        """Each run's validation score if it has one, resampled to a common number of points."""
        curves = []
        for series, compared in zip(plot.series, self._compared_runs.values(), strict=True):
            for steps, values in (compared.history.get_curves([score]) for score in scores):
                if (known := np.flatnonzero(np.isfinite(values[:, 0]))).size:
                    indices = known[np.linspace(0, len(known) - 1, MAX_POINTS).round().astype(int)]
                    curves.append((steps[indices], values[indices, 0], series))
                    break
        steps, values = (np.array([item[n] for item in curves]) for n in (0, 1))
        return Curves(steps, values.astype(np.float32), [item[2] for item in curves])

    def _schedule_refresh(self) -> None:
        """Called when a view has painted the last frame. Nothing is drawn until one does."""
        is_live = any(x.run.is_open for x in self._compared_runs.values() if x.run)
        if (
            self._timer is None
            and self.comm is not None
            and (is_live or self._shown != self._version)
        ):
            self._timer = threading.Timer(REFRESH_SECONDS, self._refresh_if_stale)
            self._timer.daemon = True
            self._timer.start()

    def _refresh_if_stale(self) -> None:
        self._timer = None
        if self._shown == self._version:
            self._static_outputs.update(self._shown)
            self._schedule_refresh()
        else:
            self.refresh()

    def create_image(self) -> StaticImage:
        return StaticImage(
            "", self._curves, (), self._gallery.pictures, self._charts[0].plot.series
        )

    def _ipython_display_(self) -> None:
        self.refresh()
        self._static_outputs.display_after(self)
