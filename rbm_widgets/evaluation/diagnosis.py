"""Compare a model's samples with data: their clusters, their moments and their distances."""

from __future__ import annotations

import math
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from ..backend import Backend, Noise
from ..data.clusters import (
    CLUSTERED_ROWS,
    MIN_CLUSTERS,
    Dendrogram,
    compute_cluster_means,
    compute_principal_axes,
    fill_with_means,
    label_nearest,
)
from ..networks import States, Topology, get_conditioning
from ..sampling.generate import GENERATION_METHODS, ChainRunner
from ..sampling.mixing import compute_memory
from ..sampling.population import start_chains
from ..state import State
from ..state.roles import CHAINS, TYPICAL_ROW

#: The rows of data that are compared, and the units whose pairs are.
MAX_ROWS, MAX_PAIRED_UNITS = 20_000, 100
#: The chains whose autocorrelation is measured, and the principal axes along which it is.
FOLLOWED_CHAINS, FOLLOWED_AXES = 200, 3
#: Shares disagree if this fraction of the samples would have to move to another cluster.
MAX_SHARE_DISTANCE = 0.15
#: A sample is a copy if it is nearer to a row than this fraction of that row's own nearest one.
COPY_DISTANCE_FRACTION = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class FitReport:
    """A model's samples beside data, on the encoded scale. It draws itself in a notebook.

    Attributes
    ----------
    projections : pair of arrays of shape (n_rows, 2)
        Data, and then samples, on the data's two leading principal components.
    shares : DataFrame
        For each cluster of the data, its share of the `data`, of the `model`'s samples and of the
        training `chains`. The last is NaN for a model that has none.
    means, correlations : DataFrame
        Of each visible unit, and of each pair among up to 100 units, in the `data` and the `model`.
    autocorrelation : Series
        By the number of Gibbs sweeps, along the principal component that is slowest.
    distances : pair of arrays of shape (n_rows,)
        From rows of the data to their nearest other row, and from samples to their nearest row.
    copied_fraction : float
        The samples that are less than half as far from some row as its nearest other row is.
    """

    projections: tuple[np.ndarray, np.ndarray]
    shares: Any
    means: Any
    correlations: Any
    autocorrelation: Any
    distances: tuple[np.ndarray, np.ndarray]
    copied_fraction: float

    @property
    def share_distance(self) -> float:
        """The total variation distance between the data's shares and the model's."""
        return float(abs(self.shares["data"] - self.shares["model"]).sum() / 2)

    @property
    def autocorrelation_time(self) -> float:
        """The sweeps after which it is below 1 / e, or infinity if the chains ran for fewer."""
        lags = self.autocorrelation.index[self.autocorrelation < 1 / math.e]
        return float(lags[0]) if len(lags) else math.inf

    def __repr__(self) -> str:
        verdict = "disagree" if self.share_distance > MAX_SHARE_DISTANCE else "agree"
        time, sweep_count = self.autocorrelation_time, self.autocorrelation.index[-1]
        sweeps = f"{time:,.0f}" if time < math.inf else f"over {sweep_count:,}"
        return (
            f"The clusters' shares {verdict} (total variation {self.share_distance:.2f}). "
            f"Autocorrelation time in sweeps: {sweeps}. "
            f"Copies of rows: {self.copied_fraction:.0%} of the samples."
        )

    def _repr_mimebundle_(self, **_: Any) -> Any:
        """Only a notebook calls this, so only a notebook imports the widgets."""
        return import_module("..widgets.fit_pictures", __package__).create_report_bundle(self)


