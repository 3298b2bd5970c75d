"""The architecture of a general Boltzmann machine."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..networks import create_connections, get_conditioning
from ..state import State
from ..units import Layer
from .energy import EnergyArchitecture

#: The groups of units in a coupled layer. A sweep updates them one at a time.
MAX_COUPLED = 2_500


@dataclass(frozen=True, eq=False, kw_only=True)
class CoupledArchitecture(EnergyArchitecture):
    option_names = ("hidden_prototype",)

    #: One minimal layer of the hidden unit type, for `add_hidden` on a machine that has none.
    hidden_prototype: tuple[Layer, ...]

    def get_initial_layers(self) -> tuple[Layer, ...]:
        return couple_layer(self.encoding.layer), *self.hidden

    def validate_edit(self, state: State) -> None:
        for lateral in create_connections(state.layers, state.arrays)[len(state.layers) - 1 :]:
            couplings, name = lateral.matrix, lateral.name
            if len(invalid := np.argwhere(couplings != couplings.T)):
                i, j = invalid[0]
                raise ValueError(
                    f"{name} must be symmetric, but [{i}, {j}] is {couplings[i, j]:g} and "
                    f"[{j}, {i}] is {couplings[j, i]:g}. Nothing was changed."
                )
            if len(invalid := np.argwhere(couplings * ~lateral.upper.get_coupling_mask())):
                raise ValueError(
                    f"{name}{invalid[0].tolist()} must be 0: a unit has no coupling with itself or "
                    "its own group, nor an unbounded one with another. Nothing was changed."
                )


def couple_layer(layer: Layer) -> Layer:
    if not layer.has_energy or get_conditioning(layer).is_row_dependent:
        raise ValueError(f"A layer of {layer} units cannot be coupled. Use an RBM for it.")
    if layer.role == "hidden" and not layer.is_bounded:
        raise ValueError(f"The hidden units of a BoltzmannMachine must be bounded, not {layer}.")
    if sum(1 for _ in layer.get_groups()) > MAX_COUPLED:
        raise ValueError(f"A coupled layer has at most {MAX_COUPLED:,} units, not {layer.size:,}.")
    return replace(layer, is_coupled=True)
