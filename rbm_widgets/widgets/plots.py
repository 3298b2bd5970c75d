"""Small plots as pictures. Blue is always the data, and red the model."""

from itertools import pairwise
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from .colors import GAP, MIDDLE, PALETTES, TOP
from .pictures import Picture
from .rasters import ASPECT, draw_scatter

BIN_COUNT, BAR_HEIGHT = 41, 80
GRAPH_SIZE, GRAPH_OVERSAMPLING, MAX_EDGES = (450, 300), 2, 400


def _draw_vertical_bars(heights: np.ndarray, colors: Any, width: int) -> np.ndarray:
    """A group of bars for each row of heights, with a gap after each group."""
    thresholds = np.linspace(1, 0, BAR_HEIGHT, endpoint=False)[:, None, None] - 0.5 / BAR_HEIGHT
    grid = np.where(heights / (heights.max() or 1) >= thresholds, np.uint8(colors), np.uint8(GAP))
    grid = np.pad(grid.repeat(width, axis=2), [(0, 0), (0, 0), (0, 1)], constant_values=GAP)
    return grid.reshape(BAR_HEIGHT, -1)


def render_histogram(
    title: str, caption: str, values: np.ndarray, low: float, high: float
) -> Picture:
    """Heights are square roots, so that the tails are visible."""
    counts = np.histogram(np.clip(values, low, high), BIN_COUNT, (low, high))[0]
    pixels = _draw_vertical_bars(np.sqrt(counts)[:, None], TOP, 5)
    axis = (f"{low:.2g}", f"{high:.2g}")
    return Picture(title, caption, pixels, "activity", axis=axis)


def render_paired_bars(data: np.ndarray, model: np.ndarray) -> Picture:
    pixels = _draw_vertical_bars(np.column_stack([data, model]), [0, TOP], 3)
    caption = "Row probabilities: data blue, model red."
    return Picture("Distributions", caption, pixels, "diverging", axis=("commonest", "rarer"))


def render_scatter(data: np.ndarray, model: np.ndarray) -> Picture:
    both = np.concatenate([data, model])
    low, high = both.min(axis=0), both.max(axis=0)
    of_data, of_model = (draw_scatter(x[:, 0], x[:, 1], low, high, ASPECT) for x in (data, model))
    pixels = np.select([of_model, of_data], [TOP, 0], MIDDLE).astype(np.uint8)
    caption = "Red samples should cover blue data."
    return Picture("Principal components", caption, pixels, "diverging")


def render_graph(network: Any, states: list[np.ndarray]) -> Picture:
    """Layers from the bottom up, with the strongest weights, and the units that are on."""
    width, height = (GRAPH_OVERSAMPLING * side for side in GRAPH_SIZE)
    page = Image.new("RGBA", (width, height))
    draw, radius = ImageDraw.Draw(page), min(width / 2.5 / max(x.shape[1] for x in states), 26)
    rows = np.linspace(height - radius - 4, radius + 4, len(states))
    positions = [
        [((n + 0.5) * width / layer.shape[1], y) for n in range(layer.shape[1])]
        for layer, y in zip(states, rows, strict=True)
    ]
    colors = PALETTES["diverging"]
    for weights, (lower, upper) in zip(network.weights, pairwise(positions), strict=True):
        limit = max(abs(weights).max(), 1)
        for flat in np.argsort(abs(weights), axis=None)[-MAX_EDGES:]:
            i, j = np.unravel_index(flat, weights.shape)
            color = colors[round(MIDDLE * (1 + weights[i, j] / limit))]
            draw.line([lower[i], upper[j]], tuple(color), 1 + int(3 * abs(weights[i, j]) / limit))
    for layer, centers in zip(states, positions, strict=True):
        for state, (x, y) in zip(layer[0], centers, strict=True):
            box = x - radius, y - radius, x + radius, y + radius
            draw.ellipse(box, "#ffc428" if state > 0 else "#4a4a4a", "#8a8a8a", 3)
    pixels = np.asarray(page.reduce(GRAPH_OVERSAMPLING))
    return Picture(
        "Gibbs sampling", "Lit units are on. Visible ones are below.", pixels, None, False
    )
