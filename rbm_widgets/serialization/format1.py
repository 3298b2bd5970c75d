"""Every key and name that format 1 stores. These strings never change.

Names in memory are free to change: the tables below map between the two.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from ..data import DataFormat, Encoding, Targets
from ..data.transforms import AffineTransform, OneHotTransform, Transform
from ..learning import Defaults
from ..learning.objectives.contrastive import OFFSET
from ..learning.optimizers.base import AGE
from ..learning.optimizers.first_order import AdaGrad, Adam, Sgd
from ..networks.connections.dense import COUPLING_MASK
from ..sampling.samplers.pt import LADDER, SWAP_RATES
from ..settings import Settings
from ..state import ArraySpec, Axes, ParameterSpec, Spec, State, add_prefix, roles, select_prefix
from ..training import RunState
from ..training.history import Event, History
from ..training.run_state import Command
from ..training.step_schedule import StepSchedule
from ..training.validation import EarlyStoppingState, ScheduledValidation
from ..units import Block, Categorical, Layer, Unit
from .container import MissingUnitError
from .records import ModelRecord, RunRecord, RunView

type Json = dict[str, Any]
type HostArrays = dict[str, np.ndarray]

DEFAULTS_REVISION = 1
#: The role of each stored prefix.
ROLES: dict[str, Any] = {
    "base": roles.BASE,
    "count": roles.COUNT,
    "noise": roles.NOISE,
    "fixed": roles.FIXED,
    "chains": roles.CHAINS,
    "iterate": roles.ITERATE,
    "offset": OFFSET,
    "allowed": COUPLING_MASK,
    "ladder": LADDER,
    "age": AGE,
    "sgd_velocity": Sgd.momentum_role,
    "adagrad_velocity": AdaGrad.momentum_role,
    "adagrad_squares": AdaGrad.squares_role,
    "adam_mean": Adam.momentum_role,
    "adam_squares": Adam.squares_role,
}
#: The arrays whose subject is not a layer, a parameter or an optimizer, whose names are public.
ARRAY_NAMES = {
    "noise/key": roles.NOISE_KEY,
    "count/steps": roles.STEP_COUNT,
    "count/rows": roles.ROW_COUNT,
    "count/stage": roles.STAGE_NUMBER,
    "count/stage_start": roles.STAGE_START,
    "base/row": roles.TYPICAL_ROW,
    "fixed/mean": roles.INPUT_MEAN,
    "fixed/baseline": roles.RATING_BASELINE,
    **dict(zip(("fixed/starts", "fixed/items", "fixed/ratings"), roles.RATING_LOG, strict=True)),
    "ladder/swap_rates": SWAP_RATES.name,
}
#: The field of an architecture for each stored option.
OPTIONS = {
    "spare": "hidden_prototype",
    "generative_weight": "generative_weight",
    "shortcuts": "has_shortcuts",
    "posterior": "posterior_layers",
    "user_list": "user_ids",
    "column_names": "column_names",
}
#: The attributes of the built-in unit types. A custom unit stores all of its own.
UNIT_ATTRIBUTES = "parameters", "depth", "categories"
#: For each stored object: its type, and the field for each of its keys.
_SCHEDULE = (
    StepSchedule,
    {"start": "start_step", "schedule_start": "decay_start_step", "end": "end_step"},
)
_NEXT_VALIDATION = ScheduledValidation, {"step": "step", "annealing_steps": "annealing_steps"}
_EVENT = Event, {"step": "step", "name": "name", "old": "old", "new": "new", "label": "label"}
_COMMAND = Command, {"step": "step", "method": "method", "arguments": "arguments"}
_VIEW = RunView, {"image_shape": "image_shape", "opening": "preamble"}
_EARLY_STOPPING = (
    EarlyStoppingState,
    {
        "state": "state",
        "step": "step",
        "checks_without_gain": "stale_count",
        "score": "score",
        "first_score": "first_score",
        "to_beat": "threshold",
    },
)
_PACKAGE = f"{__name__.partition('.')[0]}."


class Overrides(NamedTuple):
    """What a later format says in place of the values that format 1 implies."""

    #: By stored array name, and by layer name.
    specs: Mapping[str, Spec]
    connections: Mapping[str, str]
    defaults_revision: int


def encode_file(model: ModelRecord, run: RunRecord | None) -> tuple[Json, HostArrays]:
    targets, (state, arrays) = model.targets, _encode_state(model.state)
    description = {
        "kind": model.model_name,
        "seed": model.seed,
        "entropy": model.entropy,
        "calls": model.call_count,
        "init_scale": model.init_scale,
        "first_hidden_layers": list(map(_encode_layer, model.hidden)),
        "encoding": _encode_encoding(model.encoding),
        "targets": targets
        and {"encoding": _encode_encoding(targets.encoding), "flat": targets.is_flat},
        "options": {
            key: _encode_option(model.options[name])
            for key, name in OPTIONS.items()
            if name in model.options
        },
        "state": state,
        "history": list(map(list, model.history.tables)),
    }
    arrays |= _encode_history("history", model.history)
    if run is None:
        return {"model": description}, arrays
    run_description, run_arrays = _encode_run(run)
    return {"model": description, "run": run_description}, arrays | run_arrays


def decode_file(
    description: Json, arrays: HostArrays, overrides: Overrides
) -> tuple[ModelRecord, RunRecord | None]:
    stored, run = description["model"], description.get("run")
    targets = stored["targets"]
    model = ModelRecord(
        model_name=stored["kind"],
        seed=stored["seed"],
        entropy=int(stored["entropy"]),
        call_count=int(stored["calls"]),
        init_scale=stored["init_scale"],
        hidden=_decode_layers(stored["first_hidden_layers"], overrides),
        encoding=_decode_encoding(stored["encoding"]),
        targets=Targets(_decode_encoding(targets["encoding"]), bool(targets["flat"]))
        if targets
        else None,
        options={
            OPTIONS[key]: _decode_layers(x["layers"], overrides) if isinstance(x, dict) else x
            for key, x in stored["options"].items()
        },
        state=_decode_state(stored["state"], arrays, overrides),
        history=_decode_history(stored["history"], select_prefix("history", arrays)),
    )
    if model.encoding.layer.size < model.state.layers[0].size:
        raise ValueError("its encoding does not fit its visible layer")
    return model, None if run is None else _decode_run(run, arrays, overrides)


def get_stored_name(spec: Spec) -> str:
    if isinstance(spec, ParameterSpec):
        return spec.name
    role = roles.BASE if spec.role == roles.STAGE_BASE else spec.role
    prefix = next((key for key, known in ROLES.items() if known == role), role.prefix)
    return next(
        (key for key, name in ARRAY_NAMES.items() if name == spec.name), f"{prefix}/{spec.subject}"
    )


def infer_spec(name: str, axes: Axes, layers: Sequence[Layer]) -> Spec | None:
    """The specification that a stored name implies, or None if its prefix is unknown."""
    prefix, separator, subject = name.partition("/")
    if not separator:
        unit_specs = {n: spec for layer in layers for n, spec in layer.parameter_specs.items()}
        kind = "weight" if len(axes) == 2 else "bias" if name.endswith("_bias") else "unit"
        return unit_specs.get(name) or ParameterSpec(name, axes, kind)  # type: ignore[arg-type]
    role = roles.STAGE_BASE if name.startswith("base/hidden") else ROLES.get(prefix)
    subject = ARRAY_NAMES[name].partition("/")[2] if name in ARRAY_NAMES else subject
    return ArraySpec(role, subject, axes) if role else None


def _encode_run(run: RunRecord) -> tuple[Json, HostArrays]:
    run_state, best = run.run_state, run.run_state.early_stopping
    best_state, best_arrays = _encode_state(best.state) if best.state else (None, {})
    commands = (_convert_arguments(x, Unit, _encode_unit) for x in run_state.commands)
    description = {
        "step": run_state.step,
        "epoch": run_state.epoch,
        # The settings' names are public. A reader refuses one that it does not know.
        "settings": asdict(run_state.requested),
        "data": dict(run.data_checksums),
        "span": _encode_fields(_SCHEDULE, run_state.schedule),
        "rate": run_state.base_rate,
        "best": _encode_fields(_EARLY_STOPPING, best) | {"state": best_state},
        "next_check": _encode_fields(_NEXT_VALIDATION, run_state.next_validation),
        "events": [_encode_fields(_EVENT, event) for event in run_state.events],
        "deeds": [_encode_fields(_COMMAND, command) for command in commands],
        "history": list(map(list, run.history.tables)),
        "view": _encode_fields(_VIEW, run.view),
    }
    return description, _encode_history("run_history", run.history) | add_prefix(
        "best", best_arrays
    )


def _decode_run(run: Json, arrays: HostArrays, overrides: Overrides) -> RunRecord:
    best = run["best"]["state"] and _decode_state(
        run["best"]["state"], select_prefix("best", arrays), overrides
    )
    commands = (_decode_fields(_COMMAND, command) for command in run["deeds"])
    run_state = RunState(
        requested=Settings().with_changes(run["settings"]),
        data=None,  # type: ignore[arg-type]
        defaults=Defaults.revisions[overrides.defaults_revision](),
        step=int(run["step"]),
        epoch=float(run["epoch"]),
        schedule=_decode_fields(_SCHEDULE, run["span"]),
        base_rate=float(run["rate"]),
        early_stopping=_decode_fields(_EARLY_STOPPING, run["best"] | {"state": best}),
        next_validation=_decode_fields(_NEXT_VALIDATION, run["next_check"]),
        events=tuple(_decode_fields(_EVENT, event) for event in run["events"]),
        commands=tuple(_convert_arguments(command, dict, _decode_unit) for command in commands),
    )
    history = _decode_history(run["history"], select_prefix("run_history", arrays))
    checksums = {key: run["data"][key] for key in ("x", "y", "validation", "sample_weight")}
    return RunRecord(run_state, history, checksums, _decode_fields(_VIEW, run["view"]))


def _encode_fields(schema: tuple[type, dict[str, str]], value: Any) -> Json:
    return {key: getattr(value, name) for key, name in schema[1].items()}


def _decode_fields(schema: tuple[type, dict[str, str]], stored: Json) -> Any:
    return schema[0](**{name: stored[key] for key, name in schema[1].items()})


def _convert_arguments(command: Command, kind: type, convert: Any) -> Command:
    items = command.arguments.items()
    return command._replace(
        arguments={n: convert(x) if isinstance(x, kind) else x for n, x in items}
    )


def _encode_state(state: State) -> tuple[Json, HostArrays]:
    """The order of the arrays is part of a state, and safetensors does not keep it."""
    specs = {get_stored_name(spec): spec for spec in state.specs.values()}
    entries = [[name, list(spec.axes)] for name, spec in specs.items()]
    description = {"layers": list(map(_encode_layer, state.layers)), "arrays": entries}
    return description, {name: state[spec.name] for name, spec in specs.items()}


def _decode_state(description: Json, arrays: HostArrays, overrides: Overrides) -> State:
    state = State(_decode_layers(description["layers"], overrides))
    sizes = {layer.name: layer.size for layer in state.layers}
    for name, axes in description["arrays"]:
        shape = arrays[name].shape
        lengths = [sizes[axis] if isinstance(axis, str) else axis for axis in axes]
        if axes and any(
            expected not in (None, n) for expected, n in zip(lengths, shape, strict=True)
        ):
            raise ValueError(f"{name} has shape {shape}, which does not fit its layers")
        if (
            spec := overrides.specs.get(name) or infer_spec(name, tuple(axes), state.layers)
        ) is None:
            raise ValueError(f"the role of {name} is unknown")
        state = state.with_array(spec, arrays[name])
    return state


def _encode_history(prefix: str, history: History) -> HostArrays:
    return add_prefix(prefix, {str(n): rows for n, rows in enumerate(history.tables.values())})


def _decode_history(names: list[list[str]], arrays: HostArrays) -> History:
    return History({tuple(x): arrays[str(n)].reshape(-1, 1 + len(x)) for n, x in enumerate(names)})


def _encode_unit(unit: Unit) -> Json:
    is_custom = not type(unit).__module__.startswith(_PACKAGE)
    attributes = {n: x for n, x in vars(unit).items() if is_custom or n in UNIT_ATTRIBUTES}
    return {"unit": type(unit).__name__, "custom": is_custom, "attributes": attributes}


def _decode_unit(description: Json) -> Unit:
    """Nothing is imported or run. Of several custom classes with one name, the last is used."""
    types = {
        (x.__name__, not x.__module__.startswith(_PACKAGE)): x for x in _iterate_subclasses(Unit)
    }
    if (unit_type := types.get((description["unit"], description["custom"]))) is None:
        raise MissingUnitError(
            f"This model has units of the type {description['unit']!r}. Define or import that "
            "subclass of rw.Unit, and then load it."
        )
    vars(unit := object.__new__(unit_type)).update(description["attributes"])
    return unit


def _iterate_subclasses(parent: Any) -> Iterator[Any]:
    for child in parent.__subclasses__():
        yield from (child, *_iterate_subclasses(child))


def _encode_layer(layer: Layer) -> Json:
    blocks = [_encode_unit(unit) | {"size": size} for unit, size in layer.blocks]
    return {"name": layer.name, "coupled": layer.is_coupled, "blocks": blocks}


def _decode_layers(descriptions: list[Json], overrides: Overrides) -> tuple[Layer, ...]:
    """A layer's name is its role, perhaps with a number."""
    layers = []
    for stored in descriptions:
        name = stored["name"]
        blocks = (Block(_decode_unit(x), int(x["size"])) for x in stored["blocks"])
        connection = overrides.connections.get(name, "dense")
        layers.append(
            Layer(name, tuple(blocks), name.partition("_")[0], bool(stored["coupled"]), connection)
        )
    return tuple(layers)


