"""Compare the data's distribution with the model's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..backend import REFERENCE
from ..evaluation import EstimationMethod, estimate_log_likelihood
from ..evaluation.likelihood import estimate_log2_exact_work
from .run_snapshot import RunSnapshot

#: The limits for a small model: the bits of its visible layer, and the terms of its sums.
MAX_BITS, MAX_WORK, MAX_ROWS = 30, 24, 100_000


class DistributionComparison(NamedTuple):
    """The data's distinct rows, most frequent first, with their probability under both."""

    rows: np.ndarray
    data: np.ndarray
    model: np.ndarray

    @property
    def divergence(self) -> float:
        """KL(data || model), in nats."""
        return float(self.data @ np.log(self.data / np.maximum(self.model, 1e-300)))


def compare_distributions(snapshot: RunSnapshot) -> DistributionComparison | None:
    """None unless the model is small and its data discrete."""
    topology, data = snapshot.observer.likelihood_topology, snapshot.run_state.data
    if (
        topology is None
        or topology.visible.log2_states > MAX_BITS
        or data.is_lazy
        or data.has_missing_values
    ):
        return None
    if len(data) > MAX_ROWS or (data.rows % 1).any():
        return None
    rows, indices = np.unique(data.rows, axis=0, return_inverse=True)
    if estimate_log2_exact_work(topology, len(rows)) > MAX_WORK:
        return None
    probabilities = np.bincount(indices.ravel(), data.probabilities)
    order = np.argsort(-probabilities, kind="stable")
    method = EstimationMethod("exact", 1, None, 0, REFERENCE)
    logs = estimate_log_likelihood(topology, snapshot.state, rows[order], method, draws=1).per_row
    return DistributionComparison(
        rows[order], probabilities[order] / probabilities.sum(), np.exp(np.asarray(logs))
    )


def project_principal_components(
    rows: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Project both sets of rows onto the first set's two principal components."""
    mean = (rows := np.nan_to_num(rows.astype(np.float32))).mean(axis=0)
    axes = np.random.default_rng(0).normal(size=(rows.shape[1], 2))
    for _ in range(12):  # orthogonal iteration, whose signs are stable between frames
        axes, triangle = np.linalg.qr((rows - mean).T @ ((rows - mean) @ axes))
        axes = np.pad(axes * np.sign(np.diag(triangle)), [(0, 0), (0, 2 - axes.shape[1])])
    return (rows - mean) @ axes, (others - mean) @ axes
