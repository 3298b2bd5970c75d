"""The restricted Boltzmann machine."""

from __future__ import annotations

from typing import Any, Self

from ..architectures import EnergyArchitecture
from ..architectures.building import create_hidden_layer, parse_visible_units
from ..data import to_host
from ..units import Layer, as_unit
from .energy_model import EnergyModel
from .parameters import Parameter


class RBM(EnergyModel):
    """A restricted Boltzmann machine (Smolensky 1986; Hinton 2002).

    Two layers of units, joined by one matrix of weights: E(v, h) = -b.v - c.h - v'Wh.

    Parameters
    ----------
    n_hidden : int
        The number of hidden units; tens to a few thousand.
    visible : str, Unit or mapping, default="auto"
        A unit type, or a mapping from some column names to types. With "auto", booleans, values
        from 0 to 1 and 8-bit grey levels are Bernoulli, -1 and +1 are spins, text is categorical,
        and other numbers are Gaussian.
    hidden : str, Unit or list, default="bernoulli"
        A unit type, or a list of (type, number of units) pairs that add up to `n_hidden`.
    seed : int, optional
        Makes the initial weights, the training and the samples repeatable.
    init_scale : float, optional
        The standard deviation of the initial weights; 0.01 unless the units need less.
    device : str, default="auto"
        "auto", "cpu", "cuda" or "cuda:1".

    Attributes
    ----------
    weights : array of shape (n_visible, n_hidden)
        W, over the encoded data.
    visible_bias : array of shape (n_visible,)
    hidden_bias : array of shape (n_hidden,)

    Examples
    --------
    >>> x = [[1, 1, 0, 0], [0, 0, 1, 1]] * 20
    >>> model = RBM(4, seed=0).fit(x, steps=2000, progress=False)
    >>> model.reconstruct([1, 1, 0, 0]).round()
    array([1., 1., 0., 0.], dtype=float32)
    """

    weights, visible_bias, hidden_bias = Parameter(), Parameter(), Parameter()

    def __init__(
        self,
        n_hidden: int,
        visible: Any = "auto",
        hidden: Any = "bernoulli",
        *,
        seed: int | None = None,
        init_scale: float | None = None,
        device: str = "auto",
    ) -> None:
        super().__init__(create_architecture(n_hidden, visible, hidden), seed, init_scale, device)

    @classmethod
    def from_arrays(
        cls,
        weights: Any,
        visible_bias: Any,
        hidden_bias: Any,
        visible: Any = "bernoulli",
        hidden: Any = "bernoulli",
        **options: Any,
    ) -> Self:
        """Create a model with given parameters. Its data is not standardized.

        Parameters
        ----------
        weights : array of shape (n_visible, n_hidden)
        visible_bias : array of shape (n_visible,)
        hidden_bias : array of shape (n_hidden,)
        visible, hidden, **options
            As for the constructor, but `visible` is one unit type.
        """
        if len(shape := to_host(weights).shape) != 2 or 0 in shape:
            raise ValueError(f"weights must have shape (visible, hidden), not {shape}.")
        model, unit = cls._create_instance({}), as_unit(visible, "visible")
        EnergyModel.__init__(model, create_architecture(shape[1], unit, hidden), **options)
        values = {"weights": weights, "visible_bias": visible_bias, "hidden_bias": hidden_bias}
        model.initialize_parameters(unit, shape[0], values)
        return model

    @property
    def hidden(self) -> Layer:
        """The hidden layer."""
        return self.hidden_layers[0]

    @property
    def n_hidden(self) -> int:
        """The current number of hidden units."""
        return self.hidden.size


def create_architecture(n_hidden: int, visible: Any, hidden: Any) -> EnergyArchitecture:
    layers = (create_hidden_layer(n_hidden, hidden),)
    return EnergyArchitecture(hidden=layers, visible_units=parse_visible_units(visible))
