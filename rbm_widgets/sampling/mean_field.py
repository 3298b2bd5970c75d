"""The posterior of the unobserved units, given the observed ones."""

from __future__ import annotations

import numpy as np

from ..backend import Array, Noise
from ..networks import Draw, Evidence, Network, States
from ..units import ALL_UNITS
from .gibbs import clamp_draw, create_gibbs_draw, run_sweep, update_layers


def create_mean_draw(network: Network) -> Draw:
    """Updates that give a unit its mean in place of a draw: mean field."""
    return lambda index, field, span: network.layers[index].select_group(span).mean(field)


def infer_posterior(
    network: Network, evidence: Evidence, steps: int, noise: Noise | None = None
) -> States:
    """The means of all layers given the evidence: exact if tractable, else by mean field.

    With `noise`, missing values are drawn from clamped chains, which completes the rows.
    """
    visible = impute_visible(network, evidence, steps, noise)
    if len(network.layers) == 1:
        return [visible]
    if network.has_label:
        fields = network.compute_class_fields(visible)
        probabilities = network.label.mean(network.compute_class_scores(fields))
        if evidence.label is not None:
            probabilities = np.where(evidence.is_labelled, evidence.label, probabilities)
        return [
            visible,
            network.compute_class_means(fields, probabilities).sum(axis=1),
            probabilities,
        ]
    upper = network.clamp_visible(visible)
    states = _initialize_means(network, upper)
    for _ in range(0 if network.is_tractable else steps):
        run_sweep(upper, states, create_mean_draw(upper))
    return [visible, *states]


def impute_visible(
    network: Network, evidence: Evidence, steps: int, noise: Noise | None = None
) -> Array:
    """The visible rows with missing values imputed, starting from the columns' means."""
    visible, missing_mask, label = evidence
    if missing_mask is None:
        return visible
    clamped_states = {0: (~missing_mask, visible)}
    if network.has_label and label is not None:
        clamped_states[network.label_index] = evidence.is_labelled, label
    draw = clamp_draw(
        create_mean_draw(network) if noise is None else create_gibbs_draw(network, noise),
        clamped_states,
    )
    base = network.biases[0] if network.base_bias is None else network.base_bias
    states = [draw(0, np.broadcast_to(base, visible.shape), ALL_UNITS)]
    if len(network.layers) > 1:
        states += _initialize_means(network, network.clamp_visible(states[0]))
    for _ in range(steps):
        update_layers(network, states, network.odd, draw)
        update_layers(network, states, network.even, draw)
    return states[0]


def compute_visible_means(network: Network, hidden: Array, steps: int) -> Array:
    """E[v | the layer above], by mean field if the visible units are coupled."""
    states = [network.visible.mean(network.compute_field(0, [None, hidden])), hidden]
    for _ in range(steps if network.visible.is_coupled else 0):
        update_layers(network, states, [0], create_mean_draw(network))
    return states[0]


def compute_variational_bound(network: Network, means: States, evidence: Evidence) -> Array:
    """Minus the mean energy, plus the entropy (Salakhutdinov and Hinton 2009)."""
    (visible, missing_mask, _), states = evidence, list(means)
    free = [index for index in network.sampled if index or missing_mask is not None]
    total = network.visible.log_base(visible, evidence.known_mask)
    for index, field in [(index, network.compute_total_field(index, states)) for index in free]:
        mean = network.layers[index].mean(field)
        total = total + network.layers[index].compute_cross_entropy(
            mean, field, None if index else missing_mask
        )
        states[index] = mean if index else np.where(missing_mask, mean, visible)
    fields = network.compute_fields(network.summed, states)
    summed = sum(network.layers[index].cumulant(field) for index, field in fields.items())
    return total + network.compute_negative_energy(states, fields) + summed


def _initialize_means(network: Network, upper: Network) -> States:
    """One upward pass. In a middle layer, doubled input from below replaces that from above."""
    states: States = []
    for index, layer in enumerate(upper.layers):
        field = upper.compute_field(index, states)
        if (bias := network.guess_biases[index + 1]) is not None:
            field = 2 * (field - network.biases[index + 1]) + bias
        states.append(layer.mean(field))
    return states
