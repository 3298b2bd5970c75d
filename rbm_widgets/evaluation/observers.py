"""The scores and the pictures of each kind of network during training."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..backend import Array, Arrays, Noise, logsumexp
from ..data import Examples
from ..networks import Evidence, Stack, States, Topology, Wiring
from ..sampling.samplers import Sampler
from ..state import State
from ..state.roles import CHAINS, NOISE_KEY
from ..units import Categorical, Layer
from . import inference
from .inference import MONITOR_STEPS

#: The rows in a frame's reconstruction error, and the minimum for any score.
ERROR_ROWS, MIN_SCORED_ROWS = 60, 30
#: The multiplications that a frame spends on the scores of each set of rows.
FRAME_WORK = 1.2e8
#: The maximum counts of items in the pictures.
SHOWN_EXAMPLES, SHOWN_ACTIVATIONS, SHOWN_FILTERS, SHOWN_CHAINS, SHOWN_COUPLED = 15, 30, 54, 24, 128
MAX_CONFUSION_CLASSES = 100

#: Arrays by name. A score has an entry for each row.
NamedArrays = dict[str, Array]


class Probe(NamedTuple):
    """Encoded rows, one draw of states for them, and their targets."""

    rows: Array
    states: Array
    targets: Array
    has_missing_values: bool

    def take_first(self, n: int) -> Probe:
        targets = None if self.targets is None else self.targets[:n]
        return Probe(self.rows[:n], self.states[:n], targets, self.has_missing_values)

    @property
    def evidence(self) -> Evidence:
        return Evidence.from_rows(self.rows, self.has_missing_values)

    @property
    def drawn_evidence(self) -> Evidence:
        return Evidence.from_rows(self.states, self.has_missing_values)


class HiddenLayers(NamedTuple):
    """For each hidden layer, bottom first: its means for some rows, and the weights into it."""

    means: Sequence[Array]
    weights: Sequence[Array]


def _name_scores(*names: str) -> tuple[str, ...]:
    return tuple(f"{name}_{rows}" for name in names for rows in ("train", "validation"))


class Observer(ABC):
    #: The names of a frame's scores. They are the same in every stage of a model.
    scores: tuple[str, ...]
    #: The visible layer, and the hidden layers that are displayed.
    layers: tuple[Layer, ...]
    #: The multiplications to score one row.
    work_per_row: float
    #: The stack whose likelihood is validated. If None, `compute_validation_scores` is used.
    likelihood_topology: Topology | None = None

    @abstractmethod
    def measure_frame(
        self, arrays: Arrays, probes: Mapping[str, Probe]
    ) -> tuple[NamedArrays, NamedArrays]:
        """The scores and the pictures of a frame."""

    @abstractmethod
    def compute_validation_scores(self, arrays: Arrays, probe: Probe) -> NamedArrays:
        """The scores of a validation. Early stopping minimizes the last."""

    @abstractmethod
    def compute_hidden(self, arrays: Arrays, examples: Examples) -> HiddenLayers:
        """The displayed layers' means for some rows. `arrays` are host arrays."""

    @property
    def _scored_row_count(self) -> int:
        return max(int(FRAME_WORK / self.work_per_row), MIN_SCORED_ROWS)


