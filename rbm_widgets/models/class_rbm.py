"""The classification RBM."""

from __future__ import annotations

import math
from typing import Any

from ..architectures import LabelledArchitecture
from ..architectures.building import create_hidden_layer, parse_visible_units
from ..settings import Number
from . import classification
from .energy_model import EnergyModel
from .parameters import Parameter
from .rbm import RBM


class ClassRBM(EnergyModel):
    """An RBM that models a label beside each row (Larochelle, Mandel, Pascanu and Bengio 2012).

    It predicts exactly, and draws rows of a chosen class. A label of None or NaN marks an
    unlabelled row.

    Parameters
    ----------
    n_hidden, visible, hidden, **options
        As for `RBM`.
    generative_weight : float, default=0.01
        Training maximizes log p(y | x) plus this times log p(x, y). 0 is discriminative, and
        `math.inf` generative.

    Attributes
    ----------
    label_weights : array of shape (n_hidden, n_classes)
    label_bias : array of shape (n_classes,)

    Examples
    --------
    >>> x, y = [[1, 1, 0, 0], [0, 0, 1, 1]] * 20, ["left", "right"] * 20
    >>> ClassRBM(4, seed=0).fit(x, y, steps=500, progress=False).predict([1, 0, 0, 0])
    'left'
    """

    architecture_type = LabelledArchitecture
    architecture: LabelledArchitecture
    weights, visible_bias, hidden_bias = RBM.weights, RBM.visible_bias, RBM.hidden_bias
    label_weights, label_bias = Parameter(), Parameter()
    hidden, n_hidden = vars(RBM)["hidden"], vars(RBM)["n_hidden"]
    classes = property(classification.get_classes)
    compute_class_scores = classification.compute_class_scores
    predict = classification.predict
    predict_proba = classification.predict_proba
    score = classification.score

    def __init__(
        self,
        n_hidden: int,
        generative_weight: float = 0.01,
        visible: Any = "auto",
        hidden: Any = "bernoulli",
        **options: Any,
    ) -> None:
        layer = create_hidden_layer(n_hidden, hidden)
        if generative_weight != math.inf:
            generative_weight = Number().validate_value("generative_weight", generative_weight)
        if not layer.has_energy:
            raise ValueError('Classes are compared by energy, and noisy_relu has none. Use "relu".')
        architecture = LabelledArchitecture(
            hidden=(layer,),
            visible_units=parse_visible_units(visible),
            generative_weight=generative_weight,
        )
        super().__init__(architecture, **options)

    @property
    def generative_weight(self) -> float:
        return self.architecture.generative_weight
