"""What the estimators share: parameters, input validation, and model fitting."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ..data import read_table
from ..models import DBM, DBN, RBM, Model
from ..settings import SETTINGS, Choice, Settings

KINDS = {"dbn": DBN, "dbm": DBM}
#: New rows within this distance of [0, 1], as after a MinMaxScaler, are clipped.
CLIP_TOLERANCE = 1.0

_WithSettings: Any = dataclasses.make_dataclass(
    "_WithSettings",
    [(name, Any, getattr(Settings, name)) for name in SETTINGS],
    kw_only=True,
    eq=False,
    repr=False,
)


@dataclasses.dataclass(eq=False, repr=False)
class BoltzmannEstimator(BaseEstimator, _WithSettings):
    """The base of the estimators. Every setting of `fit` is a parameter too.

    Parameters
    ----------
    n_hidden : int or list of int
        The number of hidden units, or a list of them for a deep model.
    kind : {"dbn", "dbm"}, default="dbn"
        The deep model that a list creates.
    visible, hidden, device
        As for `rw.RBM`.
    model : Model, optional
        A model to copy and use instead of the above. A trained one is not trained further, unless
        `epochs` or `steps` is set.
    random_state : int or RandomState, optional
        The seed.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    model_ : Model
        The trained model.
    """

    n_hidden: Any = 64
    _: dataclasses.KW_ONLY
    kind: str = "dbn"
    visible: Any = "auto"
    hidden: Any = "bernoulli"
    model: Any = None
    device: str = "auto"
    random_state: Any = None
    verbose: bool = False
    #: The methods and the task of a model that it can wrap unchanged.
    _required_methods: ClassVar[tuple[str, ...]] = ()
    _task: ClassVar[str | None] = None

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """A fitted estimator around a copy of a trained model, which may still be training."""
        if (
            not all(hasattr(model, name) for name in cls._required_methods)
            or (cls._task or model.task) != model.task
        ):
            raise TypeError(f"{cls.__name__} cannot wrap a {type(model).__name__}.")
        estimator, data_format = cls(model=copy.copy(model)), model.encoding.data_format
        estimator.model_, estimator.n_features_in_ = estimator.model, data_format.width
        if data_format.columns and all(isinstance(name, str) for name in data_format.columns):
            estimator.feature_names_in_ = np.array(data_format.columns, object)
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _get_model_options(self) -> dict[str, Any]:
        seed = int(check_random_state(self.random_state).randint(2**31))
        return {"seed": seed, "device": self.device}

    def _fit_model(self, model: Model, x: Any, y: Any = None, **overrides: Any) -> Any:
        settings = {name: getattr(self, name) for name in SETTINGS} | overrides
        return model.fit(x, y, progress=bool(self.verbose), **settings)

    def _fit_given_model(self, x: Any, y: Any = None) -> Any:
        if not isinstance(self.model, Model):
            raise TypeError(f"model must be an rbm_widgets model or None, not {self.model!r}.")
        model = copy.copy(self.model)
        is_done = not model.store.is_empty and self.epochs is None and self.steps is None
        return model if is_done else self._fit_model(model, x, y)

    def _fit_generative(self, x: Any, **overrides: Any) -> Any:
        """A trained model of the rows."""
        if self.model is not None:
            return self._fit_given_model(x)
        deep = KINDS[Choice(tuple(KINDS)).validate_value("kind", self.kind)]
        kind: Any = deep if np.ndim(self.n_hidden) else RBM
        model = kind(self.n_hidden, self.visible, self.hidden, **self._get_model_options())
        return self._fit_model(model, x, **overrides)

    def _validate_input(self, X: Any, *, reset: bool) -> Any:
        """Tables, images and text pass unchanged. Other arrays get scikit-learn's checks."""
        if not reset:
            check_is_fitted(self)
        if getattr(X, "ndim", 2) > 2 and (self.model is not None or not reset):
            return X
        if hasattr(X, "columns") or _has_text(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
        )

    def _prepare_rows(self, X: Any) -> Any:
        """Rows for a fitted model. Columns that were in [0, 1] in training are clipped to it."""
        table = read_table(
            self._validate_input(X, reset=False), like=self.model_.encoding.data_format
        )
        return self.model_.encoding.clip_to_support(table, CLIP_TOLERANCE)


def _has_text(x: Any) -> bool:
    is_array = isinstance(x, np.ndarray) and x.dtype.kind in "OU"
    return is_array and x.ndim == 2 and any(isinstance(value, str) for value in x.flat)
