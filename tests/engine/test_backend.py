import gc
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

from rbm_widgets.backend import (
    REFERENCE,
    Noise,
    create_key,
    erfcx,
    normal_cdf,
    normal_quantile,
    sigmoid,
    softplus,
)
from rbm_widgets.backend.cpu import CpuBackend, threads
from rbm_widgets.backend.cpu.threads import ThreadChooser
from tests.programs import (
    EXPRESSIONS,
    assert_runs_as_numpy,
    create_expression_step,
    create_inputs,
    create_random_step,
)


def compute_on_backend(backend, function, values):
    def run_step(arrays):
        arrays["x"][...] = function(arrays["x"])

    arrays = backend.upload_arrays({"x": np.asarray(values, float)})
    backend.record_step(run_step, arrays)(1)
    return backend.read_array(arrays["x"])


@pytest.mark.parametrize("shape", [(1, 1), (1, 17), (13, 1), (7, 16), (37, 150)])
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_operation_replays_as_numpy_runs_it(backend, name, shape):
    assert_runs_as_numpy(backend, create_expression_step(name), create_inputs(*shape))


@pytest.mark.parametrize(
    ("density", "as_spins"), [(0.005, False), (0.1, False), (0.5, False), (0.5, True)]
)
@pytest.mark.parametrize(
    "shape", [(2, 70, 90), (90, 3, 70), (100, 1100, 50), (600, 130, 330), (99, 108, 40)]
)
def test_each_binary_product_algorithm_matches_numpy(backend, shape, density, as_spins):
    (rows, depth, columns), rng = shape, np.random.default_rng(0)
    values = {"bits": rng.random((rows, depth)) < density, "out": np.zeros((rows, columns))}
    values |= {
        "plain": rng.normal(size=(depth, columns)),
        "turned": rng.normal(size=(columns, depth)),
    }

    def run_step(x):
        left = np.where(x["bits"], 1.0, -1.0).astype(np.float32) if as_spins else x["bits"]
        x["out"][...] = left @ x["plain"] + left @ x["turned"].T

    assert_runs_as_numpy(backend, run_step, values)


def test_single_non_spin_value_is_multiplied_exactly(backend):
    values = create_inputs(100, 150)
    values["a"] = np.sign(values["a"])
    values["a"][-1, -1] = 30
    assert_runs_as_numpy(backend, create_expression_step("dense product"), values)


def test_hoisted_invariant_sees_write_between_replays(backend):
    values = create_inputs(37, 150)
    arrays = backend.upload_arrays(values)

    def run_step(x):
        x["out"][...] += x["a"] @ np.exp(x["square"]).T + np.tanh(x["out"])

    replay, expected = backend.record_step(run_step, arrays), dict(values)
    for factor in 1, -30:
        expected["square"] = factor * values["square"]
        backend.write_array(arrays["square"], expected["square"])
        replay(3)
        REFERENCE.record_step(run_step, expected)(3)
    np.testing.assert_allclose(backend.read_array(arrays["out"]), expected["out"], atol=2e-3)


@pytest.mark.parametrize("seed", range(25))
def test_fusion_preserves_semantics_of_random_program(backend, seed):
    assert_runs_as_numpy(backend, create_random_step(seed), create_inputs(19, 19, seed))


@pytest.mark.parametrize(
    "function", [np.exp, np.expm1, np.log, np.log1p, np.tanh, sigmoid, softplus]
)
def test_elementary_functions_are_accurate_and_propagate_nan(backend, function):
    sizes = np.geomspace(1e-30, 79, 500).astype(np.float32)
    values = np.concatenate([sizes, -sizes, [0, np.nan, np.inf, -np.inf, 1e4, -1e4]])
    expected = compute_on_backend(REFERENCE, function, values)
    np.testing.assert_allclose(
        compute_on_backend(backend, function, values), expected, rtol=2e-6, atol=1e-34
    )


@pytest.mark.parametrize(
    ("ours", "theirs", "values"),
    [
        (erfcx, special.erfcx, np.geomspace(1e-6, 1e6, 400)),
        (normal_cdf, special.ndtr, np.linspace(-8, 8, 400)),
        (normal_quantile, special.ndtri, np.append(np.geomspace(1e-35, 0.45, 400), [0.6, 0.999])),
    ],
)
def test_special_functions_match_scipy(backend, ours, theirs, values):
    values = values.astype(np.float32).astype(float)
    np.testing.assert_allclose(ours(values), theirs(values), rtol=3e-7)
    np.testing.assert_allclose(compute_on_backend(backend, ours, values), theirs(values), rtol=3e-5)


def test_recording_changes_nothing_and_the_record_owns_its_memory(backend):
    values = create_inputs(37, 150)
    arrays = backend.upload_arrays(values)
    replay = backend.record_step(create_expression_step("dense product"), arrays)
    out = arrays["out"]
    assert not backend.read_array(out).any()
    del arrays
    gc.collect()
    backend.upload_arrays(create_inputs(37, 150, seed=1))
    replay(1)
    np.testing.assert_allclose(backend.read_array(out), values["a"] @ values["square"].T, atol=1e-5)


