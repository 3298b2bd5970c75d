"""Parallel tempering (Desjardins et al. 2010; Cho, Raiko and Ilin 2010)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..backend import Array, Noise
from ..networks import AnnealingPath, Draw, States
from .gibbs import resample_layers, update_layers


@dataclass(frozen=True)
class TemperatureLadder:
    """Chains at evenly spaced positions of a path: `chain_count` rows each, from 1 down to 0."""

    path: AnnealingPath
    temperature_count: int
    chain_count: int

    def run_sweep(
        self,
        states: States,
        sweep_index: Array,
        noise: Noise,
        constrain: Callable[[Draw], Draw] = lambda d: d,
    ) -> tuple[dict[int, Array], Array]:
        """Gibbs-sample every rung, and propose swaps to the pairs with the parity of `sweep_index`.

        Returns the untempered fields of the odd layers, and which rows accepted a swap.
        """
        network, dtype = self.path.network, self.path.base_bias.dtype
        row = np.arange(self.temperature_count * self.chain_count, like=sweep_index)
        temperature_index: Array = np.arange(self.temperature_count, like=sweep_index)[:, None]
        temperature_index = np.broadcast_to(
            temperature_index, (self.temperature_count, self.chain_count)
        ).reshape(-1)
        partner_index = np.clip(
            temperature_index + 1 - 2 * ((temperature_index + sweep_index) & 1),
            0,
            self.temperature_count - 1,
        )
        partner = row + (partner_index - temperature_index) * self.chain_count
        position, partner_position = (
            1 - n.astype(dtype) / (self.temperature_count - 1)
            for n in (temperature_index, partner_index)
        )
        draw = constrain(self.path.create_draw(position, noise))

        update_layers(network, states, network.even, draw)
        fields = network.compute_fields(network.odd, states)
        current, proposed = self.path.compute_log_weights(
            [position, partner_position], states, fields
        )
        log_ratio = proposed - current
        threshold = np.log(noise.uniform(row.shape))[np.minimum(row, partner)]
        swapped = (threshold < log_ratio + log_ratio[partner]) & (partner != row)

        source = np.where(swapped, partner, row)
        for index in network.sampled:
            states[index] = states[index][source]
        fields = {index: field[source] for index, field in fields.items()}
        resample_layers(network, states, fields, draw)
        return fields, swapped
