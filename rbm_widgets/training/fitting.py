"""A run in the calling thread, with a progress bar."""

from __future__ import annotations

from ..progress import progress_bar
from .run import Run

#: The scores that the bar can show.
SCORE_FORMATS = {"log_likelihood": "log-likelihood {:.2f}", "checked_error": "error {:.4g}"}


def fit_with_progress(run: Run, *, show: bool) -> None:
    """Train to the end, close the run, and raise any error that stopped it."""
    session = run.session
    title = f"Training on {session.run_state.data.describe()}"
    end_step = session.run_state.schedule.end_step

    def update_bar() -> None:
        schedule, stage = session.run_state.schedule, session.settings.stage
        notes = [] if stage is None else [f"stage {stage}"]
        for name, template in SCORE_FORMATS.items():
            steps, scores = session.history.get_curves([name])
            if len(steps) and steps[-1] > schedule.start_step:
                notes.append(template.format(scores[-1, 0]))
        bar.total = schedule.end_step
        bar.update(run.step - bar.done, ", ".join(notes))

    try:
        with progress_bar(title, end_step, show=show, immediately=True) as bar:
            run.train_steps(report=update_bar if show else lambda: None)
            if run.message and run.error is None:
                bar.update(0, run.message)
    finally:
        run.close()
    if run.error is not None:
        raise run.error
