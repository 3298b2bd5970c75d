"""Start a new RBM with every mode of the data, by training a few of its units exactly."""

from __future__ import annotations

import numpy as np

from ..backend import Backend
from ..data import Batches
from ..data.clusters import CLUSTERED_ROWS, compute_principal_axes, fill_with_means
from ..networks import (
    Evidence,
    Network,
    StateTable,
    TablePhase,
    Topology,
    enumeration,
    get_bias_name,
    get_conditioning,
    get_parameter_specs,
)
from ..sampling.balance import ModeWeights
from ..sampling.samplers.ptt import TrajectoryTempering
from ..settings import Settings
from ..state import State
from ..state.roles import BASE, IS_PRISTINE, ITERATE
from .learner import Learner
from .objectives import ContrastiveObjective
from .objectives.base import TrainingInputs
from .schedules import SCHEDULE_STEPS

#: log2 of the core's states, and of those times the visible units.
MAX_CORE_BITS, MAX_LOG2_TERMS = 10, 20
#: Its steps of L-BFGS, the rows in each, and the scale of the other units' weights.
CORE_STEPS, CORE_VALUES, OTHER_WEIGHT_SCALE = 10, 2**22, 0.003
#: The steps of training that a core may replace. It makes up for many more.
MAX_REPLACED_STEPS = 400


def can_train_core(objective: ContrastiveObjective, state: State) -> bool:
    """Whether it is a plain RBM that no user has edited or constrained, so nothing is lost."""
    layers, settings = objective.topology.layers, objective.settings
    is_plain = len(layers) == 2 and not layers[0].is_coupled and layers[1].connection == "dense"
    return (
        is_plain
        and not get_conditioning(layers[0]).is_row_dependent
        and bool(state.arrays.get(IS_PRISTINE.name, False))
        and state.step_count <= MAX_REPLACED_STEPS
        and bool(settings.learning_rate)
        and not (settings.frozen or settings.l1 or settings.sparsity_target is not None)
        and _count_core_units(objective.topology) > 0
    )


def start_from_components(objective: ContrastiveObjective, state: State) -> State:
    """Add the data's principal axes to the hidden units' weights, and keep both layers' means."""
    rows = fill_with_means(objective.data.sample_rows(CLUSTERED_ROWS, 0).rows)
    axes = compute_principal_axes(rows, objective.topology.top[1].size).T
    change = np.pad(axes, [(0, 0), (0, objective.topology.top[1].size - axes.shape[1])])
    state = _add_centered_weights(objective.topology, state, change, rows.mean(axis=0))
    return state.with_values({IS_PRISTINE.name: np.zeros(1, bool)})


def train_core(objective: ContrastiveObjective, state: State, backend: Backend, seed: int) -> State:
    """Replace the parameters by a trained core beside small units, and start the chains from it."""
    topology, sampler, rng = objective.topology, objective.sampler, np.random.default_rng(seed)
    assert isinstance(sampler, TrajectoryTempering)
    (visible, hidden), count = topology.top, _count_core_units(topology)
    specs, weights_name = get_parameter_specs(topology.top), objective.weights_name
    noise = rng.normal(0, OTHER_WEIGHT_SCALE, state[weights_name].shape).astype(np.float32)
    blank = {name: np.full_like(state[name], spec.initial_value) for name, spec in specs.items()}
    blank[get_bias_name(visible)] = state[BASE.get_name(visible.name)]

    small = state.with_values(blank | {weights_name: noise})
    small = small.select_roles(lambda role: role.lifetime == "model")
    layers = visible, hidden.resize_units(np.arange(count), 0)
    small = small.resize_axis(hidden.axis, np.arange(count), 0).with_layers(layers)
    core = _fit_exactly(objective, small, backend)
    for name, values in blank.items():
        values = blank[name] = values.copy()
        values[tuple(map(slice, core[name].shape))] = core[name]
    state = _replace_parameters(state, blank)

    table = StateTable(
        Network.from_arrays(layers, core.arrays), enumeration.list_states(layers, [1])
    )
    padded = np.pad(table.states[1], [(0, 0), (0, hidden.size - count)])
    network = Network.from_arrays(topology.top, state.arrays)
    population = StateTable(network, [None, padded], table.log_weights)
    weights = ModeWeights.from_population(topology, state, population, seed).drop_correction()
    state = sampler.apply_review(state, weights, backend, seed)
    noise[:, :count] = 0
    state = _add_centered_weights(topology, state, noise, objective.data.compute_mean())
    return state.with_values({IS_PRISTINE.name: np.zeros(1, bool)})


