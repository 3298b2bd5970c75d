"""The pseudo-likelihood (Besag 1975): how well each variable is predicted from all the others."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..backend import Arrays, Backend, BurstSizer, run_to_completion, select_backend_for_job
from ..networks import Network, Topology
from ..progress import progress_bar
from ..state import State
from ..units import Layer, Unit

CHUNK_ROWS = 500


def compute_pseudo_likelihood(
    topology: Topology, state: State, rows: np.ndarray, known: np.ndarray, backend: Backend
) -> np.ndarray:
    """The sum over every known variable i of log p(v_i | the rest), for each row."""
    topology.require_energy("pseudo-likelihood")
    visible, network = topology.visible, Network.from_arrays(topology.top, state.parameters)
    if len(topology.layers) == 1:
        field = network.compute_total_field(0, [rows.astype(float)])
        return network.visible.log_base(rows, known) - network.visible.compute_cross_entropy(
            rows, field, known
        )
    if len(topology.layers) > 2 or not network.is_tractable or visible.is_coupled:
        raise ValueError(
            "The pseudo-likelihood needs hidden units that can be summed out, as an RBM's can. "
            "Use log_likelihood or score_samples."
        )
    for unit in visible.units:
        if unit.configurations() is None:
            raise ValueError(
                f"The pseudo-likelihood needs discrete visible units, not {unit.name} ones. "
                "Use log_likelihood or score_samples."
            )
    backend = select_backend_for_job(backend, 2 * len(rows) * state.weight_count)
    totals, starts = np.zeros(len(rows)), range(0, len(rows), CHUNK_ROWS)
    group_count = sum(size // unit.group_size for unit, size in visible.blocks)
    parameters = backend.upload_arrays(state.parameters)
    with progress_bar("Pseudo-likelihood", group_count * len(starts)) as bar:
        for first in starts:
            chunk = rows[first : first + CHUNK_ROWS]
            shared = backend.upload_arrays(
                {"rows": chunk, "known": known[first : first + CHUNK_ROWS]}
            )
            shared |= backend.record_function(
                partial(_compute_current_terms, state), parameters | shared
            )()
            for unit, span in network.visible.get_spans():
                arrays = backend.upload_arrays(
                    _create_block_arrays(network.visible, unit, span, chunk)
                )
                arrays |= {
                    **parameters,
                    **shared,
                    "total": backend.upload_array(np.zeros(len(chunk)), np.float64),
                }
                replay = backend.record_step(partial(_add_group, state, unit), arrays)
                run_to_completion(
                    BurstSizer().run_bursts(replay, (span.stop - span.start) // unit.group_size),
                    bar.update,
                )
                totals[first : first + CHUNK_ROWS] += backend.read_array(arrays["total"])
    return totals


def _create_block_arrays(
    layer: Layer, unit: Unit, span: slice, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """The states are listed twice, so that those after a row's own are all the others."""
    states: Any = unit.configurations()
    groups = rows[:, span].reshape(-1, unit.group_size)
    similarity = np.einsum("sk,gk->sg", states, groups) - (states**2).sum(axis=1)[:, None] / 2
    return {
        "states": np.tile(states, (2, 1)),
        "log_base": np.tile(layer.tabulate_log_base(unit, span), 2),
        "current_states": similarity.argmax(axis=0).reshape(len(rows), -1).T,
        "group": span.start + np.arange(unit.group_size),
        "group_index": np.zeros(1, np.int64),
    }


def _compute_current_terms(state: State, arrays: Arrays) -> Arrays:
    network = Network.from_arrays(state.layers, arrays)
    field = network.compute_field(1, [arrays["rows"]])
    return {"field": field, "cumulant": network.hidden.cumulant(field)}


def _add_group(state: State, unit: Unit, arrays: Arrays) -> None:
    network, group = Network.from_arrays(state.layers, arrays), arrays["group"]
    field, cumulant = arrays["field"], arrays["cumulant"]
    actual = arrays["rows"].T[group].T
    weights, bias = network.weights[0][group], network.biases[0][group]

    # Each state's log weight, relative to that of the unchanged row.
    current, log_base = (
        arrays[n][arrays["group_index"]][0] for n in ("current_states", "log_base")
    )
    total = np.zeros_like(cumulant)
    for n in range(1, len(arrays["states"]) // 2):
        change = arrays["states"][current + n] - actual
        hidden = network.hidden.cumulant(field + change @ weights) - cumulant
        total = np.logaddexp(
            total, change @ bias + log_base[current + n] - log_base[current] + hidden
        )
    arrays["total"][...] -= total * arrays["known"].T[group][0]
    arrays["group_index"][...] += 1
    group += unit.group_size
