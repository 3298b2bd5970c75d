"""GPU selection, coexistence with a user's own CuPy code, and failure handling."""

import copy
import sys
import threading

import numpy as np
import pytest

import rbm_widgets as rw
from rbm_widgets.backend import get_backend
from rbm_widgets.backend.cuda import expressions, graph
from tests.cases import CASES, assert_same_parameters, create_rows
from tests.cuda import standin

X = create_rows("bernoulli")


def start_run(model, **settings):
    return model.new_run(
        X, None, None, None, rw.Settings(sampler="pcd", k=1, **settings), live=True
    )


def test_auto_selects_working_gpu_without_logging(fresh_machine, caplog):
    assert (get_backend("auto").name, caplog.text) == ("cuda", "")


def test_without_cupy_auto_is_silent_and_cuda_error_names_the_package(
    fresh_machine, caplog, monkeypatch
):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert (get_backend("auto").name, caplog.text) == ("cpu", "")
    with pytest.raises(RuntimeError, match=r"pip install .cupy-cuda13x"):
        rw.RBM(2, device="cuda")


def test_unusable_cupy_logs_one_line_with_the_cause(fresh_machine, caplog):
    fresh_machine.n_devices = 0
    assert get_backend("auto").name == get_backend("auto").name == "cpu"
    (line,) = caplog.text.splitlines()
    assert "cudaErrorNoDevice" in line


def test_gpu_is_selected_by_index(machine):
    assert_same_parameters(CASES["RBM"].fit("cuda:1"), CASES["RBM"].fit("cuda"))
    with pytest.raises(RuntimeError, match="sees 2 GPUs"):
        rw.RBM(2, device="cuda:2")


def test_failed_self_test_falls_back_to_plain_cupy_with_a_warning(
    fresh_machine, caplog, monkeypatch
):
    monkeypatch.setitem(expressions.EXPRESSIONS, "subtract", "{0} + {1}")
    model = CASES["RBM"].fit("cuda")
    assert model.device == "cupy"
    assert "differs from the float64 reference" in caplog.text
    assert_same_parameters(model, CASES["RBM"].fit("numpy"), tolerance=2e-4)


@pytest.mark.parametrize("spoiled", [1, 1000])
def test_failed_capture_gives_identical_results_and_logs_a_warning(machine, caplog, spoiled):
    get_backend("cuda")
    machine.spoiled_captures, machine.captures = spoiled, 0
    model = CASES["RBM"].fit("cuda", steps=12)
    assert "graph capture failed" in caplog.text
    assert machine.captures <= 6 * graph.CAPTURE_ATTEMPTS  # 3 programs, each with a prologue
    machine.spoiled_captures = 0
    assert_same_parameters(model, CASES["RBM"].fit("cuda", steps=12))


def test_numeric_settings_change_with_no_new_capture(machine):
    models = [rw.RBM(4, seed=0, device=device) for device in ("cuda", "numpy")]
    for model in models:
        run = start_run(model)
        run.train_steps(3)
        before = machine.captures
        with run.change_session() as session:
            session.change_settings({"learning_rate": 0.05, "l2": 0.1, "momentum": 0.5})
        run.train_steps(3)
        assert machine.captures == before
    assert_same_parameters(*models, tolerance=2e-4)


def test_only_scores_and_frames_leave_the_device(machine):
    model = rw.RBM(100, seed=0, device="cuda")
    run = model.new_run(
        np.tile(X, 4), None, None, None, rw.Settings(sampler="cd", batch_size=2), live=False
    )
    run.train_steps(1)
    machine.bytes_read = 0
    run.train_steps(20)
    assert machine.bytes_read < 1000


def test_cupy_arrays_give_cupy_arrays_back(machine):
    x = standin.asarray(X)
    model, twin = (
        rw.RBM(4, seed=0, device="cuda").fit(rows, steps=3, progress=False) for rows in (x, X)
    )
    for method in "transform", "reconstruct", "free_energy", "score_samples", "impute":
        np.testing.assert_array_equal(getattr(model, method)(x).get(), getattr(twin, method)(X))
    results = (
        model.sample(2, steps=1),
        model.inverse_transform(model.transform(x)),
        model.log_likelihood(x).per_row,
    )
    assert all(isinstance(result, standin.ndarray) for result in results)
    model.weights = standin.asarray(np.ones((9, 4)))
    assert (model.weights == 1).all()
    assert (rw.RBM.from_arrays(*map(standin.asarray, model.parameters.values())).weights == 1).all()


def test_model_moves_between_devices_in_the_middle_of_a_run(machine):
    moved, stayed = (rw.RBM(4, seed=0, device="numpy") for _ in range(2))
    run = start_run(moved)
    for device in "cuda", "cpu", "cuda:1":
        moved.device = device
        run.train_steps(3)
    start_run(stayed).train_steps(9)
    assert_same_parameters(moved, stayed, tolerance=2e-4)


def test_cells_use_the_gpu_while_a_run_does(machine):
    model = rw.RBM(4, seed=0, device="cuda")
    run, samples = start_run(model, steps=40), []
    run.start()
    readers = [
        threading.Thread(
            target=lambda: samples.append(model.sample(3, standin.asarray(X[0]), steps=9))
        )
        for _ in range(2)
    ]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join()
    assert run.wait(60)
    assert (run.status, [sample.shape for sample in samples]) == ("finished", [(3, 9)] * 2)


def test_out_of_memory_raises_clear_error_and_preserves_model(machine):
    model = CASES["RBM"].fit("cuda")
    untouched = copy.deepcopy(model)
    machine.free_bytes = 2**20
    with pytest.raises(MemoryError, match=r"out of memory.*model is intact"):
        model.fit(X, steps=5, progress=False)
    for each in model, untouched:
        each.device = "cpu"
        each.fit(X, steps=5, progress=False)
    assert_same_parameters(model, untouched)
