"""The training settings: one definition for `fit`, the trainer's controls and the docs."""

from __future__ import annotations

import ast
import difflib
import math
import numbers
import re
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

#: None for a model that trains in one stage.
type Stage = int | str | None
#: The classes by setting value. Each subclass of `Sampler` or `Optimizer` registers itself.
SAMPLER_TYPES: dict[str, Any] = {}
OPTIMIZER_TYPES: dict[str, Any] = {}


@dataclass(frozen=True)
class Number:
    """A finite number from `low` to `high`. `slider_range` is the range that a slider offers."""

    low: float = 0
    high: float = math.inf
    is_integer: bool = False
    excluded: float | None = None
    slider_range: tuple[float, float] | None = None

    def validate_value(self, name: str, value: Any) -> Any:
        if (
            isinstance(value, numbers.Real)
            and not isinstance(value, bool)
            and -1e300 < value < 1e300  # type: ignore[operator]
            and self.low <= float(value) <= self.high
            and value != self.excluded
            and (not self.is_integer or value == math.floor(value))
        ):
            return int(value) if self.is_integer else float(value)  # type: ignore[call-overload]
        raise ValueError(f"{name} must be {self}, not {value!r}.")

    def __str__(self) -> str:
        def format_bound(bound: float) -> str:
            return f"{bound:,.0f}" if bound >= 1 else f"{bound:g}"

        low = (
            f"above {format_bound(self.low)}"
            if self.excluded == self.low
            else f"from {format_bound(self.low)}"
        )
        high = (
            f"to below {format_bound(self.high)}"
            if self.excluded == self.high
            else f"to {format_bound(self.high)}"
        )
        return f"a {'whole ' * self.is_integer}number {low}{f' {high}' * (self.high < math.inf)}"


@dataclass(frozen=True)
class Choice:
    """One of a few strings."""

    options: Collection[str]

    def validate_value(self, name: str, value: Any) -> str:
        if isinstance(value, str) and value in self.options:
            return value
        raise ValueError(
            f"{name} must be {self}, not {value!r}.{suggest_nearest(value, self.options)}"
        )

    def __str__(self) -> str:
        *others, last = (f'"{option}"' for option in self.options)
        return f"{', '.join(others)} or {last}" if others else last


@dataclass(frozen=True)
class Names:
    """Any number of parameter names."""

    def validate_value(self, name: str, value: Any) -> tuple[str, ...]:
        names = (
            tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
        )
        if all(isinstance(n, str) for n in names):
            return names
        raise ValueError(f"{name} must be {self}, not {value!r}.")

    def __str__(self) -> str:
        return "a list of parameter names"


@dataclass(frozen=True)
class Stages:
    """A layer's number, or the name of a last stage."""

    def validate_value(self, name: str, value: Any) -> Stage:
        kind = (
            Choice(("joint", "up_down")) if isinstance(value, str) else Number(1, is_integer=True)
        )
        try:
            return kind.validate_value(name, value)
        except ValueError:
            raise ValueError(f"{name} must be {self}, not {value!r}.") from None

    def __str__(self) -> str:
        return 'the number of a hidden layer, "joint" or "up_down"'


@dataclass(frozen=True)
class Setting:
    """The definition of a setting. `None` is allowed where `unset` gives it a meaning."""

    group: str
    kind: Number | Choice | Names | Stages
    doc: str
    unset: str = ""


def _define_setting(default: Any, *description: Any, unset: str = "") -> Any:
    return field(default=default, metadata={"setting": Setting(*description, unset=unset)})  # type: ignore[misc]


def _define_count(
    high: int, slider_range: tuple[float, float] | None = None, low: int = 1
) -> Number:
    return Number(low, high, is_integer=True, slider_range=slider_range)


_POSITIVE, _FRACTION = Number(excluded=0), Number(0, 1, excluded=1)
AUTOMATIC = "automatic"
SEED = Number(0, 2**64, is_integer=True)


