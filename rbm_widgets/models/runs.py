"""Resume, fork and save a live run. None of it needs a widget."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..data import Examples
from ..data.ratings import Ratings
from ..serialization import FilePath, RunRecord, RunView, write_file
from ..training import Checkpoint, Run, TrainingSession
from .base import Model

#: The rows of each array that its checksum covers.
CHECKSUM_ROWS = 1000


def resume_run(model: Model, checkpoint: Checkpoint) -> Run:
    """A paused run that continues from a checkpoint, for a model that has no other run."""
    session = TrainingSession(model.store, model.architecture, checkpoint.run_state, is_live=True)
    session.restore_checkpoint(checkpoint)
    (run := Run(session)).reset_status()
    return run


def fork_run(model: Model, run: Run, changes: Mapping[str, Any]) -> tuple[Model, Run]:
    """Copies of a model and its run, with these settings changed. They share the run's past."""
    run.require_open()
    with run.store.lock:
        checkpoint, path = run.create_checkpoint(), run.checkpointer.tree.path
    fork = resume_run(model := model.copy_with_state(checkpoint.state), checkpoint)
    fork.checkpointer.tree.path = path
    with fork.change_session() as session:
        session.change_settings(changes)
    return model, fork


def save_run(model: Model, run: Run, path: FilePath, view: RunView | None = None) -> None:
    run.store.require_no_edit("save a run")
    run_state = (checkpoint := run.create_checkpoint()).run_state
    record = RunRecord(
        run_state, checkpoint.history, compute_checksums(run_state.data), view or RunView()
    )
    write_file(path, model.create_record(checkpoint.state, checkpoint.model_history), record)


def restore_run(
    model: Model,
    record: RunRecord,
    x: Any,
    y: Any = None,
    validation: Any = None,
    sample_weight: Any = None,
) -> Run:
    """The run of a file, for the model that has just been loaded from it.

    Data other than the run's own counts as a change of data.
    """
    for name, value in ("y", y), ("validation", validation), ("sample_weight", sample_weight):
        if value is None and record.data_checksums[name] is not None:
            raise ValueError(
                f"This run was trained with {name}. Give that too, or load the model alone."
            )
    data = model.take_in(x, y, validation, sample_weight, record.run_state.requested, hold_out=True)
    run_state = replace(record.run_state, data=data)
    run = resume_run(
        model, Checkpoint(model.store.read_state(), run_state, record.history, model.store.history)
    )
    if compute_checksums(data) != record.data_checksums:
        with run.change_session(is_undoable=False) as session:
            session.change_data(data)
    return run


def compute_checksums(data: Examples) -> dict[str, int | None]:
    """For each argument that the data came from, a checksum of some of its rows, or None."""

    def compute_checksum(rows: Any) -> int | None:
        if rows is None:
            return None
        sampled = rows[np.linspace(0, len(rows) - 1, min(len(rows), CHECKSUM_ROWS)).astype(int)]
        return zlib.crc32(np.nan_to_num(sampled.astype("<f4"), nan=-7).tobytes(), len(rows))

    def get_values(examples: Examples) -> Any:
        return examples.log.data if isinstance(examples, Ratings) else examples.rows

    validation = (
        None if data.is_held_out or data.validation is None else get_values(data.validation)
    )
    parts = {
        "x": get_values(data),
        "y": data.targets,
        "validation": validation,
        "sample_weight": data.probabilities,
    }
    return {name: compute_checksum(rows) for name, rows in parts.items()}
