"""The deep belief network."""

from __future__ import annotations

from typing import Any

from ..architectures import DbnArchitecture
from . import classification, deep
from .energy_model import EnergyModel


class DBN(EnergyModel):
    """A deep belief network (Hinton, Osindero and Teh 2006): an RBM above directed layers.

    Each layer is trained as an RBM on the activities of the one below, and then all are refined by
    the up-down algorithm. Given `y`, the top RBM models the labels too, so that the network can
    `predict`, and draw a chosen class.

    Parameters
    ----------
    sizes : list of int
        The sizes of the hidden layers, bottom first.
    visible, **options
        As for `RBM`.
    hidden : str, Unit or list, default="bernoulli"
        A unit type for all hidden layers, or a list with one for each.

    Attributes
    ----------
    weights : list of arrays of shape (n_lower, n_upper)
        The generative weights, bottom first. The recognition parameters are in `parameters`, with
        `_up` in their names.
    biases : list of arrays of shape (n_units,)

    Examples
    --------
    >>> x = [[1, 1, 0, 0], [0, 0, 1, 1]] * 20
    >>> DBN([4, 3], seed=0).fit(x, steps=200, progress=False).transform(x).shape
    (40, 3)
    """

    architecture_type = DbnArchitecture
    __init__ = deep.initialize_model
    weights, biases = deep.weights, deep.biases
    sizes = property(deep.get_sizes)
    from_rbms: Any = classmethod(deep.from_rbms)
    add_layer = deep.add_layer
    classes = property(classification.get_classes)
    compute_class_scores = classification.compute_class_scores
    predict = classification.predict
    predict_proba = classification.predict_proba

    def score(self, x: Any, y: Any = None) -> float:
        """Return the accuracy if it has labels and `y` is given, else the mean log-likelihood."""
        is_labelled = y is not None and self.architecture.targets is not None
        return classification.score(self, x, y) if is_labelled else super().score(x)