@dataclass(frozen=True)
class Settings:
    """How a model is trained. Automatic settings are resolved from the model and the data."""

    # fmt: off
    epochs: float | None = _define_setting(
        None, "length", Number(0, 1e9),
        "Passes over the data, counted from the call that sets it.", unset="no limit")
    steps: int | None = _define_setting(
        None, "length", _define_count(10**12, low=0),
        "Updates, counted from the call that sets it.", unset="no limit")
    patience: int | None = _define_setting(
        None, "length", _define_count(10**6),
        "Stop after this many checks without a better validation score, and keep the best model. "
        "A `fit` with no length uses 8.", unset="off")
    max_speed: float | None = _define_setting(
        None, "length", _POSITIVE, "The maximum steps per second.", unset="no limit")

    batch_size: int = _define_setting(
        None, "step", _define_count(10**6, (1, 500)),
        "Rows in each update, or all if there are fewer.",
        unset="100, or 10,000 for L-BFGS")
    learning_rate: float = _define_setting(
        None, "step", Number(slider_range=(1e-5, 1)),
        "The size of a step. Setting it restarts the schedule.", unset=AUTOMATIC)
    bias_rate: float = _define_setting(
        None, "step", Number(),
        "The learning rate of biases and variances, as a factor of the weights'.", unset=AUTOMATIC)
    schedule: str = _define_setting(
        "decay", "step", Choice(("constant", "decay", "adaptive")),
        "How the rate moves. Decay ends at 0 when the run has a length, and is gentle otherwise.")
    optimizer: str = _define_setting(
        None, "step", Choice(OPTIMIZER_TYPES),
        "How a gradient becomes a step. L-BFGS needs an exact objective.",
        unset=AUTOMATIC)
    momentum: float = _define_setting(
        None, "step", _FRACTION,
        "The fraction of the last step that is kept; for Adam, its first decay rate.",
        unset=AUTOMATIC)
    averaging: float = _define_setting(
        0.999, "step", _FRACTION,
        "The model is a running average of the steps, with this decay. 0 gives textbook steps.")

    sampler: str = _define_setting(
        None, "chains", Choice(SAMPLER_TYPES),
        "Chains restart at the data (cd), persist (pcd), persist at several temperatures (pt), o"
        "r swap with a recent checkpoint's states (ptt). Or all states are summed (exact).",
        unset=AUTOMATIC)
    k: int = _define_setting(
        None, "chains", _define_count(1000, (1, 25)), "Gibbs sweeps in each step.", unset=AUTOMATIC)
    n_chains: int = _define_setting(
        None, "chains", _define_count(10**6), "Persistent chains, at each temperature.",
        unset="as `batch_size`, and at most 40 for pt and exact")
    n_temperatures: int = _define_setting(
        10, "chains", _define_count(1000, low=2), "Temperatures of parallel tempering.")
    mean_field_steps: int = _define_setting(
        None, "chains", _define_count(1000),
        "Sweeps that infer deep or coupled hidden units, or that impute missing values.",
        unset=AUTOMATIC)

    gradient: str = _define_setting(
        "centered", "gradient", Choice(("plain", "centered", "enhanced")),
        "The centred and enhanced gradients are invariant to flipping a unit's states.")
    l1: float = _define_setting(0.0, "gradient", Number(), "Penalty on the absolute weights.")
    l2: float = _define_setting(
        None, "gradient", Number(), "Penalty on half the squared weights.", unset=AUTOMATIC)
    sparsity_target: float | None = _define_setting(
        None, "gradient", Number(0, 1), "The mean activity that hidden units are pulled towards.",
        unset="off")
    sparsity_cost: float = _define_setting(1.0, "gradient", Number(), "The strength of that pull.")
    max_grad_norm: float | None = _define_setting(
        None, "gradient", _POSITIVE, "A gradient is clipped to this norm.",
        unset="no limit")
    dropout: float = _define_setting(
        None, "gradient", _FRACTION, "The probability of dropping a hidden unit, for each row.",
        unset="0.2 for a classifier, else 0")
    input_dropout: float = _define_setting(
        None, "gradient", _FRACTION, "The same for an input of a feed-forward network.",
        unset="as `dropout`, for images")
    frozen: tuple[str, ...] = _define_setting(
        (), "gradient", Names(), "Parameters that do not learn.",
    )

    stage: int | str | None = _define_setting(
        None, "deep", Stages(), "The one stage of a deep model to train. Lengths are per stage.",
        unset="each in turn")
    # fmt: on

    def with_changes(self, changes: Mapping[str, Any]) -> Settings:
        """A copy with these changes, all validated. `epochs` and `steps` replace each other."""
        checked = {name: _validate_setting(name, value) for name, value in changes.items()}
        lengths = [name for name in LENGTH_SETTINGS if checked.get(name) is not None]
        if len(lengths) > 1:
            raise ValueError("Give epochs or steps, not both.")
        cleared: dict[str, Any] = dict.fromkeys(LENGTH_SETTINGS if lengths else ())
        return replace(self, **cleared | checked)

    def with_defaults(self, **defaults: Any) -> Settings:
        """A copy with those of the given settings filled in that are unset."""
        return replace(self, **{n: x for n, x in defaults.items() if getattr(self, n) is None})

    @property
    def has_length(self) -> bool:
        return self.epochs is not None or self.steps is not None


LENGTH_SETTINGS = "epochs", "steps"
SETTINGS: dict[str, Setting] = {f.name: f.metadata["setting"] for f in fields(Settings)}


def _validate_setting(name: str, value: Any) -> Any:
    if name not in SETTINGS:
        raise TypeError(f"There is no setting called {name!r}.{suggest_nearest(name, SETTINGS)}")
    setting = SETTINGS[name]
    return None if value is None and setting.unset else setting.kind.validate_value(name, value)


def format_value(value: Any, digits: int) -> str:
    """A setting's value as text, which is empty if it has none."""
    if isinstance(value, tuple):
        return ", ".join(value)
    return (
        f"{value:.{digits}g}" if isinstance(value, float) else "" if value is None else str(value)
    )


def parse_assignments(text: str) -> dict[str, Any]:
    """`k=5 sampler=pt frozen=["weights"]` as a dict. A value is a literal, or else a bare word."""
    before, *pieces = re.split(r"(?:^|[\s,]+)([A-Za-z_][\w-]*)\s*=\s*", text.strip())
    if before or len(text) > 10_000:
        raise ValueError(
            f"Write settings as name=value, such as k=5 sampler=pt, not {text[:80]!r}."
        )
    names = (name.replace("-", "_") for name in pieces[::2])
    return dict(zip(names, map(parse_literal, pieces[1::2]), strict=True))


def parse_literal(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def suggest_nearest(word: object, options: Iterable[str]) -> str:
    """A sentence that suggests the closest option, if one is close."""
    nearest = difflib.get_close_matches(str(word).lower(), list(options), n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""
