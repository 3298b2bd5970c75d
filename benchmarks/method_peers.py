"""Lean PyTorch code for the methods of trained models. It neither checks nor converts its rows."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, softplus

from .peers import Machine, Step, draw_bits, sample_bits


def compute_pseudo_likelihood(machine: Machine, v: Tensor) -> Tensor:
    field, flips, total = machine.propagate_up(v), 1 - 2 * v.T, v.new_zeros(len(v))
    own = softplus(field).sum(1)
    for flip, weights, bias in zip(flips, machine.w, machine.b, strict=True):
        total -= softplus(softplus(torch.addr(field, flip, weights)).sum(1).sub_(own) + flip * bias)
    return total


def create_imputation_step(machine: Machine, holed: Tensor) -> Step:
    """A clamped sweep, which adds to the missing values' running means."""
    unknown, v, means = holed.isnan(), holed.nan_to_num(), torch.zeros_like(holed)

    def run_step() -> None:
        means.add_(
            probabilities := machine.propagate_down(draw_bits(machine.propagate_up(v))).sigmoid_()
        )
        torch.where(unknown, sample_bits(probabilities), v, out=v)

    return run_step


def run_forward(layers: list[Machine], x: Tensor) -> Tensor:
    for layer in layers[:-1]:
        x = layer.propagate_up(x).sigmoid_()
    return layers[-1].propagate_up(x)


def compute_class_probabilities(machine: Machine, u: Tensor, d: Tensor, x: Tensor) -> Tensor:
    """A classification RBM's. The fields of a few rows at a time stay in the cache."""
    scores = [softplus(field[:, None] + u).sum(2) for field in machine.propagate_up(x).split(25)]
    return torch.cat(scores).add_(d).softmax(1)


def compute_exact_log_likelihood(machine: Machine, v: Tensor) -> Tensor:
    n = len(machine.c)
    states = (torch.arange(2**n)[:, None] >> torch.arange(n) & 1).float()
    terms = [softplus(machine.propagate_down(h)).sum(1) + h @ machine.c for h in states.split(512)]
    return (v @ machine.b + softplus(machine.propagate_up(v)).sum(1)).mean() - torch.cat(
        terms
    ).logsumexp(0)


def run_mean_field(lower: Machine, upper: Machine, v: Tensor, sweeps: int) -> Tensor:
    from_below = lower.propagate_up(v)
    top = upper.propagate_up(from_below.mul(2).sigmoid_()).sigmoid_()
    for _ in range(sweeps):
        top = upper.propagate_up(torch.addmm(from_below, top, upper.w.T).sigmoid_()).sigmoid_()
    return top


def create_cooling_step(couplings: Tensor, bias: Tensor, runs: int) -> Step:
    chains, temperature = torch.zeros(len(bias), runs), torch.ones(())

    def run_step() -> None:
        thresholds = (
            torch.rand_like(chains).logit_().mul_(temperature.mul_(0.999)).sub_(bias[:, None])
        )
        for unit, weights, threshold in zip(chains, couplings, thresholds, strict=True):
            torch.gt(weights @ chains, threshold, out=unit)

    return run_step


class TorchRecommender:
    """A recommender whose users and items are numbered already."""

    def __init__(self, log: np.ndarray, n_hidden: int) -> None:
        users, self.items, ratings = torch.from_numpy(log[log[:, 0].argsort()].T.copy())
        self.users, self.ratings, self.counts = users, ratings - 4.5, users.bincount()
        self.starts, n_items = self.counts.cumsum(0) - self.counts, int(self.items.max()) + 1
        self.w = torch.randn(n_items, n_hidden)
        self.b = torch.randn(n_items)
        self.c = torch.randn(n_hidden)

    def predict(self, users: Tensor, items: Tensor) -> Tensor:
        v = self.ratings - self.b[self.items]
        offsets = self.users.bincount(v).div_(self.counts + 5)
        v -= offsets[self.users]
        h = embedding_bag(self.items, self.w, self.starts, mode="sum", per_sample_weights=v)
        pull = h.add_(self.c).tanh_()[users].mul_(self.w[items]).sum(1)
        return pull.add_(self.b[items]).add_(offsets[users]).clamp_(0, 9)

    def recommend(self, user: int) -> tuple[Tensor, Tensor]:
        own = slice(start := int(self.starts[user]), start + int(self.counts[user]))
        v = self.ratings[own] - self.b[rated := self.items[own]]
        offset = v.sum() / (len(v) + 5)
        ratings = torch.addmv(self.b, self.w, torch.tanh((v - offset) @ self.w[rated] + self.c))
        return ratings.add_(offset).index_fill_(0, rated, -np.inf).topk(10)
