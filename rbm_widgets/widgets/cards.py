"""Pictures that need no trainer: a model's summary card, and rows of data."""

import base64
import html
import io
from typing import Any

import numpy as np
from IPython.display import Image as DisplayImage
from PIL import Image, ImageOps

from ..data import Encoding, read_table
from ..models import Model
from ..units import Gaussian
from .gallery import to_rgba
from .pictures import ImageRenderer, Picture, choose_renderer, get_first_filters, get_image_shape
from .rasters import add_borders, create_mosaic

CARD_FILTERS, CARD_SIZE, MAX_IMAGES, SHOWN_WIDTH = 24, (260, 174), 400, 960


def render_card(model: Model) -> str:
    """HTML with the model's layers, its step count, and its first filters."""
    title, parts = f"<b>{html.escape(type(model).__name__)}</b>", []
    if model.store.is_empty:
        return f"<div>{title} {html.escape(repr(model).partition('(')[2][:-1])}</div>"
    state = model.read_snapshot()
    size, steps = sum(x.size for x in state.parameters.values()), state.step_count
    layers = " → ".join(map(str, model.layers))
    filters = get_first_filters(state)
    picture = choose_renderer(model).render_filters(filters[:CARD_FILTERS])
    if picture.labels and not picture.pixels.size:
        parts = [f"<div><small>{html.escape(line)}</small></div>" for line in picture.labels]
    else:
        source = (
            f"data:image/png;base64,{base64.b64encode(_encode_png(picture, CARD_SIZE)).decode()}"
        )
        parts = [f'<img alt="The first filters" src="{source}">']
    frame = "display: inline-block; padding: 8px 12px; border: 1px solid #8885; border-radius: 8px"
    summary = f"{size:,} parameters · {steps:,} steps · {model.device}"
    return (
        f'<div style="{frame}"><div>{title} {html.escape(layers)}</div>'
        f'<div style="opacity: 0.7; margin-bottom: 6px">{summary}</div>{"".join(parts)}</div>'
    )


def show(*stacks: Any, image_shape: Any = None) -> Any:
    """Display images, such as `model.sample(16)`, in a notebook. Missing pixels are blue.

    Parameters
    ----------
    *stacks : arrays of shape (n, height, width), (n, height, width, 3) or (n, n_pixels)
        Each array is drawn as one row, on a common scale.
    image_shape : tuple, optional
        (height, width) or (height, width, 3), for flat rows.
    """
    tables = [read_table(x).select_rows(np.arange(min(len(x), MAX_IMAGES))) for x in stacks]
    if not tables or (shape := get_image_shape(tables[0].data_format, image_shape)) is None:
        raise ValueError("Give images: (n, height, width), or flat rows and their image_shape.")
    count = min(map(len, tables))
    rows = np.concatenate([x.get_columns(slice(None))[:count] for x in tables]).astype(np.float32)
    renderer = ImageRenderer(Encoding.create_identity(Gaussian(), rows.shape[1]), shape)
    tiles = add_borders(renderer.render_rgb_tiles(rows, rows))
    per_line = (
        count if len(tables) > 1 else min(count, max(SHOWN_WIDTH // max(2 * tiles.shape[2], 48), 1))
    )
    picture = renderer.render_row(rows[0], rows)._replace(pixels=create_mosaic(tiles, 2, per_line))
    height, width = picture.pixels.shape[:2]
    scale = max(min(48 // max(tiles.shape[1:3]) + 1, SHOWN_WIDTH // width), 1)
    return DisplayImage(_encode_png(picture, (scale * width, scale * height)))


def _encode_png(picture: Picture, size: tuple[int, int]) -> bytes:
    image, file = Image.fromarray(to_rgba(picture)), io.BytesIO()
    fit = Image.Image.resize if picture.stretch else ImageOps.contain
    fit(image, size, Image.Resampling.BOX).save(file, "png")
    return file.getvalue()
