"""Parallel tempering (Desjardins et al. 2010): the model's samples are the coldest chains."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...backend import Array, Arrays, Noise
from ...networks import AnnealingPath, Network, Phase, States
from ...state import ArrayRole, StateBuilder
from ...state.roles import STEP_COUNT
from ...units import Layer
from ..gibbs import load_states, store_states
from ..step_context import StepContext
from ..tempering import TemperatureLadder
from .base import Sampler, store_phase

#: The chains at all temperatures, coldest first.
LADDER = ArrayRole("ladder")
#: Entry t is the running mean of the swap rate between temperatures t and t + 1.
SWAP_RATES = LADDER.create_spec("swap_rates")
SWAP_RATE_DECAY, MIN_SWAP_RATE = 0.99, 0.002


class ParallelTempering(Sampler):
    name = "pt"
    is_tempered = True
    max_default_chains = 40

    def advance_chains(self, network: Network, data: Phase, context: StepContext) -> Phase:
        arrays, k, count = context.arrays, self.settings.k, self.chain_count
        states, rates = load_states(LADDER, network.layers, arrays), arrays[SWAP_RATES.name]
        path = AnnealingPath(network.condition_on(states[0]), network.base_bias)
        ladder = TemperatureLadder(path, len(rates), count)
        for index in range(k):
            sweep_index = arrays[STEP_COUNT] * k + index
            fields, is_swapped = ladder.run_sweep(states, sweep_index, context.noise)
            accepted = is_swapped.reshape(len(rates), count).mean(axis=1, dtype=rates.dtype)
            is_proposed = ((np.arange(len(rates), like=sweep_index) + sweep_index) & 1) == 0
            updated = accepted + SWAP_RATE_DECAY * (rates - accepted)
            rates[...] = np.where(is_proposed, updated, rates)
        store_states(LADDER, network.layers, arrays, states)
        states, fields = [s[:count] for s in states], {n: x[:count] for n, x in fields.items()}
        return store_phase(network.condition_on(states[0]), states, fields, arrays)

    def count_sweep_rows(self, layers: Sequence[Layer]) -> float:
        return self.chain_count * self.settings.n_temperatures

    def validate_layers(self, layers: Sequence[Layer]) -> None:
        self._require_one_energy(layers)

    def create_arrays(self, builder: StateBuilder, layers: Sequence[Layer], chains: States) -> None:
        super().create_arrays(builder, layers, chains)
        count = self.settings.n_temperatures
        for layer, states in zip(layers, chains, strict=True):
            spec = LADDER.create_spec(layer.name, (None, layer.axis))
            builder.declare_array(spec, np.tile(states, (count, 1)))
        builder.declare_array(SWAP_RATES, np.ones(count, np.float32))

    def get_diagnostics(self, arrays: Arrays) -> dict[str, Array]:
        return {"swap_rates": arrays[SWAP_RATES.name][:-1]}

    def suggest_remedy(self) -> tuple[str, dict[str, Any]]:
        count = min(2 * self.settings.n_temperatures, 1000)
        return f"use {count} temperatures", {"n_temperatures": count}

    def has_stalled(self, layers: Sequence[Layer], arrays: Arrays, noise: Noise) -> bool:
        return bool(self.get_diagnostics(arrays)["swap_rates"].min() < MIN_SWAP_RATE)
