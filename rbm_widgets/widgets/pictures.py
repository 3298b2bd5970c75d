"""Pictures of visible units, with a renderer for each kind of data."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data import DataFormat, Encoding
from ..models import Model
from ..networks import get_weight_matrix
from ..state import State
from ..units import Categorical, Counts
from .colors import GAP, MISSING_COLOR, TOP
from .rasters import (
    add_borders,
    choose_grid_shape,
    create_mosaic,
    draw_bar_columns,
    subsample_axis,
    to_levels,
    to_signed_levels,
)

MAX_COLUMNS, MAX_TILE_SIDE, MAX_BARS = 512, 64, 14
#: A flat row of at least this many values, if that is a square number, is treated as an image.
MIN_INFERRED_IMAGE_SIZE = 64


class Picture(NamedTuple):
    """`pixels` holds palette indices, or RGB levels where there is no palette."""

    title: str
    caption: str
    pixels: np.ndarray
    palette: str | None
    stretch: bool = True
    labels: Sequence[str] = ()
    note: str = ""
    #: Labels under its left and right ends.
    axis: Sequence[str] = ()
    #: For a grid of units: its rows and columns, and the stride of its unit indices.
    cells: tuple[int, int, int] | None = None
    is_canvas: bool = False

    def get_unit_at(self, x: float, y: float) -> int:
        """The unit at these fractions of its width and height."""
        rows, columns, stride = self.cells or (1, 1, 1)
        return stride * (
            min(int(y * rows), rows - 1) * columns + min(int(x * columns), columns - 1)
        )


class Renderer(ABC):
    """Draws the panels that show visible units."""

    @abstractmethod
    def render_reconstructions(self, data: np.ndarray, reconstructions: np.ndarray) -> Picture: ...

    @abstractmethod
    def render_filters(self, weights: np.ndarray) -> Picture: ...

    @abstractmethod
    def render_samples(self, chains: np.ndarray, data: np.ndarray) -> Picture: ...

    def render_row(self, row: np.ndarray, data: np.ndarray) -> Picture:
        """One row, which may have missing values."""
        return self.render_samples(np.nan_to_num(row)[None], data)


class ImageRenderer(Renderer):
    def __init__(self, encoding: Encoding, shape: tuple[int, ...]) -> None:
        """The image is the largest block. Planes come last, or first; a stereo pair has two."""
        blocks = zip(encoding.transforms, encoding.layer.get_spans(), strict=True)
        self._transform, (_, span) = max(blocks, key=lambda block: block[0].block.size)
        indices = np.arange(span.start, span.stop).reshape(shape)
        if len(shape) == 3 and shape[2] > 4:
            indices = np.moveaxis(indices, 0, 2)
        if indices.ndim == 3 and indices.shape[2] < 3:
            indices = np.hstack(list(np.moveaxis(indices, 2, 0)))
        #: For each pixel, its visible unit.
        self._unit_indices, self._span = indices[..., :3] if indices.ndim == 3 else indices, span
        self._palette = None if indices.ndim == 3 else "grey"

    def render_reconstructions(self, data: np.ndarray, reconstructions: np.ndarray) -> Picture:
        left, right = (
            add_borders(self._to_tiles(self._to_levels(rows, data)))
            for rows in (data, reconstructions)
        )
        pixels = create_mosaic(np.concatenate([left, right], axis=2), gap=4)
        return self._create_picture(
            "Data and reconstructions", "Each pair should grow alike.", pixels
        )

    def render_filters(self, weights: np.ndarray) -> Picture:
        tiles = self._to_tiles(to_signed_levels(weights))
        picture = self._create_picture("Filters", "What turns each unit on.", create_mosaic(tiles))
        if self._palette:
            picture = picture._replace(
                caption="Red turns a unit on, blue off.", palette="diverging"
            )
        return picture._replace(cells=(*choose_grid_shape(tiles), 1))

    def render_samples(self, chains: np.ndarray, data: np.ndarray) -> Picture:
        pixels = create_mosaic(add_borders(self._to_tiles(self._to_levels(chains, data))), gap=2)
        return self._create_picture("Samples", "They should come to look real.", pixels)

    def _create_picture(self, title: str, caption: str, pixels: np.ndarray) -> Picture:
        return Picture(title, caption, pixels, self._palette, stretch=False)

    def render_row(self, row: np.ndarray, data: np.ndarray) -> Picture:
        return Picture("", "", self.render_rgb_tiles(row[None], data)[0], None, stretch=False)

    def render_rgb_tiles(self, rows: np.ndarray, data: np.ndarray) -> np.ndarray:
        """In RGB."""
        tiles = self._to_tiles(self._to_levels(np.nan_to_num(rows), data))
        missing_mask = self._to_tiles(np.isnan(rows))
        if tiles.ndim == 3:
            tiles, missing_mask = tiles[..., None], missing_mask[..., None]
        return np.where(missing_mask, MISSING_COLOR, tiles)

    def get_units_near(self, x: float, y: float, radius: float) -> np.ndarray:
        """The visible units near a point. All arguments are fractions of the picture's sides."""
        height, width = self._unit_indices.shape[:2]
        down, across = np.ogrid[:height, :width]
        distances = np.hypot(down + 0.5 - y * height, across + 0.5 - x * width)
        return self._unit_indices[
            distances <= max(radius * min(height, width), distances.min())
        ].ravel()

    def _to_levels(self, rows: np.ndarray, data: np.ndarray) -> np.ndarray:
        transform, span, levels = self._transform, self._span, np.zeros(rows.shape, np.uint8)
        if np.isfinite(transform.unit.support).all():
            levels[:, span] = to_levels(rows[:, span], *transform.unit.support)
        else:
            known = transform.decode_states(data[:, span])
            levels[:, span] = to_levels(
                transform.decode_states(rows[:, span]), np.nanmin(known), np.nanmax(known)
            )
        return levels

    def _to_tiles(self, rows: np.ndarray) -> np.ndarray:
        stride = math.ceil(max(self._unit_indices.shape[:2]) / MAX_TILE_SIDE)
        return rows[:, self._unit_indices[::stride, ::stride]]


