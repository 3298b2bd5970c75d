"""Colors that work on light and dark pages, and for color-blind readers."""

from typing import Any

import numpy as np

BLUE, ORANGE, GREEN, GREY = "#2b8cd6", "#e8862a", "#1aa37a", "#8a8a8a"
#: For runs that are compared. Most are Okabe and Ito's.
SERIES = BLUE, ORANGE, GREEN, "#cc79a7", GREY, "#56b4e9", "#d55e00", "#b8a500"
#: Palette indices. Values take 0 to `TOP`, and `GAP` is transparent.
MIDDLE, TOP, GAP = 127, 254, 255
#: The color of a missing pixel.
MISSING_COLOR = np.array([52, 104, 160], np.uint8)
#: The opacity of the grey that represents zero.
_BASE_OPACITY = 0.12


def _parse_rgb(color: str) -> np.ndarray:
    return np.array(list(bytes.fromhex(color[1:])), float)


def _create_palette(color: np.ndarray, strength: Any) -> np.ndarray:
    """A color composited over the grey of zero, at a strength from 0 to 1 for each index."""
    base_opacity = _BASE_OPACITY * (1 - strength)
    opacity = strength + base_opacity
    rgba = np.hstack(
        [(color * strength + _parse_rgb(GREY) * base_opacity) / opacity, 255 * opacity]
    )
    return np.vstack([rgba.round(), [0, 0, 0, 0]]).astype(np.uint8)


_RAMP = np.linspace(0, 1, TOP + 1)[:, None]
#: 256 RGBA colors each.
PALETTES = {
    "grey": _create_palette(255 * _RAMP, np.ones_like(_RAMP)),
    "activity": _create_palette(_parse_rgb(BLUE), _RAMP),
    "diverging": _create_palette(
        np.where(_RAMP < 0.5, _parse_rgb("#1f78d1"), _parse_rgb("#e4502e")), abs(2 * _RAMP - 1)
    ),
}
