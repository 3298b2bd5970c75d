"""Paths of distributions from a simple base to a network, for tempering and annealing."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backend import Array, Noise, logsumexp
from ..units import ALL_UNITS, Categorical, Layer
from .network import Draw, Network, States

#: A component's means are smoothed as if they were those of this many rows.
COMPONENT_ROWS = 1_000


def get_annealing_positions(steps: int) -> np.ndarray:
    """Positions from 0 to 1 that are denser towards 1, where the modes form."""
    return 1 - np.linspace(1, 0, steps + 1) ** 2


class Mixture(NamedTuple):
    """Equally probable components, in each of which the visible units are independent."""

    #: Of shape (components, visible units).
    biases: Array
    #: Minus the cumulant of each component's biases.
    offsets: Array

    @classmethod
    def from_means(cls, visible: Layer, means: np.ndarray) -> Mixture:
        """The mixture at position 0 of a path. `visible` has its parameters bound."""
        base = visible.tempered(np.zeros((1, 1)))
        biases = np.array([base.compute_bias(mean, COMPONENT_ROWS) for mean in means])
        return cls(biases, -base.given(means).cumulant(biases.astype(float)))

    def score_components(self, signal: Array) -> Array:
        """log p(row | component) without log m(row), of shape (rows, components)."""
        return signal @ self.biases.T + self.offsets


@dataclass(frozen=True)
class AnnealingPath:
    """At position t the energy is t times the network's plus 1 - t times the base's.

    The base has only visible biases. Positions are an array with one entry, or one per row.
    """

    network: Network
    base_bias: Array

    def temper_field(
        self, position: Array, index: int, field: Array, span: slice = ALL_UNITS
    ) -> Array:
        """A layer's field at a position, from its field in the network itself."""
        t = position[:, None]
        return t * field + (1 - t) * self.base_bias[..., span] if index == 0 else t * field

    def create_draw(self, position: Array, noise: Noise, temperature: Array = None) -> Draw:
        """Gibbs updates at a position, which take the network's own fields."""

        def draw(index: int, field: Array, span: slice) -> Array:
            layer = self.network.layers[index].select_group(span).tempered(position[:, None])
            field = self.temper_field(position, index, field, span)
            if temperature is None:
                return layer.sample(field, noise)
            return layer.sample_at(field, temperature, noise)

        return draw

    def compute_log_weights(
        self, positions: list[Array], states: States, fields: Mapping[int, Array]
    ) -> list[Array]:
        """`Network.compute_log_marginal` at several positions, from the odd layers' own fields."""
        network, layers = self.network, self.network.layers
        target_terms = network.compute_negative_energy(states, network.summed)
        compute_base_terms = self._bind_base_terms(layers[0].signal(states[0]))
        return [
            t * target_terms
            + compute_base_terms(t)
            + sum(layers[n].tempered(t[:, None]).log_base(states[n]) for n in network.sampled)
            + sum(layers[n].cumulant(self.temper_field(t, n, fields[n])) for n in network.summed)
            for t in positions
        ]

    def _bind_base_terms(self, signal: Array) -> Callable[[Array], Array]:
        terms = signal @ self.base_bias
        return lambda t: (1 - t) * terms


@dataclass(frozen=True)
class MixturePath(AnnealingPath):
    """A path from a mixture, whose component is one more hidden variable of the base.

    Chains start in every component, so they need not cross between modes to find them. `scores`
    are the mixture's for the current states, and `base_bias` has a row for each chain.
    """

    scores: Array

    @classmethod
    def sample_components(
        cls, network: Network, mixture: Mixture, visible: Array, position: Array, noise: Noise
    ) -> MixturePath:
        """The path after a Gibbs update of each chain's component, at a position."""
        scores = mixture.score_components(network.visible.signal(visible))
        chosen = Categorical(len(mixture.biases)).sample((1 - position[:, None]) * scores, noise)
        return cls(network, chosen @ mixture.biases, scores)

    def _bind_base_terms(self, signal: Array) -> Callable[[Array], Array]:
        return lambda t: logsumexp((1 - t[:, None]) * self.scores)[:, 0]