def test_out_of_range_index_is_clamped():
    backend = CpuBackend()
    values = create_inputs(4, 4) | {"picks": np.array([-(10**12), 1, 2, 10**12])}
    arrays = backend.upload_arrays(values)
    backend.record_step(lambda x: x["out"].__setitem__(..., x["a"][x["picks"]]), arrays)(1)
    np.testing.assert_allclose(arrays["out"], values["a"], rtol=1e-6)


@pytest.mark.parametrize(
    "function", [np.sin, lambda x: x + np.ones(3), lambda x: x if x[0] > 0 else -x]
)
def test_untraceable_step_runs_eagerly_with_a_warning(function):
    with pytest.warns(UserWarning, match="plain array code"):
        actual = compute_on_backend(CpuBackend(), function, [1, 2, 3])
    np.testing.assert_allclose(actual, function(np.array([1.0, 2, 3])), rtol=1e-6)


def test_results_do_not_depend_on_the_threads():
    def run_with_threads(threads):
        backend = CpuBackend(threads)
        arrays = backend.upload_arrays(create_inputs(300, 300))
        backend.record_step(create_random_step(3), arrays)(4)
        return arrays["out"]

    np.testing.assert_array_equal(run_with_threads(1), run_with_threads(3))


def test_fewer_threads_are_used_while_they_are_faster():
    chooser = ThreadChooser(2)
    chooser.report_timing(1, 100, 0.05)
    chooser.report_timing(2, 10, 0.1)
    assert chooser.plan_steps(50)[-1][0] == 1
    chooser.report_timing(2, 10_000, 1.0)
    assert chooser.plan_steps(50)[-1][0] == 2


def test_only_adjacent_thread_count_is_tried_and_slower_count_backs_off(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(threads, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    chooser = ThreadChooser(16)

    def get_tried_counts(seconds):
        clock[0] += seconds
        return chooser.plan_steps(1000)[0][0]

    chooser.report_timing(16, 100, 0.1)
    assert get_tried_counts(1) == 8
    chooser.report_timing(8, 100, 0.2)
    assert (get_tried_counts(1), get_tried_counts(5)) == (16, 8)
    chooser.report_timing(8, 100, 0.2)
    chooser.report_timing(16, 1000, 1.5)
    assert get_tried_counts(1) == 8


def draw_noise(backend, seed=0, step=0):
    def draw_step(arrays):
        noise = Noise(arrays["key"], arrays["step"])
        for name in "first", "second":
            arrays[name][...] = noise.uniform((300, 400))

    empty = dict.fromkeys(["first", "second"], np.zeros((300, 400)))
    arrays = backend.upload_arrays({"key": create_key(seed), "step": np.array([step]), **empty})
    backend.record_step(draw_step, arrays)(1)
    return [backend.read_array(arrays[name]) for name in empty]


def test_noise_is_the_same_on_every_back_end(backend):
    np.testing.assert_array_equal(
        draw_noise(backend, step=2**40), draw_noise(REFERENCE, step=2**40)
    )


def test_noise_is_uniform_and_independent_across_all_counters():
    first, second = draw_noise(REFERENCE)
    assert 0 < first.min() < first.max() < 1
    assert stats.kstest(first.ravel(), "uniform").pvalue > 1e-3
    neighbours = [second, np.roll(first, 1, 0), np.roll(first, 1, 1), np.roll(first, 16, 1)]
    neighbours += [
        draw_noise(REFERENCE, **key)[0] for key in ({"seed": 1}, {"step": 1}, {"step": 2**32})
    ]
    for other in neighbours:
        table = np.histogram2d(first.ravel(), other.ravel(), 12, [[0, 1]] * 2)[0]
        assert stats.chisquare(table.ravel()).pvalue > 1e-4


@pytest.mark.parametrize("n_rows", [7, 21, 23])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_chunked_mapping_gives_each_row_its_result(backend, n_rows, dtype):
    values = create_inputs(n_rows, 19)
    rows, arrays = values["a"], backend.upload_arrays({"square": values["square"]})
    for compute in (lambda x, rows: rows @ x["square"]), (lambda x, rows: rows.max(axis=1)):
        actual = backend.map_rows(compute, arrays, rows, 7, dtype)
        assert (actual.dtype, actual.flags.writeable) == (dtype, True)
        np.testing.assert_allclose(actual, compute(values, rows), atol=1e-5)


def test_long_dependency_chain_reuses_temporaries():
    def run_step(x):
        rows = x["a"]
        for _ in range(30):
            rows = np.tanh(rows @ x["square"] + x["b"])
        x["out"][...] += rows * x["out"] + 1

    backend, values = CpuBackend(), create_inputs(37, 150)
    launches = [
        launch
        for stage in backend.plan_stages(run_step, backend.upload_arrays(values))
        for launch in stage
    ]
    assert len({id(view.buffer.memory) for each in launches for view in each.views}) < 10
    assert_runs_as_numpy(backend, run_step, values, times=3)
