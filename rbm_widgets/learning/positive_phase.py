"""The positive phase: the states of a network given a batch of data."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..backend import Array, Noise
from ..data import Examples
from ..networks import Evidence, Network, Phase, Stack, States, TablePhase
from ..sampling.mean_field import impute_visible, infer_posterior
from ..settings import Settings


class PropagatedBatch(NamedTuple):
    #: Draws of each layer, from the visible one to the lowest of the top.
    path: States
    #: The evidence for the top network.
    top: Evidence


def propagate_batch(
    stack: Stack, evidence: Evidence, settings: Settings, noise: Noise
) -> PropagatedBatch:
    """Draw states for a batch, and sample the directed layers above it."""
    evidence = evidence.observe_states(stack.bottom.visible, noise)
    if not stack.ups:
        return PropagatedBatch([evidence.visible], evidence)
    visible = impute_visible(stack.bottom, evidence, settings.mean_field_steps, noise)
    path = stack.condition_on(visible).propagate_up(visible, noise)
    return PropagatedBatch(path, Evidence(path[-1], None, evidence.label))


def compute_data_phase(
    network: Network, evidence: Evidence, settings: Settings, data: Examples, noise: Noise
) -> Phase:
    """Missing values and missing labels get draws, and hidden units get their means."""
    visible = impute_visible(network, evidence, settings.mean_field_steps, noise)
    if not network.is_tractable or len(network.layers) == 1:
        states = infer_posterior(network, Evidence(visible), settings.mean_field_steps)
        return Phase(network, states, network.compute_fields(network.odd, states))

    states = [visible, None]
    if network.has_label:
        label = evidence.label
        if label is None or len(data.labelled) < len(data):
            scores = network.compute_class_scores(network.compute_class_fields(visible))
            drawn = network.label.sample(scores, noise)
            label = drawn if label is None else np.where(evidence.is_labelled, label, drawn)
        states.append(label)
    field = network.compute_field(1, states)
    states[1] = network.hidden.mean(field)
    return Phase(network, states, {1: field})


def refine_data_phase(data: Phase, evidence: Evidence, model: TablePhase) -> tuple[Phase, Array]:
    """The exact positive phase, and each row's negative log-likelihood.

    `data` is exact already for complete rows and uncoupled hidden units, and unbiased for labels.
    """
    network = data.network
    if network.has_label:
        return data, None
    if evidence.missing_mask is None and network.is_tractable:
        return data, model.log_totals - network.compute_log_weight(data.states, data.fields)
    posterior = TablePhase.from_evidence(model.table, evidence)
    return posterior, model.log_totals - posterior.log_totals
