"""Classifiers, regressors and autoencoders, trained by backpropagation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..architectures import AutoencoderArchitecture, ClassifierArchitecture, RegressorArchitecture
from ..architectures.building import create_hidden_layer
from ..backend import Array, Arrays
from ..data import Encoding
from ..evaluation import map_rows
from ..networks import Wiring
from . import classification
from .feed_forward_model import FeedForwardModel
from .hidden_format import decode_visible, read_hidden


class Classifier(FeedForwardModel):
    """A softmax on top of hidden layers, all trained by backpropagation.

    Parameters
    ----------
    base : RBM, DBN, DBM or list of int
        A trained model, which is copied; or the sizes of hidden layers with random weights. A DBM's
        posterior over its upper layers becomes extra input (Salakhutdinov and Hinton 2009).
    shortcuts : bool, default=False
        Transform each hidden unit to have zero mean output and zero mean slope, and add connections
        that skip layers to carry the linear part (Raiko, Valpola and LeCun 2012).
    visible, hidden : str or Unit
        The unit types, when `base` is a list of sizes. A unit outputs its mean: "spin", the default
        hidden type, is tanh, "bernoulli" the logistic function, and "relu" a smooth rectifier.
    **options
        `seed`, `init_scale` and `device`, as for `RBM`.

    Examples
    --------
    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "other", "other", "same"]
    >>> Classifier([16], seed=0).fit(x, y, steps=1000, progress=False).predict([0, 1])
    'other'
    """

    architecture_type = ClassifierArchitecture
    classes = property(classification.get_classes)
    predict = classification.predict
    predict_proba = classification.predict_proba
    score = classification.score

    def compute_class_scores(self, x: Any) -> tuple[np.ndarray, Encoding]:
        scores, encoding = self._run_forward(x, lambda forward: forward.fields[-1])
        return scores.astype(float), encoding


class Regressor(FeedForwardModel):
    """Linear outputs on top of hidden layers. The parameters are those of `Classifier`.

    `y` has shape (n_rows,) or (n_rows, n_targets). Training standardizes it.
    """

    architecture_type = RegressorArchitecture

    def predict(self, x: Any) -> Any:
        """Return the expected `y` of each row of `x`, in the format and on the scale of `y`."""
        means, encoding = self._run_forward(x, lambda forward: forward.means[-1])
        return self.architecture.labels.decode_rows(means, encoding.data_format)

    def score(self, x: Any, y: Any = None) -> float:
        """Return R squared on `x` and `y`, averaged over the targets. Higher is better."""
        means = self._run_forward(x, lambda forward: forward.means[-1])[0]
        targets = self.architecture.labels.encode_rows(y, len(means), allow_missing=False)
        errors = ((targets - means) ** 2).mean(0)
        return float(np.mean(1 - errors / np.maximum(targets.var(0), 1e-12)))


class Autoencoder(FeedForwardModel):
    """Hidden layers that narrow to a code, and their mirror image (Hinton and Salakhutdinov 2006).

    The parameters are those of `Classifier`. The code is the base's top layer; from a list of
    sizes, it is linear. The decoder's layers are numbered on from it, and no shortcut skips it.
    """

    architecture_type = AutoencoderArchitecture

    def __init__(self, base: Any, **options: Any) -> None:
        super().__init__(base, **options)
        if self.architecture.base is None:
            *encoder, code = self.architecture.hidden
            hidden = *encoder, create_hidden_layer(code.size, "gaussian", code.name)
            self.architecture = replace(self.architecture, hidden=hidden)

    def inverse_transform(self, code: Any) -> Any:
        """Decode `code`, of shape (n_rows, code size), as data. For word counts, frequencies."""
        state, index = self.read_snapshot(), self.get_layer_index(-1)
        rows, data_format = read_hidden(code, state.layers[index].size)
        decoder = Wiring.from_state(state).slice_from(index)

        def decode_chunk(arrays: Arrays, chunk: Array) -> Array:
            field = decoder.bind_arrays(arrays).run_forward(chunk).fields[-1]
            output = decoder.layers[-1]
            return output.given(np.ones_like(field) / output.size).mean(field)

        return decode_visible(
            map_rows(decode_chunk, state, rows, self.store.backend), self.encoding, data_format
        )

    def reconstruct(self, x: Any) -> Any:
        """Encode and decode each row, giving data in the shape of `x`."""
        rows, encoding = self._run_forward(x, lambda forward: forward.means[-1])
        return encoding.decode_rows(rows)

    def score_samples(self, x: Any) -> Any:
        """Return minus the squared reconstruction error of each row, with shape (n_rows,)."""
        scores, encoding = self._run_forward(
            x, lambda p: -((p.means[0] - p.means[-1]) ** 2).sum(axis=1)
        )
        return encoding.data_format.convert_rows(scores)

    def score(self, x: Any, y: Any = None) -> float:
        """Return the mean of `score_samples`. `y` is ignored."""
        return float(self.score_samples(x).mean())
