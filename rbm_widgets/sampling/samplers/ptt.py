"""Parallel trajectory tempering (Béreux, Decelle, Furtlehner, Rosset and Seoane 2025).

Chains swap with a reservoir of equilibrium states of a recent checkpoint, and so move between modes
that Gibbs sampling never leaves. When swaps become rare, the chains refill the reservoir, and the
current model becomes the checkpoint. Each refill adds an error to the modes' probabilities, which
reviews remove.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...backend import Array, Arrays, Backend, Noise, Replay, create_key
from ...networks import (
    Gradient,
    Network,
    Phase,
    States,
    get_conditioning,
    get_parameter_specs,
    get_sampled_indices,
)
from ...state import ArrayRole, State, StateBuilder, add_prefix
from ...state.roles import CHAINS, CLUSTER_SHARES, ITERATE, NOISE_KEY, STEP_COUNT
from ...units import Layer
from ..balance import ModeWeights, compute_log_weight_changes
from ..gibbs import create_gibbs_draw, get_states, load_states, run_sweep
from ..step_context import StepContext
from . import reservoir
from .base import Sampler, store_phase

#: The means of each layer in each of the data's clusters.
CLUSTER_STATES = ArrayRole("cluster_states", on_edit="drop")
#: The standard deviation of a step's change to the log weights of the chains, and of the clusters.
MAX_CHAIN_CHANGE, MAX_CLUSTER_CHANGE = 0.5, 0.3
#: A refill is due when this quantile of the swap rates is too low. A mean would hide a rare mode.
SWAP_QUANTILE, MIN_SWAP_RATE = 0.03, 0.08
#: The steps between two checks of that, and between two of a chain's states in the reservoir.
CHECK_STEPS, THINNING_STEPS = 4, 2
#: A correction of more nats than this shows that the reservoir lacks a mode.
MAX_DRIFT = 5.0
#: The unit states that a reservoir may hold.
MAX_RESERVOIR = 500_000_000


class TrajectoryTempering(Sampler):
    name = "ptt"
    is_tempered = True

    def advance_chains(self, network: Network, data: Phase, context: StepContext) -> Phase:
        states, fields = self._run_sweeps(network, context.arrays, context.noise)
        # The gradient uses new states. It would overfit those that the reservoir repeats.
        phase = store_phase(network, states, fields, context.arrays)
        reservoir.swap_chains(network, states, fields, context.arrays, context.noise)
        return phase

    def limit_update(
        self, update: Gradient, chains: Phase, rate: Array, arrays: Arrays
    ) -> Gradient:
        excess: Array = 1.0
        clusters = get_states(CLUSTER_STATES, chains.network.layers, arrays)
        for states, limit in (chains.states, MAX_CHAIN_CHANGE), (clusters, MAX_CLUSTER_CHANGE):
            changes = rate * compute_log_weight_changes(chains.network, update, states)
            deviation = np.sqrt((changes * changes).mean(axis=0, keepdims=True))
            excess = np.maximum(deviation / limit, excess)
        return {name: values * (1 / excess) for name, values in update.items()}

    def record_step(
        self,
        record: Callable[[Arrays], Replay],
        layers: Sequence[Layer],
        backend: Backend,
        arrays: Arrays,
    ) -> Replay:
        train, refill = record(arrays), self._record_refill(layers, backend, arrays)

        def is_refill_due() -> bool:
            rates = np.sort(backend.read_array(arrays[reservoir.SWAP_RATES.name]))
            return bool(rates[int(SWAP_QUANTILE * len(rates))] < MIN_SWAP_RATE)

        def replay_steps(step_count: int) -> None:
            step = int(backend.read_array(arrays[STEP_COUNT])[0])
            while step_count:
                train(count := min(step_count, CHECK_STEPS - step % CHECK_STEPS))
                step, step_count = step + count, step_count - count
                if step % CHECK_STEPS == 0 and is_refill_due():
                    refill(step)

        return replay_steps

    def apply_review(
        self, state: State, weights: ModeWeights, backend: Backend, seed: int
    ) -> State:
        """Follow the correction that `weights` has just made to the state's parameters."""
        layers = weights.population.network.layers
        for layer, means in zip(layers, weights.means, strict=True):
            state = state.with_values({CLUSTER_STATES.get_name(layer.name): means.astype("f4")})
        if reservoir.is_built(state.arrays) and np.ptp(weights.changes) <= MAX_DRIFT:
            return reservoir.shift_checkpoint(state, layers, weights.shifts)
        # The iterate's modes can be hundreds of nats from the average's, which were measured.
        iterates = {name: state[name] for name in ITERATE.select_arrays(state.arrays)}
        state = state.with_values(add_prefix(ITERATE.prefix, iterates))
        return reservoir.build_reservoir(state, weights.correct_population(state), backend, seed)

    def count_sweep_rows(self, layers: Sequence[Layer]) -> float:
        return 3 * self.chain_count

    def validate_layers(self, layers: Sequence[Layer]) -> None:
        self._require_one_energy(layers)
        if get_conditioning(layers[0]).is_row_dependent:
            raise ValueError(
                'sampler="ptt" needs one distribution, but word counts have one for each length. '
                'Use sampler="pt".'
            )
        if (size := reservoir.STATES_PER_CHAIN * self.chain_count * layers[0].size) > MAX_RESERVOIR:
            raise ValueError(
                f'sampler="ptt" would keep {size:,} unit states for n_chains={self.chain_count:,}, '
                f"and the limit is {MAX_RESERVOIR:,}. Lower n_chains."
            )

    def create_arrays(self, builder: StateBuilder, layers: Sequence[Layer], chains: States) -> None:
        super().create_arrays(builder, layers, chains)
        reservoir.declare_reservoir(builder, layers, self.chain_count)
        for layer in layers:
            zeros = np.zeros((len(builder.state[CLUSTER_SHARES.name]), layer.size), np.float32)
            builder.declare_array(CLUSTER_STATES.create_spec(layer.name, (None, layer.axis)), zeros)

    def suggest_remedy(self) -> tuple[str, dict[str, Any]]:
        return f"use {2 * self.chain_count} chains", {"n_chains": 2 * self.chain_count}

    def has_stalled(self, layers: Sequence[Layer], arrays: Arrays, noise: Noise) -> bool:
        """A refill always restores the swaps."""
        return False

    def _run_sweeps(
        self, network: Network, arrays: Arrays, noise: Noise
    ) -> tuple[States, dict[int, Array]]:
        """The chains after `k` sweeps, and the fields of the layers that can be summed out."""
        states = load_states(CHAINS, network.layers, arrays)
        for _ in range(self.settings.k):
            fields = run_sweep(network, states, create_gibbs_draw(network, noise))
        return states, {index: fields[index] for index in network.summed}

    def _record_refill(
        self, layers: Sequence[Layer], backend: Backend, arrays: Arrays
    ) -> Callable[[int], None]:
        """A function of the step that refills the reservoir, with the iterate as its checkpoint."""
        sampled = {layers[index].name: index for index in get_sampled_indices(layers)}
        drawn = {name: backend.read_array(arrays[CHAINS.get_name(name)]) for name in sampled}
        drawn = backend.upload_arrays(drawn | {"log_weights": np.zeros(self.chain_count)})
        key, counter = (
            backend.upload_array(create_key(0)),
            backend.upload_array(np.zeros(1, np.int64)),
        )
        iterate = {**arrays, **ITERATE.select_arrays(arrays)}

        def draw_states(arrays: Arrays) -> None:
            network, noise = (
                Network.from_arrays(layers, arrays),
                Noise(arrays["key"], arrays["step"]),
            )
            states, fields = self._run_sweeps(network, arrays, noise)
            for name, index in sampled.items():
                arrays[f"drawn/{name}"][...] = states[index]
            arrays["drawn/log_weights"][...] = network.compute_log_weight(states, fields)
            reservoir.swap_chains(network, states, fields, arrays, noise)
            arrays["step"][...] += 1

        scratch = add_prefix("drawn", drawn) | {"key": key, "step": counter}
        replay = backend.record_step(draw_states, iterate | scratch)

        def refill_reservoir(step: int) -> None:
            backend.write_array(
                key, create_key(int(backend.read_array(arrays[NOISE_KEY])[0]), step)
            )
            backend.write_array(counter, np.zeros(1, np.int64))
            parts = []
            for _ in range(reservoir.STATES_PER_CHAIN):
                replay(THINNING_STEPS)
                parts.append({name: backend.read_array(x) for name, x in drawn.items()})
            for name in drawn:
                states = np.concatenate([part[name] for part in parts])
                backend.write_array(arrays[reservoir.RESERVOIR.get_name(name)], states)
            for name in get_parameter_specs(layers):
                values = backend.read_array(iterate[name])
                backend.write_array(arrays[reservoir.CHECKPOINT.get_name(name)], values)

        return refill_reservoir
