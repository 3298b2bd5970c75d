"""The members that `DBN` and `DBM` share. Each class binds them in its body."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from ..architectures.building import (
    MAX_LAYERS,
    create_hidden_layer,
    create_hidden_layers,
    parse_visible_units,
)
from ..architectures.deep import drop_label
from ..networks import get_bias_name, get_weights_name
from ..units import as_unit
from .energy_model import EnergyModel
from .parameters import ParametersByLayer
from .rbm import RBM

weights = ParametersByLayer(lambda layers: list(map(get_weights_name, drop_label(layers)[1:])))
biases = ParametersByLayer(lambda layers: list(map(get_bias_name, drop_label(layers))))


def initialize_model(
    self: Any,
    sizes: Sequence[int],
    visible: Any = "auto",
    hidden: Any = "bernoulli",
    **options: Any,
) -> None:
    visible_units, layers = parse_visible_units(visible), create_hidden_layers(sizes, hidden)
    EnergyModel.__init__(
        self, self.architecture_type(hidden=layers, visible_units=visible_units), **options
    )


def from_rbms(cls: Any, /, rbms: Sequence[RBM], **options: Any) -> Any:
    """Stack copies of trained RBMs. Further training continues with the last stage.

    Parameters
    ----------
    rbms : list of RBM
        Bottom first, each trained on the `transform` of the previous one.
    **options
        `seed`, `init_scale` and `device`, as for `RBM`.
    """
    if not rbms or not all(isinstance(rbm, RBM) for rbm in rbms):
        raise ValueError("rbms must be a list of trained RBMs, bottom first.")
    for n, (lower, upper) in enumerate(pairwise(rbms), 1):
        if str(lower.hidden) != str(upper.visible) or upper.visible.parameter_specs.keys() != {
            name.replace("hidden", "visible", 1) for name in lower.hidden.parameter_specs
        }:
            raise ValueError(
                f"RBM {n} has {lower.hidden} hidden units, and the next must take those "
                f"unchanged, but it has {upper.visible} visible ones."
            )
    states = [rbm.read_snapshot() for rbm in rbms]
    model = cls([x.n_hidden for x in rbms], hidden=[list(x.hidden.blocks) for x in rbms], **options)
    model.architecture = replace(model.architecture, fitted_encoding=rbms[0].encoding)
    model.store.set_state(model.architecture.stack_states(states))
    return model


def get_sizes(self: EnergyModel) -> list[int]:
    """The current sizes of the hidden layers, bottom first."""
    return [layer.size for layer in self.hidden_layers]


def add_layer(self: Any, n: int, hidden: Any = "bernoulli") -> None:
    """Put a layer of `n` units of the type `hidden` on top. Training continues with its stage."""
    hidden = hidden if isinstance(hidden, str) else as_unit(hidden, "hidden")
    with self._track_edit("add_layer", n=n, hidden=hidden) as transaction:
        if (number := len(drop_label(transaction.state.layers))) > MAX_LAYERS:
            raise ValueError(f"A model has at most {MAX_LAYERS} hidden layers.")
        layer = create_hidden_layer(n, hidden, f"hidden_{number}")
        transaction.change_layers(
            lambda x: self.architecture.add_top_layer(x, layer), f"+layer of {n}"
        )