class StackObserver(Observer):
    """With `is_classifier`, the model is validated on its labels instead of its likelihood."""

    def __init__(
        self,
        topology: Topology,
        state: State,
        data: Examples,
        sampler: Sampler | None,
        *,
        is_classifier: bool = False,
    ) -> None:
        self.topology, self._sampler, self._is_classifier = topology, sampler, is_classifier
        self.layers = tuple(layer for layer in topology.layers if layer.role != "label")
        self.scores = *_name_scores("free_energy"), "free_energy_chains"
        self.scores += _name_scores("reconstruction_error")
        if state.layers[-1].role == "label":
            self.scores += _name_scores("loss", "error")
        self.work_per_row = state.weight_count * inference.count_passes(
            topology, data.has_missing_values, MONITOR_STEPS
        )
        self.likelihood_topology = topology if topology.has_energy and not is_classifier else None

    def measure_frame(
        self, arrays: Arrays, probes: Mapping[str, Probe]
    ) -> tuple[NamedArrays, NamedArrays]:
        stack, scores, pictures = self.topology.bind_arrays(arrays), NamedArrays(), NamedArrays()
        for name, probe in probes.items():
            error_probe = probe.take_first(min(ERROR_ROWS, self._scored_row_count))
            score_probe = probe.take_first(self._scored_row_count)
            means = inference.infer_means(stack, error_probe.evidence, MONITOR_STEPS)
            reconstruction = inference.reconstruct_visible(stack, means)
            scores[f"reconstruction_error_{name}"] = _compute_squared_error(
                error_probe.evidence, reconstruction
            )
            if name == "train":
                pictures |= _get_example_pictures(means[0], reconstruction)
                pictures |= get_layer_pictures(means[1 : len(self.layers)], stack.weights)
            if self.topology.has_energy:
                scores[f"free_energy_{name}"] = self._compute_free_energy(
                    stack, score_probe, arrays
                )
            if stack.top.has_label and probe.targets is not None:
                row_scores, probabilities = self._score_classes(stack, score_probe)
                scores |= {f"{score}_{name}": row_scores[score] for score in ("loss", "error")}
                pictures |= _count_confusions(score_probe.targets, probabilities)
        if (chains := arrays.get(CHAINS.get_name(stack.top.visible.name))) is not None:
            pictures["chains"] = stack.condition_on_typical_row().propagate_down(
                chains[:SHOWN_CHAINS]
            )[0]
            if self.topology.has_energy:
                evidence = Evidence(chains[: self._scored_row_count])
                scores["free_energy_chains"] = _compute_top_free_energy(stack, evidence)
        if self._sampler:
            pictures |= self._sampler.get_diagnostics(arrays)
        for lateral in filter(None, stack.top.laterals):
            first = max(lateral.upper.size - SHOWN_COUPLED, 0) // 2
            middle = slice(first, first + SHOWN_COUPLED)
            pictures[f"couplings/{lateral.upper.name}"] = lateral.matrix[middle, middle]
        return scores, pictures

    def compute_validation_scores(self, arrays: Arrays, probe: Probe) -> NamedArrays:
        stack = self.topology.bind_arrays(arrays)
        if self._is_classifier:
            return self._score_classes(stack, probe)[0]
        means = inference.infer_means(stack, probe.evidence, MONITOR_STEPS)
        return {
            "error": _compute_squared_error(
                probe.evidence, inference.reconstruct_visible(stack, means)
            )
        }

    def compute_hidden(self, arrays: Arrays, examples: Examples) -> HiddenLayers:
        stack, rows = self.topology.bind_arrays(arrays), examples.rows.astype(np.float32)
        means = inference.infer_means(
            stack, Evidence.from_rows(rows, examples.has_missing_values), MONITOR_STEPS
        )
        return HiddenLayers(means[1 : len(self.layers)], stack.weights)

    def _compute_free_energy(self, stack: Stack, probe: Probe, arrays: Arrays) -> Array:
        """The free energy of the top network's input, which is comparable with its chains'."""
        evidence = probe.drawn_evidence
        if stack.ups:
            noise = Noise(arrays[NOISE_KEY], arrays[NOISE_KEY])
            evidence = Evidence(
                stack.condition_on(evidence.visible).propagate_up(evidence.visible, noise)[-1]
            )
        return _compute_top_free_energy(stack, evidence)

    def _score_classes(self, stack: Stack, probe: Probe) -> tuple[NamedArrays, Array]:
        scores = inference.compute_class_scores(stack, probe.evidence, MONITOR_STEPS)
        log_probabilities = scores - logsumexp(scores)
        loss = -(probe.targets * log_probabilities).sum(axis=1)
        probabilities = np.exp(log_probabilities)
        return {"loss": loss} | _compute_class_errors(probe.targets, probabilities), probabilities


