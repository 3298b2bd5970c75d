"""Lean PyTorch loops that do the same work as our steps, each tuned for speed.

Each function sets up and returns one step. They use no autograd, work in place where they can, and
sample by comparing uniform draws, which is quicker than `torch.bernoulli`.
"""

import itertools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

Step = Callable[[], object]
#: `rbms` 0.5 needs TorchScript, which PyTorch 2.16 lacks.
CAN_RUN_RBMS = hasattr(torch.jit, "script")


def sample_bits(probabilities: Tensor) -> Tensor:
    return torch.rand_like(probabilities).lt_(probabilities)


class Machine:
    def __init__(
        self, weights: np.ndarray, b: np.ndarray, c: np.ndarray, device: str = "cpu"
    ) -> None:
        self.w, self.b, self.c = (
            torch.tensor(x, dtype=torch.float32, device=device) for x in (weights, b, c)
        )
        #: The running average of the three, if a step keeps one.
        self.average: list[Tensor] = []

    def propagate_up(self, v: Tensor) -> Tensor:
        return torch.addmm(self.c, v, self.w)

    def propagate_down(self, h: Tensor) -> Tensor:
        return torch.addmm(self.b, h, self.w.T)


def create_machine(x: np.ndarray, n_hidden: int, device: str = "cpu") -> Machine:
    weights = np.random.default_rng(0).normal(0, 0.01, (x.shape[1], n_hidden))
    mean = x.mean(axis=0).clip(1e-4, 1 - 1e-4)
    return Machine(weights, np.log(mean / (1 - mean)), np.zeros(n_hidden), device)


def draw_bits(field: Tensor) -> Tensor:
    return sample_bits(field.sigmoid_())


def _draw_categories(field: Tensor) -> Tensor:
    totals = field.view(len(field), -1, 4).softmax(2).cumsum(2)
    chosen = (totals < torch.rand_like(totals[..., :1])).sum(2, keepdim=True).clamp_(max=3)
    return torch.zeros_like(totals).scatter_(2, chosen, 1).view_as(field)


def _draw_continuous(field: Tensor) -> Tensor:
    return torch.rand_like(field).mul_(field.expm1()).log1p_().div_(field).nan_to_num_(0.5)


def _draw_rectified(field: Tensor) -> Tensor:
    levels = torch.rand_like(field).mul_(torch.special.ndtr(field)).clamp_(min=1e-30)
    return field.sub_(torch.special.ndtri(levels)).clamp_(min=0)


def _draw_words(field: Tensor) -> Tensor:
    words = torch.multinomial(field.softmax(1), WORDS, replacement=True)
    return torch.zeros_like(field).scatter_add_(1, words, field.new_ones(words.shape))


WORDS = 100
#: How each type of visible unit is drawn from its field. Categories come in fours.
DRAWS = {
    "bernoulli": draw_bits,
    "spin": lambda field: draw_bits(field.mul_(2)).mul_(2).sub_(1),
    "gaussian": lambda field: field.add_(torch.randn_like(field)),
    "relu": _draw_rectified,
    "noisy_relu": lambda field: field.addcmul_(
        torch.randn_like(field), field.sigmoid().sqrt_()
    ).relu_(),
    "continuous": _draw_continuous,
    "categorical": _draw_categories,
    "counts": _draw_words,
}


def create_pcd_phases(
    machine: Machine, deal: Callable[[], Tensor], batch: int, k: int, unit: str = "bernoulli"
) -> Callable[[], tuple[Tensor, ...]]:
    chains = machine.c.new_zeros(batch, len(machine.c))

    def compute_phases() -> tuple[Tensor, ...]:
        data, hidden = deal(), chains
        for _ in range(k):
            model = DRAWS[unit](machine.propagate_down(hidden))
            means = machine.propagate_up(model).sigmoid_()
            hidden = chains.uniform_().lt_(means)
        return data, machine.propagate_up(data).sigmoid_(), model, means

    return compute_phases


def get_batch(x: Tensor, size: int = 100) -> Tensor:
    return x[torch.randint(len(x), (size,), device=x.device)]


def add_gradient(
    machine: Machine, rate: float, v0: Tensor, h0: Tensor, v: Tensor, h: Tensor
) -> None:
    scale = float(rate) / len(v0)
    machine.w.addmm_(v0.T, h0, alpha=scale).addmm_(v.T, h, alpha=-scale)
    machine.b.add_(v0.sub_(v).sum(0), alpha=scale)
    machine.c.add_(h0.sub_(h).sum(0), alpha=scale)


def create_sgd_step(
    machine: Machine, x: Tensor, batch: int, k: int, rate: float, unit: str = "bernoulli"
) -> Step:
    """`rate` may be a tensor of one number, which a caller changes between steps."""
    phases = create_pcd_phases(machine, lambda: get_batch(x, batch), batch, k, unit)
    return lambda: add_gradient(machine, rate, *phases())


