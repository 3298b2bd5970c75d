"""Models whose modes Gibbs chains never leave, with their distributions by enumeration."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

import rbm_widgets as rw


class DeepModes(NamedTuple):
    """A binary RBM. Each of the first hidden units turns one pattern on."""

    weights: np.ndarray
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    patterns: np.ndarray

    @classmethod
    def from_seed(cls, seed, width=120, hidden_count=10):
        rng = np.random.default_rng(seed)
        count = rng.integers(2, 6)
        patterns = rng.choice([-1.0, 1.0], (count, width))
        weights = rng.normal(0, 0.15, (width, hidden_count))
        weights[:, :count] = rng.uniform(2, 3, count) * patterns.T
        machine = cls(weights, rng.normal(0, 0.3, width), -weights.sum(axis=0) / 2, patterns)
        hidden, logs = machine.enumerate_hidden()
        codes = hidden[:, :count] @ 2 ** np.arange(count)
        empty, *singles = (logsumexp(logs[codes == code]) for code in (0, *2 ** np.arange(count)))
        machine.hidden_bias[:count] += rng.normal(0, 1.5, count) + empty - singles
        return machine

    def enumerate_hidden(self, row=None):
        """Each hidden state, and its log weight with the known values of a row."""
        hidden = np.array(list(itertools.product((0, 1), repeat=len(self.hidden_bias))))
        fields = hidden @ self.weights.T + self.visible_bias
        terms = np.logaddexp(0, fields)
        terms = terms if row is None else np.where(np.isnan(row), terms, row * fields)
        return hidden, hidden @ self.hidden_bias + terms.sum(axis=1)

    def compute_log_partition(self):
        return logsumexp(self.enumerate_hidden()[1])

    def compute_means(self, row=None):
        hidden, logs = self.enumerate_hidden(row)
        return softmax(logs) @ expit(hidden @ self.weights.T + self.visible_bias)

    def compute_shares(self, row=None):
        hidden, logs = self.enumerate_hidden(row)
        labels = self.label_rows(expit(hidden @ self.weights.T + self.visible_bias))
        return np.bincount(labels, softmax(logs), 2 ** len(self.patterns))

    def label_rows(self, rows):
        """The set of patterns that each row holds, as bits."""
        count = len(self.patterns)
        is_on = rows @ self.weights[:, :count] + self.hidden_bias[:count] > 0
        return is_on @ 2 ** np.arange(count)

    def measure_distance(self, rows, row=None):
        """The total variation between the rows' shares of the modes and the true ones."""
        expected = self.compute_shares(row)
        shares = np.bincount(self.label_rows(rows), minlength=len(expected)) / len(rows)
        return abs(shares - expected).sum() / 2

    def create_model(self, idle_count=0):
        """Idle hidden units change no probability, but make the model too large to enumerate."""
        weights = np.pad(self.weights, [(0, 0), (0, idle_count)])
        hidden_bias = np.pad(self.hidden_bias, (0, idle_count))
        return rw.RBM.from_arrays(weights, self.visible_bias, hidden_bias, seed=0)
