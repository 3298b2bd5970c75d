"""The real CUDA back end, on the stand-in, against plain NumPy."""

import inspect
import operator
import re

import numpy as np
import pytest

from rbm_widgets.backend import devices, get_backend
from rbm_widgets.backend.cuda import expressions
from rbm_widgets.backend.trace import PRIMITIVES
from rbm_widgets.training import device_executor, validation
from tests.cases import CASES, assert_same_parameters, create_rows
from tests.cuda import standin
from tests.programs import (
    EXPRESSIONS,
    assert_runs_as_numpy,
    create_expression_step,
    create_inputs,
    create_random_step,
)

pytestmark = pytest.mark.usefixtures("machine")


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_operation_replays_as_numpy_runs_it(name):
    for shape in (1, 17), (13, 1), (37, 150), (140, 3):
        assert_runs_as_numpy(
            get_backend("cuda"), create_expression_step(name), create_inputs(*shape)
        )


@pytest.mark.parametrize("seed", range(8))
def test_random_program_matches_numpy_in_graphs_of_every_length(seed):
    assert_runs_as_numpy(get_backend("cuda"), create_random_step(seed), create_inputs(19, 19, seed))

    def count_step(arrays):
        arrays["whole"][...] += 1

    assert_runs_as_numpy(get_backend("cuda"), count_step, create_inputs(2, 2), times=seed * 21)


def multiply_operands(arrays):
    for name in "bits", "real":
        left, transposed = arrays[name], arrays[f"{name}_transposed"].T
        arrays[f"{name}_out"][...] = (
            left @ arrays["right"] - transposed @ arrays["right_transposed"].T
        )


def create_operands(row_count, depth, column_count):
    rng = np.random.default_rng(0)
    values = {"right": rng.normal(size=(depth, column_count))}
    values["right_transposed"] = rng.normal(size=(column_count, depth))
    for suffix, shape in ("", (row_count, depth)), ("_transposed", (depth, row_count)):
        values |= {f"bits{suffix}": rng.random(shape) < 0.5, f"real{suffix}": rng.random(shape)}
    return values | dict.fromkeys(["bits_out", "real_out"], np.zeros((row_count, column_count)))


@pytest.mark.parametrize("shape", [(132, 148, 68), (35, 19, 67)])
def test_cublas_multiplies_operands_of_every_type_and_layout(shape):
    backend, values = get_backend("cuda"), create_operands(*shape)
    stages = backend.plan_stages(multiply_operands, backend.upload_arrays(values))
    assert sum(stage[0].is_library_product for stage in stages) == 4
    assert_runs_as_numpy(backend, multiply_operands, values, 1)


@pytest.mark.parametrize(
    ("optimizer", "gradient", "expected"), [("sgd", "plain", 11), ("adam", "centered", 13)]
)
def test_pcd_step_has_few_graph_nodes(optimizer, gradient, expected, monkeypatch):
    backend, node_counts = get_backend("cuda"), []
    assemble_program = backend.assemble_program

    def count_nodes(stages):
        node_counts.append(sum(not stage[0].is_invariant for stage in stages))
        return assemble_program(stages)

    monkeypatch.setattr(backend, "assemble_program", count_nodes)
    CASES["RBM"].fit("cuda", 1, k=1, optimizer=optimizer, gradient=gradient)
    assert node_counts[1] == expected  # the monitor is recorded before the step


def test_every_primitive_has_cuda_source():
    assert expressions.EXPRESSIONS.keys() >= PRIMITIVES


@pytest.mark.parametrize("device", ["cuda", "cupy"])
@pytest.mark.parametrize("name", CASES)
def test_every_learner_trains_as_it_does_on_numpy(name, device, caplog):
    model = CASES[name].fit(device)
    assert (model.device, caplog.text) == (device, "")
    assert_same_parameters(model, CASES[name].fit("numpy"), tolerance=2e-4)


@pytest.mark.parametrize("device", ["cuda", "cupy"])
@pytest.mark.parametrize(
    "name", [name for name in CASES if name.startswith(("visible", "RB", "mixed"))]
)
def test_every_method_matches_numpy(name, device, monkeypatch):
    monkeypatch.setattr(devices, "MAX_REFERENCE_OPERATIONS", 0)
    monkeypatch.setattr("rbm_widgets.evaluation.rows.CHUNK_ROWS", 4)
    monkeypatch.setattr(
        device_executor, "THOROUGH_BUDGET", validation.ValidationBudget(0, 2, 1, 15, 1)
    )
    x = create_rows(CASES[name].data)[:9]

    def compute_results(device):
        model = CASES[name].fit(device, steps=2, validation=x)
        yield from (model.reconstruct(x), model.score_samples(x), model.history.iloc[-1].to_numpy())
        yield model.sample(2, steps=2)
        if model.has_energy:
            yield model.sample(1, steps=1, sampler="pt")
            yield from (
                model.log_likelihood(x[:2], method, 3, 2).value for method in ("auto", "ais")
            )
        if model.visible.log2_states < np.inf:
            yield model.pseudo_likelihood(x)
            yield model.impute(np.where(np.eye(9)[:2], np.nan, x[:2]), draws=1, steps=4)

    for actual, expected in zip(compute_results(device), compute_results("numpy"), strict=True):
        np.testing.assert_allclose(
            np.asarray(actual, float), np.asarray(expected, float), rtol=1e-3, atol=1e-3
        )


def test_every_name_that_was_called_is_in_the_real_cupy(real_cupy):
    """It comes last, so that it sees what all the tests above have called."""
    for device in "cuda", "cupy":
        CASES["RBM"].fit(device)
    assert {"cuda.Graph.launch", "RawModule.get_function", "matmul"} <= {
        name for name, _ in standin.USED
    }
    for name, keywords in standin.USED:
        function = operator.attrgetter(name)(real_cupy)
        if name == "RawKernel.__call__":  # it takes **kwargs, and documents them
            keywords = [word for word in keywords if f"{word} (int)" not in function.__doc__]
        assert set(keywords) - {"out"} <= get_keywords(function), name


def get_keywords(function):
    """Cython states some signatures only in docstrings."""
    try:
        return set(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return set(re.findall(r"\w+", (function.__doc__ or "").partition("\n")[0]))