def create_trajectory_step(machine: Machine, x: Tensor, batch: int, rate: float) -> Step:
    """Trajectory tempering between two refills: a sweep, a swap and an update of bounded size."""
    checkpoint = Machine(machine.w.numpy(), machine.b.numpy(), machine.c.numpy())
    reservoir, chains = get_batch(x, 20 * batch), machine.c.new_zeros(batch, len(machine.c))

    def weigh_rows(model: Machine, v: Tensor) -> tuple[Tensor, Tensor]:
        field = model.propagate_up(v)
        return field, softplus(field).sum(1).addmv_(v, model.b)

    stored = weigh_rows(checkpoint, reservoir)[1]

    def run_step() -> None:
        v, indices = draw_bits(machine.propagate_down(chains)), torch.randint(20 * batch, (batch,))
        field, current = weigh_rows(machine, v)
        proposed_field, proposed = weigh_rows(machine, reservoir[indices])
        current.sub_(weigh_rows(checkpoint, v)[1])
        proposed.sub_(stored[indices])
        proposed[:64].sub(current[:, None]).clamp_(max=0).exp_().mean(1)  # the swap rates
        is_swapped = torch.rand(batch).log_().lt_(proposed - current).bool()[:, None]
        chains.uniform_().lt_(torch.where(is_swapped, proposed_field, field).sigmoid_())

        v0, h = get_batch(x, batch), field.sigmoid_()
        h0 = machine.propagate_up(v0).sigmoid_()
        dw, db, dc = (v0.T @ h0).addmm_(v.T, h, alpha=-1), v0.sub_(v).sum(0), h0.sub_(h).sum(0)
        deviation = torch.addmm(dc, v, dw).mul_(h).sum(1).addmv_(v, db).std() * (rate / batch)
        scale = rate / batch / max(float(deviation) / 0.5, 1)
        for values, change in (machine.w, dw), (machine.b, db), (machine.c, dc):
            values.add_(change, alpha=scale)

    return run_step


def create_centered_adam_step(
    machine: Machine,
    x: Tensor,
    batch: int,
    rate: float,
    l2: float,
    averaging: float,
    k: int = 1,
    observe: Callable[[Tensor], Tensor] = lambda rows: rows,
    momentum: float = 0.9,
) -> Step:
    phases = create_pcd_phases(machine, lambda: observe(get_batch(x, batch)), batch, k)
    iterate = [machine.w, machine.b, machine.c]
    average = machine.average = [p.clone() for p in iterate]
    changes = [torch.zeros_like(p) for p in iterate]
    mu, la = x.mean(0), torch.full_like(machine.c, 0.5)
    adam = torch.optim.Adam(
        changes, rate, (momentum, 0.999), maximize=True, fused=True, capturable=x.is_cuda
    )
    dw, db, dc = changes

    def run_step() -> None:
        v0, h0, v, h = phases()
        v_mean, h_mean = v0.mean(0), h0.mean(0)
        mu.lerp_(v_mean, 0.01)
        la.lerp_(h_mean, 0.01)
        db.grad, dc.grad = v_mean - v.mean(0), h_mean - h.mean(0)
        both = torch.cat([v0.sub_(mu), v.sub_(mu).neg_()]), torch.cat([h0.sub_(la), h.sub_(la)])
        dw.grad = torch.addmm(machine.w, both[0].T, both[1], beta=-l2, alpha=1 / batch)
        torch._foreach_zero_(changes)
        adam.step()
        db.sub_(dw @ la)
        dc.sub_(mu @ dw)
        torch._foreach_add_(iterate, changes)
        if averaging:
            torch._foreach_lerp_(average, iterate, 1 - averaging)

    return run_step


def create_gibbs_step(machine: Machine, start: np.ndarray) -> Step:
    v = torch.tensor(start)

    def run_step() -> None:
        probabilities = machine.propagate_down(
            sample_bits(machine.propagate_up(v).sigmoid_())
        ).sigmoid_()
        v.uniform_().lt_(probabilities)

    return run_step


def create_ladder_step(machine: Machine, start: np.ndarray, n_rungs: int) -> Step:
    """From a uniform base, with the four-term swap rule on the visible states.

    A step returns those states, their fields, and the row that each chain now has.
    """
    n, rung = len(start), torch.arange(n_rungs)
    partners = [(rung + 1 - 2 * ((rung + turn) % 2)).clamp(0, n_rungs - 1) for turn in (0, 1)]
    others = [(partner[:, None] * n + torch.arange(n)).flatten() for partner in partners]
    row, t = torch.arange(n_rungs * n), torch.linspace(1, 0, n_rungs).repeat_interleave(n)[:, None]
    h = sample_bits(machine.propagate_up(torch.tensor(start).repeat(n_rungs, 1)).mul_(t).sigmoid_())

    def run_step() -> tuple[Tensor, ...]:
        others.reverse()
        other = others[0]
        v = sample_bits(machine.propagate_down(h).mul_(t).sigmoid_())
        field, there = machine.propagate_up(v), t[other]
        gain = (there - t)[:, 0] * (v @ machine.b) + softplus(there * field).sub_(
            softplus(t * field)
        ).sum(1)
        swapped = torch.rand(len(v)).log_()[torch.minimum(row, other)] < gain + gain[other]
        h.uniform_().lt_(field[source := torch.where(swapped, other, row)].mul_(t).sigmoid_())
        return v, field, source

    return run_step