class BarRenderer(Renderer):
    """For a table of a few columns: a labelled bar for each."""

    def __init__(self, labels: list[str]) -> None:
        self._labels = labels

    def render_reconstructions(self, data: np.ndarray, reconstructions: np.ndarray) -> Picture:
        pairs = np.stack([data[:4], reconstructions[:4]], axis=-1)
        pixels = self._draw_bars(pairs, [0, TOP], data)
        return self._create_picture(
            "Data and reconstructions", "Red should come to match blue.", pixels
        )

    def render_filters(self, weights: np.ndarray) -> Picture:
        shown = weights[:6, :, None] / (abs(weights[:6]).max() + 1e-9)
        pixels = draw_bar_columns(shown, np.where(shown < 0, 0, TOP), signed=True)
        picture = self._create_picture("Filters", "Red turns a unit on, blue off.", pixels)
        return picture._replace(cells=(1, len(shown), 1))

    def render_samples(self, chains: np.ndarray, data: np.ndarray) -> Picture:
        pixels = self._draw_bars(chains[:4, :, None], [TOP], data)
        return self._create_picture("Samples", "They should come to look real.", pixels)

    def _draw_bars(self, values: np.ndarray, colors: list[int], data: np.ndarray) -> np.ndarray:
        limit = np.maximum(abs(data).max(axis=0), 1)[:, None]
        return draw_bar_columns(values / limit, colors, signed=bool(data.min() < 0))

    def _create_picture(self, title: str, caption: str, pixels: np.ndarray) -> Picture:
        return Picture(title, caption, pixels, "diverging", labels=self._labels)


class StripRenderer(Renderer):
    """For a wide table: a strip of color for each row."""

    def render_reconstructions(self, data: np.ndarray, reconstructions: np.ndarray) -> Picture:
        upper, lower = (self._draw_strips(rows[:8], data) for rows in (data, reconstructions))
        pixels = np.stack([upper, upper, lower, lower, np.full_like(upper, GAP)], axis=1)
        pixels = pixels.reshape(-1, upper.shape[1])[:-1]
        return Picture(
            "Data and reconstructions",
            "Each pair should grow alike.",
            pixels,
            self._choose_palette(data),
        )

    def render_filters(self, weights: np.ndarray) -> Picture:
        pixels = to_signed_levels(subsample_axis(weights[:24], 1, MAX_COLUMNS))
        return Picture(
            "Filters",
            "A row per unit; red turns it on.",
            pixels,
            "diverging",
            cells=(len(pixels), 1, 1),
        )

    def render_samples(self, chains: np.ndarray, data: np.ndarray) -> Picture:
        return Picture(
            "Samples",
            "They should come to look real.",
            self._draw_strips(chains, data),
            self._choose_palette(data),
        )

    def _choose_palette(self, data: np.ndarray) -> str:
        return "diverging" if data.min() < 0 else "activity"

    def _draw_strips(self, rows: np.ndarray, data: np.ndarray) -> np.ndarray:
        limit = max(float(np.quantile(abs(data), 0.98)), 1)
        return to_levels(
            subsample_axis(rows, 1, MAX_COLUMNS), -limit if data.min() < 0 else 0, limit
        )


