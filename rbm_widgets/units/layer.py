"""A layer is a sequence of blocks, each of one unit type."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ..backend import Array, Noise
from ..state import ParameterSpec
from .base import Unit

#: The span of a whole layer.
ALL_UNITS = slice(None)
#: "posterior" is an input of a feed-forward network: a deep Boltzmann machine's hidden means.
type LayerRole = Literal["visible", "hidden", "label", "output", "posterior"]


class Block(NamedTuple):
    unit: Unit
    size: int


@dataclass(frozen=True, eq=False)
class Layer:
    """Applies each method of `Unit` to every block's columns. Energies are summed over a row."""

    name: str
    blocks: tuple[Block, ...]
    role: LayerRole = "hidden"
    #: Whether its units are connected to one another.
    is_coupled: bool = False
    #: The `kind` of the `Connection` from the layer below.
    connection: str = "dense"
    #: For a layer that represents another in one direction through a stack, that layer's name.
    source_name: str | None = None
    #: The factor on its signal. Pretraining a deep Boltzmann machine doubles some layers.
    copies: int = 1
    #: A dropout mask on its signal, of shape (rows, units).
    gate: Array = None

    @cached_property
    def size(self) -> int:
        return sum(block.size for block in self.blocks)

    @property
    def axis(self) -> str:
        """The name under which arrays run over its units."""
        return self.source_name or self.name

    @property
    def units(self) -> list[Unit]:
        return [block.unit for block in self.blocks]

    @property
    def length(self) -> Array:
        return self.blocks[0].unit.length

    @cached_property
    def has_length(self) -> bool:
        """Whether its distribution depends on each row's length, as for word counts."""
        unit, size = self.blocks[0]
        return unit.given(np.zeros((1, size))).length is not None

    @property
    def is_bounded(self) -> bool:
        return all(math.isfinite(bound) for unit in self.units for bound in unit.support)

    @property
    def is_binary(self) -> bool:
        configurations = (unit.configurations() for unit in self.units)
        return all(x is not None and np.isin(x, (0, 1)).all() for x in configurations)

    @property
    def has_energy(self) -> bool:
        return self.copies == 1 and all(unit.has_energy for unit in self.units)

    @property
    def log2_states(self) -> float:
        """Infinite if its states cannot be enumerated."""
        configurations = [
            (unit.configurations(), size // unit.group_size) for unit, size in self.blocks
        ]
        return sum(math.inf if x is None else n * math.log2(len(x)) for x, n in configurations)

    @cached_property
    def parameter_specs(self) -> dict[str, ParameterSpec]:
        """The units' own parameters by name. Each array is as long as the layer."""
        specs = (spec for unit in self.units for spec in unit.get_parameter_specs(self.role))
        named = (replace(x, name=f"{self.name}_{x.name}", axes=(self.axis,)) for x in specs)
        return {spec.name: spec for spec in named}

    def get_spans(self) -> Iterator[tuple[Unit, slice]]:
        start = 0
        for unit, size in self.blocks:
            yield unit, slice(start, start + size)
            start += size

    def get_groups(self) -> Iterator[slice]:
        """The spans of the units that are drawn together."""
        for unit, span in self.get_spans():
            for start in range(span.start, span.stop, unit.group_size):
                yield slice(start, start + unit.group_size)

    def select_group(self, group: slice) -> Layer:
        """One group as a layer."""
        if group == ALL_UNITS:
            return self
        unit, span = next((u, span) for u, span in self.get_spans() if group.start < span.stop)
        offsets = slice(group.start - span.start, group.stop - span.start)
        names = (spec.name for spec in unit.get_parameter_specs(self.role))
        unit = unit.bound(**{name: getattr(unit, name)[offsets] for name in names})
        return Layer(self.name, (Block(unit, group.stop - group.start),), self.role)

    def tabulate_log_base(self, unit: Unit, span: slice) -> np.ndarray:
        """log m of a block's configurations, with shape (groups, configurations)."""
        states, size = unit.configurations(), unit.group_size
        starts = range(span.start, span.stop, size)
        if not unit.get_parameter_specs(self.role):
            return np.tile(unit.group_log_base(states), (len(starts), 1))
        groups = (self.select_group(slice(start, start + size)) for start in starts)
        return np.array([group.units[0].group_log_base(states) for group in groups])

    def get_coupling_mask(self) -> np.ndarray:
        """False within a group, and between unbounded units, which could make Z infinite."""
        groups = list(self.get_groups())
        group = np.repeat(range(len(groups)), [span.stop - span.start for span in groups])
        is_bounded = np.repeat(
            [np.isfinite(unit.support).all() for unit in self.units], [n for _, n in self.blocks]
        )
        return (group[:, None] != group) & (is_bounded[:, None] | is_bounded)

    def mean(self, field: Array) -> Array:
        return self._concatenate_blocks(lambda unit, x: unit.mean(x), field)

    def sample(self, field: Array, noise: Noise) -> Array:
        return self._concatenate_blocks(lambda unit, x: unit.sample(x, noise), field)

    def sample_at(self, field: Array, temperature: Array, noise: Noise) -> Array:
        return self._concatenate_blocks(
            lambda unit, x: unit.sample_at(x, temperature, noise), field
        )

    def observe(self, values: Array, noise: Noise) -> Array:
        if values.dtype == bool:
            return values
        return self._concatenate_blocks(lambda unit, x: unit.observe(x, noise), values)

    def signal(self, states: Array) -> Array:
        if self._has_signal:
            states = self._concatenate_blocks(lambda unit, s: unit.signal(s), states)
        states = states if self.copies == 1 else states * float(self.copies)
        return states if self.gate is None else states * self.gate

    def backward(self, field: Array, mean: Array, gradient: Array) -> Array:
        return self._concatenate_blocks(
            lambda unit, *blocks: unit.backward(*blocks), field, mean, gradient
        )

    def compute_base_rate_bias(self, mean: np.ndarray, row_count: int) -> Array:
        """`compute_bias` for units whose own parameters have their initial values."""
        initial = {n: np.full(self.size, x.initial_value) for n, x in self.parameter_specs.items()}
        return self.bind_parameters(initial).compute_bias(mean, row_count)

    def compute_bias(self, mean: np.ndarray, row_count: int) -> Array:
        """Biases that give independent units the mean of some rows and of one neutral row."""
        conditioned = self.given(np.maximum(mean[None], 1 / self.size))
        neutral = conditioned.mean(np.zeros((1, self.size)))[0]
        smoothed = (row_count * mean + neutral) / (row_count + 1)
        biases = np.concatenate([unit.bias_for(smoothed[span]) for unit, span in self.get_spans()])
        return biases.astype(np.float32)

    def cumulant(self, field: Array, where: Array = None) -> Array:
        """`where` weights each unit's term, here and below: it is a mask, or a dropout gate."""
        return self._sum_blocks(lambda unit, x: unit.cumulant(x), field, where)

    def log_base(self, states: Array, where: Array = None) -> Array:
        return self._sum_blocks(lambda unit, s: unit.log_base(s), states, where)

    def compute_cross_entropy(self, states: Array, field: Array, where: Array = None) -> Array:
        """K(x) - x s, which is -log p(s | x) without log m(s). At the mean, it is an entropy."""
        terms = self.signal(states) * field
        return self.cumulant(field, where) - (terms if where is None else terms * where).sum(
            axis=-1
        )

    def energy_origin(self, bias: Array) -> Array:
        return self._sum_blocks(lambda unit, b: unit.energy_origin(b), bias)

    def statistics(self, states: Array, field: Array) -> dict[str, Array]:
        """The derivatives of -E by the units' own parameters."""
        return self._collect_terms(lambda unit, *blocks: unit.statistics(*blocks), field, states)

    def compute_cumulant_gradient(self, field: Array) -> dict[str, Array]:
        """The expectation of `statistics` given the field."""
        return self._collect_terms(lambda unit, x: unit.compute_cumulant_gradient(x), field)

    def bind_parameters(self, arrays: Mapping[str, Array]) -> Layer:
        """The layer in which each unit holds its columns of the learned parameters."""

        def bind_unit(unit: Unit, span: slice) -> Unit:
            names = (spec.name for spec in unit.get_parameter_specs(self.role))
            values = {name: arrays[f"{self.name}_{name}"][span] for name in names}
            return unit.bound(**values) if values else unit

        return self._map_units(bind_unit) if self.parameter_specs else self

    def drop_parameters(self, *, keep_learned: bool = False) -> Layer:
        """The layer whose units have no parameters, or only those that its role learns."""

        def drop_from_unit(unit: Unit, _: slice) -> Unit:
            is_kept = keep_learned and unit.get_parameter_specs(self.role)
            if is_kept or not unit.parameters:
                return unit
            specs = unit.get_parameter_specs("visible")
            initial = {x.name: x.initial_value for x in specs if not hasattr(unit, x.name)}
            return unit.bound(parameters={}, **initial)

        return self._map_units(drop_from_unit)

    def tempered(self, position: Array) -> Layer:
        return self._map_units(lambda unit, _: unit.tempered(position))

    def given(self, states: Array) -> Layer:
        return self._map_units(lambda unit, span: unit.given(states[:, span]))

    def sized_for(self, rows: np.ndarray) -> Layer:
        return self._map_units(lambda unit, span: unit.sized_for(rows[:, span]))

    def resize_units(self, kept_indices: np.ndarray, added_count: int) -> Layer:
        """Keep these units, and add some of the last block's type. Groups must stay whole."""
        blocks = []
        for index, (unit, span) in enumerate(self.get_spans()):
            kept = (
                kept_indices[(span.start <= kept_indices) & (kept_indices < span.stop)] - span.start
            )
            added, size = added_count if index == len(self.blocks) - 1 else 0, unit.group_size
            if added % size or any(np.bincount(kept // size) % size):
                raise ValueError(
                    f"{unit.name} units come in groups of {size}. Add or remove whole groups."
                )
            blocks.append(Block(unit, len(kept) + added))
        return replace(self, blocks=tuple(block for block in blocks if block.size))

    def __str__(self) -> str:
        sizes: dict[str, int] = {}
        for unit, size in self.blocks:
            sizes[unit.name] = sizes.get(unit.name, 0) + size
        return " + ".join(f"{size} {name}" for name, size in sizes.items())

    __repr__ = __str__

    @cached_property
    def _has_signal(self) -> bool:
        """Whether some unit's signal differs from its states."""
        if self.parameter_specs:
            return True
        probes = ((unit, np.zeros((1, size))) for unit, size in self.blocks)
        return any(unit.signal(states) is not states for unit, states in probes)

    def _map_units(self, change: Callable[[Unit, slice], Unit]) -> Layer:
        blocks = tuple(
            Block(change(u, span), span.stop - span.start) for u, span in self.get_spans()
        )
        return self if blocks == self.blocks else replace(self, blocks=blocks)

    def _concatenate_blocks(self, compute: Callable[..., Array], x: Array, *more: Array) -> Array:
        """Each block's result, side by side. Bits stay bools, which multiply fastest."""
        parts = [
            compute(unit, *(y[..., span] for y in (x, *more))) for unit, span in self.get_spans()
        ]
        if x.dtype.kind == "f" and any(part.dtype != bool for part in parts):
            parts = [part.astype(x.dtype, copy=False) for part in parts]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def _collect_terms(
        self, compute: Callable[..., dict[str, Array]], field: Array, *states: Array
    ) -> dict[str, Array]:
        """For each parameter, its blocks' terms side by side, with zeros for other blocks."""
        terms = {name: np.zeros_like(field) for name in self.parameter_specs}
        for unit, span in self.get_spans():
            if unit.get_parameter_specs(self.role):
                for name, values in compute(unit, *(x[:, span] for x in (*states, field))).items():
                    terms[f"{self.name}_{name}"][:, span] = values
        return terms

    def _sum_blocks(
        self, compute: Callable[[Unit, Array], Array], x: Array, where: Array = None
    ) -> Any:
        totals = []
        for unit, span in self.get_spans():
            if (terms := compute(unit, x[..., span])) is None:
                continue
            if where is not None:  # there is a term for each unit, or for each group
                terms = (
                    terms * where[..., span][..., :: (span.stop - span.start) // terms.shape[-1]]
                )
            totals.append(terms.sum(axis=-1))
        return sum(totals[1:], totals[0]) if totals else 0
