"""The inputs of one training step."""

from __future__ import annotations

from dataclasses import replace
from types import SimpleNamespace

from ..backend import Array, Arrays, Noise
from ..data import Batches
from ..networks import Network
from ..settings import Settings
from ..state import select_prefix
from ..state.roles import ITERATE, NOISE_KEY, STEP_COUNT


class StepContext:
    """A step is recorded once. It may branch on `settings`, but reads numbers from arrays."""

    def __init__(
        self, arrays: Arrays, batches: Batches, settings: Settings, noise_type: type[Noise] = Noise
    ) -> None:
        self.arrays, self.batches, self.settings = arrays, batches, settings
        self.noise = noise_type(arrays[NOISE_KEY], arrays[STEP_COUNT])
        #: The numeric settings, as arrays of one element.
        self.hyperparameters = SimpleNamespace(**select_prefix("setting", arrays))
        #: The arrays, with the iterates in place of the parameters that are their averages.
        self.iterate = {**arrays, **ITERATE.select_arrays(arrays)}

    def sample_gate(self, shape: tuple[int, ...], dropout: Array) -> Array:
        """Factors that are 0 with probability `dropout`, and have a mean of 1."""
        return (self.noise.uniform(shape) > dropout) / (1 - dropout)

    def condition_network(self, network: Network, visible: Array) -> Network:
        """The network for these rows, with a dropout gate on each hidden layer but the lowest."""
        network = network.condition_on(visible)
        layers = (
            replace(x, gate=self.sample_gate((len(visible), x.size), self.hyperparameters.dropout))
            if self.settings.dropout and index and x.role == "hidden"
            else x
            for index, x in enumerate(network.layers)
        )
        return replace(network, layers=tuple(layers))