def compare_samples(
    topology: Topology,
    state: State,
    backend: Backend,
    rows: np.ndarray,
    sample_count: int,
    steps: int,
    seed: int,
) -> FitReport:
    """`rows` are observed states in a random order, and at least two."""
    import pandas as pd

    noise, top = Noise.from_seed(seed, 9), state.with_layers(topology.top)
    stack = topology.reserve_for(state.arrays.get(TYPICAL_ROW)).bind_arrays(state.arrays)
    stack = stack.condition_on_typical_row()

    def normalize_rows(rows: np.ndarray) -> np.ndarray:
        return get_conditioning(topology.visible.given(rows)).normalize_visible(rows)

    def generate_rows(lowest: np.ndarray) -> np.ndarray:
        return normalize_rows(stack.propagate_down(lowest, noise)[0].astype(np.float32))

    start = start_chains(topology, state, backend, sample_count, {}, seed)
    runner = ChainRunner(top, backend, GENERATION_METHODS["gibbs"], max(steps // 10, 1))
    states = runner.run_chains(start, seed, {}).states
    samples, data = generate_rows(states[0]), normalize_rows(fill_with_means(rows))
    chains = state.arrays.get(CHAINS.get_name(topology.top[0].name))

    center, axes = data.mean(axis=0), compute_principal_axes(data[:CLUSTERED_ROWS], 2)
    axes = np.pad(axes, [(0, 2 - len(axes)), (0, 0)])
    means = {"data": center, "model": samples.mean(axis=0)}
    return FitReport(
        ((data[:sample_count] - center) @ axes.T, (samples - center) @ axes.T),
        pd.DataFrame(
            _count_shares(data, samples, chains if chains is None else generate_rows(chains))
        ),
        pd.DataFrame(means),
        pd.DataFrame(_correlate_pairs(np.where(np.isnan(rows), np.nan, data), samples)),
        pd.Series(_measure_autocorrelation(top, backend, states, steps, seed)),
        *_measure_distances(data, samples),
    )


def _count_shares(data: np.ndarray, samples: np.ndarray, chains: Any) -> dict[str, Any]:
    dendrogram = Dendrogram.from_rows(clustered := data[:CLUSTERED_ROWS])
    count = dendrogram.count_distinct_clusters()
    centers = compute_cluster_means(
        clustered, dendrogram.label_rows(count if count > 1 else MIN_CLUSTERS)
    )
    shares = {
        name: np.full(len(centers), np.nan)
        if rows is None
        else np.bincount(label_nearest(rows, centers), minlength=len(centers)) / len(rows)
        for name, rows in {"data": data, "model": samples, "chains": chains}.items()
    }
    order = np.argsort(-shares["data"], kind="stable")
    return {name: values[order] for name, values in shares.items()}


def _correlate_pairs(data: np.ndarray, samples: np.ndarray) -> dict[str, np.ndarray]:
    """A pair's correlation in the data rests on the rows in which both are known."""
    import pandas as pd

    varying = np.flatnonzero(fill_with_means(data).std(axis=0) > 0)
    units = varying[:: max(math.ceil(len(varying) / MAX_PAIRED_UNITS), 1)]
    return {
        name: pd.DataFrame(rows[:, units]).corr().fillna(0).values[np.triu_indices(len(units), 1)]
        for name, rows in {"data": data, "model": samples}.items()
    }


def _measure_autocorrelation(
    top: State, backend: Backend, states: States, steps: int, seed: int
) -> dict[int, float]:
    """It is measured across chains, so one that never leaves its mode does not look mixed."""
    center = states[0].mean(axis=0)
    # The axes come from other chains than those that are followed, or noise would look slow.
    count = min(FOLLOWED_CHAINS, len(states[0]) // 2)
    axes = compute_principal_axes(states[0][count:], FOLLOWED_AXES)
    states, lag, correlations = [x[:count] for x in states], 0, {0: 1.0}
    first = (states[0] - center) @ axes.T
    for next_lag in np.unique(np.geomspace(1, steps, 13).round().astype(int)).tolist():
        runner = ChainRunner(top, backend, GENERATION_METHODS["gibbs"], next_lag - lag)
        states, lag = runner.run_chains(states, seed + next_lag, {}).states, next_lag
        correlations[lag] = compute_memory(first, (states[0] - center) @ axes.T)
    return correlations


def _measure_distances(data: np.ndarray, samples: np.ndarray) -> tuple[tuple[Any, Any], float]:
    squares = (data * data).sum(axis=1)

    def find_nearest(rows: np.ndarray, own_indices: Any = None) -> tuple[Any, Any]:
        scores = squares - 2 * rows @ data.T
        if own_indices is not None:
            scores[np.arange(len(rows)), own_indices] = np.inf
        indices = scores.argmin(axis=1)
        return indices, np.linalg.norm(rows - data[indices], axis=1)

    nearest, from_samples = find_nearest(samples)
    own = np.arange(min(len(samples), len(data)))
    from_nearest, from_data = (find_nearest(data[x], x)[1] for x in (nearest, own))
    is_copy = from_samples < COPY_DISTANCE_FRACTION * from_nearest
    return (from_data, from_samples), float(is_copy.mean())
