"""The rules for automatic settings.

A saved run stores None for each automatic setting, so it resumes under the `revision` of the rules
that it was saved with. A released revision never changes: to change a rule, subclass the latest,
give the subclass the next `revision`, and override the rule.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

from ..data import Examples
from ..networks import Topology, count_weights, get_conditioning
from ..sampling.samplers.exact import estimate_log2_exact_step
from ..settings import SAMPLER_TYPES, Settings
from ..units import Categorical, Layer
from .data_clusters import get_clusters
from .stability import has_unbounded_pair


def round_significant(value: float) -> float:
    """Round to two significant digits."""
    return float(f"{value:.2g}")


class Defaults:
    revision: ClassVar[int] = 1
    revisions: ClassVar[dict[int, type[Defaults]]] = {}

    #: l2 is strongest up to `L2_ROWS` rows, and then falls a little faster than a fixed prior's.
    MAX_L2, L2_ROWS, L2_POWER = 0.002, 2_000, 4 / 3
    #: Chains are tempered up to this many weights, and this many weights times rows.
    MAX_TEMPERED_WEIGHTS, MAX_TEMPERED_EPOCH = 40_000, 300_000_000
    #: A run this brief gains from large, cheap steps: its weights cannot outgrow its chains.
    BRIEF_STEPS = 20_000
    #: About the maximum total variance of a binary image's pixels.
    REFERENCE_VARIANCE = 200
    #: Each optimizer's rate, as a multiple of Adam's. One that is not listed gets Adam's.
    RATE_FACTORS: ClassVar[dict[str, int]] = {"sgd": 5, "adagrad": 10}
    #: How much slower a stage learns than an RBM of its size.
    RATE_DIVISORS: ClassVar[dict[str, int]] = {"train": 1, "doubled": 2, "refine": 4}
    #: A stage with no length and a successor takes this many epochs, within these steps.
    STAGE_EPOCHS, MIN_STAGE_STEPS, MAX_STAGE_STEPS = 30, 2_000, 20_000
    #: Inputs are dropped out only if there are at least this many, so that each is redundant.
    MIN_DROPPED_INPUTS = 200

    def __init_subclass__(cls) -> None:
        Defaults.revisions[cls.revision] = cls

    @classmethod
    def create_latest(cls) -> Defaults:
        return cls.revisions[max(cls.revisions)]()

    def resolve_optimizer(self, settings: Settings) -> Settings:
        """The first rule for every objective."""
        settings = settings.with_defaults(
            optimizer="sgd" if settings.schedule == "adaptive" else "adam"
        )
        return settings.with_defaults(batch_size=10_000 if settings.optimizer == "lbfgs" else 100)

    def resolve_momentum(self, settings: Settings) -> Settings:
        """The last rule for every objective."""
        return settings.with_defaults(momentum=0.9 if settings.optimizer == "adam" else 0.0)

    def resolve_contrastive(
        self,
        settings: Settings,
        topology: Topology,
        data: Examples,
        purpose: str,
        *,
        is_stuck: bool,
    ) -> Settings:
        """`purpose` is a key of `RATE_DIVISORS`. `is_stuck` is what a test of mixing found."""
        layers = topology.top
        settings = settings.with_defaults(
            sampler=self._choose_sampler(settings, layers, data), dropout=0.0
        )
        sampler, is_coupled = SAMPLER_TYPES[settings.sampler], any(x.is_coupled for x in layers)
        slowdown = self._compute_weight_slowdown(topology, data)
        rate = self._compute_rate(layers if is_coupled else layers[1:])
        rate = rate * self.RATE_FACTORS.get(settings.optimizer, 1) / self.RATE_DIVISORS[purpose]
        # One sweep keeps up with weights that must move slowly, and coupled sweeps are expensive.
        needs_sweeps = sampler.is_persistent and not (
            sampler.is_tempered or is_coupled or has_unbounded_pair(layers)
        )
        is_large = needs_sweeps and count_weights(layers) > self.MAX_TEMPERED_WEIGHTS
        is_brief = is_large and _count_steps(settings, data) <= self.BRIEF_STEPS
        if is_large and settings.optimizer == "adam":
            # An update of this many weights raises the energy where the chains are, which keeps
            # them mixing. Momentum would raise it where they were.
            settings, rate = settings.with_defaults(momentum=0.0), (2 if is_brief else 1) * rate
        settings = settings.with_defaults(
            k=2 if is_brief else 3 if needs_sweeps else 1,
            n_chains=min(settings.batch_size, sampler.max_default_chains),
            mean_field_steps=3 if is_coupled else 10,
            l2=self._compute_l2(data),
            learning_rate=round_significant(rate / slowdown),
        )
        headroom = rate / settings.learning_rate if settings.learning_rate else slowdown
        return settings.with_defaults(bias_rate=round_significant(max(1, min(slowdown, headroom))))

    def resolve_single_stage(self, settings: Settings, topology: Topology) -> Settings:
        """The first rule for an unlabelled model that trains in one stage."""
        return settings

    def measures_mixing(self, requested: Settings, resolved: Settings, topology: Topology) -> bool:
        """Whether a stage tests its chains, so that the automatic sampler can change."""
        return False

    def resolve_hybrid(self, settings: Settings, data: Examples) -> Settings:
        """The chains only regularize the classifier, so the cheapest sampler is enough."""
        return settings.with_defaults(sampler="cd", l2=self._compute_supervised_l2(data))

    def resolve_discriminative(self, settings: Settings, hidden: Layer, data: Examples) -> Settings:
        settings = self._resolve_exact(settings, self._compute_rate([hidden]), data)
        return settings.with_defaults(dropout=0.0)

    def resolve_backprop(
        self, settings: Settings, layers: Sequence[Layer], data: Examples
    ) -> Settings:
        is_classifier = data.targets is not None and isinstance(layers[-1].units[0], Categorical)
        settings = self._resolve_exact(settings, self._compute_rate(layers[1:-1]) / 2, data)
        settings = settings.with_defaults(dropout=0.2 if is_classifier else 0.0)
        is_wide = layers[0].size >= self.MIN_DROPPED_INPUTS
        return settings.with_defaults(input_dropout=0.2 if is_wide and settings.dropout else 0.0)

    def resolve_ratings(self, settings: Settings, hidden_count: int, data: Examples) -> Settings:
        rate = 0.01 / math.sqrt(hidden_count) * self.RATE_FACTORS.get(settings.optimizer, 1) ** 2
        l2 = round_significant(0.5 / data.get_batch_size(settings))
        return settings.with_defaults(
            k=1, learning_rate=round_significant(rate), bias_rate=1.0, l2=l2
        )

    def count_stage_steps(self, settings: Settings, data: Examples) -> int:
        steps = self.STAGE_EPOCHS * len(data) // data.get_batch_size(settings)
        return min(max(steps, self.MIN_STAGE_STEPS), self.MAX_STAGE_STEPS)

    def _resolve_exact(self, settings: Settings, rate: float, data: Examples) -> Settings:
        factor = (
            100 if settings.optimizer == "sgd" else self.RATE_FACTORS.get(settings.optimizer, 1)
        )
        return settings.with_defaults(
            learning_rate=round_significant(rate * factor),
            bias_rate=1.0,
            l2=self._compute_supervised_l2(data),
            mean_field_steps=10,
        )

    def _compute_l2(self, data: Examples) -> float:
        return round_significant(self.MAX_L2 * min(self.L2_ROWS / len(data), 1) ** self.L2_POWER)

    def _compute_supervised_l2(self, data: Examples) -> float:
        return round_significant(self._compute_l2(data) / 10)

    def _compute_rate(self, hidden: Sequence[Layer]) -> float:
        """Adam's rate. The updates of all hidden units add up, so it falls with their entropy."""
        bit_count = sum(min(layer.log2_states, layer.size) for layer in hidden)
        return 0.08 / math.sqrt(max(bit_count, 16))

    def _choose_sampler(self, settings: Settings, layers: Sequence[Layer], data: Examples) -> str:
        """Chains that stay in the wrong modes ruin a model, so temper them while that is cheap."""
        if not all(x.has_energy for x in layers) or get_conditioning(layers[0]).is_row_dependent:
            return "cd"
        max_weights = min(self.MAX_TEMPERED_WEIGHTS, self.MAX_TEMPERED_EPOCH / len(data))
        return "pt" if count_weights(layers) <= max_weights and not settings.dropout else "pcd"

    def _compute_weight_slowdown(self, topology: Topology, data: Examples) -> float:
        """Weights move slower than biases where one step on a long row could saturate a unit."""
        if has_unbounded_pair(topology.top):
            return 8 * math.sqrt(topology.top[0].size)
        return 1 if topology.below else max(1, data.total_variance / self.REFERENCE_VARIANCE)


