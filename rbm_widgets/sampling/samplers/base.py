"""The interface of a sampler."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from ...backend import Array, Arrays, Backend, Noise, Replay
from ...networks import Gradient, Network, Phase, States
from ...settings import SAMPLER_TYPES, Settings
from ...state import StateBuilder
from ...state.roles import CHAINS
from ...units import Layer
from ..gibbs import create_gibbs_draw, get_states, run_sweep, store_states
from ..step_context import StepContext

#: Chains have stalled if they are this correlated with themselves after this many sweeps.
MAX_AUTOCORRELATION, PROBE_SWEEPS, PROBE_CHAINS = 0.97, 25, 32


class Sampler(ABC):
    """Draws the negative phase. A subclass needs only `name` and `advance_chains`."""

    #: Its value of the setting `sampler`.
    name: ClassVar[str]
    #: Whether chains continue from the previous step. Otherwise they restart at the batch.
    is_persistent: ClassVar[bool] = True
    #: Whether it crosses between modes by itself, so that one sweep in each step is enough.
    is_tempered: ClassVar[bool] = False
    #: Whether its phase is the model's distribution itself, as a `TablePhase`.
    is_exact: ClassVar[bool] = False
    max_default_chains: ClassVar[float] = math.inf

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            SAMPLER_TYPES[cls.name] = cls

    def __init__(self, settings: Settings, batch_size: int) -> None:
        self.settings = settings
        self.chain_count = settings.n_chains if self.is_persistent else batch_size

    @abstractmethod
    def advance_chains(self, network: Network, data: Phase, context: StepContext) -> Phase:
        """Run the chains for one step, and return `store_phase` of the model's samples.

        This is recorded, so it may change state only by writing into `context.arrays`.
        """

    def record_step(
        self,
        record: Callable[[Arrays], Replay],
        layers: Sequence[Layer],
        backend: Backend,
        arrays: Arrays,
    ) -> Replay:
        """Call `record` with the step's arrays. An override may add some, or work between steps."""
        return record(arrays)

    def limit_update(
        self, update: Gradient, chains: Phase, rate: Array, arrays: Arrays
    ) -> Gradient:
        """The update, before it is multiplied by `rate`, reduced to one that the chains follow."""
        return update

    def count_sweep_rows(self, layers: Sequence[Layer]) -> float:
        """The rows that a sweep updates, or that cost as much."""
        return self.chain_count

    def validate_layers(self, layers: Sequence[Layer]) -> None:  # noqa: B027
        """Raise ValueError if it cannot sample these layers under its settings."""

    def create_arrays(self, builder: StateBuilder, layers: Sequence[Layer], chains: States) -> None:
        """Declare the arrays that it keeps between steps, given each layer's starting states."""
        for layer, states in zip(layers, chains, strict=True):
            builder.set_array(CHAINS.create_spec(layer.name, (None, layer.axis)), states)

    def get_diagnostics(self, arrays: Arrays) -> dict[str, Array]:
        """Small arrays to include in each frame of the dashboard."""
        return {}

    def suggest_remedy(self) -> tuple[str, dict[str, Any]]:
        """A description of how to mix better, and the settings that do it."""
        return "temper the chains", {"sampler": "pt", "k": 1, "dropout": 0.0}

    def has_stalled(self, layers: Sequence[Layer], arrays: Arrays, noise: Noise) -> bool:
        """Whether the chains have stopped mixing. `arrays` are host arrays, and stay unchanged."""
        if not self.is_persistent:
            return False
        states = [chains[:PROBE_CHAINS] for chains in get_states(CHAINS, layers, arrays)]
        layers = layers[0].sized_for(states[0]), *layers[1:]
        network = Network.from_arrays(layers, arrays).condition_on(states[0])

        def compute_centered_means() -> np.ndarray:
            means = network.visible.mean(network.compute_total_field(0, states) + 0 * states[0])
            return (means - means.mean(axis=0)).ravel()

        before = compute_centered_means()
        for _ in range(PROBE_SWEEPS):
            run_sweep(network, states, create_gibbs_draw(network, noise))
        after = compute_centered_means()
        norms = np.linalg.norm(before) * np.linalg.norm(after)
        return bool(before @ after / (norms + 1e-12) > MAX_AUTOCORRELATION)

    def _require_one_energy(self, layers: Sequence[Layer]) -> None:
        if not all(layer.has_energy for layer in layers):
            raise ValueError(
                f'sampler="{self.name}" compares energies, and noisy_relu units have none. '
                'Use "relu".'
            )
        if self.settings.dropout:
            raise ValueError(
                f'sampler="{self.name}" needs one model, but dropout={self.settings.dropout:g} '
                'gives each chain its own. Use sampler="pcd", or dropout=0.'
            )


def run_gibbs_phase(network: Network, start: States, context: StepContext) -> Phase:
    """The phase after `k` sweeps from `start`."""
    states = list(start)
    for _ in range(context.settings.k):
        fields = run_sweep(network, states, create_gibbs_draw(network, context.noise))
    return store_phase(network, states, fields, context.arrays)


def store_phase(
    network: Network, states: States, fields: Mapping[int, Array], arrays: Arrays
) -> Phase:
    """Store `states` as the chains, and return their phase. `fields` are the odd layers'."""
    store_states(CHAINS, network.layers, arrays, states)
    means = {index: network.layers[index].mean(fields[index]) for index in network.summed}
    return Phase(network, [means.get(n, s) for n, s in enumerate(states)], samples=states)
