"""Divide rows into clusters, by Ward's (1963) agglomeration."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

#: The rows that are clustered, and the bounds on the number of clusters.
CLUSTERED_ROWS, MIN_CLUSTERS, MAX_CLUSTERS = 1_000, 8, 32
#: The mean of fewer rows than this would disclose them, so it is not kept.
MIN_CLUSTER_ROWS = 3
#: Clusters are distinct if merging two adds this many times the variance of the previous merge.
MIN_GAP = 1.6


class Clusters(NamedTuple):
    means: np.ndarray
    shares: np.ndarray
    #: The mean variance of a column within a cluster.
    variance: float

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> Clusters:
        """`rows` are complete and in a random order. The first are clustered, and all counted."""
        means = _find_cluster_means(clustered := rows[:CLUSTERED_ROWS])
        labels = label_nearest(rows, means)
        shares = np.bincount(labels, minlength=len(means)) / len(rows)
        variance = np.square(clustered - means[labels[: len(clustered)]]).mean()
        return cls(means, shares.astype(np.float32), float(variance))


class Dendrogram(NamedTuple):
    #: SciPy's linkage matrix.
    merges: np.ndarray

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> Dendrogram:
        """`rows` are complete, and at least two."""
        from scipy.cluster.hierarchy import ward

        centered = (rows - rows.mean(axis=0)).astype(np.float32)
        products = centered @ centered.T
        squares = np.diag(products) + np.diag(products)[:, None] - 2 * products
        return cls(ward(np.sqrt(np.maximum(squares[~np.tri(len(rows), dtype=bool)], 0))))

    def count_distinct_clusters(self) -> int:
        """The finest division that a gap sets apart from the next one, or 1 if there is no gap."""
        costs = self.merges[::-1, 2][: min(MAX_CLUSTERS, len(self.merges) // 2)] ** 2
        has_gap = costs[:-1] > MIN_GAP * costs[1:] + 1e-5 * self.merges[-1, 2] ** 2
        return 2 + int(np.flatnonzero(has_gap).max(initial=-1))

    def label_rows(self, cluster_count: int) -> np.ndarray:
        """Each row's cluster, numbered from the largest."""
        from scipy.cluster.hierarchy import fcluster

        labels = fcluster(self.merges, cluster_count, "maxclust") - 1
        return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def compute_cluster_means(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    membership = labels == np.arange(labels.max() + 1)[:, None]
    return membership.astype(np.float32) @ rows / np.maximum(membership.sum(axis=1), 1)[:, None]


def _find_cluster_means(rows: np.ndarray) -> np.ndarray:
    """Means that cover every distinct cluster, each with one row's weight on the overall mean."""
    overall = rows.mean(axis=0, keepdims=True)
    if len(rows) < 2 * MIN_CLUSTER_ROWS:
        return overall
    dendrogram = Dendrogram.from_rows(rows)
    labels = dendrogram.label_rows(max(dendrogram.count_distinct_clusters(), MIN_CLUSTERS))
    counts = np.bincount(labels)[:, None]
    means = (counts * compute_cluster_means(rows, labels) + overall) / (counts + 1)
    means = means[counts[:, 0] >= MIN_CLUSTER_ROWS]
    return means.astype(np.float32) if len(means) else overall


def fill_with_means(rows: np.ndarray) -> np.ndarray:
    """Float32 rows in which each missing value is its column's mean."""
    is_missing = np.isnan(rows := rows.astype(np.float32))
    totals, counts = np.where(is_missing, 0, rows).sum(axis=0), (~is_missing).sum(axis=0)
    return np.where(is_missing, (totals / np.maximum(counts, 1)).astype(np.float32), rows)


def label_nearest(rows: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The index of the nearest mean to each row."""
    return (rows @ means.T - (means * means).sum(axis=1) / 2).argmax(axis=1)


def compute_principal_axes(rows: np.ndarray, max_count: int) -> np.ndarray:
    """Unit vectors as rows, by decreasing variance. The largest entry of each is positive."""
    centered = rows - rows.mean(axis=0)
    is_wide = rows.shape[1] > len(rows)
    variances, vectors = np.linalg.eigh(centered @ centered.T if is_wide else centered.T @ centered)
    vectors = vectors[:, variances > 1e-5 * variances[-1]][:, ::-1][:, :max_count].T
    axes = vectors @ centered if is_wide else vectors
    largest = np.take_along_axis(axes, abs(axes).argmax(axis=1)[:, None], axis=1)
    return axes * np.sign(largest) / np.linalg.norm(axes, axis=1, keepdims=True)
