"""Any model as a scikit-learn transformer, imputer, classifier or regressor."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn import base
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from ..data import read_table, to_host
from ..learning.objectives import ExactObjective
from ..models import Classifier, Model, Regressor
from ..models.generation import impute_rows
from ..settings import Settings
from .base import BoltzmannEstimator


class BoltzmannTransformer(
    base.ClassNamePrefixFeaturesOutMixin, base.TransformerMixin, BoltzmannEstimator
):
    """Transforms rows to the top hidden layer's means. See `BoltzmannEstimator` for parameters."""

    _required_methods = ("transform",)

    def fit(self, X: Any, y: Any = None) -> Self:
        self.model_ = self._fit_generative(self._validate_input(X, reset=True))
        return self

    def transform(self, X: Any) -> np.ndarray:
        rows = self._prepare_rows(X)
        return to_host(self.model_.transform(rows)).astype(_get_float_type(X), copy=False)

    def inverse_transform(self, X: Any) -> Any:
        return self.model_.inverse_transform(np.asarray(X))

    def score_samples(self, X: Any) -> np.ndarray:
        """Score how typical each row is, with shape (n_rows,). Higher is more typical."""
        rows = self._prepare_rows(X)
        return self.model_.score_samples(rows)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood, by which a search can compare models."""
        rows = self._prepare_rows(X)
        return self.model_.score(rows)

    @property
    def _n_features_out(self) -> int:
        return self.model_.read_snapshot().layers[self.model_.get_layer_index(-1)].size

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class BoltzmannImputer(base.OneToOneFeatureMixin, base.TransformerMixin, BoltzmannEstimator):
    """Replaces NaN with its expectation under a model. See `BoltzmannEstimator` for parameters."""

    _required_methods = ("impute",)

    def fit(self, X: Any, y: Any = None) -> Self:
        self.model_ = self._fit_generative(self._validate_input(X, reset=True))
        return self

    def transform(self, X: Any) -> Any:
        """A table is returned as a table, since it may contain text."""
        rows, given = self._prepare_rows(X), self._validate_input(X, reset=False)
        table = read_table(given, like=self.model_.encoding.data_format)
        seed = self.model_.architecture.entropy
        return impute_rows(self.model_.take_snapshot(), given, table, rows, seed)


class _Supervised(BoltzmannEstimator):
    def _fit_supervised(self, kind: Any, X: Any, y: Any) -> None:
        """Pretrain on the rows, unless given a model, and then backpropagate."""
        check_consistent_length(X, y)
        if isinstance(self.model, Model) and self.model.task == kind.architecture_type.task:
            self.model_ = self._fit_given_model(X, y)
            return
        pretrained = self._fit_generative(X, input_dropout=None, **self._without_lbfgs())
        unused_names = *ExactObjective.unused_settings, "stage"
        unused = {name: getattr(Settings, name) for name in unused_names}
        self.model_ = self._fit_model(kind(pretrained, **self._get_model_options()), X, y, **unused)

    def _without_lbfgs(self) -> dict[str, Any]:
        return {"optimizer": None} if self.optimizer == "lbfgs" else {}

    def predict(self, X: Any) -> np.ndarray:
        rows = self._prepare_rows(X)
        return np.asarray(self.model_.predict(rows))

    def _require_targets(self, y: Any) -> Any:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return y


class BoltzmannClassifier(base.ClassifierMixin, _Supervised):
    """Pretrains a model of the rows, and fine-tunes it by backpropagation.

    See `BoltzmannEstimator` for parameters. The settings apply to both phases.
    """

    _required_methods = ("predict_proba",)

    def fit(self, X: Any, y: Any) -> Self:
        X = self._validate_input(X, reset=True)
        labels = column_or_1d(self._require_targets(y), warn=True)
        check_classification_targets(labels)
        self._fit_supervised(Classifier, X, labels)
        # This raises if a given model lacks one of the labels.
        self.model_.architecture.labels.encode_rows(labels, len(labels), allow_missing=False)
        self._label_type = labels.dtype if labels.dtype.kind not in "US" else None
        return self

    @property
    def classes_(self) -> np.ndarray:
        return np.asarray(self.model_.classes, getattr(self, "_label_type", None))

    def predict(self, X: Any) -> np.ndarray:
        return super().predict(X).astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> np.ndarray:
        rows = self._prepare_rows(X)
        return self.model_.predict_proba(rows)


class BoltzmannRegressor(base.MultiOutputMixin, base.RegressorMixin, _Supervised):
    """As `BoltzmannClassifier`, for numeric targets of shape (n_rows,) or (n_rows, n_targets)."""

    _task = "regress"

    def fit(self, X: Any, y: Any) -> Self:
        X = self._validate_input(X, reset=True)
        self._fit_supervised(
            Regressor, X, check_array(self._require_targets(y), ensure_2d=False, input_name="y")
        )
        return self


def _get_float_type(x: Any) -> type:
    return np.float32 if getattr(x, "dtype", None) == np.float32 else np.float64
