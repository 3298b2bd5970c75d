"""Inject a fault of each kind into the real back end, and check that it is caught."""

import gc

import numpy as np
import pytest

from rbm_widgets.backend import get_backend
from rbm_widgets.backend.cuda import blas, compiled, graph, source
from tests.cuda import standin
from tests.cuda.test_steps import get_keywords
from tests.programs import assert_runs_as_numpy, create_expression_step, create_inputs


def run_step(backend):
    assert_runs_as_numpy(backend, create_expression_step("arithmetic"), create_inputs(3, 5))
    assert_runs_as_numpy(backend, create_expression_step("dense product"), create_inputs(3, 5))


@pytest.mark.parametrize(
    ("misdeed", "message"),
    [
        (
            lambda backend, x: backend.allocate_array((1,), np.dtype(bool)),
            "allocation during capture",
        ),
        (lambda backend, x: backend.read_array(x), "transfer during capture"),
        (lambda backend, x: backend.write_array(x, np.ones(1)), "transfer during capture"),
        (lambda backend, x: backend._thread.stream.synchronize(), "synchronisation during capture"),
        (lambda backend, x: float(x), "hidden transfer"),
        (lambda backend, x: x + 1, "eager work during capture"),
    ],
)
def test_illegal_call_during_capture_is_caught(machine, monkeypatch, misdeed, message):
    backend = get_backend("cuda")
    x = backend.upload_array(np.zeros(1))
    monkeypatch.setattr(backend, "_bind_node", lambda *_: lambda: misdeed(backend, x))
    with pytest.raises(standin.Fault, match=message):
        run_step(backend)


def test_host_array_in_an_eager_step_is_caught(machine):
    with pytest.raises(standin.Fault, match="host array"):
        assert_runs_as_numpy(
            get_backend("cupy"), lambda x: x["row"] + np.ones(5), create_inputs(3, 5)
        )


@pytest.mark.parametrize(
    ("old", "new", "caught"),
    [
        ("return;", "return 1;", pytest.raises(standin.Fault, match="NVRTC refused")),
        (
            " + column] = v",
            " + column + 1] = v",
            pytest.raises(standin.Fault, match="out of bounds"),
        ),
        ("[e] - v", "[e] + v", pytest.raises(AssertionError, match="Not equal")),
        ("float p", "double p", pytest.raises(standin.Fault, match="float32 passed as double")),
    ],
)
def test_wrong_cuda_c_is_caught(fresh_machine, monkeypatch, old, new, caught):
    def write_faulty_module(definitions):
        return source.write_module({name: x.replace(old, new) for name, x in definitions.items()})

    backend = get_backend("cuda")
    monkeypatch.setattr(compiled, "write_module", write_faulty_module)
    with caught:
        run_step(backend)


def test_missing_barrier_is_caught(fresh_machine, monkeypatch):
    def write_faulty_module(definitions):
        return source.write_module(definitions).replace("__syncthreads();", "")

    def sum_rows(arrays):
        arrays["totals"][...] = arrays["rows"].sum(axis=1)

    backend, values = get_backend("cuda"), {"rows": np.ones((3, 500)), "totals": np.zeros(3)}
    monkeypatch.setattr(compiled, "write_module", write_faulty_module)
    with pytest.raises(AssertionError, match="Not equal"):
        assert_runs_as_numpy(backend, sum_rows, values)


def test_wrong_matrix_layout_is_caught(fresh_machine, monkeypatch):
    backend, layout = get_backend("cuda"), blas.get_layout
    monkeypatch.setattr(blas, "get_layout", lambda matrix: (False, layout(matrix)[1]))
    with pytest.raises(AssertionError, match="Not equal"):
        run_step(backend)


def test_graph_over_freed_memory_is_caught(machine, monkeypatch):
    backend, graphs, launch = get_backend("cuda"), [], graph.GraphCache.launch_repetitions
    monkeypatch.setattr(
        graph.GraphCache,
        "launch_repetitions",
        lambda self, *args: graphs.append(self) or launch(self, *args),
    )
    replay = backend.record_step(
        create_expression_step("dense product"), backend.upload_arrays(create_inputs(3, 5))
    )
    replay(1)
    for cache in graphs:
        vars(cache).update(_enqueue=None)
    gc.collect()
    with pytest.raises(standin.Fault, match="freed memory"):
        replay(1)


def test_keyword_that_cupy_lacks_is_caught(real_cupy):
    assert "non_blocking" in get_keywords(real_cupy.cuda.Stream)
    assert "keepdims" in get_keywords(real_cupy.ndarray.sum)
    assert "initial" not in get_keywords(real_cupy.ndarray.sum)
