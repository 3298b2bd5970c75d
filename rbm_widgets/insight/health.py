"""Diagnose a run's problems, and propose a remedy for each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..backend import Noise
from ..learning.defaults import round_significant
from ..learning.reviews import corrects_modes
from ..sampling.balance import ModeWeights
from ..sampling.population import create_population, has_population
from ..training import resolve_stage
from .run_snapshot import RunSnapshot

#: The steps after a stage begins, or after an edit, before any diagnosis.
SETTLING_STEPS = 300
#: A unit is stuck if it stays this close to a bound. This fraction of stuck units is reported.
STUCK_MARGIN, MAX_STUCK_FRACTION = 0.01, 0.25
#: The change that a step makes to hidden activities, as a share of their spread over the rows.
MAX_STEP, MIN_STEP = 0.04, 0.002
#: The model's probability that may be in the wrong clusters, and the nats that this may cost.
MAX_MISPLACED_FRACTION, MAX_SHARE_LOSS = 0.15, 1.0
#: A score has degraded if it has lost this fraction of its best value, and at least this amount.
DEGRADATION_THRESHOLDS = {"free_energy": (0.05, 1.0), "loss": (0.25, 0.1), "error": (0.15, 0.005)}


class Finding(NamedTuple):
    """A problem of a run. `trainer.mend(finding)` applies its remedy."""

    kind: str
    text: str
    remedy: str
    #: The remedy: rewind to a step, reset some units of a layer, change settings.
    step: int | None = None
    units: tuple[int, list[int]] | None = None
    changes: Mapping[str, Any] = {}


def diagnose_run(snapshot: RunSnapshot, has_diverged: bool = False) -> list[Finding]:
    if has_diverged:
        return [_create_large_step_finding(snapshot, "The weights ran away.")]
    if snapshot.run_state.step - _get_last_disturbance(snapshot) < SETTLING_STEPS:
        return []
    checks = _check_stuck_units, _check_step_size, _check_degradation, _check_mixing
    return [finding for check in checks for finding in check(snapshot)]


def diagnose_modes(snapshot: RunSnapshot) -> list[Finding]:
    """This anneals chains, and so takes far longer than the other checks."""
    sampler, topology = snapshot.objective.sampler, snapshot.observer.likelihood_topology
    if sampler is None or topology is None or not has_population(topology):
        return []
    is_settled = snapshot.run_state.step - _get_last_disturbance(snapshot) >= SETTLING_STEPS
    if sampler.is_exact or corrects_modes(snapshot.objective) or not is_settled:
        return []
    population = create_population(topology, snapshot.state, snapshot.model.store.backend, seed=0)
    weights = ModeWeights.from_population(topology, snapshot.state, population, seed=0)
    fraction = weights.misplaced_fraction
    if fraction < MAX_MISPLACED_FRACTION or weights.likelihood_gain < MAX_SHARE_LOSS:
        return []
    text = (
        f"The model's shares of the clusters disagree with the data's: {fraction:.0%} of its "
        "probability is in the wrong ones."
    )
    changes = {"sampler": "ptt", "dropout": 0.0}
    return [Finding("shares disagree", text, "Use trajectory tempering", changes=changes)]


def _get_last_disturbance(snapshot: RunSnapshot) -> int:
    steps = (x.step for x in snapshot.run_state.events if x.name in ("edit", "data", "stage"))
    return max(steps, default=0)


def _check_stuck_units(snapshot: RunSnapshot) -> Iterator[Finding]:
    for number, means in enumerate(snapshot.hidden.means, 1):
        layer = snapshot.observer.layers[number]
        low, high = np.concatenate([[unit.support] * n for unit, n in layer.blocks]).T
        is_single = np.concatenate([[unit.group_size == 1] * n for unit, n in layer.blocks])
        for kind, state, is_stuck in (
            ("dead units", "off", means.max(axis=0) < low + STUCK_MARGIN),
            ("saturated units", "on", means.min(axis=0) > high - STUCK_MARGIN),
        ):
            if (
                len(units := np.flatnonzero(is_stuck & is_single))
                >= MAX_STUCK_FRACTION * layer.size
            ):
                where = f" in layer {number}" * (len(snapshot.model.hidden_layers) > 1)
                text = (
                    f"{len(units)} of {layer.size} hidden units{where} are {state} for every row."
                )
                yield Finding(kind, text, "Reset them", units=(number, units.tolist()))


def _check_step_size(snapshot: RunSnapshot) -> Iterator[Finding]:
    settings, means = snapshot.settings, snapshot.hidden.means
    if snapshot.learner.optimizer.requires_loss or settings.schedule == "adaptive" or not means:
        return
    if snapshot.weights_name is None or snapshot.model.task == "recommend":
        return
    moved = {name: snapshot.state[name] + change for name, change in snapshot.update.items()}
    after = snapshot.compute_hidden({**snapshot.state.arrays, **moved}).means[-1]
    size = np.sqrt(np.mean((after - means[-1]) ** 2) / (means[-1].var(axis=0).mean() + 0.01))
    automatic_rate = _get_automatic_rate(snapshot)
    if size > MAX_STEP and settings.learning_rate > 4 * automatic_rate:
        yield _create_large_step_finding(
            snapshot, "One step changes the hidden activations too much."
        )
    elif size < MIN_STEP and settings.learning_rate < automatic_rate / 30:
        text = "Steps are too small: they hardly move the hidden units."
        yield Finding(
            "steps too small",
            text,
            f"Use a rate of {automatic_rate:g}",
            changes={"learning_rate": automatic_rate},
        )


def _create_large_step_finding(snapshot: RunSnapshot, symptom: str) -> Finding:
    rate = round_significant(
        min(_get_automatic_rate(snapshot), snapshot.settings.learning_rate / 3)
    )
    text, remedy = f"Steps are too large. {symptom}", f"Use a rate of {rate:g}"
    return Finding("steps too large", text, remedy, changes={"learning_rate": rate})


def _get_automatic_rate(snapshot: RunSnapshot) -> float:
    requested = snapshot.run_state.requested.with_changes({"learning_rate": None})
    inputs = snapshot.run_state.get_inputs(snapshot.state)._replace(requested=requested)
    return resolve_stage(snapshot.model.architecture, inputs).learner.settings.learning_rate


def _check_degradation(snapshot: RunSnapshot) -> Iterator[Finding]:
    is_generative, settings = snapshot.observer.likelihood_topology is not None, snapshot.settings
    score = "loss" if snapshot.model.task in ("classify", "regress", "encode") else "error"
    score = "free_energy" if is_generative else score
    steps, scores = _get_recent_scores(
        snapshot, "log_likelihood" if is_generative else f"checked_{score}"
    )
    if len(steps) < 6 or not np.isfinite(scores).all():
        return
    merit = scores[:, 0] if is_generative else -scores[:, 0]
    merit = np.median(np.lib.stride_tricks.sliding_window_view(merit, 3), axis=1)
    fraction, min_loss = DEGRADATION_THRESHOLDS[score]
    if (loss := merit.max() - merit[-1]) < max(fraction * abs(merit.max()), min_loss):
        return
    best = int(steps[1 + merit.argmax()])
    if score + "_train" in snapshot.observer.scores:
        when, both = _get_recent_scores(snapshot, f"{score}_train", f"{score}_validation")
        gap = both[:, 1] - both[:, 0]  # for a free energy, only its growth matters
        if len(when) and gap[-1] - np.interp(best, when, gap) * is_generative > loss / 2:
            text = f"It is overfitting: held-out rows have scored worse since step {best:,}."
            changes = {"l2": round_significant(max(10 * settings.l2, 1e-3))}
            yield Finding("overfitting", text, "Go back, and raise l2", best, changes=changes)
            return
    if is_generative and snapshot.objective.sampler:
        text = f"The likelihood has fallen by {loss:.3g} nats since step {best:,}."
        remedy, changes = snapshot.objective.sampler.suggest_remedy()
        yield Finding("falling likelihood", text, f"Go back, and {remedy}", best, changes=changes)


def _get_recent_scores(snapshot: RunSnapshot, *names: str) -> tuple[np.ndarray, np.ndarray]:
    steps, scores = snapshot.history.get_curves(names)
    return steps[since := steps > _get_last_disturbance(snapshot)], scores[since]


def _check_mixing(snapshot: RunSnapshot) -> Iterator[Finding]:
    sampler, topology = snapshot.objective.sampler, snapshot.observer.likelihood_topology
    if sampler is None or topology is None or not sampler.is_persistent:
        return
    noise = Noise.from_seed(snapshot.run_state.step)
    if sampler.has_stalled(topology.top, snapshot.initialized_state.arrays, noise):
        remedy, changes = sampler.suggest_remedy()
        text = "The chains do not mix: each stays near where it is, so they bias the gradient."
        yield Finding("chains do not mix", text, remedy.capitalize(), changes=changes)