def _count_core_units(topology: Topology) -> int:
    """The leading hidden units, in whole groups, whose states are few enough to list."""
    visible, hidden = topology.top
    max_bits = min(MAX_CORE_BITS, MAX_LOG2_TERMS - np.log2(visible.size))
    count, bits = 0, 0.0
    for group in hidden.get_groups():
        unit = next(unit for unit, span in hidden.get_spans() if group.start < span.stop)
        states = unit.configurations()
        if states is None or (bits := bits + np.log2(len(states))) > max_bits:
            break
        count = group.stop
    return count


def _fit_exactly(objective: ContrastiveObjective, state: State, backend: Backend) -> State:
    """The state after L-BFGS, at the step that is best on any validation rows."""
    data, topology = objective.data, Topology(state.layers)
    batch_size = int(np.clip(CORE_VALUES // topology.visible.size, 500, 10_000))
    settings = Settings(
        sampler="exact", optimizer="lbfgs", batch_size=batch_size, l2=objective.settings.l2
    )
    exact = ContrastiveObjective(
        topology, TrainingInputs(state, settings, data, objective.defaults)
    )
    learner = Learner(exact, exact.settings)
    state = start_from_components(exact, learner.initialize_state(state))
    batches = Batches(data, backend, seed=0)
    batches.seek_row(0, exact.batch_size)
    hyperparameters = {"setting/l2": np.full(1, settings.l2), SCHEDULE_STEPS: np.zeros(1, np.int64)}
    arrays = backend.upload_arrays({**state.arrays, **hyperparameters})
    replay, candidates = learner.record_step(backend, arrays | batches.arrays, batches), []
    for _ in range(CORE_STEPS):
        batches.refill_indices()
        replay(1)
        batches.rows_consumed += batches.size
        candidates.append(
            state.with_values({n: backend.read_array(arrays[n]) for n in state.parameters})
        )
    if data.validation is None:
        return candidates[-1]
    rows = data.validation.sample_rows(CLUSTERED_ROWS, 0).rows.astype(np.float32)
    return max(candidates, key=lambda candidate: _score_rows(candidate, rows))


def _score_rows(state: State, rows: np.ndarray) -> float:
    network = Network.from_arrays(state.layers, state.arrays)
    model = TablePhase.from_model(network, enumeration.list_states(state.layers, [1]), network)
    posterior = TablePhase.from_evidence(model.table, Evidence.from_rows(rows, True))
    return float((posterior.log_totals - model.log_totals).mean())


def _add_centered_weights(
    topology: Topology, state: State, change: np.ndarray, mean: np.ndarray
) -> State:
    network = Network.from_arrays(topology.top, state.arrays)
    hidden_mean = network.hidden.mean(0 * network.biases[1][None])[0]
    changes = {
        network.connections[0].name: change,
        get_bias_name(network.visible): -change @ hidden_mean,
        get_bias_name(network.hidden): -network.visible.signal(mean) @ change,
    }
    return _replace_parameters(state, {name: state[name] + x for name, x in changes.items()})


def _replace_parameters(state: State, parameters: dict[str, np.ndarray]) -> State:
    """Replace averages and iterates alike."""
    values = {name: x.astype(np.float32) for name, x in parameters.items()}
    iterates = {ITERATE.get_name(name): x for name, x in values.items()}
    return state.with_values(values | {name: x for name, x in iterates.items() if name in state})
