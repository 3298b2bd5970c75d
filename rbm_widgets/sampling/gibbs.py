"""Block Gibbs sampling."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..backend import Array, Arrays, Noise
from ..networks import Draw, Network, States
from ..state import ArrayRole
from ..units import ALL_UNITS, Layer


def create_gibbs_draw(network: Network, noise: Noise) -> Draw:
    return lambda index, field, span: network.layers[index].select_group(span).sample(field, noise)


def clamp_draw(draw: Draw, clamped_states: Mapping[int, tuple[Array, Array]]) -> Draw:
    """Wrap a draw so that it keeps some entries: `clamped_states` gives their mask and states."""

    def draw_unclamped(index: int, field: Array, span: slice) -> Array:
        drawn = draw(index, field, span)
        if index not in clamped_states:
            return drawn
        mask, states = clamped_states[index]
        return np.where(mask[:, span], states[:, span], drawn)

    return draw_unclamped


def resample_layers(
    network: Network, states: States, fields: Mapping[int, Array], draw: Draw
) -> None:
    """Replace the entries of `states` that have fields. Coupled units update sequentially."""
    for index, field in fields.items():
        layer, lateral = network.layers[index], network.laterals[index]
        if lateral is None:
            states[index] = draw(index, field, ALL_UNITS)
            continue
        layer_states = states[index] = states[index].astype(lateral.weights.dtype)
        for span in layer.get_groups():
            inner_field = layer.signal(layer_states) @ lateral.matrix[span].T
            layer_states[:, span] = draw(index, inner_field + field[..., span], span)


def update_layers(
    network: Network, states: States, indices: Iterable[int], draw: Draw
) -> dict[int, Array]:
    """Redraw layers of one parity, and return their fields."""
    fields = network.compute_fields(indices, states)
    resample_layers(network, states, fields, draw)
    return fields


def run_sweep(network: Network, states: States, draw: Draw) -> dict[int, Array]:
    """Redraw the even layers and then the odd ones, whose fields are returned."""
    update_layers(network, states, network.even, draw)
    return update_layers(network, states, network.odd, draw)


def sample_upward(network: Network, visible: Array, draw: Draw) -> States:
    """States to start chains from: each layer is drawn given only the one below."""
    states = [visible]
    for index in range(1, len(network.layers)):
        states.append(draw(index, network.compute_field(index, states), ALL_UNITS))
    return states


def get_states(role: ArrayRole, layers: Sequence[Layer], arrays: Arrays) -> States:
    """The states that are stored under a role, such as `chains/visible` and `chains/hidden`."""
    return [arrays[role.get_name(layer.name)] for layer in layers]


def load_states(role: ArrayRole, layers: Sequence[Layer], arrays: Arrays) -> States:
    """As `get_states`, with bits converted to bools, which multiply fastest."""
    stored = zip(layers, get_states(role, layers, arrays), strict=True)
    return [states != 0 if layer.is_binary else states for layer, states in stored]


def store_states(role: ArrayRole, layers: Sequence[Layer], arrays: Arrays, states: States) -> None:
    for stored, values in zip(get_states(role, layers, arrays), states, strict=True):
        stored[...] = values
