"""Persistent contrastive divergence (Tieleman 2008): k Gibbs sweeps from the previous chains."""

from __future__ import annotations

from ...networks import Network, Phase
from ...state.roles import CHAINS
from ..gibbs import load_states
from ..step_context import StepContext
from .base import Sampler, run_gibbs_phase


class PersistentContrastiveDivergence(Sampler):
    name = "pcd"

    def advance_chains(self, network: Network, data: Phase, context: StepContext) -> Phase:
        chains = load_states(CHAINS, network.layers, context.arrays)
        return run_gibbs_phase(context.condition_network(network, chains[0]), chains, context)
