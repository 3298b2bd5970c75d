"""The base of the models that are trained by backpropagation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..architectures import FeedForwardArchitecture
from ..architectures.building import create_hidden_layers, parse_visible_units
from ..architectures.feed_forward import PretrainedBase, get_computed_layers
from ..backend import Array, Arrays
from ..data import Encoding
from ..evaluation import map_rows
from ..networks import Wiring, get_bias_name, get_weights_name
from ..networks.perceptron import ForwardPass
from .base import Model
from .dbm import DBM
from .dbn import DBN
from .hidden_format import format_hidden
from .parameters import ParametersByLayer
from .rbm import RBM


class FeedForwardModel(Model):
    """Starts from a copy of a trained model's weights, or from random ones."""

    architecture: FeedForwardArchitecture
    weights = ParametersByLayer(lambda x: list(map(get_weights_name, get_computed_layers(x))))
    biases = ParametersByLayer(lambda x: list(map(get_bias_name, get_computed_layers(x))))

    def __init__(
        self,
        base: RBM | DBN | DBM | Sequence[int],
        *,
        shortcuts: bool = False,
        visible: Any = "auto",
        hidden: Any = "spin",
        **options: Any,
    ) -> None:
        fields: dict[str, Any] = {"has_shortcuts": bool(shortcuts)}
        if isinstance(base, Model):
            fields |= self._describe_base(base)
            options = {"device": base.store.device, **options}
        else:
            fields |= {
                "visible_units": parse_visible_units(visible),
                "hidden": create_hidden_layers(base, hidden),
            }
        super().__init__(self.architecture_type(**fields), **options)

    def transform(self, x: Any, layer: int = -1) -> Any:
        """Compute the activities of a hidden layer.

        Parameters
        ----------
        x : data of shape (n_rows, ...)
        layer : int, default=-1
            Hidden layers are numbered from 1. -1 is the last one, or an autoencoder's code.

        Returns
        -------
        array or table of shape (n_rows, n_units)
        """
        index = self.get_layer_index(layer)
        return format_hidden(*self._run_forward(x, lambda forward: forward.means[index]))

    def _run_forward(
        self, x: Any, select: Callable[[ForwardPass], Array]
    ) -> tuple[np.ndarray, Encoding]:
        state, (rows, encoding) = self.read_snapshot(), self.encoding.encode_lazily(x)
        wiring, backend = Wiring.from_state(state), self.store.backend

        def compute_chunk(arrays: Arrays, chunk: Array) -> Array:
            return select(wiring.bind_arrays(arrays).run_forward(chunk))

        rows = self.architecture.complete_inputs(rows, state.arrays, backend)
        return map_rows(compute_chunk, state, rows, backend), encoding

    def _describe_base(self, base: Model) -> dict[str, Any]:
        """The fields of an architecture that starts from `base`."""
        if not isinstance(base, RBM | DBN | DBM):
            raise TypeError(f"base must be an RBM, a DBN or a DBM, not a {type(base).__name__}.")
        if base.store.is_empty:
            raise ValueError("base has not been trained. Fit it first, or give a list of sizes.")
        state, depth = base.read_snapshot(), len(base.hidden_layers)
        has_posterior = (
            isinstance(base, DBM) and depth > 1 and self.architecture_type.task != "encode"
        )
        return {
            "hidden": tuple(
                replace(x, name=f"hidden_{n}", connection="dense")
                for n, x in enumerate(base.hidden_layers, 1)
            ),
            "fitted_encoding": base.encoding,
            "base": PretrainedBase(
                state, base.architecture.get_partial_topology(state.layers, depth)
            ),
            "posterior_layers": state.layers if has_posterior else (),
        }
