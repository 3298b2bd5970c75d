"""log Z and log-likelihoods, by the method that suits the model."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backend import Array, Arrays, Backend, Noise, create_key
from ..data import has_missing_values
from ..networks import (
    Evidence,
    Network,
    Topology,
    enumeration,
    get_conditioning,
    get_sampled_indices,
)
from ..networks.exact import compute_rbm_log_partitions, estimate_log2_rbm_work
from ..sampling.annealing import get_sampled_states
from ..sampling.modes import find_modes
from ..settings import Choice, Number
from ..state import State
from ..state.roles import CHAINS, NOISE_KEY
from . import inference
from .ais import AnnealingJob, Bracket, estimate_log_partitions
from .partition_groups import PartitionGroups
from .rows import map_rows

#: log2 of the cumulants that an exact sum evaluates in seconds, and in minutes.
MAX_AUTOMATIC_WORK, MAX_EXACT_WORK = 32, 38
#: The maximum number of row lengths at which Z is computed, for word counts.
EXACT_LENGTHS, ANNEALED_LENGTHS = 1_000, 16
DEFAULT_RUNS, MIN_RUNS = 100, 10
#: log2 of the time that NumPy enumeration takes, relative to the compiled sum of an RBM.
LOG2_NUMPY_SLOWDOWN = 6


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """A log-likelihood or a log partition function, in nats.

    Attributes
    ----------
    value : float
        The estimate. For a likelihood, the mean over rows; higher is better.
    interval : pair of floats
        The probable range of the true value. It reflects the method's error, not the sampling of
        rows.
    method : str
        "exact", "ais", or "bound" for a variational lower bound on the likelihood.
    per_row : array of shape (n_rows,)
        The log-likelihood of each row.
    note : str
        Any caveat on the estimate.
    """

    value: float
    interval: tuple[float, float]
    method: str
    per_row: np.ndarray | None = None
    note: str = ""

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else repr(self)

    def __repr__(self) -> str:
        (low, high), note = self.interval, f", note={self.note!r}" * bool(self.note)
        numbers = f"value={self.value:.3f}, interval=({low:.3f}, {high:.3f})"
        return f"Estimate({numbers}, method={self.method!r}{note})"

    def shifted(self, shifts: np.ndarray) -> Estimate:
        """The estimate with an offset added to each row's value."""
        (low, high), shift = self.interval, float(shifts.mean())
        interval, per_row = (low + shift, high + shift), self.per_row + shifts
        return replace(self, value=self.value + shift, interval=interval, per_row=per_row)


@dataclass(frozen=True)
class EstimationMethod:
    """How to compute log Z. `name` is "auto", "exact" or "ais"; the rest configures AIS."""

    name: str
    steps: int
    runs: int | None
    seed: int
    backend: Backend
    executor: Any = None

    def __post_init__(self) -> None:
        Choice(("auto", "exact", "ais")).validate_value("method", self.name)
        Number(1, 10**8, is_integer=True).validate_value("steps", self.steps)
        Number(2, 10**6, is_integer=True).validate_value(
            "runs", 2 if self.runs is None else self.runs
        )

    def is_exact_for(self, work: float, subject: str) -> bool:
        if self.name == "exact" and work > MAX_EXACT_WORK:
            reason = (
                "its states cannot be listed"
                if work == math.inf
                else f"its 2^{work:.0f} terms exceed the limit of 2^{MAX_EXACT_WORK}"
            )
            raise ValueError(f'This model has no exact {subject}: {reason}. Use method="ais".')
        return self.name == "exact" or (self.name == "auto" and work <= MAX_AUTOMATIC_WORK)


def estimate_log_partition(
    topology: Topology, state: State, example: np.ndarray, method: EstimationMethod
) -> Estimate:
    """log Z of the top. For word counts, it is that of rows as long as the example."""
    topology.require_energy("likelihood")
    is_exact = method.is_exact_for(_estimate_log2_work(topology), "log Z")
    bracket = _compute_log_partitions(topology, state, example, None, method, is_exact)
    value, low, high = (float(x[0]) for x in bracket)
    return Estimate(value, (low, high), "exact" if is_exact else "ais")


