"""Contrastive divergence (Hinton 2002): k Gibbs sweeps from the batch."""

from __future__ import annotations

from ...networks import Network, Phase
from ..gibbs import create_gibbs_draw, resample_layers
from ..step_context import StepContext
from .base import Sampler, run_gibbs_phase


class ContrastiveDivergence(Sampler):
    name = "cd"
    is_persistent = False

    def advance_chains(self, network: Network, data: Phase, context: StepContext) -> Phase:
        start, draw = list(data.states), create_gibbs_draw(data.network, context.noise)
        resample_layers(data.network, start, data.fields, draw)
        return run_gibbs_phase(data.network, start, context)
