"""The interface of a unit type."""

from __future__ import annotations

import copy
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np

from ..backend import Array, Noise
from ..state import ParameterSpec

#: The step of the central difference by a unit's parameter.
PARAMETER_STEP = 0.01


class Unit(ABC):
    """An exponential family: p(s | x) = m(s) exp(x s - K(x)) for a state s and a field x.

    A subclass supplies the cumulant K, its derivative the mean, and a sampler. It lists its
    `states` if they are few, and gives `log_base` if m is not 1. Arrays have a row per example
    and a column per unit. Plain NumPy arithmetic in these methods runs compiled on every device.

    Examples
    --------
    >>> class Ternary(Unit):
    ...     states = (-1, 0, 1)
    ...
    ...     def cumulant(self, field):
    ...         return np.logaddexp(np.logaddexp(field, -field), 0)
    ...
    ...     def mean(self, field):
    ...         total = self.cumulant(field)
    ...         return np.exp(field - total) - np.exp(-field - total)
    ...
    ...     def sample(self, field, noise):
    ...         u, total = noise.uniform(field.shape), self.cumulant(field)
    ...         up, down = u < np.exp(field - total), 1 - u < np.exp(-field - total)
    ...         return np.where(up, 1.0, np.where(down, -1.0, 0 * field))
    """

    #: The values that a discrete unit can take.
    states: ClassVar[tuple[float, ...] | None] = None
    #: The unit's learned parameters, each with its lower bound. They start at 0, or at the bound.
    parameters: Mapping[str, float] = {}
    #: False for a unit that can be sampled but defines no probability model.
    has_energy: ClassVar[bool] = True
    #: For a unit whose distribution depends on the length of each row, those lengths as a column.
    length: Array = None

    @abstractmethod
    def cumulant(self, field: Array) -> Array:
        """K(x), for each unit or for each group."""

    @abstractmethod
    def mean(self, field: Array) -> Array:
        """K'(x)."""

    @abstractmethod
    def sample(self, field: Array, noise: Noise) -> Array:
        """A draw, made from `noise.uniform(shape)` or `noise.normal(shape)`."""

    def log_base(self, states: Array) -> Array:
        """log m(s), or None where m is 1."""
        return None

    def sample_at(self, field: Array, temperature: Array, noise: Noise) -> Array:
        """A draw with the energy divided by a temperature.

        Override it if m is not 1 and `states` is unset.
        """
        if not self.states or type(self).log_base is Unit.log_base:
            return self.sample(field / temperature, noise)
        states = [0 * field + state for state in self.states]
        logits = [(field * s + self.log_base(s)) / temperature for s in states]
        total, threshold = reduce(np.logaddexp, logits), noise.uniform(field.shape)
        drawn = states[0]
        for state, logit in zip(states[1:], logits, strict=False):
            threshold = threshold - np.exp(logit - total)
            drawn = np.where(threshold > 0, state, drawn)
        return drawn

    @property
    def name(self) -> str:
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def group_size(self) -> int:
        """How many adjacent units are drawn together."""
        return 1

    @property
    def support(self) -> tuple[float, float]:
        """The lowest and the highest state."""
        return (min(self.states), max(self.states)) if self.states else (-math.inf, math.inf)

    @property
    def is_bit(self) -> bool:
        return self.states == (0, 1)

    def configurations(self) -> np.ndarray | None:
        """Every joint state of one group, a row each; None if they cannot be enumerated."""
        return np.array(self.states, float)[:, None] if self.states else None

    def group_log_base(self, states: Array) -> Array:
        """log m summed over each row of states."""
        terms = self.log_base(states)
        return np.zeros_like(states[:, 0]) if terms is None else terms.sum(axis=-1)

    def bias_for(self, mean: np.ndarray) -> np.ndarray:
        """The field under which the units have this mean, found by bisection."""
        bias = np.zeros((1, len(mean)))
        for power in range(5, -25, -1):
            bias += np.where(self.mean(bias) < mean, 2.0**power, -(2.0**power))
        return bias[0]

    # Most unit types do not override the following.

    def signal(self, states: Array) -> Array:
        """The function of the states that the weights multiply."""
        return states

    def backward(self, field: Array, mean: Array, gradient: Array) -> Array:
        """The chain rule from the mean to the field: `gradient` K''(x), by a central difference."""
        size = 50 * abs(gradient).max(axis=-1, keepdims=True) + 1e-30
        perturbation = gradient / size
        return (self.mean(field + perturbation) - self.mean(field - perturbation)) * (size / 2)

    def observe(self, values: Array, noise: Noise) -> Array:
        """The states that rows of data represent."""
        return values

    def statistics(self, states: Array, field: Array) -> dict[str, Array]:
        """The derivative of -E by each parameter of visible units, with the shape of `states`.

        The default is a central difference, which needs a `group_size` of 1.
        """

        def compute_negative_energy(unit: Unit) -> Array:
            log_base = unit.log_base(states)
            return unit.signal(states) * field + (0 if log_base is None else log_base)

        return self._compute_finite_differences(compute_negative_energy)

    def get_parameter_specs(self, role: str) -> tuple[ParameterSpec, ...]:
        """The parameters that it learns in a layer of this role, such as "visible" or "hidden".

        Each becomes an attribute with an entry for each unit. By default they are `parameters`.
        """
        items = self.parameters.items()
        return tuple(ParameterSpec(name, (), "unit", max(low, 0.0), low) for name, low in items)

    def compute_cumulant_gradient(self, field: Array) -> dict[str, Array]:
        """dK/dp for each parameter p, with the shape of `field`.

        The default is a central difference, which needs a `group_size` of 1.
        """
        return self._compute_finite_differences(lambda unit: unit.cumulant(field))

    def _compute_finite_differences(self, function: Callable[[Unit], Array]) -> dict[str, Array]:
        """A finite difference by each parameter, which never crosses its lower bound."""
        gradient = {}
        for spec in self.get_parameter_specs("hidden") or self.get_parameter_specs("visible"):
            value = getattr(self, spec.name)
            high, low = value + PARAMETER_STEP, np.maximum(value - PARAMETER_STEP, spec.lower_bound)
            above, below = (function(self.bound(**{spec.name: x})) for x in (high, low))
            gradient[spec.name] = (above - below) / (high - low)
        return gradient

    def energy_origin(self, bias: Array) -> Array:
        """A term of the energy that is independent of the states, or None."""
        return None

    def tempered(self, position: Array) -> Unit:
        """The unit interpolated between a broad base distribution (0) and itself (1)."""
        return self

    def given(self, states: Array) -> Unit:
        """The unit conditioned on these rows, if its distribution depends on the row."""
        return self

    def sized_for(self, rows: np.ndarray) -> Unit:
        """The unit with enough capacity to draw rows like these."""
        return self

    def bound(self, **attributes: Any) -> Self:
        """A copy with these attributes."""
        unit = copy.copy(self)
        vars(unit).update(attributes)
        return unit

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({options})"
