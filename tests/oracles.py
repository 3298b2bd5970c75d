"""The textbook definitions by brute force. Nothing here imports the product."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats


@dataclass
class Space:
    """The states of a layer, a row each, with log m(s) plus the log of any quadrature weight."""

    states: np.ndarray
    log_mass: np.ndarray

    def __mul__(self, other):
        pairs = np.array(list(itertools.product(range(len(self.states)), range(len(other.states)))))
        states = np.hstack([self.states[pairs[:, 0]], other.states[pairs[:, 1]]])
        return Space(states, self.log_mass[pairs[:, 0]] + other.log_mass[pairs[:, 1]])

    def __pow__(self, n):
        return self if n == 1 else self * self ** (n - 1)


def create_discrete_space(rows):
    states = np.array(rows, float).reshape(len(rows), -1)
    return Space(states, np.zeros(len(states)))


def create_interval_space(low, high, log_base=lambda s: 0 * s, n=60):
    nodes, weights = np.polynomial.legendre.leggauss(n)
    states = low + (nodes + 1) * (high - low) / 2
    return Space(states[:, None], np.log(weights * (high - low) / 2) + log_base(states))


def create_tree_space(depth):
    """Every pattern in which an on node's right subtree and an off node's left one are silent."""
    size = 2 ** (depth + 1) - 1

    def get_subtree(node):
        return [node, *get_subtree(2 * node + 1), *get_subtree(2 * node + 2)] if node < size else []

    def is_allowed(bits):
        return not any(
            bits[n] for node in range(size) for n in get_subtree(2 * node + 1 + bits[node])
        )

    return create_discrete_space(list(filter(is_allowed, itertools.product((0, 1), repeat=size))))


def create_document_space(n_words, length):
    """Word counts, each weighted by the number of sequences that have them."""
    counts = np.array(
        [c for c in itertools.product(range(length + 1), repeat=n_words) if sum(c) == length]
    )
    return Space(
        counts.astype(float), special.gammaln(length + 1) - special.gammaln(counts + 1).sum(axis=1)
    )


BIT = create_discrete_space([0, 1])
SPIN = create_discrete_space([-1, 1])
TERNARY = create_discrete_space([-1, 0, 1])
ONE_OF_THREE = create_discrete_space(np.eye(3))
UNIT_INTERVAL = create_interval_space(0, 1, n=24)
NORMAL, HALF_NORMAL = (
    create_interval_space(low, 12, lambda s: -s * s / 2, n) for low, n in ((-12, 70), (0, 40))
)


@dataclass
class Machine:
    """E = -b.v - D c.h - v'Wh, with D = 1 except for word counts."""

    visible: Space
    hidden: Space
    weights: np.ndarray
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    length: int = 1

    def compute_negative_energies(self, v):
        h = self.hidden.states
        own = self.length * h @ self.hidden_bias + self.hidden.log_mass
        return (v @ self.visible_bias)[:, None] + own + v @ self.weights @ h.T

    def compute_log_weights(self, v):
        return special.logsumexp(self.compute_negative_energies(v), axis=1)

    def compute_log_joint(self):
        return self.compute_negative_energies(self.visible.states) + self.visible.log_mass[:, None]

    def compute_log_partition(self):
        return special.logsumexp(self.compute_log_joint())

    def compute_visible_distribution(self):
        return special.softmax(self.compute_log_joint()).sum(axis=1)

    def compute_hidden_means(self, v):
        return special.softmax(self.compute_negative_energies(v), axis=1) @ self.hidden.states

    def compute_gibbs_matrix(self):
        """From each visible state to the next, through the hidden layer."""
        joint = self.compute_log_joint()
        return special.softmax(joint, axis=1) @ special.softmax(joint, axis=0).T

    def compute_statistics(self, v, probabilities):
        hidden = self.compute_hidden_means(v)
        return {
            "weights": v.T @ (hidden * probabilities[:, None]),
            "visible_bias": probabilities @ v,
            "hidden_bias": self.length * probabilities @ hidden,
        }

    @property
    def arrays(self):
        return self.weights, self.visible_bias, self.hidden_bias


@dataclass
class Joint:
    """Any Boltzmann machine, as one row of units whose first are visible: E = -b.s - s'Ms / 2."""

    space: Space
    n_visible: int
    couplings: np.ndarray
    biases: np.ndarray

    @classmethod
    def from_layers(cls, spaces, weights, biases):
        ends = np.cumsum([0, *(space.states.shape[1] for space in spaces)])
        couplings = np.zeros((ends[-1], ends[-1]))
        for n, matrix in enumerate(weights):
            couplings[ends[n] : ends[n + 1], ends[n + 1] : ends[n + 2]] = matrix
        space = functools.reduce(Space.__mul__, spaces)
        return cls(space, ends[1], couplings + couplings.T, np.concatenate(biases).astype(float))

    def compute_negative_energies(self, s):
        return s @ self.biases + (s @ self.couplings * s).sum(axis=-1) / 2

    def compute_log_joint(self):
        return self.compute_negative_energies(self.space.states) + self.space.log_mass

    def compute_log_partition(self):
        return special.logsumexp(self.compute_log_joint())

    def compute_distribution(self):
        return special.softmax(self.compute_log_joint())

    def compute_visible_distribution(self):
        return self.compute_distribution().reshape(2**self.n_visible, -1).sum(axis=1)

    def compute_log_weights(self, rows):
        hidden = np.unique(self.space.states[:, self.n_visible :], axis=0)
        states = [[np.append(v, h) for h in hidden] for v in rows]
        return special.logsumexp(self.compute_negative_energies(np.array(states)), axis=1)

    def fit_mean_field(self, v):
        """The best bound on log p(v) by independent hidden bits, and their means."""

        def compute_bound(logits):
            mu = special.expit(logits)
            entropy = (special.entr(mu) + special.entr(1 - mu)).sum()
            return (
                self.compute_negative_energies(np.append(v, mu))
                + entropy
                - self.compute_log_partition()
            )

        best = optimize.minimize(lambda x: -compute_bound(x), np.zeros(len(self.biases) - len(v))).x
        return compute_bound(best), special.expit(best)


def create_random_machine(visible, hidden, scale=1.0, seed=0, length=1):
    rng, n, m = np.random.default_rng(seed), visible.states.shape[1], hidden.states.shape[1]
    sizes = (scale, (n, m)), (0.5, n), (0.5, m)
    arrays = (
        rng.normal(0, spread, shape).astype(np.float32).astype(float) for spread, shape in sizes
    )
    return Machine(visible, hidden, *arrays, length)


def count_states(rows, space):
    """How many of the rows are each state of a space."""
    counts = (np.asarray(rows)[:, None] == space.states).all(axis=2).sum(axis=0)
    assert counts.sum() == len(rows), "some rows are not states of the space"
    return counts


def compute_p_value(rows, space, distribution):
    """Pearson's test that the rows are draws from the distribution, with rare states pooled."""
    counts, expected = count_states(rows, space), len(rows) * distribution / distribution.sum()
    rare = expected < 5
    if rare.any():
        counts, expected = (np.append(x[~rare], x[rare].sum()) for x in (counts, expected))
    return stats.chi2.sf(
        ((counts - expected) ** 2 / np.maximum(expected, 1e-9)).sum(), len(counts) - 1
    )
