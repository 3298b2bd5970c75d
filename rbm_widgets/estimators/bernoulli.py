"""scikit-learn's `BernoulliRBM`, trained by this engine."""

from __future__ import annotations

import math
import time
import warnings
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ..backend import softplus
from ..models import RBM
from ..state.roles import CHAINS
from ..training import DivergenceError
from ..units import Bernoulli, Unit

#: Work below this many multiplications takes less time than compiling a step.
MAX_EAGER_WORK, STEP_OVERHEAD = 2e8, 2e6
#: Features are saturated if all exceed this probability, on up to this many training rows.
SATURATION, PROBE_ROWS = 0.99, 200
#: Rounding, as in a MinMaxScaler, may put values this far outside [0, 1].
RANGE_TOLERANCE = 1e-4
FLOATS = np.float64, np.float32
#: The steps that scikit-learn takes.
PCD_SETTINGS: dict[str, Any] = {
    "sampler": "pcd",
    "k": 1,
    "optimizer": "sgd",
    "gradient": "plain",
    "schedule": "constant",
    "l2": 0,
    "bias_rate": 1,
    "averaging": 0,
}


class Intensity(Unit):
    """Bernoulli units whose data is neither validated nor binarized."""

    cumulant, mean, sample = Bernoulli.cumulant, Bernoulli.mean, Bernoulli.sample
    is_bit = True

    def configurations(self) -> np.ndarray:
        return np.array([[0.0], [1.0]])


