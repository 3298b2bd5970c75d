"""The restricted Boltzmann forest."""

from __future__ import annotations

from typing import Any

from ..settings import Number
from ..units import Tree
from .energy_model import EnergyModel
from .rbm import RBM, create_architecture


@RBM.register
class RBForest(EnergyModel):
    """An RBM whose hidden units form binary trees (Larochelle, Bengio and Turian 2010).

    Trees have far fewer states than as many free units, so Z stays exact for a larger model:
    `RBForest(5, 3)` has 75 hidden units and 2^20 states. Trees are added and removed whole.

    Parameters
    ----------
    n_trees : int
        The number of trees. Z is exact up to about 24 for n_trees * (depth + 1).
    depth : int
        The depth of each tree, which has 2^(depth + 1) - 1 units. At 0 the forest is an RBM.
    visible, **options
        As for `RBM`.
    """

    weights, visible_bias, hidden_bias = RBM.weights, RBM.visible_bias, RBM.hidden_bias
    hidden, n_hidden, from_arrays = (
        vars(RBM)[name] for name in ("hidden", "n_hidden", "from_arrays")
    )

    def __init__(self, n_trees: int, depth: int, visible: Any = "auto", **options: Any) -> None:
        tree, count = Tree(depth), Number(1, is_integer=True).validate_value("n_trees", n_trees)
        super().__init__(create_architecture(count * tree.group_size, visible, tree), **options)

    @property
    def n_trees(self) -> int:
        """The current number of trees."""
        return self.n_hidden // self.hidden.units[0].group_size
