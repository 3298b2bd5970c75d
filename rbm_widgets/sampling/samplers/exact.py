"""The exact negative phase, as a sum over every state of the smaller layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...backend import Arrays, Backend, Noise, Replay
from ...networks import Network, Phase, TablePhase, enumeration, get_conditioning
from ...state.roles import CHAINS
from ...units import Layer
from ..gibbs import create_gibbs_draw, resample_layers, store_states
from ..step_context import StepContext
from .base import Sampler

#: log2 of the largest table that a step may sum over, in entries times units.
MAX_LOG2_TERMS = 27


def estimate_log2_exact_step(layers: Sequence[Layer]) -> float:
    """log2 of the terms in an exact step, which is infinite if there is no such step."""
    if not all(layer.has_energy for layer in layers):
        return np.inf
    if get_conditioning(layers[0]).is_row_dependent and (layers[2:] or layers[1].parameter_specs):
        return np.inf
    return enumeration.estimate_log2_enumeration_work(layers)


class ExactSampler(Sampler):
    """Its chains are independent draws. They are shown, and take no part in the gradient."""

    name = "exact"
    is_exact = is_tempered = True
    max_default_chains = 40

    def advance_chains(self, network: Network, data: Phase, context: StepContext) -> TablePhase:
        listed = [context.arrays.get(f"table/{layer.name}") for layer in network.layers]
        phase = TablePhase.from_model(network, listed, data.network)
        totals = phase.probabilities[:, 0].cumsum(axis=0)
        levels = context.noise.uniform((self.chain_count, 1)) * totals[-1:]
        indices = (totals < levels).sum(axis=1, dtype=np.int64)
        states = [None if x is None else x[indices] for x in listed]
        network = network.condition_on(context.arrays[CHAINS.get_name(network.visible.name)])
        fields = network.compute_fields(phase.table.fields, states)
        resample_layers(network, states, fields, create_gibbs_draw(network, context.noise))
        store_states(CHAINS, network.layers, context.arrays, states)
        return replace(phase, samples=states)

    def record_step(
        self,
        record: Callable[[Arrays], Replay],
        layers: Sequence[Layer],
        backend: Backend,
        arrays: Arrays,
    ) -> Replay:
        listed = zip(layers, enumeration.list_states(layers), strict=True)
        tables = {
            f"table/{layer.name}": states.astype(bool) if layer.is_binary else states
            for layer, states in listed
            if states is not None
        }
        return record({**arrays, **backend.upload_arrays(tables)})

    def count_sweep_rows(self, layers: Sequence[Layer]) -> float:
        return 2 ** estimate_log2_exact_step(layers) / sum(layer.size for layer in layers)

    def validate_layers(self, layers: Sequence[Layer]) -> None:
        self._require_one_energy(layers)
        if (work := estimate_log2_exact_step(layers)) > MAX_LOG2_TERMS:
            reason = "cannot be listed" if work == np.inf else f"give 2^{work:.0f} terms"
            raise ValueError(
                f'sampler="exact", which optimizer="lbfgs" needs, sums at most 2^{MAX_LOG2_TERMS} '
                f'terms, but the states of this model {reason}. Use fewer units, or sampler="ptt" '
                'with optimizer="adam".'
            )

    def has_stalled(self, layers: Sequence[Layer], arrays: Arrays, noise: Noise) -> bool:
        return False

    def suggest_remedy(self) -> tuple[str, dict[str, Any]]:
        rate = self.settings.learning_rate / 3
        return f"use a rate of {rate:.2g}", {"learning_rate": float(f"{rate:.2g}")}
