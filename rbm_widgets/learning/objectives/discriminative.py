"""Classification with an RBM that has a label (Larochelle, Mandel, Pascanu and Bengio 2012)."""

from __future__ import annotations

import numpy as np

from ...backend import Array, logsumexp
from ...networks import (
    Evidence,
    Gradient,
    Network,
    Phase,
    Topology,
    count_weights,
    get_bias_name,
    get_parameter_specs,
)
from ...sampling.mean_field import impute_visible
from ...sampling.step_context import StepContext
from ...settings import Settings
from ..positive_phase import PropagatedBatch
from .base import ExactObjective, GradientEstimate, TrainingInputs, validate_step_size
from .contrastive import ContrastiveObjective


def compute_class_gradient(network: Network, visible: Array, label: Array) -> GradientEstimate:
    """-log p(label | v) for each row, and the exact gradient of minus its mean.

    A row of zeros in `label` is unlabelled, and contributes nothing.
    """
    (lower, hidden, classes), (below, above) = network.layers, network.connections
    fields = network.compute_class_fields(visible)
    scores = network.compute_class_scores(fields)
    log_probabilities = scores - logsumexp(scores)
    is_labelled = label.sum(axis=1, dtype=scores.dtype, keepdims=True)
    errors = (label - is_labelled * np.exp(log_probabilities)) * (1 / len(visible))

    def apply_gate(terms: Array) -> Array:
        return terms if hidden.gate is None else terms * hidden.gate[:, None]

    by_class_field = apply_gate(network.compute_class_means(fields, errors))
    by_field = by_class_field.sum(axis=1)
    gradient = {
        below.name: below.compute_statistics(lower.signal(visible), by_field),
        above.name: by_class_field.sum(axis=0).T,
        get_bias_name(lower): np.zeros_like(network.biases[0]),
        get_bias_name(hidden): network.conditioning.scale_bias_terms(1, by_field).sum(axis=0),
        get_bias_name(classes): errors.sum(axis=0),
    }
    if lower.parameter_specs:  # a statistic is linear in the field, and only that term has an error
        field = below.propagate_down(by_field)
        total, constant = (lower.statistics(visible, x) for x in (field, 0 * field))
        gradient |= {name: (total[name] - constant[name]).sum(axis=0) for name in total}
    for name, terms in hidden.compute_cumulant_gradient(fields).items():
        terms = apply_gate((terms * errors.reshape(-1, 1)).reshape(by_class_field.shape))
        gradient[name] = terms.sum(axis=1).sum(axis=0)
    return GradientEstimate(gradient, -(label * log_probabilities).sum(axis=1))


class HybridObjective(ContrastiveObjective):
    """A mean of log p(label | v) and log p(v, label), with `joint_fraction` on the second."""

    def __init__(self, topology: Topology, joint_fraction: float, inputs: TrainingInputs) -> None:
        self._joint_fraction = joint_fraction
        super().__init__(topology, inputs)

    def _resolve_settings(self, settings: Settings) -> Settings:
        if self._joint_fraction < 1:
            settings = self.defaults.resolve_hybrid(settings, self.data)
        return super()._resolve_settings(settings)

    def _compute_plain_gradient(
        self, batch: PropagatedBatch, data: Phase, chains: Phase, context: StepContext
    ) -> Gradient:
        joint = super()._compute_plain_gradient(batch, data, chains, context)
        if (fraction := self._joint_fraction) == 1:
            return joint
        exact = compute_class_gradient(data.network, data.states[0], batch.top.label).gradient
        return {name: (1 - fraction) * exact[name] + fraction * joint[name] for name in joint}


class DiscriminativeObjective(ExactObjective):
    """log p(label | v) alone."""

    unused_settings = (*ExactObjective.unused_settings, "input_dropout")

    def __init__(self, topology: Topology, inputs: TrainingInputs) -> None:
        self._layers = layers = topology.top
        # A visible variance would only rescale the weights.
        specs = get_parameter_specs(layers).values()
        super().__init__(inputs, (x for x in specs if x.name not in layers[0].parameter_specs))
        validate_step_size(self.batch_size * layers[-1].size, layers)

    @property
    def work_per_evaluation(self) -> float:
        return self.batch_size * count_weights(self._layers)

    def _resolve_settings(self, settings: Settings) -> Settings:
        settings = super()._resolve_settings(settings)
        return self.defaults.resolve_discriminative(settings, self._layers[1], self.data)

    def compute_gradient(self, context: StepContext) -> GradientEstimate:
        rows, label = context.batches.get_batch(context.arrays)
        network = context.condition_network(
            Network.from_arrays(self._layers, context.iterate), rows
        )
        evidence = Evidence.from_rows(rows, self.data.has_missing_values)
        visible = impute_visible(network, evidence, self.settings.mean_field_steps)
        return compute_class_gradient(network, visible, label)