def _encode_option(value: Any) -> Any:
    has_layers = isinstance(value, tuple) and value and isinstance(value[0], Layer)
    return {"layers": list(map(_encode_layer, value))} if has_layers else value


def _encode_encoding(encoding: Encoding) -> Json:
    def encode_transform(transform: Transform) -> Json:
        stored = _encode_unit(transform.unit) | {
            "columns": [transform.span.start, transform.span.stop]
        }
        if isinstance(transform, AffineTransform):
            stored |= {
                "shift": transform.shift,
                "scale": transform.scale,
                "pixels": transform.is_image,
            }
        return stored

    data_format = encoding.data_format
    return {
        "row_shape": list(data_format.row_shape),
        "names": data_format.columns and list(data_format.columns),
        "polars": data_format.library == "polars",
        "blocks": list(map(encode_transform, encoding.transforms)),
    }


def _decode_encoding(description: Json) -> Encoding:
    def decode_transform(block: Json) -> Transform:
        unit, span = _decode_unit(block), slice(*map(int, block["columns"]))
        if isinstance(unit, Categorical):
            return OneHotTransform(unit, span)
        return AffineTransform(unit, span, block["shift"], block["scale"], bool(block["pixels"]))

    names, library = description["names"], "polars" if description["polars"] else None
    data_format = DataFormat(
        tuple(description["row_shape"]), names and tuple(names), library=library
    )
    return Encoding(tuple(map(decode_transform, description["blocks"])), data_format)
