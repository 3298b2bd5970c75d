"""Format 2 is format 1 plus the key `extension`, which holds what format 1 cannot express.

With it, a new sampler, optimizer, connection or revision of the defaults is saved with no change
here.
"""

from __future__ import annotations

from typing import Any

from ..state import ArrayRole, ArraySpec, ParameterSpec, Spec
from .format1 import DEFAULTS_REVISION, Json, Overrides, get_stored_name, infer_spec
from .records import ModelRecord, RunRecord

_PARAMETER_KEYS = "name", "axes", "kind", "initial_value", "lower_bound"
_ROLE_KEYS = "prefix", "lifetime", "on_edit", "is_reset_on_growth", "is_in_snapshot", "is_constant"


def encode_extension(model: ModelRecord, run: RunRecord | None) -> Json:
    """Empty if format 1 expresses everything."""
    specs = {
        name: _encode_spec(spec)
        for state in filter(None, (model.state, run and run.run_state.early_stopping.state))
        for spec in state.specs.values()
        if spec != infer_spec(name := get_stored_name(spec), spec.axes, state.layers)
    }
    connections = {x.name: x.connection for x in model.state.layers if x.connection != "dense"}
    revision = run.run_state.defaults.revision if run else DEFAULTS_REVISION
    if not specs and not connections and revision == DEFAULTS_REVISION:
        return {}
    return {"extension": {"specs": specs, "connections": connections, "defaults": revision}}


def decode_extension(description: Json) -> Overrides:
    if (extension := description.get("extension")) is None:
        return Overrides({}, {}, DEFAULTS_REVISION)
    specs = {name: _decode_spec(stored) for name, stored in extension["specs"].items()}
    return Overrides(specs, extension["connections"], extension["defaults"])


def _encode_spec(spec: Spec) -> Json:
    if isinstance(spec, ParameterSpec):
        return {key: getattr(spec, key) for key in _PARAMETER_KEYS}
    role = {key: getattr(spec.role, key) for key in _ROLE_KEYS}
    return {"role": role, "subject": spec.subject, "axes": spec.axes}


def _decode_spec(stored: Any) -> Spec:
    if "role" not in stored:
        return ParameterSpec(*(stored[key] for key in _PARAMETER_KEYS))
    role = ArrayRole(*(stored["role"][key] for key in _ROLE_KEYS))
    return ArraySpec(role, stored["subject"], stored["axes"])
