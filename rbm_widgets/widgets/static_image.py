"""A view as a PNG, for export and for a notebook that is opened without its kernel."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from IPython.display import DisplayHandle, display
from PIL import Image, ImageDraw, ImageFont

from ..training.history import Event
from .colors import GREY
from .curves import Curves, Series, get_event_labels, get_value_range, round_range
from .gallery import to_rgba
from .pictures import Picture

#: The style sheet selects the image by this width.
WIDTH, PADDING, TEXT_COLOR = 901, 14, "#222222"
PLOT_ROW, PICTURE_ROW, PICTURES_PER_ROW = 180, 185, 4
#: Left, top, width and height.
Box = tuple[int, int, int, int]


class StaticImage(NamedTuple):
    heading: str
    #: By title.
    curves: Mapping[str, Curves]
    events: Sequence[Event]
    pictures: Mapping[str, Picture]
    #: The series of the shared legend above the plots.
    legend: Sequence[Series] = ()

    def encode_png(self, width: int = WIDTH, scale: int = 1) -> bytes:
        top = 10 + 22 * bool(self.heading) + 16 * -(-len(self.legend) // 3)
        plots = _layout_grid(len(self.curves), 3, width, top, PLOT_ROW)
        top += PLOT_ROW * -(-len(plots) // 3)
        per_row = 3 if len(self.pictures) in (5, 6) else PICTURES_PER_ROW
        pictures = _layout_grid(len(self.pictures), per_row, width, top, PICTURE_ROW)
        page = Page(width, top + PICTURE_ROW * -(-len(pictures) // per_row), scale)
        page.draw_text(PADDING, 8, self.heading)
        for n, series in enumerate(self.legend):
            page.draw_text(
                PADDING + n % 3 * width // 3, 8 + n // 3 * 16, series.label, 11, series.color
            )
        for (title, curves), box in zip(self.curves.items(), plots, strict=True):
            page.draw_plot(box, title, curves, self.events, has_keys=not self.legend)
        for picture, box in zip(self.pictures.values(), pictures, strict=True):
            page.draw_picture(box, picture)
        page.image.save(file := io.BytesIO(), "png", compress_level=3)
        return file.getvalue()

    def write_png(self, path: Any) -> None:
        if (path := Path(path).expanduser()).suffix.lower() != ".png":
            raise ValueError(f'Figures are written as PNG, so "{path.name}" must end in ".png".')
        is_one = len(self.pictures) == 1 and not self.curves
        path.write_bytes(self.encode_png(300 if is_one else WIDTH, scale=2))


class StaticOutputs:
    """The outputs that hold a view's picture. The style sheet hides one beside its live view."""

    def __init__(self, create_image: Callable[[], StaticImage]) -> None:
        self._create_image, self._handles = create_image, list[DisplayHandle]()
        self._version: object = None

    def display_after(self, widget: Any) -> None:
        if widget is not None:
            display(widget._repr_mimebundle_(), raw=True)
        bundle, options = self._create_output()
        if handle := display(bundle, **options, display_id=True):
            self._handles.append(handle)

    def update(self, version: object) -> None:
        if self._handles and version != self._version:
            self._version, (bundle, options) = version, self._create_output()
            for handle in self._handles:
                handle.update(bundle, **options)

    def _create_output(self) -> tuple[dict[str, str], dict[str, Any]]:
        image = self._create_image()
        bundle = {
            "image/png": base64.b64encode(image.encode_png()).decode(),
            "text/plain": image.heading,
        }
        return bundle, {"metadata": {"image/png": {"width": WIDTH}}, "raw": True}


def _layout_grid(n: int, per_row: int, width: int, top: int, height: int) -> list[Box]:
    """Boxes in rows, each with space for a title above it and for labels below."""
    pitch = (width - PADDING) // max(min(n, per_row), 1)
    positions = (divmod(index, per_row) for index in range(n))
    return [
        (PADDING + x * pitch, top + 20 + y * height, pitch - PADDING, height - 42)
        for y, x in positions
    ]


@cache
def _load_font(size: int) -> Any:
    return ImageFont.load_default(size)


class Page:
    """Coordinates are those of a page at scale 1."""

    def __init__(self, width: int, height: int, scale: int) -> None:
        self.image, self._scale = Image.new("RGB", (scale * width, scale * height), "white"), scale
        self._draw = ImageDraw.Draw(self.image)

    def draw_text(
        self,
        x: float,
        y: float,
        text: str,
        size: int = 12,
        color: str = TEXT_COLOR,
        anchor: str = "la",
    ) -> None:
        text = " ".join(text.replace("→", "->").split())
        position = (self._scale * x, self._scale * y)
        self._draw.text(
            position, text, fill=color, font=_load_font(self._scale * size), anchor=anchor
        )

    def draw_line(self, points: Any, color: str, width: int = 1) -> None:
        self._draw.line((self._scale * np.ravel(points)).tolist(), color, self._scale * width)

    def draw_plot(
        self, box: Box, title: str, curves: Curves, events: Sequence[Event], *, has_keys: bool
    ) -> None:
        left, top, width, height = box
        self.draw_text(left, top - 20, title)
        right, bottom, left = left + width, top + height, left + 36
        for n, series in enumerate(reversed(curves.series) if has_keys else ()):
            self.draw_text(right - 48 * n, top - 18, series.label, 10, series.color, "ra")
        if not curves.series:
            return
        steps, values = np.broadcast_arrays(curves.steps, curves.values)
        x_range, y_range = round_range(0, max(steps.max(), 10)), get_value_range(steps, values)

        def scale_x(step: Any) -> Any:
            return np.interp(step, x_range[:2], (left, right))

        def scale_y(value: Any) -> Any:
            return np.interp(value, y_range[:2], (bottom, top))

        for tick in y_range.ticks:
            self.draw_line([left, scale_y(tick), right, scale_y(tick)], "#e4e4e4")
            self.draw_text(left - 4, scale_y(tick), f"{tick:.4g}", 10, GREY, "rm")
        for tick in x_range.ticks:
            self.draw_text(scale_x(tick), bottom + 4, f"{tick:,.0f}", 10, GREY, "ma")
        for step in get_event_labels(events):
            self.draw_line([scale_x(step), top, scale_x(step), bottom], GREY)
        for series, when, row in zip(curves.series, steps, values, strict=True):
            known = np.isfinite(row)
            self.draw_line(
                np.column_stack([scale_x(when[known]), scale_y(row[known])]), series.color, 2
            )

    def draw_picture(self, box: Box, picture: Picture) -> None:
        left, top, width, height = box
        self.draw_text(left, top - 20, picture.title[: width // 6])
        self.draw_text(left + width / 2, top + height + 4, picture.note, 10, GREY, "ma")
        for x, text, anchor in zip((left, left + width), picture.axis, ("la", "ra"), strict=False):
            self.draw_text(x, top + height + 4, text, 10, GREY, anchor)
        longest = 6 * max(map(len, picture.labels), default=-1) + 6
        indent = min(longest, 80) if picture.pixels.size else width
        for n, label in enumerate(picture.labels):
            self.draw_text(
                left,
                top + (n + 0.5) * height / len(picture.labels),
                label[: indent // 5],
                9,
                anchor="lm",
            )
        if picture.pixels.size:
            image, size = Image.fromarray(to_rgba(picture)), np.array([width - indent, height])
            if not picture.stretch:
                size = np.maximum(min(size / image.size) * np.array(image.size), 1)
            image = image.resize(
                tuple((self._scale * size).astype(int).tolist()), Image.Resampling.BOX
            )
            self.image.paste(image, (self._scale * (left + indent), self._scale * top), image)
