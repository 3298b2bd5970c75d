"""The model's samples beside its training data."""

from ...evaluation import FitReport
from ...evaluation.diagnosis import compare_samples
from ...evaluation.inference import observe_rows
from ...learning.objectives import ContrastiveObjective
from ..fit_pictures import render_report
from ..pictures import Picture
from .base import Panel, PanelContext

#: Fewer than those of `diagnose_fit`, so that it follows a run.
ROW_COUNT, SAMPLE_COUNT, MAX_LAG = 4_000, 400, 200


class FitPanel(Panel):
    """The pictures of `diagnose_fit`, for the layers that have been trained so far."""

    _interval = 2.0

    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, [])

    @property
    def report(self) -> FitReport:
        """The report for the current step."""
        self.refresh()
        return self._report

    def _render_pictures(self) -> dict[str, Picture]:
        snapshot, objective = self._snapshot_shown, self._snapshot_shown.objective
        model = snapshot.model.take_snapshot()
        is_staged = isinstance(objective, ContrastiveObjective)
        topology = objective.topology if is_staged else model.topology  # type: ignore[attr-defined]
        rows = snapshot.run_state.data.draw_rows(
            min(max(len(snapshot.run_state.data), 2), ROW_COUNT), 0
        ).rows
        rows = observe_rows(topology.visible, rows, 0)
        self._report = compare_samples(
            topology, model.state, model.backend, rows, SAMPLE_COUNT, MAX_LAG, 0
        )
        return render_report(self._report)
