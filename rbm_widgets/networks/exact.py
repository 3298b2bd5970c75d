"""log Z by a sum over every state of one layer of an RBM, with the other summed out."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..backend import Arrays, Backend, BurstSizer, run_to_completion, select_backend_for_job
from ..progress import progress_bar
from ..state import State
from ..units import Layer
from .network import Network, get_parameter_specs

#: The entries of the table of fields that each step processes.
TABLE_SIZE = 2**18


def estimate_log2_rbm_work(layers: tuple[Layer, ...]) -> tuple[float, int]:
    """The base-2 logarithm of the cumulants to evaluate, and which layer is best enumerated."""
    if len(layers) != 2 or any(layer.is_coupled for layer in layers):
        return math.inf, 0
    return min((layers[n].log2_states + math.log2(layers[1 - n].size), n) for n in (1, 0))


def compute_rbm_log_partitions(state: State, examples: np.ndarray, backend: Backend) -> np.ndarray:
    """log Z, without the energy's origin, for rows like each of the examples."""
    bits, index = estimate_log2_rbm_work(state.layers)
    backend = select_backend_for_job(backend, len(examples) * 2**bits)
    parameters = {name: state[name].astype(float) for name in get_parameter_specs(state.layers)}
    outer, inner = _build_tables(Network.from_arrays(state.layers, parameters), index)

    def accumulate_states(arrays: Arrays) -> None:
        """Add the states that share one row of the outer table to a running log-sum-exp."""
        network = Network.from_arrays(state.layers, arrays).condition_on(arrays["example"])
        inner, outer = arrays["inner"], arrays["outer"][arrays["step"]]
        field = inner[:, :-2] + (outer[:, :-2] + network.biases[1 - index])
        log_base, bias_terms = (inner[:, n] + outer[:, n] for n in (-2, -1))
        bias_terms = network.conditioning.scale_bias_terms(index, bias_terms[None])[0]
        terms = bias_terms + log_base + network.layers[1 - index].cumulant(field)
        maximum = np.maximum(arrays["top"], terms)
        rescaled = arrays["total"] * np.exp(arrays["top"] - maximum)
        arrays["total"][...] = rescaled + np.exp(terms - maximum)
        arrays["top"][...] = maximum
        arrays["step"][...] += 1

    start = {
        "top": np.full(len(inner), -1e30),
        "total": np.zeros(len(inner)),
        "step": np.zeros(1, np.int64),
    }
    arrays = backend.upload_arrays(
        {**parameters, **start, "inner": inner, "outer": outer, "example": examples[:1]}
    )
    arrays["total"] = backend.upload_array(start["total"], np.float64)
    replay, results = backend.record_step(accumulate_states, arrays), []
    with progress_bar("Summing over all states", len(examples) * len(outer)) as bar:
        for example in examples:
            for name, values in {**start, "example": example[None]}.items():
                backend.write_array(arrays[name], values)
            run_to_completion(BurstSizer().run_bursts(replay, len(outer)), bar.update)
            maximum, total = (
                backend.read_array(arrays[name]).astype(float) for name in ("top", "total")
            )
            results.append(np.logaddexp.reduce(maximum + np.log(total)))
    return np.array(results)


def _build_tables(network: Network, index: int) -> list[Any]:
    """Two tables such that each state of the layer is a row of one plus a row of the other.

    A row holds the input to the other layer, then log m(s), then b . s.
    """
    layer, bias = network.layers[index], network.biases[index]
    weights = network.weights[0].T if index else network.weights[0]
    inner_rows = max(TABLE_SIZE / weights.shape[1], 2 ** (layer.log2_states / 2))
    tables = [np.zeros((1, weights.shape[1] + 2))] * 2
    for unit, span in layer.get_spans():
        states: Any = unit.configurations()
        starts = range(span.start, span.stop, unit.group_size)
        for first, log_base in zip(starts, layer.tabulate_log_base(unit, span), strict=True):
            group = slice(first, first + unit.group_size)
            rows = np.column_stack([states @ weights[group], log_base, states @ bias[group]])
            side = int(len(tables[1]) == 1 or len(tables[1]) * len(rows) <= inner_rows)
            tables[side] = (tables[side][:, None] + rows).reshape(-1, rows.shape[1])
    return tables
