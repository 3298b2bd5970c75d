"""Start chains in each mode of a network with that mode's probability."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..backend import Backend, Noise, run_to_completion
from ..data.clusters import fill_with_means
from ..networks import (
    Network,
    States,
    StateTable,
    Topology,
    count_weights,
    enumeration,
    get_conditioning,
    get_parameter_specs,
    normalize_log_weights,
)
from ..state import State
from .annealing import Annealer
from .generate import choose_stored_states
from .gibbs import create_gibbs_draw, resample_layers
from .modes import MAX_STARTS, find_modes

#: The largest table of all states: in entries times units, and in entries times rows to complete.
MAX_TERMS, MAX_PAIRS = 2**24, 2**26
#: The annealed chains at an effort of 1, and the highest effort.
PARTICLE_COUNT, MAX_EFFORT = 256, 16
#: The steps of a first annealing. It is lengthened until the log weights have about this variance,
#: within bounds on the steps and on a chain's multiplications. A unit costs as much as many.
FIRST_STEPS, TARGET_VARIANCE = 100, 0.3
MIN_STEPS, MAX_STEPS, CHAIN_WORK, UNIT_WORK = 200, 1_000, 1.5e8, 200
#: The pairs of a row and a table's entry that are scored at a time.
CHUNK_PAIRS = 2**22


def has_population(topology: Topology) -> bool:
    """Whether the top is one distribution, whose modes can be weighed against each other."""
    return topology.has_energy and not get_conditioning(topology.top[0]).is_row_dependent


def start_chains(
    topology: Topology,
    state: State,
    backend: Backend,
    count: int,
    known: Mapping[int, np.ndarray],
    seed: int,
    strata_count: int = 1,
) -> States:
    """States of the top, in each mode with its probability given the `known` values.

    The chains are `strata_count` copies of a block of rows. One row's copies are spread evenly over
    its modes, and otherwise all are independent.
    """
    if not has_population(topology):
        return choose_stored_states(state.with_layers(topology.top), count, seed)
    row_count = max((len(x) if x.strides[0] else 1 for x in known.values()), default=1)
    rows = [fill_with_means(known[0][:row_count][:MAX_STARTS])] if 0 in known else []
    max_entries, effort = MAX_PAIRS / row_count, count / row_count / PARTICLE_COUNT
    table = create_population(topology, state, backend, seed, rows, max_entries, effort)
    strata = np.arange(count) // (count // strata_count)
    levels = (strata + np.random.default_rng([seed, 6]).random(count)) / strata_count
    return sample_population(table, levels, known, seed)


def create_population(
    topology: Topology,
    state: State,
    backend: Backend,
    seed: int,
    rows: Sequence[np.ndarray] = (),
    max_entries: float = math.inf,
    effort: float = 1,
) -> StateTable:
    """Weighted states of the top: all of them if they are few, and otherwise annealed chains.

    `rows` are further starts for the search for modes. `effort` multiplies the number of chains,
    as far as the model's size allows.
    """
    layers = topology.top
    network, width = Network.from_arrays(layers, state.arrays), sum(x.size for x in layers)
    max_terms = min(MAX_TERMS, max(max_entries, PARTICLE_COUNT) * width)
    if enumeration.estimate_log2_enumeration_work(layers) <= math.log2(max_terms):
        return StateTable(network, enumeration.list_states(layers))

    means = find_modes(topology, state.arrays, rows, seed, has_evidence=bool(rows))
    affordable_steps = CHAIN_WORK / (count_weights(layers) + UNIT_WORK * width)
    max_steps = int(np.clip(affordable_steps, MIN_STEPS, MAX_STEPS))
    effort = min(effort, MAX_EFFORT, MAX_EFFORT * affordable_steps / MIN_STEPS)
    count = int(PARTICLE_COUNT * max(effort, 1))
    parameters = backend.upload_arrays({name: state[name] for name in get_parameter_specs(layers)})
    annealer = Annealer(layers, parameters, means[:1], len(means), count, max_steps, backend)
    (chains,) = run_to_completion(annealer.anneal_forward(means, FIRST_STEPS, seed, 4))
    if (steps := min(FIRST_STEPS * chains.variance / TARGET_VARIANCE, max_steps)) > MIN_STEPS / 1.5:
        (chains,) = run_to_completion(annealer.anneal_forward(means, int(steps), seed, 5))
    states: States = [annealer.states.get(layer.name) for layer in layers]
    _sample_missing_layers(network, states, Noise.from_seed(seed, 5))
    # The even layers are summed out, so that known values can be scored against each particle.
    order = np.argsort(chains.last_components, kind="stable")
    states = [x[order] if n % 2 or layers[n].is_coupled else None for n, x in enumerate(states)]
    return StateTable(network, states, chains.pool_log_weights()[order])


def sample_population(
    table: StateTable, levels: np.ndarray, known: Mapping[int, np.ndarray], seed: int
) -> States:
    """Draws of all layers, at these quantiles of the entries. `known` has rows by layer index."""
    indices = np.empty(count := len(levels), int)
    is_shared = all(len(rows) == 1 or not rows.strides[0] for rows in known.values())
    size = count if is_shared else max(CHUNK_PAIRS // len(table.log_weights), 1)
    for chunk in (slice(first, first + size) for first in range(0, count, size)):
        logs = table.log_weights[None].astype(float)
        for index, rows in known.items():
            rows = (rows[:1] if is_shared else rows[chunk]).astype(np.float32)
            is_known = (~np.isnan(rows)).astype(np.float32)
            logs = logs + table.score_evidence(index, np.nan_to_num(rows), is_known)
        totals = normalize_log_weights(logs).cumsum(axis=1)[:, :-1]
        indices[chunk] = (
            np.searchsorted(totals[0], levels[chunk])
            if is_shared
            else (totals < levels[chunk, None]).sum(axis=1)
        )
    return sample_entries(table, indices, seed)


def sample_entries(table: StateTable, indices: np.ndarray, seed: int) -> States:
    """The entries at these indices, with draws of the layers that the table sums out."""
    states = [None if x is None else x[indices] for x in table.states]
    _sample_missing_layers(table.network, states, Noise.from_seed(seed, 7))
    return states


def _sample_missing_layers(network: Network, states: States, noise: Noise) -> None:
    fields = network.compute_fields([n for n, x in enumerate(states) if x is None], states)
    resample_layers(network, states, fields, create_gibbs_draw(network, noise))