def create_annealing_step(machine: Machine, start: np.ndarray, steps: int) -> Step:
    v, log_weights = torch.tensor(start), torch.zeros(len(start), dtype=torch.float64)
    base = torch.logit(v.mean(0), 0.01)
    gap, positions = machine.b - base, iter(1 - np.linspace(1, 0, steps + 1) ** 2)
    here = next(positions)

    def run_step() -> None:
        nonlocal here
        there, field = next(positions), machine.propagate_up(v)
        tempered = there * field
        log_weights.add_(
            (there - here) * (v @ gap) + softplus(tempered).sub_(softplus(field.mul_(here))).sum(1)
        )
        probabilities = torch.addmm(
            base + there * gap, sample_bits(tempered.sigmoid_()), machine.w.T, alpha=there
        ).sigmoid_()
        v.uniform_().lt_(probabilities)
        here = there

    return run_step


def create_dbm_step(
    lower: Machine, upper: Machine, x: Tensor, k: int, sweeps: int, rate: float
) -> Step:
    """Joint training of a DBM by SGD, with batches and chains of 100."""
    middle, scale = lower.c.new_zeros(100, len(lower.c)), rate / 100

    def run_step() -> None:
        v0 = get_batch(x)
        from_below = lower.propagate_up(v0)
        g0 = upper.propagate_up(from_below.mul(2).sigmoid_()).sigmoid_()
        for _ in range(sweeps):
            h0 = torch.addmm(from_below, g0, upper.w.T).sigmoid_()
            g0 = upper.propagate_up(h0).sigmoid_()
        for _ in range(k):
            v, g = draw_bits(lower.propagate_down(middle)), draw_bits(upper.propagate_up(middle))
            h = lower.propagate_up(v).addmm_(g, upper.w.T).sigmoid_()
            middle.uniform_().lt_(h)
        lower.w.addmm_(v0.T, h0, alpha=scale).addmm_(v.T, h, alpha=-scale)
        upper.w.addmm_(h0.T, g0, alpha=scale).addmm_(h.T, g, alpha=-scale)
        for bias, seen, dreamt in (lower.b, v0, v), (lower.c, h0, h), (upper.c, g0, g):
            bias.add_(seen.sub_(dreamt).sum(0), alpha=scale)

    return run_step


def create_backprop_step(
    sizes: list[int], x: Tensor, targets: Tensor, last: Callable, rate: float
) -> Step:
    """Logistic hidden layers and Adam, with batches of 100. `last` gives the output's mean."""
    pairs = list(itertools.pairwise(sizes))
    weights = [torch.randn(a, b) / a**0.5 for a, b in pairs]
    biases = [torch.zeros(b) for _, b in pairs]
    for each in weights + biases:
        each.grad = torch.zeros_like(each)
    adam = torch.optim.Adam(weights + biases, rate, fused=True)

    def run_step() -> None:
        signals = [x[picks := torch.randint(len(x), (100,))]]
        for w, b in zip(weights[:-1], biases, strict=False):
            signals.append(torch.addmm(b, signals[-1], w).sigmoid_())
        error = (
            last(torch.addmm(biases[-1], signals[-1], weights[-1])).sub_(targets[picks]).div_(100)
        )
        for n in reversed(range(len(weights))):
            torch.mm(signals[n].T, error, out=weights[n].grad)
            torch.sum(error, 0, out=biases[n].grad)
            if n:
                error = torch.ops.aten.sigmoid_backward(error @ weights[n].T, signals[n])
        adam.step()

    return run_step


def create_products_step(*shapes: tuple[int, int, int]) -> Step:
    """Only the matrix products of a step, each (rows, depth, columns)."""
    triples = [(torch.rand(m, k), torch.rand(k, n), torch.empty(m, n)) for m, k, n in shapes]

    def run_step() -> None:
        for a, b, out in triples:
            torch.mm(a, b, out=out)

    return run_step


def create_rbms_step(
    machine: Machine,
    x: Tensor,
    batch: int,
    k: int,
    rate: float,
    *,
    centred: bool,
    observe: Callable[[Tensor], Tensor] = lambda rows: rows,
) -> Step:
    """The inner loop of the `rbms` package, without its logging to a file."""
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.training.pcd import fit_batch_pcd

    model, ones = BBRBM(machine.w, machine.b, machine.c), torch.ones(batch)
    chains = model.init_chains(batch)
    for each in model.parameters():
        each.grad = torch.zeros_like(each)
    model.normalize_grad = lambda: None  # so that it takes the same steps as the others
    optimizer = torch.optim.SGD(model.parameters(), rate, maximize=True)

    def run_step() -> None:
        nonlocal chains
        rows = observe(get_batch(x, batch)), ones
        chains = fit_batch_pcd(rows, chains, model, k, 1.0, centred)[0]
        optimizer.step()

    return run_step


def repeat_step(step: Step, times: int) -> None:
    for _ in range(times):
        step()


def create_loop(make_step: Callable[..., Step], *arguments: object) -> Callable[[int], None]:
    return lambda steps: repeat_step(make_step(*arguments), steps)
