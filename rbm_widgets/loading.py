"""`rw.load`."""

from __future__ import annotations

from typing import Any

from .models.loading import load_model
from .models.runs import restore_run
from .serialization import FilePath


def load(
    path: FilePath,
    x: Any = None,
    y: Any = None,
    validation: Any = None,
    sample_weight: Any = None,
    *,
    device: str = "auto",
) -> Any:
    """Load the model in a file or, given the data, a trainer for it.

    Parameters
    ----------
    path : str or path
        A file from `model.save` or `trainer.save`.
    x, y, validation, sample_weight : optional
        As for `fit`. With its original data, a saved run continues bit for bit. Other data
        counts as a change of `data`.
    device : str, default="auto"
        As for `RBM`.

    Returns
    -------
    Model, or a paused Trainer if `x` is given

    Raises
    ------
    ValueError
        If the file is damaged, is not from rbm_widgets, or has a newer format.
    """
    model, record = load_model(path, device)
    if x is None:
        return model
    from .widgets import Trainer

    if record is None:
        return Trainer(model, x, y, validation, sample_weight)
    run = restore_run(model, record, x, y, validation, sample_weight)
    return Trainer.from_run(model, run, validation, record.view)