class WordRenderer(Renderer):
    """For word counts: the top words of each row or unit. For ratings, the top items."""

    def __init__(self, labels: list[str], *, are_items: bool = False) -> None:
        self._labels = labels
        self._heading = (
            ("Top items of each unit", "Each line should become a taste.")
            if are_items
            else ("Top words of each unit", "Each line should become a topic.")
        )

    def render_reconstructions(self, data: np.ndarray, reconstructions: np.ndarray) -> Picture:
        pairs = zip(
            self._get_top_labels(data[:5], 0),
            self._get_top_labels(reconstructions[:5], 0),
            strict=True,
        )
        lines = [
            line for original, reconstruction in pairs for line in (original, f"→ {reconstruction}")
        ]
        return self._create_picture(
            "Data and reconstructions", "Each pair should share a topic.", lines
        )

    def render_filters(self, weights: np.ndarray) -> Picture:
        picture = self._create_picture(*self._heading, lines := self._get_top_labels(weights[:10]))
        return picture._replace(cells=(len(lines), 1, 1))

    def render_samples(self, chains: np.ndarray, data: np.ndarray) -> Picture:
        return self._create_picture(
            "Samples", "Top words of made-up documents.", self._get_top_labels(chains[:10], 0)
        )

    def _get_top_labels(self, rows: np.ndarray, above: float = -math.inf) -> list[str]:
        orders = np.argsort(-rows, axis=1)[:, :6]
        return [
            " ".join(self._labels[n] for n in order if row[n] > above)
            for row, order in zip(rows, orders, strict=True)
        ]

    def _create_picture(self, title: str, caption: str, lines: list[str]) -> Picture:
        return Picture(title, caption, np.empty((0, 0), np.uint8), "grey", labels=lines)


def get_first_filters(state: State) -> np.ndarray:
    """The lowest weight matrix, with a row for each unit above it."""
    return get_weight_matrix(state.layers, *next(iter(state.weights.items()))).T


def choose_renderer(model: Model, image_shape: Any = None) -> Renderer:
    encoding = model.encoding
    transform = max(encoding.transforms, key=lambda transform: transform.block.size)
    is_numeric, data_format = not isinstance(transform.unit, Categorical), encoding.data_format
    if image_shape is None and (isinstance(transform.unit, Counts) or model.task == "recommend"):
        return WordRenderer(encoding.get_unit_labels(), are_items=model.task == "recommend")
    if transform.block.size == data_format.width - 1:  # the other column is a label
        data_format = DataFormat((data_format.width - 1,))
    if (
        is_numeric
        and transform.block.size == data_format.width
        and (shape := get_image_shape(data_format, image_shape))
    ):
        return ImageRenderer(encoding, shape)
    if image_shape is not None:
        raise ValueError(f"image_shape needs numeric values of one type, not {model.visible}.")
    return (
        BarRenderer(encoding.get_unit_labels())
        if encoding.layer.size <= MAX_BARS
        else StripRenderer()
    )


def get_image_shape(data_format: DataFormat, requested: Any = None) -> tuple[int, ...] | None:
    """None if the rows do not look like images."""
    if requested is not None:
        shape = tuple(np.atleast_1d(requested).tolist())
        if not (
            _is_image(shape) and math.prod(shape) in (data_format.width, data_format.width - 1)
        ):
            raise ValueError(
                f"image_shape must be (height, width) or (height, width, 3), over "
                f"{data_format.width} numeric values of one type, not {requested!r}."
            )
        return shape
    if _is_image(data_format.row_shape):
        return data_format.row_shape
    side = math.isqrt(data_format.width)
    return (side, side) if side * side == data_format.width >= MIN_INFERRED_IMAGE_SIZE else None


def _is_image(shape: tuple[Any, ...]) -> bool:
    is_sized = all(isinstance(n, int) and n > 0 for n in shape)
    return is_sized and (len(shape) == 2 or (len(shape) == 3 and min(shape[0], shape[2]) <= 4))
