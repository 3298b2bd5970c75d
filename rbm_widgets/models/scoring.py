"""How well an energy model explains rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..backend import Array
from ..data import Examples
from ..evaluation import (
    Estimate,
    EstimationMethod,
    FitReport,
    compute_pseudo_likelihood,
    estimate_log_likelihood,
    estimate_log_partition,
    inference,
)
from ..evaluation.diagnosis import MAX_ROWS, compare_samples
from ..networks import Evidence, Stack, get_conditioning
from ..sampling.mean_field import impute_visible
from ..settings import Number
from .snapshot import ModelSnapshot


def compute_reconstruction(stack: Stack, evidence: Evidence) -> Array:
    return inference.reconstruct_visible(stack, inference.infer_means(stack, evidence))


def compute_free_energy(stack: Stack, evidence: Evidence) -> Array:
    return stack.top.energy_origin - inference.compute_log_weight(stack, evidence)


def compute_typicality(stack: Stack, evidence: Evidence) -> Array:
    """Free energies are comparable only between rows that share a partition function."""
    conditioning = stack.condition_on(evidence.visible).bottom.conditioning
    if not conditioning.is_row_dependent and all(x.has_energy for x in (*stack.downs, stack.top)):
        return -compute_free_energy(stack, evidence)
    error = conditioning.normalize_visible(
        evidence.visible - compute_reconstruction(stack, evidence)
    )
    squares = error * error
    return -(squares if evidence.missing_mask is None else squares * evidence.known_mask).sum(
        axis=1
    )


def score_pseudo_likelihood(snapshot: ModelSnapshot, x: Any) -> Any:
    (architecture, state, backend), topology = snapshot, snapshot.topology
    values, encoding = architecture.encoding.encode_rows(x)
    rows = inference.observe_rows(topology.visible, values, architecture.entropy)
    known_mask = ~np.isnan(rows)
    evidence = Evidence.from_rows(rows, not known_mask.all())
    rows = impute_visible(topology.bind_arrays(state.arrays).bottom, evidence, inference.STEPS)
    scores = compute_pseudo_likelihood(topology, state, rows, known_mask, backend)
    return encoding.data_format.convert_rows(scores)


def score_likelihood(
    snapshot: ModelSnapshot, x: Any, method: EstimationMethod, draws: int
) -> Estimate:
    values, encoding = snapshot.architecture.encoding.encode_rows(x)
    draws = Number(1, 10**6, is_integer=True).validate_value("draws", draws)
    estimate = estimate_log_likelihood(snapshot.topology, snapshot.state, values, method, draws)
    estimate = estimate.shifted(encoding.compute_log_jacobians(values))
    per_row = replace(encoding.data_format, single=False).convert_rows(estimate.per_row)
    return replace(estimate, per_row=per_row)


def score_partition(
    snapshot: ModelSnapshot, method: EstimationMethod, length: int | None
) -> Estimate:
    lowest = snapshot.topology.top[0]
    if get_conditioning(lowest).is_row_dependent == (length is None):
        raise ValueError(
            "length, the words in a row, is required for a model of word counts and invalid for "
            f"any other (got length={length!r})."
        )
    example = np.zeros((1, lowest.size), np.float32)
    example[0, 0] = Number(is_integer=True).validate_value("length", length or 0)
    return estimate_log_partition(snapshot.topology, snapshot.state, example, method)


def diagnose_fit(
    snapshot: ModelSnapshot, x: Any, sample_count: int, steps: int, seed: int
) -> FitReport:
    (architecture, state, backend), topology = snapshot, snapshot.topology
    sample_count = Number(20, 10_000, is_integer=True).validate_value("n", sample_count)
    steps = Number(1, 10**8, is_integer=True).validate_value("steps", steps)
    data = Examples(architecture.encoding.encode_lazily(x)[0])
    if len(data) < 2:
        raise ValueError(f"x must have at least 2 rows to compare with, not {len(data)}.")
    rows = inference.observe_rows(topology.visible, data.sample_rows(MAX_ROWS, seed).rows, seed)
    return compare_samples(topology, state, backend, rows, sample_count, steps, seed)
