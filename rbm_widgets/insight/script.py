"""The Python code that reproduces a run. Values are written by `repr`, so text stays text."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from .. import units
from ..models import Model
from ..settings import Settings
from ..training import RunState

NOTES = {
    "edit": "The parameters were edited by hand here, which this script cannot repeat.",
    "data": "The data was changed here. Assign the same to trainer.data.",
    "elsewhere": "The model was changed elsewhere here, which this script cannot repeat.",
}


def write_preamble(
    model: Model, is_new: bool, requested: Settings, given: Mapping[str, Any]
) -> list[str]:
    """The lines that create a trainer. `given` has its optional data by name."""
    names = [name for name, value in given.items() if value is not None]
    lines = ["import rbm_widgets as rw", "", f"# This needs the run's {', '.join(['x', *names])}."]
    is_dense = all(layer.connection == "dense" for layer in model.layers)
    if is_new and is_dense and model.constructor_arguments is not None:
        arguments = model.constructor_arguments | {"seed": model.architecture.entropy}
        if ... in arguments.values():
            lines.append("# It needs `base` too, the trained model that this one started from.")
        lines.append(f"model = rw.{type(model).__name__}({_format_keywords(arguments)})")
    else:
        lines.append("# It needs `model` too, as it was when the run began.")
    settings = {n: x for n, x in asdict(requested).items() if x != getattr(Settings, n)}
    arguments_text = ", ".join(
        filter(None, ["model, x", *(f"{n}={n}" for n in names), _format_keywords(settings)])
    )
    return [*lines, f"trainer = rw.Trainer({arguments_text})"]


def write_commands(run_state: RunState) -> Iterator[str]:
    step = 0
    for when, method, arguments in (*run_state.commands, (run_state.step, "", {})):
        if when > step:
            yield f"trainer.step({when - step})"
            step = when
        if method in NOTES:
            yield f"# {NOTES[method]}"
        elif method == "finish":
            yield "trainer.start().wait()  # it finishes here"
        elif method:
            owner = "trainer" if method in ("change", "next_stage") else "model"
            yield f"{owner}.{method}({_format_keywords(arguments)})"


def _format_keywords(arguments: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_format_source(value)}" for name, value in arguments.items())


def _format_source(value: Any) -> str:
    if value is ...:
        return "base"
    if isinstance(value, np.generic | np.ndarray):
        return _format_source(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return f"float({str(value)!r})"
    if isinstance(value, units.Unit | type):
        text = value.__name__ if isinstance(value, type) else repr(value)
        return f"rw.{text}" if text.partition("(")[0] in units.__all__ else text
    if isinstance(value, list):
        return f"[{', '.join(map(_format_source, value))}]"
    if isinstance(value, tuple):
        return f"({''.join(f'{_format_source(item)}, ' for item in value).removesuffix(' ')})"
    if isinstance(value, Mapping):
        items = (f"{_format_source(key)}: {_format_source(x)}" for key, x in value.items())
        return f"{{{', '.join(items)}}}"
    return repr(value)
