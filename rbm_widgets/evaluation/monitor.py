"""Measure a model on its device, so that only scores and small images are transferred."""

from __future__ import annotations

import math

import numpy as np

from ..backend import Arrays, Backend
from ..data import Examples
from ..state import select_prefix
from ..units import Layer
from .inference import observe_rows
from .observers import Observer, Probe

#: The rows of each set that a frame can use.
PROBE_ROWS = 300


def create_probe_arrays(
    data: Examples, visible: Layer, count: int, seed: int
) -> dict[str, np.ndarray]:
    """A fixed sample of rows, both unchanged and as one fixed draw of states."""
    labelled = data if len(data.labelled) in (0, len(data)) else data[data.labelled]
    sampled = labelled.sample_rows(count, seed)
    states = observe_rows(visible, sampled.rows[:, : visible.size], seed)
    return {**sampled.arrays, "rows": sampled.rows.astype(np.float32), "states": states}


def get_probe(role: str, arrays: Arrays, data: Examples) -> Probe:
    selected = select_prefix(role, arrays)
    return Probe(
        selected["rows"], selected["states"], selected.get("targets"), data.has_missing_values
    )


class Monitor:
    """Measures fixed probe rows. It modifies neither the training arrays nor their noise."""

    def __init__(self, data: Examples, visible: Layer, backend: Backend, seed: int) -> None:
        sets = {"train": data, "validation": data.validation}
        self._backend, self._sets = backend, {n: x for n, x in sets.items() if x is not None}
        self._probes = {
            f"{name}/{part}": backend.upload_array(values)
            for name, examples in self._sets.items()
            for part, values in create_probe_arrays(examples, visible, PROBE_ROWS, seed).items()
        }

    def attach_observer(self, observer: Observer, arrays: Arrays) -> None:
        """Measure these device arrays from now on."""

        def measure_probes(arrays: Arrays) -> Arrays:
            probes = {
                name: get_probe(name, arrays, examples) for name, examples in self._sets.items()
            }
            scores, pictures = observer.measure_frame(arrays, probes)
            self._measured = list(scores)
            means = [rows.mean(axis=0, dtype=np.float32, keepdims=True) for rows in scores.values()]
            return {**pictures, "scores": np.concatenate(means)}

        self.observer, self._measure = (
            observer,
            self._backend.record_function(measure_probes, {**arrays, **self._probes}),
        )

    def measure_frame(self, *, pictures: bool) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        """The scores, with NaN for those that it cannot measure, and the pictures if requested."""
        results, read = dict(self._measure()), self._backend.read_array
        measured = zip(self._measured, read(results.pop("scores")).tolist(), strict=True)
        scores = dict.fromkeys(self.observer.scores, math.nan) | dict(measured)
        return scores, {name: read(x) for name, x in results.items()} if pictures else {}
