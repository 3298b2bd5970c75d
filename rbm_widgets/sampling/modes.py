"""Find a network's modes, from which annealed chains start."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..backend import Arrays, Noise
from ..networks import Evidence, Mixture, Network, Topology
from ..state.roles import BASE, CHAINS, CLUSTER_MEANS
from ..units import Layer
from .gibbs import run_sweep, sample_upward
from .mean_field import compute_variational_bound, create_mean_draw

#: The modes that are found beside the data's clusters, and without any.
EXTRA_MODES, MAX_MODES = 8, 32
#: A mode counts if its log weight is within this of the heaviest one's.
MAX_DEFICIT = 8.0
#: The starts of each kind are as many as fit in this many multiplications, within these bounds.
START_WORK, MIN_STARTS, MAX_STARTS = 2e7, 64, 512
SEARCH_SWEEPS = 20
#: Two modes are one if their symmetrized Kullback-Leibler divergence is below this, in nats.
MIN_DIVERGENCE = 4.0
#: A mode is outside a cluster if its rows' squared distance is this many times that of the
#: cluster's own. That is estimated from a few draws, for the heaviest points.
OUTLIER_RATIO, VARIANCE_DRAWS, SCREENED_POINTS = 1.4, 8, 64
#: A fixed point is sharper than its mode, so it is mixed with this fraction of neutral means.
SMOOTHING = 0.02


def get_cluster_means(topology: Topology, arrays: Arrays) -> np.ndarray:
    """The training data's clusters, as means of the top's lowest layer. There may be none."""
    if (means := arrays.get(CLUSTER_MEANS.name)) is None:
        return np.empty((0, topology.top[0].size), np.float32)
    if not topology.below:
        return means
    stack = topology.bind_arrays(arrays).condition_on(means)
    top = stack.propagate_up(means)[-1]
    return top + SMOOTHING * (stack.top.visible.mean(0 * top) - top)


def find_modes(
    topology: Topology,
    arrays: Arrays,
    rows: Sequence[np.ndarray],
    seed: int,
    *,
    has_evidence: bool = False,
) -> np.ndarray:
    """The means of the top's lowest layer in each of its modes.

    They are the data's clusters, and the heaviest other fixed points of mean field. That starts
    from `rows`, from the training chains and from random states. Where chains will be clamped to
    evidence, which can make any mode probable, light modes count too.
    """
    network = Network.from_arrays(topology.top, arrays)
    clusters = get_cluster_means(topology, arrays)
    if network.conditioning.is_row_dependent:  # the modes differ between lengths
        base = arrays.get(BASE.get_name(network.visible.name), network.biases[0])[None]
        return clusters if len(clusters) else network.visible.given(0 * base + 1).mean(base)
    chains = arrays.get(CHAINS.get_name(network.visible.name), clusters)
    with np.errstate(all="ignore"):
        starts = np.concatenate([*_create_starts(network, [clusters, chains, *rows], seed)])
        states = sample_upward(
            network, starts.astype(np.float32), draw := create_mean_draw(network)
        )
        for _ in range(SEARCH_SWEEPS):
            run_sweep(network, states, draw)
        nothing = Evidence(0 * states[0], np.ones(states[0].shape, bool))
        bounds = compute_variational_bound(network, states, nothing)
    bounds = np.where(np.isfinite(bounds), bounds, -np.inf)
    is_heavy = bounds > (
        -np.inf if has_evidence and not len(clusters) else bounds.max() - MAX_DEFICIT
    )
    points = states[0][np.argsort(-bounds, kind="stable")[: is_heavy.sum()]]
    points = points[np.sort(np.unique(points.round(1), axis=0, return_index=True)[1])]
    neutral = network.visible.mean(np.zeros((1, network.visible.size), np.float32))
    points = points + SMOOTHING * (neutral - points) if network.visible.is_bounded else points
    if len(clusters) and len(points):
        points = points[_find_outliers(network.visible, clusters, points, seed)]
    max_count = len(clusters) + EXTRA_MODES if len(clusters) else MAX_MODES
    return _select_distinct(
        network, clusters, points if len(points) + len(clusters) else neutral, max_count
    )


def _create_starts(network: Network, rows: Sequence[np.ndarray], seed: int) -> Iterator[np.ndarray]:
    """Visible rows: some of those given, random ones, and the patterns of random hidden states."""
    weight_count = sum(x.lower.size * x.upper.size for x in network.all_connections)
    count = int(np.clip(START_WORK / weight_count, MIN_STARTS, MAX_STARTS))
    rng, noise = np.random.default_rng(seed), Noise.from_seed(seed, 3)
    for given in rows:
        yield given[rng.permutation(len(given))[:count]]
    for index, layer in enumerate(network.layers[:2]):
        fields = rng.normal(0, 1.5, (count, 1)) + np.zeros(layer.size)
        states = layer.sample(fields, noise).astype(np.float32)
        if index:
            single = np.arange(layer.size) == rng.permutation(layer.size)[:count, None]
            states = np.concatenate([states, layer.mean(np.where(single, 8.0, -8.0))])
            states = network.visible.mean(network.compute_field(0, [None, states]))
        yield states


def _find_outliers(
    visible: Layer, clusters: np.ndarray, points: np.ndarray, seed: int
) -> np.ndarray:
    """The points that are far from every cluster. Sharp components within one slow annealing."""
    base, noise = visible.tempered(np.zeros((1, 1))), Noise.from_seed(seed, 10)

    def estimate_variances(means: np.ndarray) -> np.ndarray:
        biases = Mixture.from_means(visible, means).biases
        draws = [base.sample(biases, noise) - means for _ in range(VARIANCE_DRAWS)]
        return np.square(draws).sum(axis=2).mean(axis=0)

    distances = (
        (points**2).sum(axis=1)[:, None] - 2 * points @ clusters.T + (clusters**2).sum(axis=1)
    )
    spreads = estimate_variances(points[:SCREENED_POINTS])[:, None]
    is_far = distances[:SCREENED_POINTS] + spreads > OUTLIER_RATIO * estimate_variances(clusters)
    return np.flatnonzero(is_far.all(axis=1))


def _select_distinct(
    network: Network, chosen: np.ndarray, candidates: np.ndarray, max_count: int
) -> np.ndarray:
    """Append each candidate in turn, unless it is near a mean that has been chosen."""
    visible, means = network.visible, list(chosen)
    while len(candidates) and len(means) < max_count:
        pending = np.array([*means, candidates[0]])
        biases = Mixture.from_means(visible, pending).biases
        divergences = ((biases - biases[-1]) * visible.signal(pending - pending[-1])).sum(axis=1)
        if divergences[:-1].min(initial=np.inf) > MIN_DIVERGENCE:
            means.append(candidates[0])
        candidates = candidates[abs(candidates - candidates[0]).max(axis=1) > 0.25]
    return np.array(means, np.float32)
