"""The hidden units of a Restricted Boltzmann Forest (Larochelle, Bengio and Turian 2010)."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..backend import Array, Noise, sigmoid, softplus
from ..settings import Number
from .base import Unit

MAX_DEPTH = 10


class Tree(Unit):
    """Binary units in perfect trees, each stored root first, level by level.

    A node that is on forces its right subtree off, and one that is off its left. A tree of depth d
    has 2^(d+1) - 1 units, but only 2^(d+1) states: one for each path from the root.
    """

    support = (0, 1)

    def __init__(self, depth: int) -> None:
        self.depth = Number(0, MAX_DEPTH, is_integer=True).validate_value("depth", depth)

    @property
    def group_size(self) -> int:
        return int(2 ** (self.depth + 1) - 1)

    def cumulant(self, field: Array) -> Array:
        return self._pass_upward(field)[0].reshape(len(field), -1)

    def mean(self, field: Array) -> Array:
        return self._pass_downward(field, lambda probability: probability)

    def sample(self, field: Array, noise: Noise) -> Array:
        return (
            self._pass_downward(
                field, lambda probability: noise.uniform(probability.shape) < probability
            )
            > 0
        )

    def configurations(self) -> np.ndarray:
        paths = np.arange(self.group_size + 1)
        states, node = np.zeros((len(paths), self.group_size)), np.zeros_like(paths)
        for level in range(self.depth + 1):
            states[paths, node] = on = paths >> level & 1
            node = 2 * node + 2 - on
        return states

    def _pass_upward(self, field: Array) -> tuple[Array, list[Array]]:
        """Each tree's cumulant, and by level the probability that a node is on if it is reached."""
        nodes = field.reshape(-1, self.group_size).T  # a column per row and tree
        probabilities: list[Array] = []
        total = None
        for level in reversed(range(self.depth + 1)):
            left, right = (0, 0) if total is None else (total[0::2], total[1::2])
            log_odds = nodes[2**level - 1 : 2 ** (level + 1) - 1] + left - right
            total = right + softplus(log_odds)
            probabilities.insert(0, sigmoid(log_odds))
        return total, probabilities

    def _pass_downward(self, field: Array, decide: Callable[[Array], Array]) -> Array:
        probabilities = self._pass_upward(field)[1]
        reached, levels = np.ones_like(probabilities[0]), []
        for probability in probabilities:
            levels.append(on := reached * decide(probability))
            reached = np.concatenate([on, reached - on], axis=1).reshape(2 * len(on), -1)
        return np.concatenate(levels).T.reshape(field.shape)
