"""The gradient of the log-likelihood, and transformations of it."""

from __future__ import annotations

import numpy as np

from ..backend import Array
from ..networks import Gradient, Network, Phase, get_bias_name


def compute_likelihood_gradient(data: Phase, model: Phase) -> Gradient:
    positive, negative = data.compute_statistics(), model.compute_statistics()
    return {name: positive[name] - negative[name] for name in positive}


def compute_sparsity_gradient(data: Phase, target: Array, cost: Array) -> Gradient:
    """Moves each hidden unit's mean activity towards `target` (Hinton 2010, section 11)."""
    gradient = {}
    for index, connection in enumerate(data.network.connections):
        if (layer := connection.upper).role == "hidden":
            error = cost * (target - data.means[index + 1] / layer.copies)
            gradient[get_bias_name(layer)] = error
            gradient[connection.name] = connection.compute_outer(data.means[index], error)
    return gradient


def center_gradient(network: Network, gradient: Gradient, offsets: list[Array]) -> Gradient:
    """The gradient by the weights of the same model, parametrized about `offsets`.

    (Montavon and Müller 2012; Melchior, Fischer and Wiskott 2016.) With offsets halfway between
    the two phases' means it is the enhanced gradient of Cho, Raiko and Ilin (2011).
    """
    centered = dict(gradient)
    biases = [gradient[get_bias_name(layer)] for layer in network.layers]
    for connection in network.all_connections:
        a, b = connection.lower_index, connection.upper_index
        centered[connection.name] = (
            gradient[connection.name]
            - connection.compute_outer(offsets[a], biases[b])
            - connection.compute_outer(biases[a], offsets[b])
        )
    return centered


def uncenter_update(network: Network, update: Gradient, offsets: list[Array]) -> Gradient:
    """An update of the centered model as an update of the stored one.

    This must follow the optimizer. Before it, flipping a unit would change what Adam learns.
    """
    result = dict(update)
    for connection in (x for x in network.all_connections if x.name in update):
        a, b = connection.lower_index, connection.upper_index
        change = connection.with_weights(update[connection.name])
        lower_shift, upper_shift = change.propagate_vectors(offsets[a], offsets[b])
        for index, shift in {b: upper_shift, a: lower_shift}.items():  # once, if a is b
            if (name := get_bias_name(network.layers[index])) in update:
                result[name] = result[name] - shift
    return result


def clip_gradient(gradient: Gradient, max_norm: Array) -> Gradient:
    """The gradient, scaled down as a whole if its norm exceeds `max_norm`."""

    def sum_squares(values: Array) -> Array:
        squares = values * values
        while squares.ndim > 1:
            squares = squares.sum(axis=-1)
        return squares.sum(axis=0, keepdims=True)

    factor = max_norm / np.maximum(np.sqrt(sum(map(sum_squares, gradient.values()))), max_norm)
    return {name: values * factor for name, values in gradient.items()}
