"""The clusters of a run's data, which its model keeps for annealing and for reviews."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from ..data import Examples
from ..data.clusters import CLUSTERED_ROWS, Clusters, fill_with_means
from ..networks import get_conditioning
from ..units import Layer

#: The rows from which the clusters' shares are counted, unless they must be read from storage.
COUNTED_ROWS = 5_000
_CACHE: WeakKeyDictionary[Examples, Clusters] = WeakKeyDictionary()


def get_clusters(data: Examples, visible: Layer) -> Clusters:
    """They are found once for each set of examples."""
    if data not in _CACHE:
        sampled = data.sample_rows(CLUSTERED_ROWS if data.is_lazy else COUNTED_ROWS, 0)
        rows = fill_with_means(sampled.rows)
        _CACHE[data] = Clusters.from_rows(
            get_conditioning(visible.given(rows)).normalize_visible(rows)
        )
    return _CACHE[data]
