"""Measure how well chains move between the data's clusters."""

from __future__ import annotations

import numpy as np

from ..backend import Backend
from ..networks import Topology
from ..state import State
from ..state.roles import CHAINS, CLUSTER_SHARES, POSITIONS
from .generate import GENERATION_METHODS, ChainRunner
from .modes import get_cluster_means

#: The principal axes of the clusters' means along which chains are followed.
AXIS_COUNT = 3
PROBE_CHAINS, PROBE_SWEEPS = 128, 100


def measure_training_memory(topology: Topology, state: State) -> tuple[float, State]:
    """The training chains' memory of their stored positions, and a state with the new ones."""
    positions = _project_rows(topology, state, state[CHAINS.get_name(topology.top[0].name)])
    memory = compute_memory(state[POSITIONS.name], positions)
    return memory, state.with_values({POSITIONS.name: positions})


def measure_gibbs_memory(topology: Topology, state: State, backend: Backend, seed: int) -> float:
    """The memory of Gibbs chains that start in each cluster."""
    means = get_cluster_means(topology, state.arrays)
    start = np.resize(means, (PROBE_CHAINS, means.shape[1]))
    runner = ChainRunner(
        state.with_layers(topology.top), backend, GENERATION_METHODS["gibbs"], PROBE_SWEEPS
    )
    end = runner.run_chains([start], seed, {}).states[0]
    start, end = (_project_rows(topology, state, rows) for rows in (start, end))
    return compute_memory(start - start.mean(axis=0), end - end.mean(axis=0))


def _project_rows(topology: Topology, state: State, rows: np.ndarray) -> np.ndarray:
    means, shares = get_cluster_means(topology, state.arrays), state[CLUSTER_SHARES.name]
    center = shares @ means
    axes = np.linalg.svd(np.sqrt(shares)[:, None] * (means - center), full_matrices=False)[2]
    positions = np.zeros((len(rows), AXIS_COUNT), np.float32)
    axes = axes[: min(AXIS_COUNT, len(means) - 1)]
    positions[:, : len(axes)] = (rows - center) @ axes.T
    return positions


def compute_memory(before: np.ndarray, after: np.ndarray) -> float:
    """The highest correlation, over the axes, between the chains' positions at two times."""
    norms = np.linalg.norm(before, axis=0) * np.linalg.norm(after, axis=0)
    return float(((before * after).sum(axis=0) / (norms + 1e-12)).max(initial=0))
