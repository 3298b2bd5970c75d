"""Numbers as grids of palette indices."""

import math
from typing import Any

import numpy as np

from .colors import GAP, MIDDLE, TOP

#: The aspect ratio of a panel's picture: width over height.
ASPECT = 1.5
MIN_TILE_SIDE = 24
BAR_LENGTH, BAR_THICKNESS, SCATTER_HEIGHT = 25, 6, 96


def to_levels(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Indices for values from `low` to `high`."""
    scaled = (values - low) * (TOP / np.maximum(high - low, 1e-12)) + 0.5
    return np.clip(scaled, 0, TOP).astype(np.uint8)


def to_signed_levels(values: np.ndarray) -> np.ndarray:
    """Indices with 0 in the middle, and each row's own largest value near an end."""
    limit = 0.85 * abs(values).max(axis=1, keepdims=True) + 1e-6
    return to_levels(values, -limit, limit)


def choose_grid_shape(tiles: np.ndarray, gap: int = 1) -> tuple[int, int]:
    """The rows and columns of the full grid that is nearest to a panel's shape."""
    n, height_ratio = len(tiles), (tiles.shape[1] + gap) / (tiles.shape[2] + gap)
    rows = max(1, min(n, round(math.sqrt(n / height_ratio / ASPECT))))
    return rows, max(1, min(n // rows, math.ceil(ASPECT * rows * height_ratio)))


def create_mosaic(tiles: np.ndarray, gap: int = 1, columns: int | None = None) -> np.ndarray:
    """Tiles of shape (n, height, width, ...) in that grid, or all in a given column count."""
    n, height, width, *channels = tiles.shape
    height, width = height + gap, width + gap
    rows, columns = (
        choose_grid_shape(tiles, gap) if columns is None else (-(-n // columns), columns)
    )
    grid = np.full((rows * columns, height, width, *channels), GAP, np.uint8)
    grid[:n, :-gap, :-gap] = tiles[: rows * columns]
    grid = grid.reshape(rows, columns, height, width, *channels).swapaxes(1, 2)
    return grid.reshape(rows * height, columns * width, *channels)[:-gap, :-gap]


def add_borders(tiles: np.ndarray) -> np.ndarray:
    """Enlarge and outline coarse tiles, whose white pixels would merge with the page."""
    if (side := max(tiles.shape[1:3])) >= MIN_TILE_SIDE:
        return tiles
    tiles = tiles.repeat(times := math.ceil(MIN_TILE_SIDE / side), axis=1).repeat(times, axis=2)
    return np.pad(tiles, [(0, 0), (1, 1), (1, 1), (0, 0)][: tiles.ndim], constant_values=MIDDLE)


def draw_bar_columns(values: np.ndarray, colors: Any, *, signed: bool) -> np.ndarray:
    """A column of horizontal bars for each row of values, which lie within [-1, 1] or [0, 1].

    `values` is (columns, bars, stacked), for bars drawn as several thinner ones.
    """
    column_count, n_bars, stacked = values.shape
    along = np.linspace(-1 if signed else 0, 1, BAR_LENGTH)
    ends = values[..., None]
    filled = (np.minimum(ends, 0) <= along) & (along <= np.maximum(ends, 0)) & (along != 0)
    lines = np.where(filled, np.asarray(colors, np.uint8)[..., None], np.uint8(MIDDLE))
    grid = np.full((column_count, n_bars, BAR_THICKNESS + 2, BAR_LENGTH + 3), GAP, np.uint8)
    grid[:, :, 1:-1, :BAR_LENGTH] = lines.repeat(BAR_THICKNESS // stacked, axis=2)
    return grid.transpose(1, 2, 0, 3).reshape(n_bars * (BAR_THICKNESS + 2), -1)[:, :-3]


def with_bars_below(grid: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """A grid with an upright bar under each column, for heights from 0 to `TOP`."""
    steps = np.linspace(TOP, 0, max(8, len(grid) // 3), endpoint=False)[:, None]
    bars = np.where(heights >= steps - steps[-1] / 2, np.uint8(TOP), np.uint8(0))
    return np.vstack([grid, np.full((2, grid.shape[1]), GAP, np.uint8), bars])


def draw_scatter(
    x_values: np.ndarray, y_values: np.ndarray, low: Any, high: Any, aspect: float = 1
) -> np.ndarray:
    """A grid with a dot for each point. `low` and `high` hold a bound for each axis."""
    sides = round(SCATTER_HEIGHT * aspect), SCATTER_HEIGHT
    x, y = (
        to_levels(values, a, b).astype(int) * (side - 2) // TOP
        for values, a, b, side in zip((x_values, y_values), low, high, sides, strict=True)
    )
    grid = np.zeros(sides[::-1], bool)
    for right, down in np.ndindex(2, 2):
        grid[SCATTER_HEIGHT - 2 - y + down, x + right] = True
    return grid


def subsample_axis(values: np.ndarray, axis: int, max_count: int) -> np.ndarray:
    """Every nth entry along an axis, with n chosen to respect a maximum count."""
    return values[
        (*[slice(None)] * axis, slice(None, None, math.ceil(values.shape[axis] / max_count)))
    ]
