"""Work between steps, at fixed ages of a stage: measure whether chains mix, and correct modes."""

from __future__ import annotations

import math

import numpy as np

from ..backend import Backend, create_key
from ..networks import get_bias_name
from ..sampling.balance import ModeWeights
from ..sampling.mixing import measure_gibbs_memory, measure_training_memory
from ..sampling.population import create_population
from ..sampling.samplers import reservoir
from ..sampling.samplers.ptt import TrajectoryTempering
from ..state import State
from ..state.roles import IS_STUCK, NOISE_KEY
from .core import can_train_core, start_from_components, train_core
from .objectives import ContrastiveObjective, Objective

#: The ages at which an automatic choice of chains is tested.
MIXING_AGES = 100, 200, 400, 800, 1_600
#: Tempered chains cope with barriers that form late, which are often too many for a reservoir.
TEMPERED_MIXING_AGES = 100, 200, 400
#: Chains are stuck if they are more correlated than this with their earlier states.
MAX_TRAINING_MEMORY, MAX_GIBBS_MEMORY = 0.55, 0.75
#: The training chains of a deep model are slow even where they do mix.
MAX_DEEP_MEMORY = 0.85
#: The correlation must also exceed this many of its standard errors.
CORRELATION_ERRORS = 4
#: Above this, tempered chains that were not found stuck still leave the shares inexact.
MIN_CORRECTED_MEMORY = 0.4
#: The bounds on the steps between two corrections of modes. In between, it follows the age.
MIN_INTERVAL, MAX_INTERVAL = 200, 1_600


def corrects_modes(objective: Objective) -> bool:
    return isinstance(objective.sampler, TrajectoryTempering)


def count_steps_to_review(objective: Objective, age: int) -> float:
    """`age` is the number of steps that the stage has taken."""
    if corrects_modes(objective):
        doublings = max(age // (4 * MIN_INTERVAL), 1).bit_length() - 1
        interval = min(MIN_INTERVAL << doublings, MAX_INTERVAL)
        return interval - age % interval
    if not (isinstance(objective, ContrastiveObjective) and objective.measures_mixing):
        return math.inf
    ages = TEMPERED_MIXING_AGES if objective.sampler.is_tempered else MIXING_AGES
    return min((x - age for x in ages if x > age), default=math.inf)


def needs_review(objective: Objective, state: State) -> bool:
    """Whether an initialized state must be reviewed before its next step."""
    if not isinstance(objective, ContrastiveObjective):
        return False
    if corrects_modes(objective):
        return not reservoir.is_built(state.arrays)
    return (
        objective.settings.optimizer == "lbfgs"
        and not state.step_count
        and can_train_core(objective, state)
    )


def review_state(objective: Objective, state: State, backend: Backend) -> State:
    """The initialized state with some new values."""
    assert isinstance(objective, ContrastiveObjective)
    sampler, topology, seed = objective.sampler, objective.topology, _get_seed(state)
    if sampler.is_exact:
        return start_from_components(objective, state)
    if corrects_modes(objective):
        if not reservoir.is_built(state.arrays) and can_train_core(objective, state):
            return train_core(objective, state, backend, seed)
        return _correct_modes(objective, state, backend, effort=1)
    if sampler.is_tempered:  # its swaps hide whether a mode's share of the chains is right
        is_stuck = measure_gibbs_memory(topology, state, backend, seed) > MAX_GIBBS_MEMORY
    else:
        memory, state = measure_training_memory(topology, state)
        noise_level = CORRELATION_ERRORS / math.sqrt(sampler.chain_count)
        is_stuck = memory > max(
            MAX_DEEP_MEMORY if topology.layers[2:] else MAX_TRAINING_MEMORY, noise_level
        )
    return state.with_values({IS_STUCK.name: np.full(1, is_stuck)})


def needs_conclusion(objective: Objective, step_count: int) -> bool:
    """Whether `conclude_state` has anything to do, after a run of this many steps."""
    if corrects_modes(objective):
        return step_count > 0
    is_measured = isinstance(objective, ContrastiveObjective) and objective.measures_mixing
    return is_measured and objective.settings.sampler == "pt" and step_count >= MIN_INTERVAL


def conclude_state(objective: Objective, state: State, backend: Backend, step_count: int) -> State:
    """Correct the modes of a run's last model, more precisely than the run itself could."""
    assert isinstance(objective, ContrastiveObjective)
    if not corrects_modes(objective):
        memory = measure_gibbs_memory(objective.topology, state, backend, _get_seed(state))
        if memory < MIN_CORRECTED_MEMORY:
            return state
    return _correct_modes(objective, state, backend, effort=step_count / MIN_INTERVAL)


def _correct_modes(
    objective: ContrastiveObjective, state: State, backend: Backend, effort: float
) -> State:
    sampler, topology, seed = objective.sampler, objective.topology, _get_seed(state)
    is_learned = all(get_bias_name(layer) in objective.trainable_specs for layer in topology.top)
    can_correct = is_learned and bool(
        objective.settings.learning_rate * objective.settings.bias_rate
    )
    population = create_population(topology, state, backend, seed, effort=effort)
    weights = ModeWeights.from_population(topology, state, population, seed)
    state = (weights := weights if can_correct else weights.drop_correction()).correct_state(state)
    if isinstance(sampler, TrajectoryTempering):
        return sampler.apply_review(state, weights, backend, seed)
    return state


def _get_seed(state: State) -> int:
    return int(create_key(int(state[NOISE_KEY][0]), state.step_count)[0])
