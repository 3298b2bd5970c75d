"""Lean PyTorch loops for the other samplers and models, in the manner of `peers`."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from .peers import (
    Machine,
    Step,
    add_gradient,
    create_ladder_step,
    create_pcd_phases,
    draw_bits,
    get_batch,
    sample_bits,
)


def create_cd_step(machine: Machine, x: Tensor, rate: float) -> Step:
    def run_step() -> None:
        h0 = machine.propagate_up(v0 := get_batch(x)).sigmoid_()
        v = draw_bits(machine.propagate_down(sample_bits(h0)))
        add_gradient(machine, rate, v0, h0, v, machine.propagate_up(v).sigmoid_())

    return run_step


def create_pt_step(machine: Machine, x: Tensor, n_rungs: int, rate: float) -> Step:
    sweep = create_ladder_step(machine, x[:100].numpy(), n_rungs)

    def run_step() -> None:
        (v, field, source), v0 = sweep(), get_batch(x)
        coldest = source[:100]
        add_gradient(
            machine,
            rate,
            v0,
            machine.propagate_up(v0).sigmoid_(),
            v[coldest],
            field[coldest].sigmoid_(),
        )

    return run_step


def create_second_layer_step(lower: Machine, upper: Machine, x: Tensor, rate: float) -> Step:
    phases = create_pcd_phases(upper, lambda: draw_bits(lower.propagate_up(get_batch(x))), 100, 1)
    return lambda: add_gradient(upper, rate, *phases())


def create_forest_step(machine: Machine, x: Tensor, depth: int, rate: float) -> Step:
    def compute_probabilities(v: Tensor) -> list[Tensor]:
        """Level by level, that a node is on if it is reached."""
        nodes, found = machine.propagate_up(v).view(-1, 2 ** (depth + 1) - 1).T.contiguous(), []
        total = nodes.new_zeros(2 ** (depth + 1), nodes.shape[1])
        for level in reversed(range(depth + 1)):
            odds = nodes[2**level - 1 : 2 ** (level + 1) - 1].add_(total[0::2]).sub_(total[1::2])
            total = softplus(odds).add_(total[1::2])
            found.insert(0, odds.sigmoid_())
        return found

    def pass_downward(decisions: list[Tensor]) -> Tensor:
        reached, levels = torch.ones_like(decisions[0]), []
        for decision in decisions:
            levels.append(on := reached * decision)
            reached = torch.cat([on, reached - on], 1).view(2 * len(on), -1)
        return torch.cat(levels).T.reshape(100, -1)

    chains = machine.c.new_zeros(100, len(machine.c))

    def run_step() -> None:
        v0, v = get_batch(x), draw_bits(machine.propagate_down(chains))
        dreamt = compute_probabilities(v)
        chains.copy_(pass_downward([sample_bits(level) for level in dreamt]))
        add_gradient(
            machine, rate, v0, pass_downward(compute_probabilities(v0)), v, pass_downward(dreamt)
        )

    return run_step


def create_fully_visible_step(x: Tensor, rate: float) -> Step:
    """Units update sequentially. The chains are kept a unit to a row, which is quicker here."""
    n = x.shape[1]
    couplings, bias, chains = torch.zeros(n, n), torch.zeros(n, 1), x[:100].T.contiguous()

    def run_step() -> None:
        thresholds = torch.rand_like(chains).logit_().sub_(bias)
        for unit, weights, threshold in zip(chains, couplings, thresholds, strict=True):
            torch.gt(weights @ chains, threshold, out=unit)
        v0, scale = get_batch(x), rate / 100
        couplings.addmm_(v0.T, v0, alpha=scale).addmm_(chains, chains.T, alpha=-scale)
        couplings.fill_diagonal_(0)
        bias.add_((v0.sum(0) - chains.sum(1))[:, None], alpha=scale)

    return run_step


def create_discriminative_step(machine: Machine, x: Tensor, labels: Tensor, rate: float) -> Step:
    """A classification RBM that raises log p(label | row)."""
    u, d = torch.randn(labels.shape[1], len(machine.c)) * 0.01, torch.zeros(labels.shape[1])

    def run_step() -> None:
        v = x[picks := torch.randint(len(x), (100,))]
        fields = machine.propagate_up(v)[:, None] + u
        errors = labels[picks].sub_(softplus(fields).sum(2).add_(d).softmax(1)).mul_(rate / 100)
        by_field = (each := fields.sigmoid_().mul_(errors[:, :, None])).sum(1)
        machine.w.addmm_(v.T, by_field)
        for parameter, change in (machine.c, by_field), (u, each), (d, errors):
            parameter.add_(change.sum(0))

    return run_step


def create_recommender_step(users: Tensor, items: Tensor, ratings: Tensor, n_hidden: int) -> Step:
    """CD-1 on the ratings of 100 users, with Adam on the items that they touch."""
    order, lengths = users.argsort(), users.bincount()
    items = items[order]
    ratings = ratings[order] - ratings.mean()
    starts = lengths.cumsum(0) - lengths
    # An item's row holds its weights and then its bias, and Adam's two moments of those.
    table, bias = torch.zeros(int(items.max()) + 1, 3, n_hidden + 1), torch.zeros(3, n_hidden)
    table[:, 0].normal_(0, 0.01)

    def apply_adam(value: Tensor, mean: Tensor, squares: Tensor, gradient: Tensor) -> None:
        squares.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        value.addcdiv_(mean.lerp_(gradient, 0.1), squares.sqrt().add_(1e-8), value=0.0025)

    def run_step() -> None:
        counts = lengths[picks := torch.randint(len(lengths), (100,))]
        owner = torch.repeat_interleave(counts)
        places = torch.arange(len(owner)) + (starts[picks] - counts.cumsum(0) + counts)[owner]
        touched, columns = items[places].unique(return_inverse=True)
        w, b = (rows := table.index_select(0, touched))[columns, 0].split(n_hidden, 1)

        def sum_by_user(values: Tensor) -> Tensor:
            return values.new_zeros(100, values.shape[1]).index_add_(0, owner, values)

        v0 = ratings[places, None] - b
        v0 -= sum_by_user(v0).div_(counts[:, None] + 5)[owner]
        h0 = sum_by_user(v0 * w).add_(bias[0]).tanh_()
        spins = sample_bits(h0 / 2 + 0.5).mul_(2).sub_(1)
        v = (spins[owner] * w).sum(1, keepdim=True).add_(torch.randn_like(v0))
        h, seen = sum_by_user(v * w).add_(bias[0]).tanh_(), h0[owner]
        each = torch.cat([v0 * seen - v * h[owner], v0 - (seen * w).sum(1, keepdim=True)], 1)
        apply_adam(*rows.unbind(1), (-0.005 * rows[:, 0]).index_add_(0, columns, each, alpha=0.01))
        apply_adam(*bias, (h0 - h).mean(0))
        table.index_copy_(0, touched, rows)

    return run_step
