"""The base of the models that define a distribution over their data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from ..architectures import EnergyArchitecture
from ..architectures.building import validate_groups
from ..backend import Array, Arrays
from ..data import Encoding, read_table, resolve_path
from ..evaluation import Estimate, EstimationMethod, FitReport, inference, map_rows
from ..sampling.mean_field import compute_visible_means
from ..units import Unit
from . import generation, scoring
from .base import Model
from .hidden_format import decode_visible, format_hidden, read_hidden
from .snapshot import ModelSnapshot

DEFAULT_ANNEALING_STEPS, SCORE_ANNEALING_STEPS = 10_000, 2_000


class EnergyModel(Model):
    """`x` is always data like the training data, or one row of it. Results have its format."""

    architecture_type: ClassVar[type[EnergyArchitecture]] = EnergyArchitecture
    architecture: EnergyArchitecture

    @property
    def has_energy(self) -> bool:
        """Whether it has a free energy and a likelihood. With noisy_relu units it has neither."""
        return all(layer.has_energy for layer in self.layers)

    def take_snapshot(self) -> ModelSnapshot:
        return ModelSnapshot(self.architecture, self.read_snapshot(), self.store.backend)

    def transform(self, x: Any, layer: int = -1) -> Any:
        """Compute the means of a hidden layer's units, given each row.

        Parameters
        ----------
        x : data of shape (n_rows, ...)
        layer : int, default=-1
            Hidden layers are numbered from 1, and -1 is the top one.

        Returns
        -------
        array or table of shape (n_rows, n_units)
        """
        index = self.get_layer_index(layer)
        return format_hidden(
            *self.take_snapshot().map_data(
                lambda stack, v: inference.infer_means(stack, v)[index], x
            )
        )

    def inverse_transform(self, hidden: Any, layer: int = -1) -> Any:
        """Compute the expected data, given the states or the means of a hidden layer.

        Parameters
        ----------
        hidden : array or table of shape (n_rows, n_units)
        layer : int, default=-1
            As for `transform`.

        Returns
        -------
        data of shape (n_rows, ...)
            For word counts, frequencies.
        """
        architecture, state, backend = self.take_snapshot()
        topology = architecture.get_partial_topology(state.layers, self.get_layer_index(layer))
        rows, data_format = read_hidden(hidden, topology.top[1].size)

        def generate_rows(arrays: Arrays, hidden: Array) -> Array:
            stack = topology.bind_arrays(arrays)
            stack = stack.condition_on(0 * stack.bottom.biases[0][None] + 1 / topology.visible.size)
            return stack.propagate_down(compute_visible_means(stack.top, hidden, inference.STEPS))[
                0
            ]

        return decode_visible(
            map_rows(generate_rows, state, rows, backend), self.encoding, data_format
        )

    def reconstruct(self, x: Any) -> Any:
        """Compute the expected data given each row's hidden means, in the shape of `x`."""
        rows, encoding = self.take_snapshot().map_data(scoring.compute_reconstruction, x)
        return encoding.decode_rows(rows)

    def free_energy(self, x: Any) -> Any:
        """Compute F(v) of each encoded row, where log p(v) = -F(v) - log Z.

        Where the hidden units or the missing values cannot be summed out, it uses mean field.

        Returns
        -------
        array of shape (n_rows,)
            In nats. Lower is more probable.
        """
        (snapshot := self.take_snapshot()).topology.require_energy("free energy")
        energies, encoding = snapshot.map_data(scoring.compute_free_energy, x, float)
        return encoding.data_format.convert_rows(energies)

    def score_samples(self, x: Any) -> Any:
        """Score how typical each row is. A row's score is deterministic, up to rounding.

        Returns
        -------
        array of shape (n_rows,)
            Minus the free energy, so higher is more typical. For word counts, whose free energy
            grows with the length, and for units without an energy, it is minus the squared error of
            the reconstruction (per word).
        """
        scores, encoding = self.take_snapshot().map_data(scoring.compute_typicality, x, float)
        return encoding.data_format.convert_rows(scores)

    def score(self, x: Any, y: Any = None) -> float:
        """Return the mean log-likelihood of `x`, by a short annealing if it is not exact.

        Without an energy, it is the mean of `score_samples`. `y` is ignored.
        """
        if not self.has_energy:
            return float(self.score_samples(x).mean())
        return self.log_likelihood(x, steps=SCORE_ANNEALING_STEPS).value

    def pseudo_likelihood(self, x: Any) -> Any:
        """Sum log p(variable | the others) over the variables of each row (Besag 1975).

        It needs no Z, and is not comparable with a log-likelihood. Grey levels are scored as one
        seeded draw of bits.

        Returns
        -------
        array of shape (n_rows,)
            In nats. Higher is better.
        """
        return scoring.score_pseudo_likelihood(self.take_snapshot(), x)

    def log_likelihood(
        self,
        x: Any,
        method: str = "auto",
        steps: int = DEFAULT_ANNEALING_STEPS,
        runs: int | None = None,
        seed: int | None = None,
        draws: int = 10,
        executor: Any = None,
    ) -> Estimate:
        """Estimate the mean log probability of rows, or their log density in the data's units.

        Parameters
        ----------
        x : data of shape (n_rows, ...)
        method : {"auto", "exact", "ais"}, default="auto"
            "exact" sums over all states. "ais" anneals chains to the model and back (Salakhutdinov
            and Murray 2008). "auto" is exact when that takes no more than seconds.
        steps : int, default=10000
            The length of the annealed chains. More steps narrow the interval.
        runs : int, optional
            The number of annealed chains; 100 by default.
        seed : int, optional
            For the chains, and for the bits that stand for grey levels. By default the model's.
        draws : int, default=10
            For a belief network, the draws of its hidden layers for each row. 1 gives the
            variational bound, and more tighten it.
        executor : concurrent.futures.Executor or Dask client, optional
            The chains are divided among its workers.

        Returns
        -------
        Estimate
            A lower bound, if the hidden units cannot be summed out.
        """
        snapshot = self.take_snapshot()
        return scoring.score_likelihood(
            snapshot, x, self._create_method(method, steps, runs, seed, executor), draws
        )

    def log_partition(
        self,
        method: str = "auto",
        steps: int = DEFAULT_ANNEALING_STEPS,
        runs: int | None = None,
        seed: int | None = None,
        length: int | None = None,
        executor: Any = None,
    ) -> Estimate:
        """Estimate log Z. That of a belief network is its top RBM's.

        Parameters
        ----------
        method, steps, runs, seed, executor
            As for `log_likelihood`.
        length : int, optional
            For word counts only, which have a Z for each number of words in a row.

        Returns
        -------
        Estimate
        """
        snapshot = self.take_snapshot()
        return scoring.score_partition(
            snapshot, self._create_method(method, steps, runs, seed, executor), length
        )

    def sample(
        self,
        n: int,
        start: Any = None,
        steps: int = 1000,
        temperature: float = 1.0,
        given: Any = None,
        sampler: str = "auto",
        seed: int | None = None,
        *,
        means: bool = False,
    ) -> Any:
        """Draw rows from the model, each from its own Markov chain.

        Parameters
        ----------
        n : int
            The number of rows.
        start : data with 1 or `n` rows, optional
            The chains' initial states. By default `sampler` chooses them.
        steps : int, default=1000
            The Gibbs sweeps of each chain.
        temperature : float, default=1.0
            The energy is divided by it.
        given : mapping, data with 1 or `n` rows, or labels, optional
            What to clamp: values by column name, or rows with NaN wherever the model is to sample.
            For a model with labels, `{"label": 3}` or just `3` draws that class, and a list of `n`
            labels gives each chain its own.
        sampler : {"auto", "ptt", "gibbs", "anneal", "pt"}, default="auto"
            "ptt" starts the chains as trajectory tempering does, from a reservoir that gives each
            mode its probability under the model. "gibbs" starts from the training chains, and
            "anneal" leads those in from independent units. "pt" is parallel tempering. "auto" is
            "ptt" where there is an energy and no `start`.
        seed : int, optional
            Without it, each call gives new draws.
        means : bool, default=False
            Return E[v | h] at the last sweep in place of the draw.

        Returns
        -------
        data of shape (n, ...)
        """
        snapshot, seed = self.take_snapshot(), self._draw_seed(seed)
        return generation.sample_rows(
            snapshot, n, start, steps, temperature, given, sampler, seed, means=means
        )

    def impute(
        self,
        x: Any,
        draws: int | None = None,
        steps: int = generation.IMPUTATION_STEPS,
        seed: int | None = None,
    ) -> Any:
        """Fill the missing values (NaN), by sampling with the known ones clamped.

        Parameters
        ----------
        x : data of shape (n_rows, ...)
        draws : int, optional
            Without it, a missing value gets its expectation, or its most probable category.
        steps : int, default=400
            The Gibbs sweeps of each chain.
        seed : int, optional
            Without it, expectations repeat, and draws differ between calls.

        Returns
        -------
        data like `x`, or a list of `draws` such copies, each filled by sampling
        """
        table = read_table(x := resolve_path(x), like=self.encoding.data_format)
        seed = (
            self.architecture.entropy if seed is None and draws is None else self._draw_seed(seed)
        )
        return generation.impute_rows(self.take_snapshot(), x, table, table, seed, draws, steps)

    def diagnose_fit(
        self, x: Any, n: int = 1000, steps: int = 1000, seed: int | None = None
    ) -> FitReport:
        """Compare the model's samples with data.

        Parameters
        ----------
        x : data of shape (n_rows, ...)
            Up to 20,000 of the rows are used. Give the training rows to detect copies of them.
        n : int, default=1000
            The number of samples.
        steps : int, default=1000
            The longest lag of the autocorrelation, in Gibbs sweeps.
        seed : int, optional
            By default the model's.

        Returns
        -------
        FitReport
        """
        seed = self.architecture.entropy if seed is None else self._draw_seed(seed)
        return scoring.diagnose_fit(self.take_snapshot(), x, n, steps, seed)

    def _create_method(
        self, name: str, steps: int, runs: int | None, seed: int | None, executor: Any
    ) -> EstimationMethod:
        seed = self.architecture.entropy if seed is None else self._draw_seed(seed)
        return EstimationMethod(name, steps, runs, seed, self.store.backend, executor)

    def initialize_parameters(
        self, unit: Unit, visible_count: int, values: Mapping[str, Any]
    ) -> None:
        """Give a new model a visible layer that takes data unscaled, and these parameters."""
        validate_groups(unit, visible_count)
        encoding = Encoding.create_identity(unit, visible_count)
        self.architecture = replace(self.architecture, fitted_encoding=encoding)
        self.store.set_state(self.architecture.create_blank_state())
        self.assign_parameters(values)
