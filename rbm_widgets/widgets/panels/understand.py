"""Pictures of how a model learns, and of what it has learned."""

import numpy as np

from ...insight import (
    DistributionComparison,
    Dream,
    compare_distributions,
    project_principal_components,
)
from ...learning.objectives import ContrastiveObjective
from ..colors import TOP
from ..pictures import Picture
from ..plots import render_graph, render_histogram, render_paired_bars, render_scatter
from ..rasters import to_levels
from .base import Panel, PanelContext

MAX_GRAPH_UNITS, MAX_ANGLES, MAX_BARS = 40, 48, 36


class UnderstandPanel(Panel):
    """Histograms, the angles between updates, and the data beside the model."""

    def __init__(self, context: PanelContext) -> None:
        self._dream, self._is_graphed = Dream(context.model.architecture.entropy), False
        super().__init__(context, [])

    @property
    def laws(self) -> DistributionComparison:
        """The data's distinct `rows`, and the `data` and the `model` probability of each."""
        if (laws := compare_distributions(self._context.take_snapshot())) is None:
            raise ValueError(
                "Exact distributions need complete, discrete data of at most 30 bits, and a model "
                "whose states can be enumerated quickly. Use log_likelihood."
            )
        return laws._replace(rows=self._context.model.encoding.decode_rows(laws.rows))

    @property
    def divergence(self) -> float:
        """The exact KL(data || model) of a small model, in nats."""
        return self.laws.divergence

    @property
    def update(self) -> dict[str, np.ndarray]:
        """What a step would now add to each parameter, before its rate has decayed."""
        return self._context.take_snapshot().update

    @property
    def cosines(self) -> np.ndarray:
        """The cosines between the updates of the first 500 hidden units, as a square matrix."""
        snapshot = self._context.take_snapshot()
        if (name := snapshot.weights_name) is None:
            raise ValueError("No weights are learning.")
        return snapshot.compute_cosines(name, 500)

    def _is_animated(self) -> bool:
        return self._is_graphed

    def _render_pictures(self) -> dict[str, Picture]:
        snapshot, pictures = self._snapshot_shown, {}
        objective, layers = snapshot.objective, snapshot.observer.layers
        if isinstance(objective, ContrastiveObjective):
            self._is_graphed = (
                max(x.size for x in layers) <= MAX_GRAPH_UNITS and not objective.topology.below
            )
            if self._is_graphed:
                self._dream.advance_chain(objective.topology, snapshot.state, 1)
                pictures["graph"] = render_graph(self._dream.network, self._dream.states)
            if (laws := compare_distributions(snapshot)) is not None:
                pictures["laws"] = render_paired_bars(
                    laws.data[:MAX_BARS], laws.model[:MAX_BARS]
                )._replace(note=f"KL {laws.divergence:.3f} nats")
            chains = objective.get_chains(snapshot.initialized_state)
            pictures["components"] = render_scatter(
                *project_principal_components(snapshot.examples.rows, chains)
            )
        if (name := snapshot.weights_name) is None:
            return pictures
        pictures["weights"] = _render_symmetric_histogram(
            "Weights", "They spread as it learns.", snapshot.state[name]
        )
        if not snapshot.learner.optimizer.requires_loss:
            caption = "One step. Far smaller than the weights."
            pictures["updates"] = _render_symmetric_histogram(
                "Updates", caption, snapshot.update[name]
            )
            pictures["angles"] = _render_angles(snapshot.compute_cosines(name, MAX_ANGLES))
        return pictures


def _render_symmetric_histogram(title: str, caption: str, values: np.ndarray) -> Picture:
    limit = float(np.quantile(abs(values.ravel()[:: values.size // 50_000 + 1]), 0.995)) or 1e-9
    return render_histogram(title, caption, values.ravel(), -limit, limit)


def _render_angles(cosines: np.ndarray) -> Picture:
    sizes = abs(cosines)
    others = sizes[~np.eye(len(sizes), dtype=bool)]
    pixels = np.minimum(to_levels(sizes, 0, 1), TOP)
    note = f"mean |cos| {others.mean():.2f}" if others.size else ""
    caption = "Strong color: two units learn the same."
    return Picture("Angles between updates", caption, pixels, "activity", note=note)
