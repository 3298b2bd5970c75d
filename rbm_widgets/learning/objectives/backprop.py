"""The loss of a feed-forward network, whose gradient is computed by backpropagation."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...backend import Arrays, Backend, Replay
from ...data import Batches
from ...networks import Gradient, Wiring, get_bias_name
from ...sampling.step_context import StepContext
from ...settings import Settings
from ...state.roles import NOISE_KEY, STEP_COUNT
from .base import ExactObjective, GradientEstimate, StepRecorder, TrainingInputs, validate_step_size

#: The steps between two fits of the units' transformations, and the rows that they are fitted to.
REFIT_STEPS, REFIT_ROWS = 1000, 2000


class BackpropObjective(ExactObjective):
    """Without targets, the network learns to reconstruct its input."""

    def __init__(self, inputs: TrainingInputs) -> None:
        state = inputs.state
        self._wiring = wiring = Wiring.from_state(state)
        self._transformed = [n for n in wiring.hidden if f"{wiring.layers[n].name}_tilt" in state]
        self._weight_count, self._seed = state.weight_count, int(state[NOISE_KEY][0])
        names = *wiring.links, *map(get_bias_name, wiring.layers[wiring.input_count :])
        super().__init__(inputs, (state.parameter_specs[name] for name in names))
        validate_step_size(self.batch_size, wiring.layers)

    @property
    def work_per_evaluation(self) -> float:
        return 2 * self.batch_size * self._weight_count

    def compute_gradient(self, context: StepContext) -> GradientEstimate:
        (rows, targets), gates = context.batches.get_batch(context.arrays), {}
        for index, layer in enumerate(self._wiring.layers[:-1]):
            if getattr(self.settings, name := "dropout" if index else "input_dropout"):
                dropout = getattr(context.hyperparameters, name)
                gates[index] = context.sample_gate((len(rows), layer.size), dropout)
        perceptron = self._wiring.bind_arrays(context.iterate)
        forward, targets = perceptron.run_forward(rows, gates), rows if targets is None else targets
        losses = perceptron.compute_loss(forward, targets)
        return GradientEstimate(perceptron.run_backward(forward, targets, gates), losses)

    def convert_update(
        self, direction: Gradient, estimate: GradientEstimate, context: StepContext
    ) -> Gradient:
        """A shortcut's rate is halved for each layer that it skips."""
        update = dict(direction)
        for name, (source, target) in self._wiring.links.items():
            if name.startswith("shortcut") and name in update:
                skipped_count = target - max(source + 1, self._wiring.input_count)
                update[name] = update[name] * 0.5**skipped_count
        return update

    def record_step(
        self, optimizer: StepRecorder, backend: Backend, arrays: Arrays, batches: Batches
    ) -> Replay:
        train = super().record_step(optimizer, backend, arrays, batches)
        if not self._transformed or self.settings.frozen:
            return train
        rows = backend.upload_array(self.data.sample_rows(REFIT_ROWS, self._seed).rows)
        refit_step = partial(self._refit_transformations, optimizer.momentum_names, batches)
        refit = backend.record_step(refit_step, {**arrays, "batch/probe": rows})

        def replay_steps(step_count: int) -> None:
            while step_count:
                if not (elapsed := int(backend.read_array(arrays[STEP_COUNT])[0]) % REFIT_STEPS):
                    refit(1)
                train(count := min(step_count, REFIT_STEPS - elapsed))
                step_count -= count

        return replay_steps

    def _resolve_settings(self, settings: Settings) -> Settings:
        settings = super()._resolve_settings(settings)
        return self.defaults.resolve_backprop(settings, self._wiring.layers, self.data)

    def _refit_transformations(
        self, momentum_names: list[str], batches: Batches, arrays: Arrays
    ) -> None:
        """The average and the iterate share a transformation. Each compensates for its change."""
        iterate = self._wiring.bind_arrays(StepContext(arrays, batches, self.settings).iterate)
        average = self._wiring.bind_arrays(arrays)
        forward = iterate.run_forward(arrays["batch/probe"])
        for index in self._transformed:
            new = iterate.fit_transformation(forward, index)
            stored = iterate.get_transformation(index)
            for perceptron in (iterate, average) if self.settings.averaging else (iterate,):
                changes = (a - b for a, b in zip(new, stored, strict=True))
                perceptron.compensate_transformation(index, *changes)
            for array, values in zip(stored, new, strict=True):
                array[...] = values
        for name in momentum_names:
            arrays[name][...] = np.zeros_like(arrays[name])
