"""The sufficient statistics of a batch of data or of chains."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ..backend import Array
from .connections import Connection
from .names import get_bias_name
from .network import Network, States

#: An array for each parameter, by name.
type Gradient = dict[str, Array]


@dataclass(frozen=True)
class Phase:
    """Rows of a network, with means in place of the states of the layers that are summed out."""

    network: Network
    states: States
    #: The fields of the odd layers, where a sampler may start from them.
    fields: Mapping[int, Array] = field(default_factory=dict)
    #: For chains, the drawn states of all layers.
    samples: States | None = None

    @cached_property
    def signals(self) -> States:
        return [layer.signal(s) for layer, s in zip(self.network.layers, self.states, strict=True)]

    @cached_property
    def means(self) -> list[Array]:
        """What each layer's signal is centered on. For word counts, the words' frequencies."""
        visible, *others = self._mean_signals
        return [self.network.conditioning.normalize_visible(visible, self._average_rows), *others]

    def compute_statistics(self) -> Gradient:
        """The mean derivative of -E by each parameter."""
        network, conditioning = self.network, self.network.conditioning
        statistics = {x.name: self._average_products(x) for x in network.all_connections}
        for index, layer in enumerate(network.layers):
            statistics[get_bias_name(layer)] = (
                self._average_rows(conditioning.scale_bias_terms(index, self.signals[index]))
                if conditioning.scales_bias(index)
                else self._mean_signals[index]
            )
            if layer.parameter_specs:
                terms = self._compute_unit_terms(index)
                statistics |= {name: self._average_rows(rows) for name, rows in terms.items()}
        return statistics

    def _compute_unit_terms(self, index: int) -> Gradient:
        """A nonlinear statistic of a mean is biased, so hidden units use its expectation."""
        network, layer = self.network, self.network.layers[index]
        if index == 0:
            return layer.statistics(self.states[0], network.compute_total_field(0, self.states))
        total_field = network.compute_total_field(index, self.samples or self.states)
        return layer.compute_cumulant_gradient(total_field)

    @cached_property
    def _mean_signals(self) -> list[Array]:
        return [self._average_rows(signal) for signal in self.signals]

    def _average_products(self, connection: Connection) -> Array:
        lower, upper = (self.signals[n] for n in (connection.lower_index, connection.upper_index))
        return connection.compute_statistics(lower, upper) * (1 / len(lower))

    def _average_rows(self, rows: Array) -> Array:
        return rows.mean(axis=0, dtype=self.network.biases[0].dtype)
