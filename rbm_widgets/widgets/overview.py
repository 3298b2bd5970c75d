"""A frame as the row of pictures that its model has."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..training import Frame
from .colors import TOP
from .pictures import MAX_COLUMNS, Picture, Renderer
from .rasters import draw_scatter, subsample_axis, to_levels, to_signed_levels, with_bars_below

MAX_NAMED_CLASSES = 14


def render_frame(
    frame: Frame, renderer: Renderer, chosen: int | None, classes: Sequence[str]
) -> dict[str, Picture]:
    """`chosen` is the number of the layer to display, or None for the highest."""
    arrays, top, pictures = frame.pictures, len(frame.layers) - 1, {}
    if "reconstructions" in arrays:
        pictures["reconstructions"] = renderer.render_reconstructions(
            arrays["examples"], arrays["reconstructions"]
        )
    if number := min(chosen or top, top):
        where = f"layer {number}, " * (number > 1 or top > 1)
        note = f"{where}{frame.layers[number].size:,} units"
        pictures["activations"] = _render_activations(arrays, number)._replace(note=note)
        filters = renderer.render_filters(arrays[f"filters/{number}"])
        pictures["filters"] = filters._replace(note="as the input sees them" * (number > 1))
    if (name := f"couplings/{frame.layers[min(chosen or 0, top)].name}") in arrays:
        pictures["couplings"] = _render_couplings(arrays[name], name.removeprefix("couplings/"))
    if "chains" in arrays:
        pictures["samples"] = _render_samples(arrays, renderer)
    if "confusion" in arrays:
        pictures["confusion"] = _render_confusion(arrays["confusion"], classes)
    if "predictions" in arrays:
        pictures["predictions"] = _render_predictions(arrays["targets"], arrays["predictions"])
    return pictures


def _render_activations(arrays: Mapping[str, np.ndarray], number: int) -> Picture:
    hidden, means = (
        subsample_axis(arrays[f"{name}/{number}"].T, 0, MAX_COLUMNS).T
        for name in ("activations", "activity")
    )
    low, high = min(float(hidden.min()), 0), max(float(hidden.max()), 1)
    pixels = with_bars_below(to_levels(hidden, low, high), to_levels(means, low, high))
    stride = math.ceil(len(arrays[f"activity/{number}"]) / MAX_COLUMNS)
    caption, cells = "A row per example; means below.", (1, len(means), stride)
    return Picture("Hidden activations", caption, pixels, "activity", cells=cells)


def _render_samples(arrays: Mapping[str, np.ndarray], renderer: Renderer) -> Picture:
    samples = renderer.render_samples(arrays["chains"], arrays["examples"])
    if (rates := arrays.get("swap_rates")) is None:
        return samples
    return samples._replace(note=f"swap rates {rates.min():.0%} to {rates.max():.0%}")


def _render_couplings(couplings: np.ndarray, layer: str) -> Picture:
    pixels = to_signed_levels(couplings.reshape(1, -1)).reshape(couplings.shape)
    return Picture("Couplings", "Red pairs agree, blue differ.", pixels, "diverging", note=layer)


def _render_confusion(counts: np.ndarray, classes: Sequence[str]) -> Picture:
    """A square-root scale makes rare errors visible."""
    pixels = to_levels(np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)), 0, 1)
    labels = classes if len(classes) <= MAX_NAMED_CLASSES else ()
    caption = "True class down, chosen across."
    return Picture("Confusion", caption, pixels, "activity", labels=labels)


def _render_predictions(targets: np.ndarray, predictions: np.ndarray) -> Picture:
    low, high = [targets.min()] * 2, [targets.max()] * 2
    dots = draw_scatter(targets.ravel(), predictions.ravel(), low, high)
    pixels = np.where(dots, TOP, np.eye(len(dots))[::-1] * TOP / 3).astype(np.uint8)
    caption = "Against the truth: near the line."
    return Picture("Predictions", caption, pixels, "activity", stretch=False)
