"""Exact sufficient statistics, as sums over a table of all states."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..backend import Array, logsumexp
from .connections import Connection
from .evidence import Evidence
from .network import Network, States
from .phase import Gradient, Phase
from .table import StateTable


@dataclass(frozen=True, kw_only=True)
class TablePhase(Phase):
    """A phase whose rows are a table's entries, each with a probability."""

    table: StateTable
    #: Of shape (entries, 1).
    probabilities: Array
    #: The logarithm of the sum that normalized them, for each row of the batch or once for all.
    log_totals: Array

    @classmethod
    def from_model(cls, network: Network, listed: States, batch: Network) -> TablePhase:
        """The model's distribution. `batch` is the network conditioned on the step's rows."""
        if not network.conditioning.is_row_dependent:
            table = StateTable(network, listed)
            total = logsumexp(table.log_weights[None])
            probabilities = np.exp(table.log_weights[:, None] - total)
            return cls._from_table(table, probabilities, total[:, 0])
        # Every term but log m(h) is proportional to a row's length, and so is every statistic.
        row, lengths = np.ones_like(network.biases[0][None]), batch.visible.length
        mean_length = np.maximum(lengths.mean(axis=0, keepdims=True), 1e-6)
        typical = network.condition_on(row * mean_length / network.visible.size)
        table = StateTable(
            replace(typical, biases=(typical.biases[0], typical.biases[1][0])), listed
        )
        base = network.hidden.log_base(listed[1]) + 0 * table.log_weights
        logs = lengths / mean_length * (table.log_weights - base) + base
        totals = logsumexp(logs)
        probabilities = (lengths / mean_length * np.exp(logs - totals)).mean(axis=0)
        return cls._from_table(table, probabilities[:, None], totals[:, 0])

    @classmethod
    def from_evidence(cls, table: StateTable, evidence: Evidence) -> TablePhase:
        """The posterior given each row's known values, averaged over the rows."""
        dtype = table.log_weights.dtype
        values = evidence.visible.astype(dtype)
        known = np.ones_like(values) if evidence.missing_mask is None else evidence.known_mask
        logs = table.log_weights + table.score_evidence(0, values, known := known.astype(dtype))
        totals = logsumexp(logs)
        posterior = np.exp(logs - totals)
        phase = cls._from_table(table, posterior.mean(axis=0)[:, None], totals[:, 0])
        if table.states[0] is not None:
            return phase
        return ObservedTablePhase(**vars(phase), posterior=posterior, values=values, known=known)

    @classmethod
    def _from_table(cls, table: StateTable, probabilities: Array, log_totals: Array) -> TablePhase:
        return cls(
            table.network,
            table.means,
            table=table,
            probabilities=probabilities,
            log_totals=log_totals,
        )

    def _average_products(self, connection: Connection) -> Array:
        lower, upper = (self.signals[n] for n in (connection.lower_index, connection.upper_index))
        return connection.compute_statistics(lower, upper * self.probabilities)

    def _average_rows(self, rows: Array) -> Array:
        return (rows * self.probabilities).sum(axis=0)

    def _compute_unit_terms(self, index: int) -> Gradient:
        layer = self.network.layers[index]
        if index in self.table.fields:
            return layer.compute_cumulant_gradient(self.table.fields[index])
        field = self.network.compute_total_field(index, self.states)
        return layer.statistics(self.states[index], field)


@dataclass(frozen=True, kw_only=True)
class ObservedTablePhase(TablePhase):
    """A posterior over hidden states, with known visible values in place of their means."""

    #: Of shape (rows, entries).
    posterior: Array
    #: The rows with 0 for missing values, and 1 for each value that is known.
    values: Array
    known: Array

    def compute_statistics(self) -> Gradient:
        statistics, visible = super().compute_statistics(), self.network.visible
        if visible.parameter_specs:  # a statistic is linear in the field
            field = self.table.fields[0]
            observed = visible.statistics(self.values, self.posterior @ field)
            for name, expected in visible.compute_cumulant_gradient(field).items():
                statistics[name] = (observed[name] * self.known).mean(axis=0)
                statistics[name] += (expected * self._missing_probabilities).sum(axis=0)
        return statistics

    @cached_property
    def _missing_probabilities(self) -> Array:
        """For each entry and visible unit: the probability of that entry with that unit missing."""
        return self.posterior.T @ (1 - self.known) * (1 / len(self.known))

    @cached_property
    def _mean_signals(self) -> list[Array]:
        observed = self.network.visible.signal(self.values).mean(axis=0)
        visible = observed + (self.signals[0] * self._missing_probabilities).sum(axis=0)
        return [visible, *map(self._average_rows, self.signals[1:])]

    def _average_products(self, connection: Connection) -> Array:
        if connection.lower_index:
            return super()._average_products(connection)
        observed, hidden = self.network.visible.signal(self.values), self.signals[1]
        total = connection.compute_statistics(observed, self.posterior @ hidden)
        imputed = self.signals[0] * self._missing_probabilities
        return total * (1 / len(observed)) + connection.compute_statistics(imputed, hidden)
