"""The likelihood of an undirected network, whose gradient is estimated with Markov chains."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...backend import Array, Arrays, Backend, Noise, Replay, create_key
from ...data import Batches, iterate_chunks
from ...networks import (
    Evidence,
    Gradient,
    Network,
    Phase,
    States,
    TablePhase,
    Topology,
    count_weights,
    create_connections,
    get_bias_name,
    get_conditioning,
    get_parameter_specs,
    get_upward_name,
)
from ...sampling.gibbs import create_gibbs_draw, get_states, sample_upward
from ...sampling.mean_field import impute_visible
from ...sampling.mixing import AXIS_COUNT
from ...sampling.samplers import Sampler
from ...sampling.step_context import StepContext
from ...settings import OPTIMIZER_TYPES, SAMPLER_TYPES, Settings
from ...state import ArrayRole, ParameterSpec, State, StateBuilder
from ...state.roles import (
    BASE,
    CHAINS,
    CLUSTER_MEANS,
    CLUSTER_SHARES,
    IS_PRISTINE,
    IS_STUCK,
    POSITIONS,
    STAGE_BASE,
    STEP_COUNT,
)
from .. import stability
from ..data_clusters import get_clusters
from ..gradients import (
    center_gradient,
    compute_likelihood_gradient,
    compute_sparsity_gradient,
    uncenter_update,
)
from ..positive_phase import PropagatedBatch, compute_data_phase, propagate_batch, refine_data_phase
from ..schedules import LEARNING_RATE, adapt_rate
from .base import (
    GradientEstimate,
    Objective,
    StepRecorder,
    TrainingInputs,
    resolve_smooth_settings,
    validate_step_size,
)

#: What each layer is centered on.
OFFSET = ArrayRole("offset", is_reset_on_growth=True)
#: Offsets follow their targets slowly. The enhanced gradient diverges under Adam if they jump.
OFFSET_RATE = 0.01
#: The rows from which initial means are computed.
INITIAL_ROWS = 1000
#: Untrained weights below this are taken to be random, so that a better start may replace them.
MAX_PRISTINE_WEIGHT = 0.1


@dataclass(frozen=True, kw_only=True)
class ContrastiveEstimate(GradientEstimate):
    network: Network
    chains: Phase
    #: Empty for the plain gradient.
    offsets: list[Array]


class ContrastiveObjective(Objective):
    """Trains the top of a topology, on rows that the layers below propagate to it."""

    unused_settings = ("input_dropout",)
    sampler: Sampler
    max_iterations = 100

    def __init__(self, topology: Topology, inputs: TrainingInputs) -> None:
        self.topology = topology
        self._is_stuck = bool(inputs.state.arrays.get(IS_STUCK.name, False))
        super().__init__(inputs, self._get_parameter_specs())
        #: Whether the sampler is automatic, and will change if its chains turn out to be stuck.
        self.measures_mixing = self.defaults.measures_mixing(
            inputs.requested, self.settings, topology
        )
        self.sampler = SAMPLER_TYPES[self.settings.sampler](self.settings, self.batch_size)
        self._validate_settings()

    @property
    def work_per_evaluation(self) -> float:
        layers = self.topology.top
        return self.settings.k * self.sampler.count_sweep_rows(layers) * count_weights(layers)

    @property
    def weights_name(self) -> str:
        return create_connections(self.topology.top)[0].name

    @property
    def is_likelihood(self) -> bool:
        """Whether its gradient is that of the top's likelihood of the rows, and nothing else."""
        return self.topology.top[-1].role != "label"

    def compute_gradient(self, context: StepContext) -> ContrastiveEstimate:
        network = Network.from_arrays(self.topology.top, context.iterate)
        batch = self._load_batch(context)
        conditioned = context.condition_network(network, batch.top.visible)
        data = compute_data_phase(conditioned, batch.top, self.settings, self.data, context.noise)
        chains = self.sampler.advance_chains(network, data, context)
        losses = None
        if isinstance(chains, TablePhase):
            data, losses = refine_data_phase(data, batch.top, chains)
        offsets = self._update_offsets(data, chains, context.arrays)

        gradient = self._compute_plain_gradient(batch, data, chains, context)
        if self.settings.sparsity_target is not None:
            target = context.hyperparameters.sparsity_target
            cost = context.hyperparameters.sparsity_cost
            sparsity = compute_sparsity_gradient(data, target, cost)
            gradient |= {name: gradient[name] + values for name, values in sparsity.items()}
        if offsets:
            gradient = center_gradient(network, gradient, offsets)
        for x in network.all_connections:
            gradient[x.name] = x.project_gradient(gradient[x.name], context.arrays)
        return ContrastiveEstimate(
            gradient, losses, network=network, chains=chains, offsets=offsets
        )

    def precondition_gradient(self, gradient: Gradient, estimate: GradientEstimate) -> Gradient:
        assert isinstance(estimate, ContrastiveEstimate)
        return stability.scale_gradient(estimate.network, gradient)

    def convert_update(
        self, direction: Gradient, estimate: GradientEstimate, context: StepContext
    ) -> Gradient:
        assert isinstance(estimate, ContrastiveEstimate)
        update = stability.unscale_update(estimate.network, direction)
        if estimate.offsets:
            update = uncenter_update(estimate.network, update, estimate.offsets)
        if self.settings.schedule == "adaptive":
            self._adapt_rate(update, estimate, context)
        rate = context.arrays[LEARNING_RATE]
        return self.sampler.limit_update(update, estimate.chains, rate, context.arrays)

    def compute_bias_shifts(self, change: Gradient, read: Callable[[str], np.ndarray]) -> Gradient:
        if self.settings.gradient == "plain":
            return {}
        layers = self.topology.top
        names = *get_parameter_specs(layers), *(OFFSET.get_name(layer.name) for layer in layers)
        network = Network.from_arrays(layers, arrays := {name: read(name) for name in names})
        zeros = {name: 0 for name in map(get_bias_name, network.layers) if name in change}
        shifted = uncenter_update(network, change | zeros, self._get_offsets(network, arrays))
        return {name: shifted[name] for name in zeros}

    def apply_constraints(self, estimate: GradientEstimate, context: StepContext) -> None:
        assert isinstance(estimate, ContrastiveEstimate)
        super().apply_constraints(estimate, context)
        layers, iterate = self.topology.top, context.iterate
        if not stability.has_unbounded_pair(layers):
            return
        network = Network.from_arrays(layers, iterate)
        if (name := network.connections[0].name) in self.trainable_specs:
            change = {name: stability.clip_singular_values(network) - iterate[name]}
            if estimate.offsets:  # or the biases would compensate for an update that was reverted
                biases = (n for n in map(get_bias_name, layers[:2]) if n in self.trainable_specs)
                change = uncenter_update(
                    network, change | dict.fromkeys(biases, 0), estimate.offsets
                )
            for name, values in change.items():
                iterate[name][...] += values

    def prepare_parameters(self, state: State) -> State:
        """Training a layer again ties its recognition weights to its generative weights."""
        untied = [get_upward_name(layer) for layer in self.topology.top[1:]]
        return state.select_arrays(lambda spec: spec.name not in untied)

    def create_arrays(self, builder: StateBuilder) -> None:
        layers = self.topology.top
        previous = builder.previous
        settings = self.settings
        data = self.data
        noise = Noise(create_key(builder.seed), previous[STEP_COUNT])
        row_count = min(INITIAL_ROWS, data.max_probe_rows)

        def draw_rows(count: int) -> tuple[Network, Evidence]:
            drawn = data.draw_rows(count, builder.seed)
            stack = self.topology.bind_arrays(builder.state.arrays)
            evidence = Evidence.from_rows(drawn.rows, data.has_missing_values, drawn.targets)
            evidence = propagate_batch(stack, evidence, settings, noise).top
            return stack.top.condition_on(evidence.visible), evidence

        def get_previous(role: ArrayRole) -> States:
            is_complete = all(role.get_name(layer.name) in previous for layer in layers)
            return get_states(role, layers, previous.arrays) if is_complete else []

        if (spec := STAGE_BASE.create_spec(layers[0].name, (layers[0].axis,))).name not in previous:
            mean = draw_rows(row_count)[1].visible.mean(axis=0, dtype=float)
            builder.set_array(spec, base := layers[0].compute_base_rate_bias(mean, row_count))
            if not previous[get_bias_name(layers[0])].any():  # it has never been trained
                builder.edit_parameter(get_bias_name(layers[0]), base)

        clusters = get_clusters(data, self.topology.visible)
        builder.set_array(CLUSTER_MEANS, clusters.means)
        builder.set_array(CLUSTER_SHARES, clusters.shares)

        if settings.gradient != "plain":
            offsets = (
                get_previous(OFFSET)
                or compute_data_phase(*draw_rows(row_count), settings, data, noise).means
            )
            for layer, offset in zip(layers, offsets, strict=True):
                builder.set_array(OFFSET.create_spec(layer.name, (layer.axis,)), offset)

        chain_count = self.sampler.chain_count
        if not (chains := [np.resize(x, (chain_count, x.shape[1])) for x in get_previous(CHAINS)]):
            network, evidence = draw_rows(chain_count)
            visible = impute_visible(network, evidence, settings.mean_field_steps, noise)
            chains = sample_upward(network, visible, create_gibbs_draw(network, noise))
        self.sampler.create_arrays(builder, layers, [x.astype(np.float32) for x in chains])
        for connection in create_connections(layers):
            connection.create_arrays(builder)
        if self.measures_mixing:
            builder.declare_array(IS_STUCK, np.zeros(1, bool))
            builder.declare_array(POSITIONS, np.zeros((chain_count, AXIS_COUNT), np.float32))
        if not previous.step_count:
            builder.declare_array(IS_PRISTINE, np.full(1, _has_initial_parameters(builder.state)))

    def record_step(
        self, optimizer: StepRecorder, backend: Backend, arrays: Arrays, batches: Batches
    ) -> Replay:
        if get_conditioning(self.topology.visible).is_row_dependent:
            for _, rows in iterate_chunks(self.data.rows):
                self.topology = self.topology.reserve_for(rows)
            if (chains := arrays.get(CHAINS.get_name(self.topology.visible.name))) is not None:
                self.topology = self.topology.reserve_for(backend.read_array(chains))
        record = partial(optimizer.record_step, backend, batches=batches)
        return self.sampler.record_step(record, self.topology.top, backend, arrays)

    def get_chains(self, state: State) -> np.ndarray:
        stack = self.topology.bind_arrays(state.arrays).condition_on_typical_row()
        return stack.propagate_down(state[CHAINS.get_name(stack.top.visible.name)])[0]

    def _get_parameter_specs(self) -> list[ParameterSpec]:
        return list(get_parameter_specs(self.topology.top).values())

    def _resolve_settings(self, settings: Settings) -> Settings:
        return self._resolve_defaults(settings, "train")

    def _resolve_defaults(self, settings: Settings, purpose: str) -> Settings:
        return self.defaults.resolve_contrastive(
            settings, self.topology, self.data, purpose, is_stuck=self._is_stuck
        )

    def _validate_settings(self) -> None:
        settings, layers = self.settings, self.topology.top
        if OPTIMIZER_TYPES[settings.optimizer].requires_loss:
            if not (self.sampler.is_exact and self.is_likelihood):
                raise ValueError(
                    f'optimizer="{settings.optimizer}" needs an exact objective, but this gradient '
                    'is estimated with chains. It supports sampler="exact" on unlabelled rows, '
                    "Classifier, Regressor, Autoencoder, and ClassRBM with generative_weight=0."
                )
            self.settings = resolve_smooth_settings(settings)
        if settings.schedule == "adaptive" and self.sampler.is_exact:
            raise ValueError('schedule="adaptive" needs chains. Use sampler="pt" with it.')
        if settings.schedule == "adaptive" and not all(layer.has_energy for layer in layers):
            raise ValueError(
                'schedule="adaptive" compares energies, and noisy_relu units have none. Use "relu".'
            )
        if settings.dropout and any(layer.is_coupled for layer in layers):
            raise ValueError(
                f"Coupled units do not support dropout (got dropout={settings.dropout:g}). Use 0."
            )
        if stability.has_unbounded_pair(layers) and (kind := layers[1].connection) != "dense":
            raise ValueError(
                f'Two unbounded layers need a "dense" connection, not {kind!r}. Use bounded units '
                "in one of them."
            )
        self.sampler.validate_layers(layers)
        row_count = max(self.batch_size, int(self.sampler.count_sweep_rows(layers)))
        validate_step_size(row_count, self.topology.layers)

    def _load_batch(self, context: StepContext, ahead: int = 0) -> PropagatedBatch:
        rows, labels = context.batches.get_batch(context.arrays, ahead)
        evidence = Evidence.from_rows(rows, self.data.has_missing_values, labels)
        stack = self.topology.bind_arrays(context.iterate)
        return propagate_batch(stack, evidence, self.settings, context.noise)

    def _compute_plain_gradient(
        self, batch: PropagatedBatch, data: Phase, chains: Phase, context: StepContext
    ) -> Gradient:
        return compute_likelihood_gradient(data, chains)

    def _update_offsets(self, data: Phase, chains: Phase, arrays: Arrays) -> list[Array]:
        if self.settings.gradient == "plain":
            return []
        offsets, targets = get_states(OFFSET, self.topology.top, arrays), data.means
        if self.settings.gradient == "enhanced":
            targets = [(a + b) / 2 for a, b in zip(data.means, chains.means, strict=True)]
        if not OPTIMIZER_TYPES[self.settings.optimizer].requires_loss:
            for offset, target in zip(offsets, targets, strict=True):
                offset += OFFSET_RATE * (target - offset)
        return self._get_offsets(data.network, arrays)

    def _get_offsets(self, network: Network, arrays: Arrays) -> list[Array]:
        """Centering a layer moves its neighbours' biases, so it is skipped where one is frozen."""
        offsets = get_states(OFFSET, network.layers, arrays)
        for x in network.all_connections:
            for index, neighbor in (x.lower_index, x.upper), (x.upper_index, x.lower):
                if get_bias_name(neighbor) not in self.trainable_specs:
                    offsets[index] = 0 * offsets[index]
        return offsets

    def _adapt_rate(
        self, update: Gradient, estimate: ContrastiveEstimate, context: StepContext
    ) -> None:
        evidence = self._load_batch(context, ahead=1).top
        conditioned = estimate.network.condition_on(evidence.visible)
        data = compute_data_phase(conditioned, evidence, self.settings, self.data, context.noise)

        def compute_free_energies(rate: Array) -> list[Array]:
            moved = {name: context.iterate[name] + rate * x for name, x in update.items()}
            network = Network.from_arrays(self.topology.top, context.iterate | moved)
            return [
                -network.condition_on(phase.states[0]).compute_log_marginal(phase.states)
                for phase in (data, estimate.chains)
            ]

        rate = context.arrays[LEARNING_RATE]
        rate[...] = adapt_rate(rate, compute_free_energies)


def _has_initial_parameters(state: State) -> bool:
    """Whether the weights are small, and the other parameters are those of a new model."""
    base = {get_bias_name(state.layers[0]): state.arrays.get(BASE.get_name(state.layers[0].name))}
    return all(
        abs(state[name]).max() < MAX_PRISTINE_WEIGHT
        if spec.kind == "weight"
        else np.all(state[name] == base.get(name, spec.initial_value))
        for name, spec in state.parameter_specs.items()
    )
