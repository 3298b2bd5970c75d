"""The deep Boltzmann machine."""

from __future__ import annotations

from typing import Any

from ..architectures import DbmArchitecture
from . import deep
from .energy_model import EnergyModel


class DBM(EnergyModel):
    """A deep Boltzmann machine (Salakhutdinov and Hinton 2009): undirected from bottom to top.

    Each layer is pretrained with the input of one neighbour doubled in place of the other's, and
    then all are trained jointly. The stored weights are always the machine's, with no doubling.

    Parameters
    ----------
    sizes : list of int
        The sizes of the hidden layers, bottom first.
    visible, **options
        As for `RBM`.
    hidden : str, Unit or list, default="bernoulli"
        A unit type for all hidden layers, or a list with one for each. Of two adjacent layers, one
        must be bounded.

    Attributes
    ----------
    weights : list of arrays of shape (n_lower, n_upper)
        Bottom first.
    biases : list of arrays of shape (n_units,)

    Examples
    --------
    >>> x = [[1, 1, 0, 0], [0, 0, 1, 1]] * 20
    >>> DBM([4, 3], seed=0).fit(x, steps=200, progress=False).log_likelihood(x).method
    'exact'
    """

    architecture_type = DbmArchitecture
    __init__ = deep.initialize_model
    weights, biases = deep.weights, deep.biases
    sizes = property(deep.get_sizes)
    from_rbms: Any = classmethod(deep.from_rbms)
    add_layer = deep.add_layer
