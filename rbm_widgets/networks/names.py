"""Parameters are named after their layers, so any sequence of layers finds its own in a state."""

from __future__ import annotations

from ..state import ParameterSpec
from ..units import Layer


def get_bias_name(layer: Layer) -> str:
    return f"{layer.name}_bias"


def get_guess_name(layer: Layer) -> str:
    """The bias with which mean field initializes a middle layer from the layer below alone."""
    return f"{layer.name}_up_bias"


def get_weights_name(upper: Layer) -> str:
    """The weights below a layer: `weights`, `weights_2` or `label_weights`."""
    is_hidden = upper.role == "hidden"
    return upper.axis.replace("hidden", "weights") if is_hidden else f"{upper.axis}_weights"


def get_upward_name(upper: Layer) -> str:
    """The recognition weights below a layer of a belief network, once they are untied."""
    return f"{get_weights_name(upper)}_up"


def create_bias_spec(layer: Layer) -> ParameterSpec:
    return ParameterSpec(get_bias_name(layer), (layer.axis,), "bias")
