"""One chain that runs a few sweeps at a time, under a model that may change in between."""

from __future__ import annotations

import numpy as np

from ..backend import Array, Noise, create_key
from ..networks import Network, States, Topology
from ..sampling.generate import sample_independent_rows
from ..sampling.gibbs import clamp_draw, sample_upward, update_layers
from ..sampling.mean_field import compute_visible_means
from ..state import State
from ..state.roles import TYPICAL_ROW


class Dream:
    """All rows are encoded. The attributes may be changed at any time."""

    def __init__(self, seed: int) -> None:
        self.temperature = 1.0
        #: A visible row to clamp, with NaN where the chain is free.
        self.given: np.ndarray | None = None
        #: The index of a class to clamp, and the (layer, unit) of each hidden unit to clamp on.
        self.label: int | None = None
        self.units: set[tuple[int, int]] = set()
        #: The chain's states, the layers that it runs over, and the visible means.
        self.states: States = []
        self.network: Network | None = None
        self.means = np.empty(0)
        self.sweeps, self._key, self._noise_index = 0, create_key(seed), 0
        self._start: np.ndarray | None = None

    def restart_chain(self, row: np.ndarray | None = None) -> None:
        """Restart from a row, with noise for its missing values, or from noise alone."""
        self._start, self.states, self.sweeps = row, [], 0

    def advance_chain(self, topology: Topology, state: State, sweeps: int) -> None:
        """A belief network with clamped visible units runs its first RBM alone."""
        has_given = self.given is not None and not np.isnan(self.given).all()
        topology = (topology.bottom if has_given else topology).reserve_for(
            state.arrays.get(TYPICAL_ROW)
        )
        stack = topology.bind_arrays(state.arrays).condition_on_typical_row()
        noise = self._create_noise()
        network = self.network = stack.top

        def draw(index: int, field: Array, span: slice) -> Array:
            return (
                network.layers[index].select_group(span).sample_at(field, self.temperature, noise)
            )

        clamped_states = self._get_clamped_states(topology, has_given)
        sizes = [layer.size for layer in network.layers]
        if [states.shape[1] for states in self.states] != sizes:
            row = sample_independent_rows(
                state.with_layers(topology.bottom.top),
                1,
                self._noise_index,
            )
            known = self._start if not self.states else self.means
            self.means = row[0] if known is None else np.where(np.isnan(known), row[0], known)
            lowest = stack.propagate_up(self.means[None].astype(np.float32), noise)[-1]
            self.states = sample_upward(network, lowest, clamp_draw(draw, clamped_states))
        for _ in range(sweeps):
            for parity in network.even, network.odd:
                update_layers(network, self.states, parity, clamp_draw(draw, clamped_states))
        if sweeps:
            is_plain = len(sizes) > 1 and not network.visible.is_coupled
            lowest = (
                compute_visible_means(network, self.states[1], 0) if is_plain else self.states[0]
            )
            self.means, self.sweeps = stack.propagate_down(lowest)[0][0], self.sweeps + sweeps
        if has_given:
            self.means = np.where(np.isnan(self.given), self.means, self.given)  # type: ignore[arg-type]

    def _create_noise(self) -> Noise:
        self._noise_index += 1
        return Noise(self._key, np.full(1, self._noise_index))

    def _get_clamped_states(
        self, topology: Topology, has_pixels: bool
    ) -> dict[int, tuple[Array, Array]]:
        rows = {n: np.full(layer.size, np.nan, np.float32) for n, layer in enumerate(topology.top)}
        if has_pixels:
            rows[0][:] = self.given
        if self.label is not None and topology.top[-1].role == "label":
            rows[len(rows) - 1][:] = np.arange(topology.top[-1].size) == self.label
        for layer, unit in self.units:
            if unit < len(row := rows.get(layer - len(topology.below), ())):
                row[unit] = 1  # type: ignore[index]
        return {n: (~np.isnan(row)[None], np.nan_to_num(row)[None]) for n, row in rows.items()}
