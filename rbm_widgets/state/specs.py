"""What each array of a state is. Code branches on these fields, never on a name or a shape."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

#: For each axis: the name of the layer that it runs over, a fixed length, or None for any length.
type Axes = tuple[str | int | None, ...]


@dataclass(frozen=True)
class ParameterSpec:
    """A learned array.

    Weights are penalized and checked for divergence. The other kinds learn at `bias_rate`; "unit"
    is a parameter of a unit type, such as a variance.
    """

    name: str
    axes: Axes
    kind: Literal["weight", "bias", "unit"]
    initial_value: float = 0.0
    lower_bound: float = -math.inf


@dataclass(frozen=True)
class ArrayRole:
    """The behaviour that a family of arrays shares. Each is named `prefix/subject`."""

    prefix: str
    #: "model" arrays are permanent, and "stage" arrays last until the next stage. The others last
    #: while the learner declares them: "chains" across stages, "settings" within one.
    lifetime: Literal["model", "stage", "chains", "settings"] = "settings"
    #: What happens to the entries that an edit changes, where the subject is a parameter. With
    #: "drop", any edit removes the whole array, so that it is computed again.
    on_edit: Literal["keep", "copy", "zero", "drop"] = "keep"
    #: Whether it is dropped, and so computed again, when a layer gains units.
    is_reset_on_growth: bool = False
    #: Whether methods such as `sample` read it during training.
    is_in_snapshot: bool = False
    #: Whether no step writes it, so that it is never copied back from a device.
    is_constant: bool = False

    def get_name(self, subject: str) -> str:
        return f"{self.prefix}/{subject}"

    def create_spec(self, subject: str, axes: Axes = ()) -> ArraySpec:
        return ArraySpec(self, subject, axes)

    def select_arrays(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """The arrays that have this role, by subject."""
        return select_prefix(self.prefix, arrays)


@dataclass(frozen=True)
class ArraySpec:
    """An array that is not a parameter."""

    role: ArrayRole
    subject: str
    axes: Axes = ()

    @property
    def name(self) -> str:
        return self.role.get_name(self.subject)


type Spec = ParameterSpec | ArraySpec


def select_prefix(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The arrays named `prefix/subject`, by subject."""
    start = f"{prefix}/"
    return {name.removeprefix(start): x for name, x in arrays.items() if name.startswith(start)}


def add_prefix(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `select_prefix`."""
    return {f"{prefix}/{subject}": x for subject, x in arrays.items()}
