"""Read data from a path, with the usual library for each file type."""

from __future__ import annotations

import os
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .delimited import read_delimited
from .idx import read_idx

#: The names that are looked up in an `.npz` with several arrays.
ARRAY_NAMES = "x", "x_train", "data", "images"
IMAGE_SUFFIXES = ".png", ".jpg", ".jpeg", ".bmp", ".gif", ".pgm", ".ppm", ".tif", ".tiff", ".webp"
MAX_PIXELS = 2**32


def open_data(path: str | os.PathLike[str]) -> Any:
    """Read data from a path, as `fit` would.

    Parameters
    ----------
    path : str or Path
        A CSV, Parquet, `.npy`, `.npz` or IDX file, or a directory of images.

    Returns
    -------
    DataFrame or array of shape (n_rows, ...)
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f'There is no file or directory "{path}".')
    readers = (reader for ending, reader in _READERS if re.search(ending, path.name.lower()))
    if (reader := next(readers, _read_images if path.is_dir() else None)) is None:
        raise ValueError(
            f'"{path.name}" is not a CSV, Parquet, .npy, .npz or IDX file, or an image directory. '
            "Read it yourself, and pass the array or the table."
        )
    try:
        return reader(path)
    except UnicodeError as error:
        raise ValueError(
            f'"{path}" is not UTF-8 text. Save it as that, or give pandas.read_csv its encoding.'
        ) from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f'"{path}" cannot be read: {str(error).strip(" .")}.') from error


def _read_parquet(path: Path) -> Any:
    import pandas as pd

    return pd.read_parquet(path)


def _read_npz(path: Path) -> Any:
    with zipfile.ZipFile(path), np.load(path) as arrays:
        names = {name.lower(): name for name in arrays}
        if {"format", "shape", "data"} <= names.keys():
            from scipy.sparse import load_npz

            return load_npz(path)
        for name in (*ARRAY_NAMES, *names) if len(names) == 1 else ARRAY_NAMES:
            if name in names:
                return arrays[names[name]]
        raise ValueError(f"it holds {', '.join(arrays)}. Choose one with numpy.load(path)[name]")


def _read_images(directory: Path) -> np.ndarray:
    """Read a directory tree's images, sorted by path. The result is RGB if any image is."""
    from PIL import Image, ImageOps

    paths = [
        path
        for path in sorted(directory.rglob("*"))
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    ]
    images: list[np.ndarray] = []
    for path in paths:
        try:
            with Image.open(path) as stored:
                image = ImageOps.exif_transpose(stored)
                if image.has_transparency_data:
                    background = Image.new("RGBA", image.size, "white")
                    image = Image.alpha_composite(background, image.convert("RGBA"))
                is_deep = image.mode.startswith(("I", "F"))
                pixels = np.atleast_3d(np.asarray(image if is_deep else image.convert("RGB")))
        except (OSError, Image.DecompressionBombError) as error:
            raise ValueError(f'"{path.name}" is not an image that Pillow can read') from error
        images.append(pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels)
        if (size := pixels.shape[:2]) != images[0].shape[:2]:
            raise ValueError(
                f'"{path.name}" has height and width {size}, but "{paths[0].name}" has '
                f"{images[0].shape[:2]}. Resize them to one size"
            )
        if len(paths) * images[-1].size > MAX_PIXELS:
            raise ValueError(f"its images have over {MAX_PIXELS:,} values. Downscale them")
    if not images:
        raise ValueError(f"it contains no images ({', '.join(IMAGE_SUFFIXES)})")
    shape = max(pixels.shape for pixels in images)
    stack = np.stack([np.broadcast_to(pixels, shape) for pixels in images])
    return stack[..., 0] if shape[2] == 1 else stack


_READERS: list[tuple[str, Callable[[Path], Any]]] = [
    (r"\.(csv|tsv|tab|txt|data?)(\.(gz|bz2|xz|zip))?$", read_delimited),
    (r"\.(parquet|pq)$", _read_parquet),
    (r"\.npy$", lambda path: np.lib.format.open_memmap(path, "r")),
    (r"\.npz$", _read_npz),
    (r"(ubyte|\.idx\d?)(\.gz)?$", read_idx),
]
