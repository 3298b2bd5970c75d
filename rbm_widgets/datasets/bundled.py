"""Data that loads offline."""

from __future__ import annotations

from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Dataset:
    """A dataset and its attribution.

    Attributes
    ----------
    x : array or DataFrame of shape (n_rows, ...)
    y : array of shape (n_rows,)
        The labels.
    credit : str
        The source of the data.
    """

    x: Any = field(repr=False)
    y: np.ndarray = field(repr=False)
    credit: str


def load_digits() -> Dataset:
    """Load 8,000 handwritten digits from the MNIST training set: 800 of each, shuffled.

    Returns
    -------
    Dataset
        `x` has shape (8000, 28, 28), with grey levels from 0 (background) to 255 (ink).
    """
    directory = files(__package__)
    with (directory / "digits.npz").open("rb") as file, np.load(file) as arrays:
        return Dataset(arrays["x"], arrays["y"], (directory / "digits.txt").read_text("utf-8"))


def load_iris() -> Dataset:
    """Load the 150 irises of Fisher (1936).

    Returns
    -------
    Dataset
        `x` is a DataFrame of four lengths in cm, and `y` is one of three species.
    """
    from sklearn import datasets

    iris = datasets.load_iris(as_frame=True)
    lengths = iris.data.rename(columns=lambda name: name.removesuffix(" (cm)").replace(" ", "_"))
    credit = "Measured by Edgar Anderson, and published by R. A. Fisher (1936). From scikit-learn."
    return Dataset(lengths, iris.target_names[iris.target], credit)