class BernoulliRBM(neural_network.BernoulliRBM):
    """A replacement for `sklearn.neural_network.BernoulliRBM`: change only the import.

    It has the same parameters, methods and fitted attributes, and takes the same steps of PCD-1.
    It shuffles the rows, and draws other random numbers.
    """

    components_: np.ndarray
    intercept_hidden_: np.ndarray
    intercept_visible_: np.ndarray

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train from new weights, for `n_iter` passes over the rows."""
        self._validate_params()
        rows = validate_data(self, X, accept_sparse="csr", dtype=FLOATS)
        self._initialize_parameters(rows)
        self._train_epochs(rows, self.n_iter)
        features = self.transform(rows[:: rows.shape[0] // PROBE_ROWS + 1])
        if (features > SATURATION).all() or (features < 1 - SATURATION).all():
            message = (
                "Every feature is saturated. Lower learning_rate, or use BoltzmannTransformer."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Continue training for one pass over these rows, in batches of `batch_size`."""
        self._validate_params()
        is_first = not hasattr(self, "components_")
        rows = validate_data(self, X, accept_sparse="csr", dtype=FLOATS, reset=is_first)
        if is_first:
            self._initialize_parameters(rows)
        return self._train_epochs(rows, 1)

    def transform(self, X: Any) -> np.ndarray:
        """The probability that each hidden unit is on. Large inputs are computed in float32."""
        check_is_fitted(self)
        rows = validate_data(self, X, accept_sparse="csr", dtype=FLOATS, reset=False)
        if rows.shape[0] * self.components_.size < MAX_EAGER_WORK:
            return expit(rows @ self.components_.T + self.intercept_hidden_)
        model = RBM.from_arrays(*self._parameters, visible=Intensity())
        return model.transform(rows).astype(
            np.result_type(rows.dtype, self.components_), copy=False
        )

    def score_samples(self, X: Any) -> np.ndarray:
        """The pseudo-likelihood of each row, estimated by flipping one of its features.

        The feature is a hash of the row, so a row's score is deterministic.
        """
        check_is_fitted(self)
        return self._score_rows(
            validate_data(self, X, accept_sparse="csr", dtype=FLOATS, reset=False)
        )

    def _score_rows(self, given: Any) -> np.ndarray:
        rows, (row_count, width) = given.astype(float), given.shape
        keys = np.random.default_rng(0).integers(2**63, size=width)
        # The sum wraps around, and only its high bits are uniform.
        flipped = (((255 * rows).astype(np.int64) @ keys) >> 31) % width
        change = 1 - 2 * np.asarray(rows[np.arange(row_count), flipped]).ravel()
        field = rows @ self.components_.T + self.intercept_hidden_
        flipped_field = field + change[:, None] * self.components_.T[flipped]
        log_ratio = change * self.intercept_visible_[flipped] + (
            softplus(flipped_field) - softplus(field)
        ).sum(1)
        return (-width * softplus(log_ratio)).astype(np.result_type(given.dtype, self.components_))

    @classmethod
    def from_model(cls, model: RBM) -> Self:
        """A fitted estimator with the present parameters of an RBM of Bernoulli units."""
        layers = model.layers if isinstance(model, RBM) else ()
        if {unit.name for layer in layers for unit in layer.units} != {"bernoulli"}:
            raise ValueError(
                "Give an RBM of Bernoulli units. BoltzmannTransformer takes any model."
            )
        if getattr(model.encoding.transforms[0], "scale", 1) != 1:
            warnings.warn("The model learned grey levels. Divide X by 255 for this.", stacklevel=2)
        estimator, (weights, *biases) = cls(model.n_hidden), model.parameters.values()
        estimator.n_features_in_ = len(weights)
        cls._set_parameters(estimator, weights, biases[0], biases[1], np.dtype(float))
        return estimator

    def to_model(self) -> RBM:
        """An `rw.RBM` with these parameters, to sample from, to score or to train live."""
        check_is_fitted(self)
        return RBM.from_arrays(*self._parameters)

    @property
    def _parameters(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.components_.T, self.intercept_visible_, self.intercept_hidden_

    def _set_parameters(
        self, weights: Any, visible_bias: Any, hidden_bias: Any, dtype: np.dtype
    ) -> None:
        self.components_ = np.array(weights.T, dtype, order="F")
        self.intercept_visible_ = np.array(visible_bias, dtype)
        self.intercept_hidden_ = np.array(hidden_bias, dtype)
        self._n_features_out = len(hidden_bias)

    def _initialize_parameters(self, rows: Any) -> None:
        self.random_state_ = check_random_state(self.random_state)
        weights = self.random_state_.normal(0, 0.01, (rows.shape[1], self.n_components))
        self.h_samples_ = np.zeros((self.batch_size, self.n_components), rows.dtype)
        self._set_parameters(
            weights, np.zeros(len(weights)), np.zeros(self.n_components), rows.dtype
        )

    def _train_epochs(self, rows: Any, epochs: int) -> Self:
        """All training state is in the fitted attributes, which a user may have changed."""
        if (low := rows.min()) < -RANGE_TOLERANCE or rows.max() > 1 + RANGE_TOLERANCE:
            message = f"X must be in [0, 1], but ranges from {low:g} to {rows.max():g}. Scale it."
            warnings.warn(message, stacklevel=3)
        steps, dtype = math.ceil(rows.shape[0] / self.batch_size), self.components_.dtype
        model, start_time = self._create_model(epochs * steps), time.perf_counter()
        settings = {"batch_size": self.batch_size, "n_chains": self.batch_size, **PCD_SETTINGS}
        settings |= {"learning_rate": self.learning_rate, "steps": steps}
        try:
            if not self.verbose:
                model.fit(rows, progress=False, **settings | {"steps": epochs * steps})
            for epoch in range(1, epochs + 1) if self.verbose else ():
                model.fit(rows, progress=False, **settings)
                self._set_parameters(model.weights, model.visible_bias, model.hidden_bias, dtype)
                score, end_time = self._score_rows(rows).mean(), time.perf_counter()
                print(
                    f"[{type(self).__name__}] Iteration {epoch}, pseudo-likelihood = {score:.2f}, "
                    f"time = {end_time - start_time:.2f}s"
                )
                start_time = end_time
        except DivergenceError as error:
            warnings.warn(str(error), ConvergenceWarning, stacklevel=3)
        self._set_parameters(model.weights, model.visible_bias, model.hidden_bias, dtype)
        self.h_samples_ = model.read_snapshot()[CHAINS.get_name("hidden")].astype(dtype)
        return self

    def _create_model(self, step_count: int) -> RBM:
        """A model with the fitted parameters and chains, on a device that suits this many steps."""
        self.random_state_ = check_random_state(getattr(self, "random_state_", self.random_state))
        work = step_count * (self.batch_size * self.components_.size + STEP_OVERHEAD)
        seed, device = (
            self.random_state_.randint(2**31),
            "numpy" if work < MAX_EAGER_WORK else "auto",
        )
        model = RBM.from_arrays(*self._parameters, visible=Intensity(), seed=seed, device=device)
        hidden = getattr(self, "h_samples_", np.zeros((self.batch_size, model.n_hidden)))
        visible, state = np.zeros((len(hidden), model.visible.size)), model.store.read_state()
        for layer, states in zip(state.layers, (visible, hidden), strict=True):
            state = state.with_array(CHAINS.create_spec(layer.name, (None, layer.axis)), states)
        model.store.set_state(state)
        return model