Defaults.revisions[Defaults.revision] = Defaults


class MultimodalDefaults(Defaults):
    """Exact gradients where they are cheap, and trajectory tempering where chains are stuck."""

    revision = 2

    #: log2 of the terms of an exact step that is always cheap, and of one that is affordable.
    CHEAP_TERMS, MAX_TERMS = 18, 22
    #: Up to this many listed bits, an exact step costs no more than about ten tempered ones.
    MAX_BITS = 12
    #: The variance of a unit within a mode at which `l2` is that of other samplers.
    MODE_VARIANCE = 0.05
    #: Chains are tested within these factors of the automatic learning rate.
    TESTED_RATE_FACTORS = 1 / 10, 4
    #: To set one of these is to ask for chains, or for a first-order optimizer.
    CHAIN_SETTINGS = "k", "n_chains", "n_temperatures", "dropout"
    STEP_SETTINGS = (
        *("batch_size", "learning_rate", "bias_rate", "schedule", "momentum", "averaging"),
        *("l1", "sparsity_target", "max_grad_norm"),
    )

    def resolve_single_stage(self, settings: Settings, topology: Topology) -> Settings:
        """A fit to convergence takes L-BFGS where thousands of exact steps would take too long."""
        is_expensive = estimate_log2_exact_step(topology.top) > self.CHEAP_TERMS
        is_exact = settings.sampler == "exact" or (
            settings.sampler is None and self._prefers_exact(settings, topology.top)
        )
        is_free = not settings.has_length and not _is_any_set(settings, self.STEP_SETTINGS)
        if is_exact and is_expensive and is_free and settings.patience:
            return settings.with_defaults(optimizer="lbfgs")
        return settings

    def resolve_contrastive(
        self,
        settings: Settings,
        topology: Topology,
        data: Examples,
        purpose: str,
        *,
        is_stuck: bool,
    ) -> Settings:
        if settings.optimizer == "lbfgs" or self._prefers_exact(settings, topology.top):
            settings = settings.with_defaults(sampler="exact")
        elif is_stuck and self._can_change_sampler(settings, topology):
            settings = settings.with_defaults(sampler="ptt")
        if settings.sampler == "ptt":
            # Weights act on the variation within a mode, so its scale sets theirs.
            variance = get_clusters(data, topology.visible).variance
            scale = 1 if topology.below else min(max(variance / self.MODE_VARIANCE, 0.3), 4)
            rate = self._compute_rate(topology.top[1:] or topology.top) / (1.6 * math.sqrt(scale))
            rate *= self.RATE_FACTORS.get(settings.optimizer, 1) / self.RATE_DIVISORS[purpose]
            settings = settings.with_defaults(
                momentum=0.0,
                learning_rate=round_significant(
                    rate / self._compute_weight_slowdown(topology, data)
                ),
                l2=round_significant(self._compute_l2(data) * scale),
            )
        return super().resolve_contrastive(settings, topology, data, purpose, is_stuck=is_stuck)

    def measures_mixing(self, requested: Settings, resolved: Settings, topology: Topology) -> bool:
        """At an extreme rate chains freeze on any data, and another sampler is no remedy."""
        is_automatic = requested.sampler is None and resolved.sampler in ("pcd", "pt")
        rate = self._compute_rate(topology.top[1:] or topology.top)
        rate *= self.RATE_FACTORS.get(resolved.optimizer, 1)
        low, high = self.TESTED_RATE_FACTORS
        is_moderate = (
            low * rate <= resolved.learning_rate * resolved.bias_rate
            and resolved.learning_rate <= high * rate
        )
        return is_automatic and is_moderate and self._can_change_sampler(resolved, topology)

    def _prefers_exact(self, settings: Settings, layers: Sequence[Layer]) -> bool:
        if settings.schedule == "adaptive" or _is_any_set(settings, self.CHAIN_SETTINGS):
            return False
        terms = estimate_log2_exact_step(layers)
        is_few = terms - math.log2(sum(layer.size for layer in layers)) < self.MAX_BITS + 0.01
        return terms <= (self.MAX_TERMS if is_few else self.CHEAP_TERMS)

    def _can_change_sampler(self, settings: Settings, topology: Topology) -> bool:
        is_plain = not settings.dropout and settings.schedule != "adaptive" and not settings.frozen
        return is_plain and not has_unbounded_pair(topology.top)


def _is_any_set(settings: Settings, names: Sequence[str]) -> bool:
    return any((getattr(settings, n) or None) != (getattr(Settings, n) or None) for n in names)


def _count_steps(settings: Settings, data: Examples) -> float:
    if settings.epochs is not None:
        return settings.epochs * len(data) / data.get_batch_size(settings)
    return math.inf if settings.steps is None else settings.steps