class PerceptronObserver(Observer):
    scores = _name_scores("loss", "error")

    def __init__(self, state: State) -> None:
        self._wiring = wiring = Wiring.from_state(state)
        self.layers = wiring.layers[0], *(wiring.layers[index] for index in wiring.hidden)
        self.work_per_row = state.weight_count

    def measure_frame(
        self, arrays: Arrays, probes: Mapping[str, Probe]
    ) -> tuple[NamedArrays, NamedArrays]:
        scores, pictures = NamedArrays(), NamedArrays()
        for name, probe in probes.items():
            probe = probe.take_first(self._scored_row_count)
            row_scores, means = self._score_rows(arrays, probe)
            scores |= {f"{score}_{name}": row_scores[score] for score in ("loss", "error")}
            if name == "train":
                pictures |= get_layer_pictures(*self._select_hidden(arrays, means))
            if probe.targets is None:
                pictures |= _get_example_pictures(means[0], means[-1])
            elif self._is_classifier(probe):
                pictures |= _count_confusions(probe.targets, means[-1])
            else:
                pictures |= {"targets": probe.targets, "predictions": means[-1]}
        return scores, pictures

    def compute_validation_scores(self, arrays: Arrays, probe: Probe) -> NamedArrays:
        return self._score_rows(arrays, probe)[0]

    def compute_hidden(self, arrays: Arrays, examples: Examples) -> HiddenLayers:
        rows = examples.rows.astype(np.float32)
        return self._select_hidden(arrays, self._wiring.bind_arrays(arrays).run_forward(rows).means)

    def _select_hidden(self, arrays: Arrays, means: States) -> HiddenLayers:
        wiring = self._wiring
        weights = [arrays[next(iter(wiring.get_inputs(index)))] for index in wiring.hidden]
        return HiddenLayers([means[index] for index in wiring.hidden], weights)

    def _is_classifier(self, probe: Probe) -> bool:
        return probe.targets is not None and isinstance(
            self._wiring.layers[-1].units[0], Categorical
        )

    def _score_rows(self, arrays: Arrays, probe: Probe) -> tuple[NamedArrays, States]:
        perceptron = self._wiring.bind_arrays(arrays)
        forward = perceptron.run_forward(probe.rows)
        expected = probe.rows if probe.targets is None else probe.targets
        errors = (
            _compute_class_errors(expected, forward.means[-1])
            if self._is_classifier(probe)
            else {"error": _compute_squared_error(Evidence(expected), forward.means[-1])}
        )
        return {"loss": perceptron.compute_loss(forward, expected)} | errors, forward.means


def _compute_top_free_energy(stack: Stack, evidence: Evidence) -> Array:
    top = stack.top.condition_on(evidence.visible)
    return top.energy_origin - inference.compute_top_log_weight(top, evidence, MONITOR_STEPS)


def _compute_squared_error(expected: Evidence, results: Array) -> Array:
    squares = (expected.visible - results) ** 2
    return (squares if expected.missing_mask is None else squares * expected.known_mask).sum(axis=1)


def _compute_class_errors(classes: Array, probabilities: Array) -> NamedArrays:
    """The Brier score tracks the error rate better than the loss does, and is smoother."""
    is_wrong = (classes * probabilities).sum(axis=1) < probabilities.max(axis=1)
    return {"error": is_wrong, "brier": _compute_squared_error(Evidence(classes), probabilities)}


def _count_confusions(classes: Array, probabilities: Array) -> NamedArrays:
    if classes.shape[1] > MAX_CONFUSION_CLASSES:
        return {}
    chosen = probabilities == probabilities.max(axis=1, keepdims=True)
    return {"confusion": classes.T @ chosen.astype(probabilities.dtype)}


def _get_example_pictures(rows: Array, reconstruction: Array) -> NamedArrays:
    return {"examples": rows[:SHOWN_EXAMPLES], "reconstructions": reconstruction[:SHOWN_EXAMPLES]}


def project_filters(weights: Sequence[Array], units: slice) -> Array:
    """A row for each unit of the last layer: its weights, projected through those below."""
    filters = weights[-1][:, units]
    for lower in reversed(weights[:-1]):
        filters = lower @ filters
    return filters.T


def get_layer_pictures(means: Sequence[Array], weights: Sequence[Array]) -> NamedArrays:
    results = {}
    for n, hidden in enumerate(means, 1):
        results[f"filters/{n}"] = project_filters(weights[:n], slice(SHOWN_FILTERS))
        results[f"activations/{n}"] = hidden[:SHOWN_ACTIVATIONS]
        results[f"activity/{n}"] = hidden.mean(axis=0)
    return results
