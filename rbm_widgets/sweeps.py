"""`rw.sweep`: train a model under many settings, and rank the results."""

from __future__ import annotations

import copy
import itertools
import math
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from .data import as_pair, resolve_path
from .models import Model
from .parallel import get_worker_device, run_tasks
from .progress import progress_bar
from .settings import Settings

MAX_TRIALS, MAX_HELD_OUT = 100_000, 5_000
#: Keys of a grid that are not settings.
MODEL_KEYS = "model", "n_hidden", "seed"


class SweepData(NamedTuple):
    x: Any
    y: Any
    validation: Any
    sample_weight: Any
    #: The indices of the rows that are held out in place of `validation`.
    held_out: np.ndarray | None = None


def sweep(
    model: Model,
    x: Any,
    grid: Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]],
    executor: Any = None,
    *,
    y: Any = None,
    validation: Any = None,
    sample_weight: Any = None,
    progress: bool = True,
    **settings: Any,
) -> Any:
    """Train a copy of the model for each point of a grid.

    Parameters
    ----------
    model : Model
    x : array, table or path of shape (n_rows, ...)
    grid : dict of lists, or list of dicts
        The values of each name, to try in every combination; or one dict for each trial. A name is
        a setting, `seed`, `n_hidden` (a list for a deep model), or `model`.
    executor : concurrent.futures.Executor or Dask client, optional
        Without one, the trials run sequentially.
    y, validation, sample_weight, **settings
        As for `fit`, in every trial. Without `validation`, all hold out the same tenth of the rows.

    Returns
    -------
    DataFrame
        A row for each trial, best first: its point of the grid, `score` (the model's, on the
        validation rows), `seconds`, `error` and `model`. An interrupt keeps the finished trials.
    """
    import pandas as pd

    points = _expand_grid(grid)
    for name in {*settings, *(name for point in points for name in point)} - {*MODEL_KEYS}:
        Settings().with_changes({name: getattr(Settings, name, None)})  # validates the name
    if not all(isinstance(point.get("model", model), Model) for point in points):
        raise TypeError("sweep takes a model first, such as rw.RBM(128), and then the data.")
    shared = SweepData(x := resolve_path(x), y, validation, sample_weight)
    trials = [(copy.copy(point.get("model", model)), settings | point) for point in points]
    if validation is None:
        shared = shared._replace(
            held_out=_choose_held_out(
                len(model.architecture.read_data(x)), model.architecture.entropy
            )
        )
    empty_result = {"score": math.nan, "seconds": math.nan, "error": "interrupted", "model": None}
    rows = [point | empty_result for point in points]
    with (
        progress_bar("Trials", len(trials), show=progress, immediately=True, unit="trials") as bar,
        closing(run_tasks(executor, _run_trial, shared, trials)) as outcomes,
    ):
        try:
            for index, outcome in outcomes:
                is_error = isinstance(outcome, Exception)
                rows[index] |= (
                    {"error": f"{type(outcome).__name__}: {outcome}"} if is_error else outcome
                )
                bar.update()
        except KeyboardInterrupt:
            for run in (run for each, _ in trials for run in list(each.store.listeners)):
                run.pause()
    return pd.DataFrame(rows).sort_values(
        "score", ascending=False, kind="stable", ignore_index=True
    )


def _expand_grid(grid: Any) -> list[dict[str, Any]]:
    if isinstance(grid, Mapping):
        for name, values in grid.items():
            if isinstance(values, str) or not isinstance(values, Iterable):
                raise TypeError(f"The grid needs a list of values for {name}, not {values!r}.")
        names = list(grid)
        grid = (dict(zip(names, x, strict=True)) for x in itertools.product(*grid.values()))
    points = list(itertools.islice(grid, MAX_TRIALS + 1))
    if not 0 < len(points) <= MAX_TRIALS or not all(isinstance(x, Mapping) for x in points):
        raise ValueError(
            f"The grid must be a dict of lists, or a list of dicts, of 1 to {MAX_TRIALS:,} trials."
        )
    return list(map(dict, points))


def _choose_held_out(row_count: int, seed: int) -> np.ndarray:
    if row_count < 2:
        raise ValueError("There are too few rows to hold some out. Give `validation`.")
    count = np.clip(row_count // 10, 1, MAX_HELD_OUT)
    return np.sort(np.random.default_rng(seed).permutation(row_count)[:count])


def _run_trial(shared: SweepData, trial: tuple[Model, dict[str, Any]]) -> dict[str, Any]:
    (model, point), (x, y, validation, weights, held) = trial, shared
    start_time, settings = time.perf_counter(), {n: point[n] for n in point if n not in MODEL_KEYS}
    _reconfigure_model(model, point.get("n_hidden"), point.get("seed"))
    model.device = get_worker_device(device := model.store.device)
    if held is not None:
        # The encoding needs the categories and the ranges of all rows.
        model.architecture, x = model.architecture.fit_encoding(x, y, model.store)
        rest = np.delete(np.arange(len(x)), held)
        validation = x.select_rows(held), _select_rows(y, held, len(x))
        x, y, weights = (
            x.select_rows(rest),
            _select_rows(y, rest, len(x)),
            _select_rows(weights, rest, len(x)),
        )
    model.fit(x, y, validation, weights, progress=False, **settings)
    score, model.device = model.score(*as_pair(validation)), device
    if held is not None and model.task == "recommend":  # it predicts from its log
        model.fit(validation[0], steps=0, progress=False)
    return {
        "score": score,
        "seconds": time.perf_counter() - start_time,
        "error": "",
        "model": model,
    }


def _reconfigure_model(model: Model, n_hidden: Any, seed: int | None) -> None:
    """Replace these arguments of the model's constructor, where they are not None."""
    if n_hidden is None and seed is None:
        return
    if not model.store.is_empty:
        raise ValueError("n_hidden and seed can only be varied in a model that is untrained.")
    if seed is not None:
        model.architecture = model.architecture.with_initialization(seed, model.init_scale)
    if n_hidden is not None:
        model.architecture = model.architecture.resize_hidden(n_hidden)
    model.constructor_arguments = None


def _select_rows(column: Any, indices: np.ndarray, row_count: int) -> Any:
    from sklearn.utils import _safe_indexing

    if column is not None and len(column := resolve_path(column)) != row_count:
        raise ValueError(f"y and sample_weight need {row_count:,} rows, not {len(column):,}.")
    return None if column is None else _safe_indexing(column, indices)
