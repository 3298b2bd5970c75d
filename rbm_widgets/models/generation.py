"""Draw rows from an energy model, whole or in part."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..backend import Noise
from ..data import Encoding, Table
from ..evaluation.inference import observe_rows
from ..networks import Evidence, Topology
from ..sampling.generate import (
    GENERATION_METHODS,
    ChainRunner,
    GenerationMethod,
    choose_stored_states,
)
from ..sampling.mean_field import impute_visible
from ..sampling.population import has_population, start_chains
from ..settings import Choice, Number
from ..state.roles import CHAINS, TYPICAL_ROW
from .snapshot import ModelSnapshot

#: The values that one call may draw.
MAX_DRAWN = 2_000_000_000
#: An expectation is averaged over this many chains, within these bounds on those of all rows.
CHAINS_PER_ROW, MIN_CHAINS, MAX_CHAINS, IMPUTATION_STEPS = 16, 256, 4_000, 400


def sample_rows(
    snapshot: ModelSnapshot,
    row_count: int,
    start: Any,
    steps: int,
    temperature: float,
    given: Any,
    sampler: str,
    seed: int,
    *,
    means: bool,
) -> Any:
    """See `EnergyModel.sample`."""
    architecture, state, backend = snapshot
    max_rows = MAX_DRAWN // sum(layer.size for layer in state.layers)
    row_count = Number(1, max_rows, is_integer=True).validate_value("n", row_count)
    steps = Number(1, 10**8, is_integer=True).validate_value("steps", steps)
    temperature = Number(excluded=0).validate_value("temperature", temperature)
    topology, known, encoding = _encode_given(snapshot, given, row_count, seed)
    noise, top = Noise.from_seed(seed, 2), state.with_layers(topology.top)
    topology = topology.reserve_for(state.arrays.get(TYPICAL_ROW))
    stack = topology.bind_arrays(state.arrays).condition_on_typical_row()
    has_chains = CHAINS.get_name(top.layers[0].name) in state and not known
    method = _choose_method(topology, sampler, temperature, start is not None, has_chains)
    if method.is_balanced:
        initial = start_chains(topology, state, backend, row_count, known, seed)
    elif start is None:
        initial = choose_stored_states(top, row_count, seed)
    else:
        rows, encoding = architecture.encoding.encode_rows(start)
        rows = _broadcast_rows(observe_rows(topology.visible, rows, seed), row_count, "start")
        evidence = Evidence.from_rows(rows, bool(np.isnan(rows).any()))
        rows = impute_visible(stack.bottom, evidence, 10, noise)
        stack = topology.reserve_for(rows).bind_arrays(state.arrays).condition_on(rows)
        initial = stack.propagate_up(rows, noise)[-1:]

    result = ChainRunner(top, backend, method, steps, temperature).run_chains(initial, seed, known)
    rows = result.means if means else result.states[0]
    if topology.below:
        rows, above, *_ = stack.propagate_down(result.states[0], noise)
        if means:
            rows = stack.bottom.visible.mean(stack.bottom.compute_field(0, [None, above]))
    if 0 in known:
        rows = np.where(np.isnan(known[0]), rows, known[0])
    return encoding.for_new_rows().decode_rows(rows)


def impute_rows(
    snapshot: ModelSnapshot,
    x: Any,
    table: Table,
    evidence: Table,
    seed: int,
    draws: int | None = None,
    steps: int = IMPUTATION_STEPS,
) -> Any:
    """`x` was read as `table`. The chains are clamped to `evidence`, which has the same NaN."""
    (architecture, state, backend), topology = snapshot, snapshot.topology
    steps = Number(4, 10**8, is_integer=True).validate_value("steps", steps)
    values, encoding = architecture.encoding.encode_rows(evidence)
    incomplete = np.flatnonzero(np.isnan(values).any(axis=1))
    row_count = max(len(incomplete), 1)
    copies = max(int(np.clip(CHAINS_PER_ROW * row_count, MIN_CHAINS, MAX_CHAINS)) // row_count, 1)
    if draws is not None:
        max_draws = max(1, MAX_DRAWN // values.size)
        copies = Number(1, max_draws, is_integer=True).validate_value("draws", draws)
    imputed = np.empty((copies, 0, values.shape[1]))
    if len(incomplete):
        bottom = topology.bottom
        known = {0: observe_rows(state.layers[0], np.tile(values[incomplete], (copies, 1)), seed)}
        strata_count = copies if draws is None else 1
        start = start_chains(bottom, state, backend, len(known[0]), known, seed, strata_count)
        method = GENERATION_METHODS["ptt" if has_population(bottom) else "anneal"]
        runner = ChainRunner(
            state.with_layers(bottom.top), backend, method, steps, averaged_steps=steps // 3
        )
        result = runner.run_chains(start, seed, known)
        imputed = (result.means if draws is None else result.states[0]).reshape(
            copies, len(incomplete), -1
        )
    if draws is None:
        return encoding.fill_missing(x, table, incomplete, imputed.mean(axis=0))
    return [encoding.fill_missing(x, table, incomplete, rows) for rows in imputed]


def create_partial_row(encoding: Encoding, given: Mapping[Any, Any]) -> Any:
    """One row of data with these values by column name, and NaN elsewhere."""
    data_format = encoding.data_format
    row = np.full((1, data_format.width), np.nan, object)
    for name, value in given.items():
        row[0, data_format.get_column_index(name, "given")] = value
    return replace(data_format, library=None).restore_blocks([row])


def _encode_given(
    snapshot: ModelSnapshot, given: Any, row_count: int, seed: int
) -> tuple[Topology, dict[int, np.ndarray], Encoding]:
    """The network to run, the known states by layer index, and the encoding of the results."""
    topology, targets = snapshot.topology, snapshot.architecture.targets
    encoding, known = snapshot.architecture.encoding, {}
    if targets is not None and given is not None:
        is_label = not isinstance(given, Mapping) and (
            np.ndim(given) == 0
            or (np.shape(given) == (row_count,) and row_count != encoding.data_format.width)
        )
        given = {"label": given} if is_label else given
        if (
            isinstance(given, Mapping)
            and "label" in given
            and "label" not in encoding.data_format.names
        ):
            labels = np.atleast_1d(given["label"])
            states = targets.encode_rows(labels, len(labels), allow_missing=False).astype(
                np.float32
            )
            known[len(topology.top) - 1] = _broadcast_rows(states, row_count, "given")
            given = {name: value for name, value in given.items() if name != "label"} or None
    if given is None:
        return topology, known, encoding
    if known and topology.below:
        raise ValueError("given can hold a label or visible values for a belief network, not both.")
    if isinstance(given, Mapping):
        values = encoding.encode_rows(create_partial_row(encoding, given))[0]
    else:
        values, encoding = encoding.encode_rows(given)
    states = observe_rows(topology.visible, values, seed).astype(np.float32)
    return topology.bottom, known | {0: _broadcast_rows(states, row_count, "given")}, encoding


def _broadcast_rows(rows: np.ndarray, row_count: int, argument: str) -> np.ndarray:
    if len(rows) not in (1, row_count):
        raise ValueError(
            f"{argument} must have one row, or {row_count} (one for each sample), not {len(rows)}."
        )
    return np.broadcast_to(rows, (row_count, rows.shape[1]))


def _choose_method(
    topology: Topology, sampler: str, temperature: float, has_start: bool, has_chains: bool
) -> GenerationMethod:
    can_balance = has_population(topology) and not has_start
    if Choice(("auto", *GENERATION_METHODS)).validate_value("sampler", sampler) == "auto":
        sampler = "ptt" if can_balance else "gibbs" if has_start or has_chains else "anneal"
    if (method := GENERATION_METHODS[sampler]).is_balanced and not can_balance:
        raise ValueError(
            'sampler="ptt" chooses the initial states by their energy, so it takes no start, and '
            'no model of word counts or noisy_relu units. Use sampler="auto".'
        )
    if method.temperature_count > 1:
        topology.require_energy("rule for swapping chains")
        if temperature != 1:
            raise ValueError(
                f'sampler="{sampler}" draws at temperature 1, not {temperature:g}. '
                'Use "anneal" or "gibbs".'
            )
    return method
