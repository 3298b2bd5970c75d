"""Correct the probabilities of a network's modes, and change as little else as possible.

A mode's log probability is a sum over thousands of weights, so chains estimate it far worse than
anything within the mode. A shift in the biases of the units that tell modes apart moves it alone.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backend import Array, Noise
from ..data.clusters import label_nearest
from ..networks import (
    Connection,
    Evidence,
    Gradient,
    Network,
    States,
    StateTable,
    Topology,
    get_bias_name,
    normalize_log_weights,
)
from ..state import State, add_prefix
from ..state.roles import CLUSTER_SHARES, ITERATE
from .mean_field import infer_posterior
from .modes import get_cluster_means

#: Clusters are separate modes along a direction in which their squared distances, in standard
#: deviations, add up to this.
MIN_SEPARATION = 20.0
#: The draws that estimate a unit's variance within a cluster, and a term that bounds it below.
VARIANCE_DRAWS, MIN_VARIANCE = 16, 0.02


class ModeWeights(NamedTuple):
    """How a network weighs the data's clusters, and the correction that fits their shares."""

    population: StateTable
    #: The cluster of each of its entries, and the means of each layer in each cluster.
    labels: np.ndarray
    means: States
    #: Each cluster's log weight, which is -inf if the network holds no chain in it.
    logs: np.ndarray
    #: The change to each of those, and the shift of each bias that causes it.
    changes: np.ndarray
    shifts: Gradient

    @classmethod
    def from_population(
        cls, topology: Topology, state: State, population: StateTable, seed: int
    ) -> ModeWeights:
        network, clusters = population.network, get_cluster_means(topology, state.arrays)
        if (visible := population.states[0]) is None:
            visible = network.visible.sample(population.fields[0], Noise.from_seed(seed, 8))
        labels, logs = label_nearest(visible, clusters), np.full(len(clusters), -np.inf)
        np.logaddexp.at(logs, labels, population.log_weights)

        means = infer_posterior(network, Evidence(clusters), 10)
        signals, directions = _compute_directions(network, means, np.isfinite(logs))
        # The shift a' directions changes the log weights by G a, and costs a' G a / 2 nats.
        values, axes = np.linalg.eigh(np.hstack(signals) @ np.hstack(directions).T)
        scales, axes = np.sqrt(np.maximum(values, MIN_SEPARATION)), axes * (values > MIN_SEPARATION)
        point = _fit_shares(logs, state[CLUSTER_SHARES.name], axes * scales)
        pairs = zip(map(get_bias_name, network.layers), directions, strict=True)
        shifts = {name: axes @ (point / scales) @ x for name, x in pairs}
        return cls(population, labels, means, logs, axes @ (point * scales), shifts)

    @property
    def likelihood_gain(self) -> float:
        """What the correction adds to the log-likelihood of a row, in nats."""
        before, after = np.logaddexp.reduce([self.logs, self.logs + self.changes], axis=1)
        shares = normalize_log_weights(self.logs + self.changes)
        return float(shares @ self.changes + before - after)

    @property
    def misplaced_fraction(self) -> float:
        """The probability that the correction moves from some modes to others."""
        before, after = normalize_log_weights(np.array([self.logs, self.logs + self.changes]))
        return float(abs(after - before).sum() / 2)

    def drop_correction(self) -> ModeWeights:
        return self._replace(changes=0 * self.changes, shifts={})

    def correct_state(self, state: State) -> State:
        """Shift the averages and the iterates alike."""
        shifts = (self.shifts | add_prefix(ITERATE.prefix, self.shifts)).items()
        return state.with_values({n: state[n] + x.astype("f4") for n, x in shifts if n in state})

    def correct_population(self, corrected: State) -> StateTable:
        table = self.population
        network = Network.from_arrays(table.network.layers, corrected.arrays)
        return StateTable(network, table.states, table.log_weights + self.changes[self.labels])


def _compute_directions(
    network: Network, means: States, is_mode: np.ndarray
) -> tuple[States, States]:
    """For each layer: each mode's centered signal, and that over the units' variances.

    Shifts along the latter have the least Kullback-Leibler divergence, if units are independent.
    """
    signals, directions, noise = [], [], Noise.from_seed(0)
    for index, layer in enumerate(network.layers):
        field = network.compute_total_field(index, means) + 0 * means[index]
        field = np.repeat(field, VARIANCE_DRAWS, axis=0)
        errors = layer.signal(layer.sample(field, noise) - layer.mean(field))
        centered = is_mode[:, None] * (means[index] - means[index][is_mode].mean(axis=0))
        signals.append(layer.signal(centered.astype(float)))
        directions.append(signals[-1] / ((errors * errors).mean(axis=0) + MIN_VARIANCE))
    return signals, directions


def _fit_shares(logs: np.ndarray, shares: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The x for which `logs` + `basis` x gives `shares` the highest likelihood, less x'x / 2."""
    from scipy.optimize import minimize

    logs, shares = logs - logs.max(), shares * np.isfinite(logs)
    shares = shares / (shares.sum() + 1e-12)

    def compute_loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        changed = logs + (changes := basis @ point)
        loss = np.logaddexp.reduce(changed) - shares @ changes + point @ point / 2
        return loss, (normalize_log_weights(changed) - shares) @ basis + point

    return minimize(compute_loss, np.zeros(len(logs)), jac=True).x


def compute_log_weight_changes(network: Network, update: Gradient, states: States) -> Array:
    """What an update adds to each row's log weight, to first order, less the mean over the rows.

    The units' own parameters are left out.
    """

    def bind_connection(connection: Connection) -> Connection:
        return connection.with_weights(update.get(connection.name, 0 * connection.weights))

    biases = zip(map(get_bias_name, network.layers), network.biases, strict=True)
    changes = replace(
        network,
        biases=tuple(update.get(name, 0 * bias) for name, bias in biases),
        connections=tuple(map(bind_connection, network.connections)),
        laterals=tuple(x and bind_connection(x) for x in network.laterals),
    ).compute_negative_energy(states)
    return changes - changes.mean(axis=0, keepdims=True)
