"""The reservoir of trajectory tempering: equilibrium states of a recent checkpoint of the model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...backend import Array, Arrays, Backend, Noise
from ...networks import (
    Gradient,
    Network,
    States,
    StateTable,
    get_parameter_specs,
    get_sampled_indices,
)
from ...state import ArrayRole, State, StateBuilder, add_prefix
from ...state.roles import CHAINS
from ...units import Layer
from ..generate import GENERATION_METHODS, ChainRunner
from ..gibbs import create_gibbs_draw, resample_layers, store_states
from ..population import sample_population

#: The parameters of the checkpoint, and its states. After an edit both are built again.
CHECKPOINT = ArrayRole("checkpoint", on_edit="drop")
RESERVOIR = ArrayRole("reservoir", on_edit="drop")
#: The log weight of each state under the checkpoint; and each chain's probability of a swap, which
#: is NaN until the reservoir has been built.
LOG_WEIGHTS, SWAP_RATES = map(RESERVOIR.create_spec, ("log_weights", "swap_rates"))
#: The reservoir's states for each chain, and the sweeps that separate those from one particle.
STATES_PER_CHAIN, SEPARATING_SWEEPS = 20, 10
#: The proposals that a swap rate is averaged over.
RATE_PROPOSALS = 64


def declare_reservoir(builder: StateBuilder, layers: Sequence[Layer], chain_count: int) -> None:
    size = STATES_PER_CHAIN * chain_count
    for name, spec in get_parameter_specs(layers).items():
        builder.declare_array(CHECKPOINT.create_spec(name, spec.axes), builder.state[name])
    for layer in (layers[index] for index in get_sampled_indices(layers)):
        empty = np.zeros((size, layer.size), bool if layer.is_binary else np.float32)
        builder.declare_array(RESERVOIR.create_spec(layer.name, (None, layer.axis)), empty)
    builder.declare_array(LOG_WEIGHTS, np.zeros(size, np.float32))
    builder.declare_array(SWAP_RATES, np.full(chain_count, np.nan, np.float32))


def is_built(arrays: Arrays) -> bool:
    return not np.isnan(arrays[SWAP_RATES.name]).any()


def build_reservoir(state: State, population: StateTable, backend: Backend, seed: int) -> State:
    """Make the model the checkpoint, and draw the reservoir and the chains from its population."""
    layers, size = population.network.layers, len(state[LOG_WEIGHTS.name])
    levels = (np.random.default_rng(seed).permutation(size) + 0.5) / size
    gibbs = GENERATION_METHODS["gibbs"]
    runner = ChainRunner(state.with_layers(layers), backend, gibbs, SEPARATING_SWEEPS)
    states = runner.run_chains(sample_population(population, levels, {}, seed), seed, {}).states
    values = {SWAP_RATES.name: np.ones(chain_count := size // STATES_PER_CHAIN)}
    values |= {CHECKPOINT.get_name(name): state[name] for name in get_parameter_specs(layers)}
    for layer, rows in zip(layers, states, strict=True):
        values[CHAINS.get_name(layer.name)] = rows[:chain_count]
        values[RESERVOIR.get_name(layer.name)] = rows
    values = {name: x.astype(state[name].dtype) for name, x in values.items() if name in state}
    return shift_checkpoint(state.with_values(values), layers, {})


def shift_checkpoint(state: State, layers: Sequence[Layer], shifts: Gradient) -> State:
    """Add to the checkpoint's parameters, under which the states are in truth in equilibrium."""
    checkpoint = CHECKPOINT.select_arrays(state.arrays)
    checkpoint |= {name: checkpoint[name] + shift for name, shift in shifts.items()}
    states = [state.arrays.get(RESERVOIR.get_name(layer.name)) for layer in layers]
    log_weights = Network.from_arrays(layers, checkpoint).compute_log_marginal(states)
    values = add_prefix(CHECKPOINT.prefix, checkpoint) | {LOG_WEIGHTS.name: log_weights}
    return state.with_values({name: x.astype(np.float32) for name, x in values.items()})


def swap_chains(
    network: Network, states: States, fields: dict[int, Array], arrays: Arrays, noise: Noise
) -> None:
    """Propose a state of the reservoir to each chain, and accept it by Metropolis's rule.

    `fields` are those of the layers that can be summed out. The result is stored as the chains.
    """
    layers, stored_log_weights = network.layers, arrays[LOG_WEIGHTS.name]
    checkpoint = Network.from_arrays(layers, CHECKPOINT.select_arrays(arrays))
    indices = noise.draw_integers(len(stored_log_weights), len(states[0]))
    proposals = [
        None if index in fields else arrays[RESERVOIR.get_name(layer.name)][indices]
        for index, layer in enumerate(layers)
    ]
    proposed_fields = network.compute_fields(fields, proposals)
    proposed = network.compute_log_weight(proposals, proposed_fields) - stored_log_weights[indices]
    current = network.compute_log_weight(states, fields) - checkpoint.compute_log_marginal(states)
    is_swapped = (np.log(noise.uniform(indices.shape)) < proposed - current)[:, None]
    log_ratios = proposed[:RATE_PROPOSALS] - current[:, None]
    arrays[SWAP_RATES.name][...] = np.exp(np.minimum(log_ratios, 0)).mean(axis=1)

    pairs = zip(states, proposals, strict=True)
    states = [old if new is None else np.where(is_swapped, new, old) for old, new in pairs]
    fields = {n: np.where(is_swapped, proposed_fields[n], field) for n, field in fields.items()}
    resample_layers(network, states, fields, create_gibbs_draw(network, noise))
    store_states(CHAINS, layers, arrays, states)
