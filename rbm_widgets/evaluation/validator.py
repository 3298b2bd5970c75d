"""Validate a run on its validation rows, by their log-likelihood if the model has one.

Each validation computes log Z from scratch: exactly if that is cheap, else by annealing a few
chains. Carrying particles from one model to the next costs less, but they stop mixing as the
weights grow, and their errors add up to tens of nats.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..backend import Arrays, Backend, Noise, Work
from ..data import Examples
from ..networks import Topology, get_conditioning, get_parameter_specs
from ..networks.exact import compute_rbm_log_partitions, estimate_log2_rbm_work
from ..sampling.annealing import Annealer, get_sampled_states
from ..sampling.modes import get_cluster_means
from ..state import State, add_prefix
from ..state.roles import CHAINS, NOISE_KEY
from ..units import Layer
from . import inference
from .ais import Bracket, anneal_both_ways
from .monitor import create_probe_arrays, get_probe
from .observers import Observer
from .partition_groups import PartitionGroups

#: The bounds on the rows that a validation scores, and its target multiplication count.
MAX_ROWS, MAX_LIKELIHOOD_ROWS, MIN_ROWS, SCORING_WORK = 5_000, 2_000, 100, 4e9
TRACKED_LENGTHS, MIN_RUNS, MIN_STEPS = 6, 6, 15
#: The overhead of a sweep, in chains of a large batch.
OVERHEAD_CHAINS = 16
#: A term of an exact sum takes as long as this many multiplications of a sweep's product.
TERM_COST = 30


class ValidationBudget(NamedTuple):
    """The limits on the cost of validation."""

    #: log2 of the maximum number of terms in an exact sum.
    exact_work: int
    runs: int
    #: Annealing is lengthened, up to the maximum, until the log weights have about this variance.
    #: Early and late validations are then equally accurate.
    variance: float
    max_steps: int
    #: The work of all validations, as a fraction of the work of training.
    work_fraction: float


class ValidationResult(NamedTuple):
    scores: dict[str, float]
    #: The score that early stopping maximizes.
    merit: float


class Validator:
    """Scores the validation rows, or the training rows if there are none."""

    def __init__(
        self, data: Examples, visible: Layer, budget: ValidationBudget, backend: Backend, seed: int
    ) -> None:
        self._data = data.validation or data
        self._budget, self._backend, self._seed, self.steps = budget, backend, seed, MIN_STEPS
        max_rows = MAX_LIKELIHOOD_ROWS if self._data.targets is None else MAX_ROWS
        self._probe = create_probe_arrays(self._data, visible, max_rows, seed)
        self._probe_arrays: Arrays | None = None

    def attach_observer(self, observer: Observer, state: State, arrays: Arrays) -> None:
        """Track the parameters among these device arrays, which were uploaded from the state."""
        self._observer, self._arrays = observer, arrays
        self._n_rows = max(int(SCORING_WORK / observer.work_per_row), MIN_ROWS)
        self._annealer: Annealer | None = None
        self._score: Callable[[], Arrays] | None = None
        if topology := observer.likelihood_topology:
            rows = self._probe["states"][: self._n_rows]
            rows = np.zeros((len(rows), topology.top[0].size), bool) if topology.below else rows
            self._top = state.with_layers(topology.top)
            self._groups = PartitionGroups(topology.top[0], np.nan_to_num(rows), TRACKED_LENGTHS)
            self._exact_work = estimate_log2_rbm_work(topology.top)[0] + math.log2(
                len(self._groups)
            )

    @property
    def rows(self) -> np.ndarray:
        """The rows that a validation scores."""
        return self._probe["rows"][: self._n_rows]

    @property
    def work_between_validations(self) -> float:
        """The training work that keeps validations like the last within the budget."""
        cost = len(self.rows) * self._observer.work_per_row / 2
        if self._observer.likelihood_topology and self._exact_work <= self._budget.exact_work:
            cost += 2**self._exact_work * TERM_COST
        elif self._observer.likelihood_topology:
            cost += 2 * self.steps * (self._budget.runs + OVERHEAD_CHAINS) * self._top.weight_count
        return cost / self._budget.work_fraction

    def validate_model(self, step: int, annealing_steps: int) -> Work[ValidationResult]:
        """The model must not change until the work is done. `steps` is then the next length."""
        backend, self.steps = self._backend, self._clip_steps(annealing_steps)
        self._probe_arrays = self._probe_arrays or backend.upload_arrays(
            add_prefix("checked", self._probe)
        )
        self._score = self._score or backend.record_function(
            self._compute_scores, {**self._arrays, **self._probe_arrays}
        )
        results = {name: backend.read_array(x) for name, x in self._score().items()}
        if (topology := self._observer.likelihood_topology) is None:
            means = {name: float(x.mean(dtype=float)) for name, x in results.items()}
            scores = {f"checked_{name}": means[name] for name in ("error", "loss") if name in means}
            return ValidationResult(scores, -[*means.values()][-1])
        log_z = yield from self._compute_log_partitions(topology, step)
        score = float(np.mean(results["log_weights"] - self._groups.interpolate_rows(log_z)))
        return ValidationResult({"log_likelihood": score}, score)

    def _compute_scores(self, arrays: Arrays) -> Arrays:
        probe = get_probe("checked", arrays, self._data).take_first(self._n_rows)
        if (topology := self._observer.likelihood_topology) is None:
            return self._observer.compute_validation_scores(arrays, probe)
        noise, steps = Noise(arrays[NOISE_KEY], arrays[NOISE_KEY]), 2 * inference.MONITOR_STEPS
        return {
            "log_weights": inference.compute_log_weight(
                topology.bind_arrays(arrays), probe.drawn_evidence, steps, noise
            )
        }

    def _clip_steps(self, steps: float) -> int:
        return int(np.clip(steps, MIN_STEPS, self._budget.max_steps))

    def _compute_log_partitions(self, topology: Topology, step: int) -> Work[np.ndarray]:
        budget, backend, examples = self._budget, self._backend, self._groups.examples
        layers, names = topology.top, self._top.parameters
        top = self._top.with_values({n: backend.read_array(self._arrays[n]) for n in names})
        if self._exact_work <= budget.exact_work:
            return compute_rbm_log_partitions(top, examples, backend)

        means = get_cluster_means(topology, top.arrays)
        runs = max(budget.runs // len(examples), MIN_RUNS)
        parameters = {name: self._arrays[name] for name in get_parameter_specs(layers)}
        annealer = self._annealer = self._annealer or Annealer(
            layers, parameters, examples, len(means), runs, budget.max_steps, backend
        )
        chains = get_sampled_states(CHAINS, layers, self._arrays, backend.read_array)
        chains = None if get_conditioning(layers[0]).is_row_dependent else chains
        while True:
            step_count = self.steps
            passes = yield from anneal_both_ways(
                annealer, means, step_count, chains, self._seed, step, step_count
            )
            variance = np.median([example.forward.variance for example in passes])
            required = np.nan_to_num(step_count * variance / budget.variance)
            self.steps = self._clip_steps(max(required, 0.8 * step_count))
            if self.steps <= 3 * step_count:  # or it was too short to be accurate, and repeats
                return Bracket.from_passes(passes).value
