"""The stages of deep models that differ from training an RBM on the layer below."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...backend import Array, Arrays
from ...networks import (
    Gradient,
    Network,
    Phase,
    States,
    create_connections,
    get_bias_name,
    get_guess_name,
    get_upward_name,
)
from ...networks.names import create_bias_spec
from ...sampling.step_context import StepContext
from ...settings import Settings
from ...state import ParameterSpec, State, StateBuilder
from ..positive_phase import PropagatedBatch
from .contrastive import OFFSET_RATE, ContrastiveObjective


def _get_middle_biases(arrays: Arrays, axis: str) -> list[Array]:
    """A middle layer of a DBM has a bias, and one for each direction of pretraining."""
    return [arrays[f"{axis}{direction}_bias"] for direction in ("", "_up", "_down")]


class DoubledObjective(ContrastiveObjective):
    """Pretraining for a deep Boltzmann machine (Salakhutdinov and Hinton 2009).

    A middle layer gets twice the input of one neighbour, in place of both. Such a pair has no
    energy, so it learns by contrastive divergence. The layer's bias is the mean of the two
    directions'.
    """

    @property
    def _middle_axes(self) -> list[str]:
        return [layer.axis for layer in self.topology.top if layer.name != layer.axis]

    def _resolve_settings(self, settings: Settings) -> Settings:
        schedule = "decay" if settings.schedule == "adaptive" else settings.schedule
        settings = replace(settings, sampler="cd", schedule=schedule)
        return self._resolve_defaults(settings, "doubled")

    def create_arrays(self, builder: StateBuilder) -> None:
        for axis in self._middle_axes:
            bias, up, down = _get_middle_biases(builder.state.arrays, axis)
            if not np.allclose(bias, (up + down) / 2, atol=1e-4):  # it has been edited
                builder.edit_parameter(f"{axis}_down_bias", 2 * bias - up)
        super().create_arrays(builder)

    def update_derived_parameters(self, arrays: Arrays) -> None:
        for bias, up, down in (_get_middle_biases(arrays, axis) for axis in self._middle_axes):
            bias[...] = (up + down) / 2


class JointObjective(ContrastiveObjective):
    """All layers of a deep Boltzmann machine at once, by mean field and persistent chains."""

    def _resolve_settings(self, settings: Settings) -> Settings:
        purpose = "refine" if len(self.topology.top) > 2 else "train"
        return self._resolve_defaults(settings, purpose)

    def _compute_plain_gradient(
        self, batch: PropagatedBatch, data: Phase, chains: Phase, context: StepContext
    ) -> Gradient:
        """This also keeps the initialization of mean field unbiased."""
        weights, means = data.network.weights, data.means
        for index, layer in enumerate(self.topology.top[1:-1], 1):
            excess = weights[index] @ means[index + 1] - means[index - 1] @ weights[index - 1]
            if not data.network.conditioning.scales_bias(index):
                guess = context.arrays[get_guess_name(layer)]
                guess += OFFSET_RATE * (context.iterate[get_bias_name(layer)] + excess - guess)
        return super()._compute_plain_gradient(batch, data, chains, context)

    def update_derived_parameters(self, arrays: Arrays) -> None:
        for bias, up, down in (_get_middle_biases(arrays, x.axis) for x in self.topology.top[1:-1]):
            down[...] = 2 * bias - up


class UpDownObjective(ContrastiveObjective):
    """Wake-sleep for a belief network's directed layers (Hinton, Osindero and Teh 2006).

    The generative weights learn from states that are inferred from data. The recognition weights
    learn from states that are generated from the top's chains.
    """

    is_likelihood = False

    def prepare_parameters(self, state: State) -> State:
        for (connection,) in map(create_connections, self.topology.below):
            if (name := get_upward_name(connection.upper)) not in state:
                spec = replace(connection.parameter_spec, name=name)
                state = state.with_array(spec, state[connection.name])
        return super().prepare_parameters(state)

    def _get_parameter_specs(self) -> list[ParameterSpec]:
        specs = super()._get_parameter_specs()
        for (connection,) in map(create_connections, self.topology.below):
            generative = connection.parameter_spec
            recognition = replace(generative, name=get_upward_name(connection.upper))
            specs += generative, create_bias_spec(connection.lower)
            specs += recognition, create_bias_spec(connection.upper)
        return specs

    def _resolve_settings(self, settings: Settings) -> Settings:
        return self._resolve_defaults(settings, "refine")

    def _compute_plain_gradient(
        self, batch: PropagatedBatch, data: Phase, chains: Phase, context: StepContext
    ) -> Gradient:
        gradient = super()._compute_plain_gradient(batch, data, chains, context)
        stack, wake = self.topology.bind_arrays(context.iterate), batch.path
        awake, asleep = stack.condition_on(wake[0]), stack.condition_on_typical_row()
        sleep = asleep.propagate_down((chains.samples or chains.states)[0], context.noise)
        for index, (down, up) in enumerate(zip(awake.downs, asleep.ups, strict=True)):
            gradient |= _compute_generative_gradient(down, wake[index : index + 2])
            gradient |= _compute_recognition_gradient(up, sleep[index : index + 2])
        return gradient


def _compute_generative_gradient(pair: Network, states: States) -> Gradient:
    """The gradient of log p(lower | upper)."""
    (lower, upper), (connection,) = states, pair.connections
    error = pair.visible.signal(lower - pair.visible.mean(pair.compute_field(0, states))) / len(
        lower
    )
    return {
        connection.name: connection.compute_statistics(error, upper),
        get_bias_name(pair.visible): error.sum(axis=0),
    }


def _compute_recognition_gradient(pair: Network, states: States) -> Gradient:
    """The gradient of log q(upper | lower)."""
    (lower, upper), (connection,) = states, pair.connections
    error = (upper - pair.hidden.mean(pair.compute_field(1, states))) / len(lower)
    return {
        get_upward_name(pair.hidden): connection.compute_statistics(
            pair.visible.signal(lower), error
        ),
        get_bias_name(pair.hidden): pair.conditioning.scale_bias_terms(1, error).sum(axis=0),
    }
