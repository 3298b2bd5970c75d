"""The general Boltzmann machine."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from ..architectures import CoupledArchitecture
from ..architectures.building import create_hidden_layer, parse_visible_units
from ..architectures.coupled import couple_layer
from ..data import to_host
from ..networks import Network
from ..sampling.generate import GENERATION_METHODS, ChainRunner, sample_independent_rows
from ..settings import Number
from ..state import State
from ..units import as_unit
from .energy_model import EnergyModel
from .hidden_format import read_hidden
from .parameters import Parameter

#: Simulated annealing ends at this fraction of its first temperature.
FINAL_TEMPERATURE_FRACTION = 0.003


class BoltzmannMachine(EnergyModel):
    """A Boltzmann machine with couplings within each layer (Ackley, Hinton and Sejnowski 1985).

        E = -b.v - c.h - v'Wh - v'Lv / 2 - h'Jh / 2

    With `n_hidden=0` it is fully visible: an Ising or a Potts model.

    Parameters
    ----------
    n_hidden, visible, hidden, **options
        As for `RBM`. Hidden units must be bounded. Two unbounded visible units have no coupling.

    Attributes
    ----------
    visible_couplings : array of shape (n_visible, n_visible)
        L: symmetric, and zero on the diagonal.
    hidden_couplings : array of shape (n_hidden, n_hidden)
        J, likewise.

    Examples
    --------
    >>> pair = BoltzmannMachine.from_arrays(visible_couplings=[[0, 2], [2, 0]], visible="spin")
    >>> pair.energy([[1, 1], [1, -1]])
    array([-2.,  2.])
    """

    architecture_type = CoupledArchitecture
    architecture: CoupledArchitecture
    weights, visible_bias, hidden_bias = Parameter(), Parameter(), Parameter()
    visible_couplings, hidden_couplings = Parameter(), Parameter()

    def __init__(
        self, n_hidden: int, visible: Any = "auto", hidden: Any = "bernoulli", **options: Any
    ) -> None:
        has_hidden = Number(is_integer=True).validate_value("n_hidden", n_hidden)
        layers = (couple_layer(create_hidden_layer(n_hidden, hidden)),) if has_hidden else ()
        unit = layers[0].units[-1] if layers else as_unit(hidden, "hidden")
        architecture = CoupledArchitecture(
            hidden=layers,
            visible_units=parse_visible_units(visible),
            hidden_prototype=(create_hidden_layer(unit.group_size, unit),),
        )
        super().__init__(architecture, **options)

    @classmethod
    def from_arrays(
        cls,
        weights: Any = None,
        visible_bias: Any = None,
        hidden_bias: Any = None,
        visible_couplings: Any = None,
        hidden_couplings: Any = None,
        visible: Any = "bernoulli",
        hidden: Any = "bernoulli",
        **options: Any,
    ) -> Self:
        """Create a machine with given parameters, and zeros for those that are omitted.

        The arrays have the shapes of the attributes. The rest is as for `RBM.from_arrays`.
        """
        lower = {"visible_bias": visible_bias, "visible_couplings": visible_couplings}
        upper = {"hidden_bias": hidden_bias, "hidden_couplings": hidden_couplings}
        arrays = lower | upper | {"weights": weights}
        given = {name: to_host(values) for name, values in arrays.items() if values is not None}
        visible_count, hidden_count = (
            next((given[n].shape[end] for n in (*names, "weights") if np.ndim(given.get(n, 0))), 0)
            for names, end in ((lower, 0), (upper, -1))
        )
        if not visible_count:
            raise ValueError("Give visible_couplings, visible_bias or weights.")
        model = cls(hidden_count, unit := as_unit(visible, "visible"), hidden, **options)
        model.initialize_parameters(unit, visible_count, {n: x for n, x in given.items() if x.size})
        return model

    @property
    def n_hidden(self) -> int:
        """The current number of hidden units."""
        return sum(layer.size for layer in self.hidden_layers)

    def add_hidden(self, n: int, layer: int = -1) -> None:
        if self.n_hidden or not n:
            super().add_hidden(n, layer)
            return
        architecture, unit = self.architecture, self.architecture.hidden_prototype[0].units[0]
        layers = self.visible, couple_layer(create_hidden_layer(n, unit))
        with self._track_edit("add_hidden", n=layers[1].size) as transaction:
            transaction.change_layers(lambda x: architecture.set_layers(x, layers), f"+{n} hidden")
            state = architecture.randomize_weights(transaction.state, ["weights"])
            transaction.assign_parameter("weights", state["weights"])

    def energy(self, x: Any, hidden: Any = None) -> Any:
        """Compute E(v, h).

        Parameters
        ----------
        x : data of shape (n_rows, ...)
            Complete visible states.
        hidden : array of shape (n_rows, n_hidden), optional
            Required if and only if the machine has hidden units.

        Returns
        -------
        array of shape (n_rows,)
        """
        state, (rows, encoding) = self.read_snapshot(), self.encoding.encode_rows(x)
        if (hidden is None) != (len(state.layers) == 1):
            raise ValueError(
                "Give `hidden` states if and only if the machine has hidden units. "
                "free_energy sums them out."
            )
        if np.isnan(rows).any():
            raise ValueError("energy needs complete rows. free_energy sums missing values out.")
        states = [rows, *(read_hidden(hidden, layer.size)[0] for layer in state.layers[1:])]
        if len(states[-1]) != len(rows):
            raise ValueError(f"hidden has {len(states[-1])} rows, but x has {len(rows)}.")
        return encoding.data_format.convert_rows(_compute_energies(state, states))

    def anneal(
        self, n: int = 10, steps: int = 1000, runs: int = 100, seed: int | None = None
    ) -> Any:
        """Search for visible states of low energy by simulated annealing (Kirkpatrick et al. 1983).

        Parameters
        ----------
        n : int, default=10
            The maximum number of rows to return.
        steps, runs : int
            Each of `runs` chains is cooled over `steps` sweeps.
        seed : int, optional
            Without it, each call searches anew.

        Returns
        -------
        data of shape (at most n, ...)
            Distinct rows, lowest energy first. The first need not be the global minimum.
        """
        counts = Number(1, 10**6, is_integer=True)
        n, runs = counts.validate_value("n", n), counts.validate_value("runs", runs)
        steps = Number(1, 10**8, is_integer=True).validate_value("steps", steps)
        state, seed = self.read_snapshot(), self._draw_seed(seed)
        # The first temperature is about the typical size of a field.
        squares = sum((x.astype(float) ** 2).sum() for x in state.weights.values())
        squares += (state["visible_bias"] ** 2).sum()
        first_temperature = 2 * np.sqrt(squares / sum(layer.size for layer in state.layers)) + 1e-6
        temperatures = first_temperature * np.geomspace(FINAL_TEMPERATURE_FRACTION, 1, steps)[::-1]
        runner = ChainRunner(
            state, self.store.backend, GENERATION_METHODS["gibbs"], steps, temperatures
        )
        states = runner.run_chains(
            [sample_independent_rows(state, max(n, runs), seed)], seed, {}
        ).states
        rows = states[0][np.argsort(_compute_energies(state, states), kind="stable")]
        distinct = np.sort(np.unique(rows, axis=0, return_index=True)[1])
        return self.encoding.for_new_rows().decode_rows(rows[distinct[:n]])


def _compute_energies(state: State, states: list[np.ndarray]) -> Any:
    parameters = {name: values.astype(float) for name, values in state.parameters.items()}
    network = Network.from_arrays(state.layers, parameters)
    return network.energy_origin - network.compute_log_weight([x.astype(float) for x in states], {})
