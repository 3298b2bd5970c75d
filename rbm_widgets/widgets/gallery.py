"""The row of pictures, which are sent in one message."""

from collections.abc import Mapping
from typing import Any

import anywidget
import numpy as np
import traitlets

from . import assets
from .colors import GAP, PALETTES
from .pictures import Picture


class Gallery(anywidget.AnyWidget):
    """Keeps the latest frame in a trait, so that a new view has something to draw."""

    _esm = assets.read_module("gallery.js")
    _css = assets.read_asset("dashboard.css")
    #: Whether a view requests each frame, and only while it is visible.
    on_demand = traitlets.Bool().tag(sync=True)
    pictures: Mapping[str, Picture] = {}
    frame: Any = traitlets.Dict({"serial": 0, "pictures": {}}).tag(sync=True)
    palettes = traitlets.Dict({name: colors.tobytes() for name, colors in PALETTES.items()}).tag(
        sync=True
    )

    def show_pictures(self, pictures: Mapping[str, Picture]) -> None:
        self.pictures = pictures
        packed = {name: _serialize_picture(picture) for name, picture in pictures.items()}
        self.frame = {"serial": self.frame["serial"] + 1, "pictures": packed}


def to_rgba(picture: Picture) -> np.ndarray:
    if picture.palette is not None:
        return PALETTES[picture.palette][picture.pixels]
    if picture.pixels.shape[2] == 4:
        return picture.pixels
    return np.dstack(
        [picture.pixels, np.where(picture.pixels[..., 0] == GAP, 0, 255).astype(np.uint8)]
    )


def _serialize_picture(picture: Picture) -> dict[str, Any]:
    """Copy to bytes, since buffers are sent later without a copy."""
    pixels = picture.pixels if picture.palette else to_rgba(picture)
    return picture._asdict() | {
        "pixels": pixels.tobytes(),
        "height": len(pixels),
        "width": pixels.shape[1],
    }
