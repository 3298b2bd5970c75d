"""Inference in a stack: posterior means, reconstructions, and unnormalized log probabilities."""

from __future__ import annotations

import numpy as np

from ..backend import Array, Noise, logsumexp
from ..networks import Evidence, Network, Stack, States, Topology
from ..sampling.mean_field import compute_variational_bound, impute_visible, infer_posterior
from ..units import Layer

#: The mean-field sweeps for a result, and for a dashboard frame.
STEPS, MONITOR_STEPS = 30, 6


def observe_rows(layer: Layer, values: np.ndarray, seed: int) -> Array:
    """One seeded draw of states for encoded rows. Missing values stay NaN."""
    states = layer.observe(values, Noise.from_seed(seed))
    if states is values or not (missing_mask := np.isnan(values)).any():
        return states
    return np.where(missing_mask, values, states)


def count_passes(topology: Topology, has_missing_values: bool, steps: int) -> int:
    """The number of passes of inference over the weights."""
    return 1 if topology.is_tractable and not has_missing_values else 2 * steps


def infer_means(stack: Stack, evidence: Evidence, steps: int = STEPS) -> States:
    """The means of each layer, bottom first, with missing visible values imputed."""
    stack = stack.condition_on(evidence.visible)
    if not stack.ups:
        return infer_posterior(stack.top, evidence, steps)
    *path, lowest = stack.propagate_up(impute_visible(stack.bottom, evidence, steps))
    return path + infer_posterior(stack.top, Evidence(lowest, None, evidence.label), steps)


def compute_class_scores(stack: Stack, evidence: Evidence, steps: int = STEPS) -> Array:
    """log p(class | row), up to a constant for each row."""
    stack = stack.condition_on(evidence.visible)
    lowest = stack.propagate_up(impute_visible(stack.bottom, evidence, steps))[-1]
    return stack.top.compute_class_scores(stack.top.compute_class_fields(lowest))


def reconstruct_visible(stack: Stack, means: States) -> Array:
    """The expected visible states, given the `infer_means` of all other units."""
    stack = stack.condition_on(means[0])
    field = stack.top.compute_total_field(0, means[len(stack.ups) :])
    return stack.propagate_down(stack.top.visible.mean(field))[0]


def compute_log_weight(
    stack: Stack, evidence: Evidence, steps: int = STEPS, noise: Noise | None = None
) -> Array:
    """log p(v) + log Z of the top, or a variational lower bound where that is intractable.

    Directed layers are drawn with `noise`. Without it their means are used, which gives a
    deterministic score that is not a bound.
    """
    stack = stack.condition_on(evidence.visible)
    if not stack.ups:
        return compute_top_log_weight(stack.top, evidence, steps)
    path = stack.propagate_up(impute_visible(stack.bottom, evidence, steps), noise)
    # The base measures of hidden layers cancel between p and q, except that of the top's lowest.
    total = compute_top_log_weight(stack.top, Evidence(path[-1]), steps)
    total = total - stack.top.visible.log_base(path[-1])
    total = total + stack.bottom.visible.log_base(evidence.visible, evidence.known_mask)
    for n, (up, down) in enumerate(zip(stack.ups, stack.downs, strict=True)):
        pair, where = path[n : n + 2], None if n else evidence.known_mask
        total = total + up.hidden.compute_cross_entropy(pair[1], up.compute_field(1, pair))
        total = total - down.visible.compute_cross_entropy(
            pair[0], down.compute_field(0, pair), where
        )
    return total


def compute_top_log_weight(network: Network, evidence: Evidence, steps: int) -> Array:
    visible, missing_mask, _ = evidence
    if missing_mask is not None or not network.is_tractable:
        states = infer_posterior(network, evidence._replace(label=None), steps)
        return compute_variational_bound(network, states, evidence)
    if not network.has_label:
        return network.compute_log_marginal([visible])
    classes = logsumexp(network.compute_class_scores(network.compute_class_fields(visible)))[:, 0]
    return (
        network.compute_negative_energy([visible], summed=(1, 2))
        + network.visible.log_base(visible)
        + classes
    )
