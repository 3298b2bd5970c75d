"""The methods of every model that classifies. Each such class binds them in its body."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from ..backend import logsumexp
from ..data import Encoding
from ..evaluation import inference
from .energy_model import EnergyModel


class Classifying(Protocol):
    architecture: Any

    def compute_class_scores(self, x: Any) -> tuple[np.ndarray, Encoding]:
        """log p(class | row) plus a constant for each row, and the encoding of the results."""


def compute_class_scores(self: EnergyModel, x: Any) -> tuple[np.ndarray, Encoding]:
    return self.take_snapshot().map_data(inference.compute_class_scores, x, float)


def get_classes(self: Classifying) -> Any:
    """The labels, of shape (n_classes,), in the order of the columns of `predict_proba`."""
    return self.architecture.labels.classes


def predict(self: Classifying, x: Any) -> Any:
    """Return the most probable class of each row of `x`, with shape (n_rows,)."""
    labels, (scores, encoding) = self.architecture.labels, self.compute_class_scores(x)
    return labels.decode_rows(scores, encoding.data_format)


def predict_proba(self: Classifying, x: Any) -> Any:
    """Return the probability of each class for each row of `x`, with shape (n_rows, n_classes)."""
    _, (scores, encoding) = self.architecture.labels, self.compute_class_scores(x)
    return encoding.data_format.convert_rows(np.exp(scores - logsumexp(scores)))


def score(self: Classifying, x: Any, y: Any = None) -> float:
    """Return the accuracy on the rows of `x` that have a label in `y`."""
    scores = self.compute_class_scores(x)[0]
    classes = self.architecture.labels.encode_rows(y, len(scores), allow_missing=True)
    return float(classes[np.arange(len(scores)), scores.argmax(axis=1)].sum() / classes.sum())
