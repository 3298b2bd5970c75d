"""Anneal chains between a mixture and a network (Neal 2001)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backend import Array, Arrays, Backend, BurstSizer, Noise, Work, create_key
from ..networks import (
    Mixture,
    MixturePath,
    Network,
    get_annealing_positions,
    get_sampled_indices,
)
from ..state import ArrayRole, add_prefix
from ..units import Layer
from .gibbs import load_states, resample_layers, update_layers

#: States of the layers that cannot be summed out, by name.
type SampledStates = dict[str, np.ndarray]
#: The states of the annealed chains.
STATES = ArrayRole("states")
#: A standard error near its maximum of 1 says that one chain dominates, and understates the noise.
#: This times its fourth power is about the noise then, and vanishes for well-behaved weights.
NOISE_FACTOR = 12


def get_sampled_states(
    role: ArrayRole,
    layers: Sequence[Layer],
    arrays: Arrays,
    read: Callable[[Array], Any] = np.asarray,
) -> SampledStates | None:
    """The states that are stored under a role, if all of them are."""
    names = [layers[index].name for index in get_sampled_indices(layers)]
    if not all(role.get_name(name) in arrays for name in names):
        return None
    return {name: read(arrays[role.get_name(name)]) for name in names}


class AnnealedChains(NamedTuple):
    """Chains that were annealed from a mixture to one network."""

    #: Each chain's estimate of log Z.
    log_weights: np.ndarray
    #: The component that each started in, and the one that it is nearest to at the end.
    first_components: np.ndarray
    last_components: np.ndarray

    @property
    def variance(self) -> float:
        """That of the log weights from a typical component. It falls as 1 / steps."""
        logs, components = self.log_weights, self.first_components
        return float(np.median([logs[components == n].var(ddof=1) for n in np.unique(components)]))

    def group_by_mode(self) -> list[np.ndarray]:
        """The indices of the chains in each mode: a set of components that chains moved within."""
        from scipy.sparse.csgraph import connected_components

        moves = np.zeros([1 + max(self.first_components.max(), self.last_components.max())] * 2)
        moves[self.first_components, self.last_components] = 1
        modes = connected_components(moves, directed=False)[1][self.first_components]
        return [np.flatnonzero(modes == mode) for mode in np.unique(modes)]

    def pool_log_weights(self) -> np.ndarray:
        """Log weights that give each mode its probability, with less noise than the chains' own.

        Chains that end in one component share their mean weight. Where chains mix, those means can
        be mostly noise, so a mode's components differ only by more than their errors explain.
        """
        pooled = np.empty(len(self.log_weights))
        for chains in self.group_by_mode():
            logs = self.log_weights[chains]
            labels = np.unique(self.last_components[chains], return_inverse=True)[1]
            parts = [logs[labels == label] for label in range(labels.max() + 1)]
            means = np.array([log_mean_exp(part) for part in parts])[labels]
            errors = np.array([compute_standard_error(part) for part in parts])[labels]
            tolerance = NOISE_FACTOR * np.median(errors) ** 4
            differences = means - np.median(means)
            differences *= np.maximum(1 - tolerance**2 / (differences**2 + 1e-12), 0)
            pooled[chains] = differences - log_mean_exp(differences) + log_mean_exp(logs)
        return pooled


class Annealer:
    """Chains that are annealed between a mixture and a model, in bursts.

    There are `runs` chains for each example, with rows of its length, and as many start in each
    component. `parameters` are on the device, and their current values are read at each sweep.
    """

    def __init__(
        self,
        layers: tuple[Layer, ...],
        parameters: Arrays,
        examples: np.ndarray,
        component_count: int,
        min_runs: int,
        max_steps: int,
        backend: Backend,
    ) -> None:
        self.runs = component_count * max(-(-min_runs // component_count), 2)
        self._rows = rows = np.repeat(examples, self.runs, axis=0)
        self._layers = layers[0].sized_for(rows), *layers[1:]
        self._backend, self._sampled = backend, get_sampled_indices(layers)
        self._components = np.arange(len(rows)) % component_count
        initial = {
            STATES.get_name(layers[n].name): np.zeros((len(rows), layers[n].size))
            for n in self._sampled
        } | {
            "mixture/biases": np.zeros((component_count, layers[0].size)),
            "mixture/offsets": np.zeros(component_count),
            "positions": np.zeros(max_steps + count_warmup_steps(max_steps) + 2),
            "key": create_key(0),
            "step": np.zeros(1, np.int64),
            "position_index": np.zeros(1, np.int64),
        }
        self._arrays = {**parameters, **backend.upload_arrays(initial)}
        self._arrays["log_weights"] = backend.upload_array(np.zeros(len(rows)), np.float64)
        self._advance = backend.record_step(self._advance_chains, self._arrays)
        self._burst_sizer = BurstSizer()

    @property
    def states(self) -> SampledStates:
        states = get_sampled_states(STATES, self._layers, self._arrays, self._backend.read_array)
        return states or {}

    def anneal_forward(
        self, means: np.ndarray, steps: int, *entropy: int
    ) -> Work[list[AnnealedChains]]:
        """Anneal from the mixture with these means. The result has an entry for each example."""
        specs = self._layers[0].parameter_specs
        values = {name: self._backend.read_array(self._arrays[name]) for name in specs}
        self._visible = visible = self._layers[0].bind_parameters(values)
        self._mixture = mixture = Mixture.from_means(visible, means)
        self._write_arrays(add_prefix("mixture", mixture._asdict()))
        self._write_arrays({"key": create_key(*entropy), "step": np.zeros(1, np.int64)})

        base = visible.tempered(np.zeros((1, 1))).given(self._rows)
        rows = base.sample(mixture.biases[self._components], Noise.from_seed(*entropy))
        # One sweep at position 0 draws the other layers.
        positions = np.append(0, get_annealing_positions(steps))
        log_weights = yield from self._anneal_chains({visible.name: rows}, positions)
        last_components = self.label_rows(self.states[visible.name])
        parts = log_weights + self._base_log_partition, self._components, last_components
        by_example = zip(*(x.reshape(-1, self.runs) for x in parts), strict=True)
        return [AnnealedChains(*example) for example in by_example]

    def anneal_in_reverse(self, start: SampledStates, steps: int) -> Work[np.ndarray]:
        """Each chain's estimate of -log Z, back to the last mixture, in a row for each example."""
        warmup = np.ones(count_warmup_steps(steps))
        positions = np.append(warmup, get_annealing_positions(steps)[::-1])
        log_weights = yield from self._anneal_chains(start, positions)
        return (log_weights - self._base_log_partition).reshape(-1, self.runs)

    def label_rows(self, rows: np.ndarray) -> np.ndarray:
        """The most probable component of the last mixture for each visible row."""
        signal = self._visible.signal(rows.astype(np.float32))
        return self._mixture.score_components(signal).argmax(axis=1)

    @property
    def _base_log_partition(self) -> float:
        """At position 0 the mixture is normalized, and the other layers have no field."""
        specs = {n: x for layer in self._layers[1:] for n, x in layer.parameter_specs.items()}
        values = {name: self._backend.read_array(self._arrays[name]) for name in specs}
        start = np.zeros((1, 1))
        bases = (layer.bind_parameters(values).tempered(start) for layer in self._layers[1:])
        return sum(float(layer.cumulant(np.zeros((1, layer.size)))[0]) for layer in bases)

    def _anneal_chains(self, start: SampledStates, positions: np.ndarray) -> Work[np.ndarray]:
        self._write_arrays(add_prefix(STATES.prefix, start))
        self._write_arrays(
            {
                "positions": np.resize(positions, len(self._arrays["positions"])),
                "position_index": np.zeros(1, np.int64),
                "log_weights": np.zeros(len(self._rows)),
            }
        )
        yield from self._burst_sizer.run_bursts(self._advance, len(positions) - 1)
        return self._backend.read_array(self._arrays["log_weights"])

    def _write_arrays(self, values: Arrays) -> None:
        for name, array in values.items():
            self._backend.write_array(self._arrays[name], array)

    def _advance_chains(self, arrays: Arrays) -> None:
        """Update the log weights for the move to the next position, and then sweep there."""
        sampled = load_states(STATES, [self._layers[n] for n in self._sampled], arrays)
        states = [sampled.pop(0) if n in self._sampled else None for n in range(len(self._layers))]
        network = Network.from_arrays(self._layers, arrays).condition_on(states[0])
        mixture = Mixture(arrays["mixture/biases"], arrays["mixture/offsets"])
        index, noise = arrays["position_index"], Noise(arrays["key"], arrays["step"])
        position, next_position = arrays["positions"][index], arrays["positions"][index + 1]

        path = MixturePath.sample_components(network, mixture, states[0], next_position, noise)
        fields = network.compute_fields(network.odd, states)
        before, after = path.compute_log_weights([position, next_position], states, fields)
        arrays["log_weights"][...] += after - before

        draw = path.create_draw(next_position, noise)
        resample_layers(network, states, fields, draw)
        update_layers(network, states, network.even, draw)
        for n in self._sampled:
            arrays[STATES.get_name(self._layers[n].name)][...] = states[n]
        arrays["step"][...] += 1
        index += 1


def count_warmup_steps(steps: int) -> int:
    """The sweeps of burn-in before a reverse pass."""
    return max(1, steps // 10)


def log_mean_exp(log_weights: np.ndarray) -> float:
    return float(np.logaddexp.reduce(log_weights) - np.log(len(log_weights)))


def compute_standard_error(log_weights: np.ndarray) -> float:
    """That of `log_mean_exp`."""
    weights = np.exp(log_weights - log_mean_exp(log_weights))
    return float(weights.std() / np.sqrt(max(len(weights) - 1, 1)))


def resample_indices(log_weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices in proportion to the weights, by systematic resampling."""
    totals = np.exp(log_weights - log_weights.max()).cumsum()
    return np.searchsorted(totals, (np.arange(count) + rng.random()) * (totals[-1] / count))
