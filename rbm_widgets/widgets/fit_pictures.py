"""A `FitReport` as pictures. Blue is the data, orange the model, and green the training chains."""

import base64
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from ..evaluation import FitReport
from .colors import BLUE, GREEN, GREY, ORANGE
from .pictures import Picture
from .static_image import WIDTH, StaticImage

SIZE, OVERSAMPLING, MARGIN = np.array([360, 240]), 2, 0.03
MAX_POINTS, MAX_CLUSTERS, BIN_COUNT = 1_500, 12, 40


class Canvas:
    """A transparent picture, with coordinates from `low` to `high` on each axis."""

    def __init__(self, low: Any, high: Any) -> None:
        span = np.maximum(np.subtract(high, low), 1e-9)
        self._low, self._span = low - MARGIN * span, (1 + 2 * MARGIN) * span
        self._image = Image.new("RGBA", (OVERSAMPLING * SIZE).tolist())
        self._draw = ImageDraw.Draw(self._image)

    def draw_points(self, points: np.ndarray, color: str) -> None:
        radius = OVERSAMPLING * (3.5 if len(points) < 100 else 1.8)
        for x, y in self._to_pixels(points[:: math.ceil(len(points) / MAX_POINTS) or 1]):
            self._draw.circle((x, y), radius, (*ImageColor.getrgb(color), 200))

    def draw_line(self, points: Any, color: str, width: int = 1) -> None:
        self._draw.line(self._to_pixels(points), color, OVERSAMPLING * width, "curve")

    def draw_bar(self, left: float, right: float, height: float, color: str) -> None:
        self._draw.rectangle(self._to_pixels([(left, height), (right, 0)]), color)

    def create_picture(
        self, title: str, caption: str, note: str, axis: Sequence[str] = ()
    ) -> Picture:
        pixels = np.asarray(self._image.reduce(OVERSAMPLING))
        return Picture(title, caption, pixels, None, note=note, axis=axis)

    def _to_pixels(self, points: Any) -> list[tuple[float, float]]:
        x, y = ((np.reshape(points, (-1, 2)) - self._low) / self._span).T
        return list(zip(x * self._image.width, (1 - y) * self._image.height, strict=True))


def render_report(report: FitReport) -> dict[str, Picture]:
    return {
        "components": _render_projections(*report.projections),
        "shares": _render_shares(report),
        "means": _render_agreement("Means", "unit", report.means.to_numpy()),
        "correlations": _render_agreement("Correlations", "pair", report.correlations.to_numpy()),
        "autocorrelation": _render_autocorrelation(report),
        "distances": _render_distances(report),
    }


def create_report_bundle(report: FitReport) -> tuple[dict[str, str], dict[str, Any]]:
    """The data and the metadata of a notebook's output."""
    legend = "Blue: data. Orange: model. Green: training chains."
    png = StaticImage(legend, {}, (), render_report(report)).encode_png(WIDTH - 1, scale=2)
    bundle = {"image/png": base64.b64encode(png).decode(), "text/plain": repr(report)}
    return bundle, {"image/png": {"width": WIDTH - 1}}


def _render_projections(data: np.ndarray, samples: np.ndarray) -> Picture:
    both = np.concatenate([data, samples])
    canvas = Canvas(both.min(axis=0), both.max(axis=0))
    for part in range(4):  # in turns, so that neither hides the other
        canvas.draw_points(data[part::4], BLUE)
        canvas.draw_points(samples[part::4], ORANGE)
    caption = "Orange samples should cover blue data."
    return canvas.create_picture("Principal components", caption, f"{len(samples):,} samples")


def _render_shares(report: FitReport) -> Picture:
    shares = report.shares.to_numpy()[:MAX_CLUSTERS]
    canvas = Canvas(np.zeros(2), (len(shares), np.nanmax(shares)))
    canvas.draw_line([(0, 0), (len(shares), 0)], GREY)
    for (cluster, column), share in np.ndenumerate(np.nan_to_num(shares)):
        left = cluster + 0.14 + 0.24 * column
        if share:
            canvas.draw_bar(left, left + 0.22, share, (BLUE, ORANGE, GREEN)[column])
    caption, note = (
        "Data blue, model orange, chains green.",
        f"{report.share_distance:.0%} misplaced",
    )
    axis = [f"{share:.0%} of data" for share in shares[[0, -1], 0]]
    return canvas.create_picture("Shares of clusters", caption, note, axis)


def _render_agreement(title: str, subject: str, pairs: np.ndarray) -> Picture:
    low, high = (pairs.min(), pairs.max()) if len(pairs) else (-1, 1)
    canvas = Canvas(np.full(2, low), np.full(2, high))
    canvas.draw_line([(low, low), (high, high)], GREY)
    canvas.draw_points(pairs, ORANGE)
    error = math.sqrt((np.diff(pairs) ** 2).sum() / max(len(pairs), 1))
    caption = f"Each {subject}: data across, model up."
    return canvas.create_picture(
        title, caption, f"RMS error {error:.2g}", (f"{low:.2g}", f"{high:.2g}")
    )


def _render_autocorrelation(report: FitReport) -> Picture:
    lags, time = report.autocorrelation.index.to_numpy(), report.autocorrelation_time
    canvas = Canvas(np.zeros(2), (end := np.log1p(lags[-1]), 1))
    for level in 0, 1:
        canvas.draw_line([(0, level), (end, level)], GREY)
    canvas.draw_line(np.column_stack([np.log1p(lags), report.autocorrelation]), ORANGE, 3)
    note = f"time {time:,.0f}" if time < math.inf else f"time over {lags[-1]:,}"
    caption = "It stays high if Gibbs chains keep to a mode."
    return canvas.create_picture("Autocorrelation", caption, note, ("0", f"{lags[-1]:,} sweeps"))


def _render_distances(report: FitReport) -> Picture:
    limit = max(np.quantile(x, 0.995) for x in report.distances) * 1.1 or 1
    edges = np.linspace(0, limit, BIN_COUNT + 1)
    heights = [np.histogram(x, edges)[0] / len(x) for x in report.distances]
    canvas = Canvas(np.zeros(2), (limit, np.max(heights)))
    for values, color, width in zip(heights, (BLUE, ORANGE), (4, 2), strict=True):
        canvas.draw_line(np.column_stack([edges.repeat(2)[1:-1], values.repeat(2)]), color, width)
    caption, note = (
        "Orange far left of blue means copied rows.",
        f"{report.copied_fraction:.0%} copies",
    )
    return canvas.create_picture(
        "Distance to the nearest row", caption, note, ("0", f"{limit:.2g}")
    )
