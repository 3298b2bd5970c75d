"""Forward and reverse annealed importance sampling (Neal 2001; Burda et al. 2015)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backend import Backend, Work, create_key, get_backend, run_to_completion
from ..networks import get_conditioning, get_parameter_specs, normalize_log_weights
from ..parallel import get_worker_device, run_tasks
from ..progress import progress_bar
from ..sampling.annealing import (
    AnnealedChains,
    Annealer,
    SampledStates,
    compute_standard_error,
    count_warmup_steps,
    log_mean_exp,
    resample_indices,
)
from ..state import State

STANDARD_ERRORS, RUNS_PER_TASK = 3, 25
#: The chains that start in each component of the mixture, however few were requested.
MIN_COMPONENT_RUNS = 8
#: A component counts in proportion to its mass, up to this many times the mean mass.
MAX_RELATIVE_MASS = 2


class Bracket(NamedTuple):
    """Estimates of log Z, with an entry for each example."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def from_passes(cls, passes: Sequence[AnnealingPasses]) -> Bracket:
        return cls(*np.transpose([example.estimate_log_partition() for example in passes]))


class AnnealingPasses(NamedTuple):
    """For one example. Each reverse chain starts in the mode of the forward one at its index."""

    forward: AnnealedChains
    #: Each reverse chain's estimate of -log Z, and the component that it ends in.
    reverse_log_weights: np.ndarray
    reverse_components: np.ndarray

    @classmethod
    def from_parts(cls, parts: Sequence[AnnealingPasses]) -> AnnealingPasses:
        forward, *reverse = zip(*parts, strict=True)
        chains = AnnealedChains(*map(np.hstack, zip(*forward, strict=True)))
        return cls(chains, *map(np.hstack, reverse))

    def estimate_log_partition(self) -> tuple[float, float, float]:
        """The value, and the ends of its interval.

        Forward AIS underestimates. Reverse AIS overestimates, if it starts from samples.
        """
        logs, components, _ = self.forward
        strata = [logs[components == n] for n in range(components.max() + 1)]
        masses = np.array([log_mean_exp(stratum) for stratum in strata])
        forward, forward_margin = _add_estimates(masses, strata)
        modes = self.forward.group_by_mode()
        parts = [self._weigh_reverse_chains(chains, masses) for chains in modes]
        sizes = np.log([len(chains) * len(modes) / len(logs) for chains in modes])
        reverse, reverse_margin = _add_estimates(sizes - [log_mean_exp(x) for x in parts], parts)
        # The forward estimate is a stochastic lower bound, whatever the reverse estimate is.
        return (
            np.maximum(forward, (forward + reverse) / 2),
            np.minimum(forward - forward_margin, reverse - reverse_margin),
            np.maximum(forward + forward_margin, reverse + reverse_margin),
        )

    def _weigh_reverse_chains(self, chains: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """One mode's log weights, for a mixture that discounts the components that chains miss.

        Reverse chains reach a component in proportion to its forward mass. One that they never
        reach would count in the mixture's normalization, and inflate the estimate.
        """
        own = np.unique(self.forward.first_components[chains])
        shares = np.minimum(masses - log_mean_exp(masses[own]), np.log(MAX_RELATIVE_MASS))
        corrections = shares[self.reverse_components[chains]] - log_mean_exp(shares[own])
        return self.reverse_log_weights[chains] + corrections


def _add_estimates(logs: np.ndarray, log_weights: list[np.ndarray]) -> tuple[float, float]:
    """The log of the mean of independent estimates, and its margin from the chains behind each."""
    errors = [compute_standard_error(part) for part in log_weights]
    margin = STANDARD_ERRORS * np.linalg.norm(normalize_log_weights(logs) * errors)
    return log_mean_exp(logs), float(margin)


def anneal_both_ways(
    annealer: Annealer,
    means: np.ndarray,
    steps: int,
    equilibrium: SampledStates | None,
    *entropy: int,
) -> Work[list[AnnealingPasses]]:
    """The reverse pass starts from the forward chains' states, resampled within each mode.

    Where one of the `equilibrium` states is in the same component, it takes that state's place.
    """
    forward = yield from annealer.anneal_forward(means, steps, *entropy)
    rng, parents = np.random.default_rng(entropy), np.empty((len(forward), annealer.runs), int)
    for index, example in enumerate(forward):
        log_weights = example.pool_log_weights()
        for chains in example.group_by_mode():
            resampled = chains[resample_indices(log_weights[chains], len(chains), rng)]
            parents[index, chains] = resampled + index * annealer.runs
    start = {name: states[parents.ravel()] for name, states in annealer.states.items()}
    if equilibrium:
        visible_name = next(iter(start))
        labels, others = (annealer.label_rows(x[visible_name]) for x in (start, equilibrium))
        for label in np.intersect1d(labels, others):
            chains, rows = np.flatnonzero(labels == label), np.flatnonzero(others == label)
            rows = np.resize(rng.permutation(rows), len(chains))
            for name, states in start.items():
                states[chains] = equilibrium[name][rows]
    reverse = yield from annealer.anneal_in_reverse(start, steps)
    ends = annealer.label_rows(next(iter(annealer.states.values()))).reshape(reverse.shape)
    return list(map(AnnealingPasses, forward, reverse, ends))


class AnnealingJob(NamedTuple):
    """Annealing for rows like each of the examples, from a mixture with these `means`."""

    state: State
    examples: np.ndarray
    means: np.ndarray
    equilibrium: SampledStates | None
    steps: int

    def run_annealing(
        self, runs: int, seed: int, backend: Backend, *, show: bool
    ) -> list[AnnealingPasses]:
        (state, examples, means, equilibrium, steps), layers = self, self.state.layers
        parameters = backend.upload_arrays({n: state[n] for n in get_parameter_specs(layers)})
        annealer = Annealer(layers, parameters, examples, len(means), runs, steps, backend)
        equilibrium = None if get_conditioning(layers[0]).is_row_dependent else equilibrium
        with progress_bar("Annealing", 2 * steps + count_warmup_steps(steps) + 1, show=show) as bar:
            work = anneal_both_ways(annealer, means, steps, equilibrium, seed)
            return run_to_completion(work, bar.update)


def estimate_log_partitions(
    job: AnnealingJob, runs: int, seed: int, backend: Backend, executor: Any = None
) -> Bracket:
    """log Z, without the energy's origin. An executor's tasks have a few runs each."""
    runs = max(runs, MIN_COMPONENT_RUNS * len(job.means) // len(job.examples))
    if executor is None:
        return Bracket.from_passes(job.run_annealing(runs, seed, backend, show=True))
    run_counts = map(len, np.array_split(range(runs), max(runs // RUNS_PER_TASK, 1)))
    tasks = [
        (n, int(create_key(seed, index)[0]), backend.name) for index, n in enumerate(run_counts)
    ]
    parts = {}
    with progress_bar("Annealing", len(tasks), unit="tasks") as bar:
        for index, outcome in run_tasks(executor, _run_task, job, tasks):
            if isinstance(outcome, Exception):
                raise outcome
            parts[index] = outcome
            bar.update()
    by_example = zip(*(parts[index] for index in range(len(tasks))), strict=True)
    return Bracket.from_passes(list(map(AnnealingPasses.from_parts, by_example)))


def _run_task(job: AnnealingJob, task: tuple[int, int, str]) -> list[AnnealingPasses]:
    runs, seed, device = task
    return job.run_annealing(runs, seed, get_backend(get_worker_device(device)), show=False)