def estimate_log_likelihood(
    topology: Topology, state: State, values: np.ndarray, method: EstimationMethod, draws: int
) -> Estimate:
    """The mean log probability, or density, of encoded rows."""
    topology.require_energy("likelihood")
    rows, notes = inference.observe_rows(topology.visible, values, method.seed), []
    if rows is not values and not np.array_equal(rows, values, equal_nan=True):
        notes.append("grey levels were scored as one seeded draw of bits")
    if note := get_conditioning(topology.visible).likelihood_note:
        notes.append(note)
    if is_incomplete := has_missing_values(rows):
        notes.append("rows with missing values were scored on their known values")

    lowest = (
        np.zeros((len(rows), topology.top[0].size), bool)
        if topology.below or is_incomplete
        else rows
    )
    groups = PartitionGroups(topology.top[0], lowest, EXACT_LENGTHS)
    if not (
        is_exact := method.is_exact_for(
            _estimate_log2_work(topology) + math.log2(len(groups)), "log Z"
        )
    ):
        groups = PartitionGroups(topology.top[0], lowest, ANNEALED_LENGTHS)
    if groups.is_interpolated:
        notes.append(f"log Z was interpolated between {len(groups)} lengths")

    weights, is_bound = _compute_log_weights(topology, state, rows, is_incomplete, method, draws)
    typical = rows if lowest is rows else None
    bracket = _compute_log_partitions(
        topology, state, groups.examples, typical, method, is_exact, has_origin=False
    )
    per_row, high, low = (weights - groups.interpolate_rows(log_z) for log_z in bracket)
    name = "bound" if is_bound else "exact" if is_exact else "ais"
    if is_bound:
        notes.append(f"a lower bound, with log Z {'exact' if is_exact else 'by annealing'}")
    interval = float(low.mean()), float(high.mean())
    return Estimate(float(per_row.mean()), interval, name, per_row, "; ".join(notes))


def _compute_log_weights(
    topology: Topology,
    state: State,
    rows: np.ndarray,
    is_incomplete: bool,
    method: EstimationMethod,
    draws: int,
) -> tuple[np.ndarray, bool]:
    """log p + log Z of each row, and whether that is only a lower bound."""
    stack = topology.bind_arrays(_to_float64(state))
    is_bound = bool(topology.below) or is_incomplete or not stack.top.is_tractable
    work = (
        enumeration.estimate_log2_row_work(topology, is_incomplete)
        + math.log2(len(rows))
        + LOG2_NUMPY_SLOWDOWN
    )
    if is_bound and method.is_exact_for(work, "likelihood"):
        evidence = Evidence.from_rows(rows.astype(float), is_incomplete)
        return enumeration.enumerate_log_weights(topology, stack, evidence), False

    def compute_weights(arrays: Arrays, rows: Array) -> Array:
        noise = Noise(arrays[NOISE_KEY], arrays[NOISE_KEY])
        return inference.compute_log_weight(
            topology.bind_arrays(arrays), Evidence.from_rows(rows, is_incomplete), noise=noise
        )

    passes, log_weights = inference.count_passes(topology, is_incomplete, inference.STEPS), []
    for draw in range(draws if topology.below else 1):
        seeded = state.with_values({NOISE_KEY: create_key(method.seed, draw)})
        log_weights.append(map_rows(compute_weights, seeded, rows, method.backend, float, passes))
    return np.logaddexp.reduce(log_weights) - math.log(len(log_weights)), is_bound


def estimate_log2_exact_work(topology: Topology, row_count: int) -> float:
    """log2 of the number of terms in the exact likelihood of complete rows."""
    is_direct = topology.is_tractable and not topology.below
    rows = (
        0
        if is_direct
        else enumeration.estimate_log2_row_work(topology, False) + math.log2(row_count)
    )
    return max(_estimate_log2_work(topology), rows)


def _estimate_log2_work(topology: Topology) -> float:
    """Word counts have a Z for each length, which only the sum for an RBM computes."""
    enumerated = (
        math.inf
        if get_conditioning(topology.top[0]).is_row_dependent
        else enumeration.estimate_log2_enumeration_work(topology.top) + LOG2_NUMPY_SLOWDOWN
    )
    return min(estimate_log2_rbm_work(topology.top)[0], enumerated)


def _compute_log_partitions(
    topology: Topology,
    state: State,
    examples: np.ndarray,
    rows: np.ndarray | None,
    method: EstimationMethod,
    is_exact: bool,
    has_origin: bool = True,
) -> Bracket:
    """`rows` are typical of the model. The energy's origin cancels from a likelihood."""
    layers, backend, state = topology.top, method.backend, state.with_layers(topology.top)
    network = Network.from_arrays(layers, _to_float64(state))
    if not is_exact:
        runs = int(method.runs or max(DEFAULT_RUNS // len(examples), MIN_RUNS))
        means = find_modes(topology, state.arrays, [] if rows is None else [rows], method.seed)
        equilibrium = get_sampled_states(CHAINS, layers, state.arrays)
        if not equilibrium and rows is not None and get_sampled_indices(layers) == [0]:
            equilibrium = {layers[0].name: rows}
        job = AnnealingJob(state, examples, means, equilibrium, int(method.steps))
        bracket = estimate_log_partitions(job, runs, method.seed, backend, method.executor)
    elif estimate_log2_rbm_work(layers)[0] < math.inf:
        bracket = Bracket(*[compute_rbm_log_partitions(state, examples, backend)] * 3)
    else:
        bracket = Bracket(*[np.full(1, enumeration.enumerate_log_partition(network))] * 3)
    return Bracket(*(x - has_origin * network.energy_origin for x in bracket))


def _to_float64(state: State) -> dict[str, np.ndarray]:
    return {**state.arrays, **{name: x.astype(float) for name, x in state.parameters.items()}}
