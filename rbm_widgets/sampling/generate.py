"""Run chains on a trained network, free or with some units clamped."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backend import Array, Arrays, Backend, BurstSizer, Noise, create_key, run_to_completion
from ..networks import (
    AnnealingPath,
    Draw,
    Network,
    States,
    get_annealing_positions,
    get_conditioning,
    get_parameter_specs,
)
from ..progress import progress_bar
from ..state import State
from ..state.roles import BASE, CHAINS, TYPICAL_ROW
from ..units import Layer
from .gibbs import clamp_draw, load_states, run_sweep, sample_upward, store_states
from .tempering import TemperatureLadder

#: The chains that run together.
CHUNK_CHAINS = 2_000


class GenerationMethod(NamedTuple):
    #: Whether the first half of the steps leads the chains from the base distribution to the model.
    is_annealed: bool = False
    temperature_count: int = 1
    #: Whether the chains start in each mode with its probability.
    is_balanced: bool = False


#: By the `sampler` argument of `sample`.
GENERATION_METHODS = {
    "ptt": GenerationMethod(is_balanced=True),
    "gibbs": GenerationMethod(),
    "anneal": GenerationMethod(is_annealed=True),
    "pt": GenerationMethod(temperature_count=10),
}


class ChainResult(NamedTuple):
    """For each chain: its last states, and its visible means averaged over the last sweeps."""

    states: States
    means: np.ndarray


@dataclass(frozen=True)
class ChainRunner:
    state: State
    backend: Backend
    method: GenerationMethod
    steps: int
    #: One for all steps, or one for each.
    temperature: float | np.ndarray = 1.0
    averaged_steps: int = 1

    def run_chains(self, start: States, seed: int, known: Mapping[int, np.ndarray]) -> ChainResult:
        """`start` has the states of all layers, or of the lowest alone.

        `known` has rows by layer index. Their entries that are not NaN are clamped.
        """
        layers = (self.state.layers[0].sized_for(start[0]), *self.state.layers[1:])
        chain_count = len(start[0])
        means, *states = (np.empty((chain_count, x.size), np.float32) for x in (layers[0], *layers))
        names = "means", *(CHAINS.get_name(layer.name) for layer in layers)
        chunks = [
            slice(first, first + CHUNK_CHAINS) for first in range(0, chain_count, CHUNK_CHAINS)
        ]
        copies = self.method.temperature_count, 1
        with progress_bar("Sampling", self.steps * len(chunks)) as bar:
            for rows in chunks:
                clamped = {index: np.tile(x[rows], copies) for index, x in known.items()}
                first = [np.tile(x[rows], copies) for x in start]
                arrays = self.backend.upload_arrays(
                    self._create_arrays(first, clamped, seed, rows.start)
                )
                replay = self.backend.record_step(partial(self._advance_chains, layers), arrays)
                run_to_completion(BurstSizer().run_bursts(replay, self.steps), bar.update)
                for result, name in zip((means, *states), names, strict=True):
                    result[rows] = self.backend.read_array(arrays[name][: len(result[rows])])
        return ChainResult(states, means)

    def _create_arrays(
        self, states: States, known: Mapping[int, np.ndarray], *entropy: int
    ) -> dict[str, np.ndarray]:
        state, steps, layers = self.state, self.steps, self.state.layers
        positions, temperatures = np.ones(steps), np.broadcast_to(self.temperature, steps)
        if self.method.is_annealed and steps > 1:
            positions[: steps // 2 + 1] = get_annealing_positions(steps // 2)
        values = {name: state[name] for name in get_parameter_specs(layers)} | {
            "base": state.arrays.get(BASE.get_name(layers[0].name), np.zeros(layers[0].size)),
            "positions": positions,
            "temperatures": temperatures.astype(float),
            "means": np.zeros(states[0].shape),
            "mean_weights": (np.arange(steps) >= steps - self.averaged_steps) / self.averaged_steps,
            "key": create_key(*entropy),
            "step": np.zeros(1, np.int64),
        }

        def clamp_rows(index: int, rows: np.ndarray) -> np.ndarray:
            rows = np.where(np.isnan(known[index]), rows, known[index]) if index in known else rows
            return rows.astype(np.float32)

        if len(states) < len(layers):
            visible = clamp_rows(0, states[0])
            network = Network.from_arrays(layers, state.arrays).condition_on(visible)
            path, noise = AnnealingPath(network, values["base"]), Noise.from_seed(*entropy)
            states = sample_upward(
                network, visible, path.create_draw(positions[:1], noise, temperatures[0])
            )
        for index, layer in enumerate(layers):
            values[CHAINS.get_name(layer.name)] = clamp_rows(index, states[index])
            if index in known:
                values[f"clamped/{layer.name}"] = ~np.isnan(known[index])
        return values

    def _advance_chains(self, layers: tuple[Layer, ...], arrays: Arrays) -> None:
        step, states = arrays["step"], load_states(CHAINS, layers, arrays)
        network = Network.from_arrays(layers, arrays).condition_on(states[0])
        path, noise = AnnealingPath(network, arrays["base"]), Noise(arrays["key"], step)
        masks = (arrays.get(f"clamped/{layer.name}") for layer in layers)
        clamped = {n: (mask, states[n]) for n, mask in enumerate(masks) if mask is not None}

        def wrap_draw(draw: Draw) -> Draw:
            def accumulate_and_draw(index: int, field: Array, span: slice) -> Array:
                if index == 0:
                    mean = network.visible.select_group(span).mean(field)
                    arrays["means"][:, span] += arrays["mean_weights"][step] * mean
                return draw(index, field, span)

            return clamp_draw(accumulate_and_draw, clamped)

        if (count := self.method.temperature_count) > 1:
            ladder = TemperatureLadder(path, count, len(states[0]) // count)
            ladder.run_sweep(states, step, noise, wrap_draw)
        else:
            draw = path.create_draw(arrays["positions"][step], noise, arrays["temperatures"][step])
            run_sweep(network, states, wrap_draw(draw))
        store_states(CHAINS, layers, arrays, states)
        step += 1


def choose_stored_states(state: State, row_count: int, seed: int) -> States:
    """The training chains in a random order, or else draws of independent units."""
    names = [CHAINS.get_name(layer.name) for layer in state.layers]
    if not all(name in state for name in names):
        return [sample_independent_rows(state, row_count, seed)]
    indices = np.resize(np.random.default_rng(seed).permutation(len(state[names[0]])), row_count)
    return [state[name][indices] for name in names]


def sample_independent_rows(state: State, row_count: int, seed: int) -> Array:
    """Draws of the lowest layer from its biases alone."""
    network = Network.from_arrays(state.layers, state.arrays)
    visible, field = network.visible, np.tile(network.biases[0], (row_count, 1))
    if get_conditioning(visible).is_row_dependent:
        if (typical_row := state.arrays.get(TYPICAL_ROW)) is None:
            raise ValueError(
                "start is required: rows of word counts, which set the samples' lengths."
            )
        visible = visible.sized_for(typical_row).given(typical_row)
    return visible.sample(field, Noise.from_seed(seed, 1))
