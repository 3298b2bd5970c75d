import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client

import rbm_widgets as rw
from rbm_widgets import sweeps
from tests.cases import assert_same_parameters, create_ratings_log, create_rows

X = create_rows("bernoulli", 200)
GRID = {"learning_rate": [1e-5, 0.02, -1], "n_hidden": [2, 3]}
OPTIONS = {"steps": 150, "sampler": "cd", "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")


def create_model():
    return rw.RBM(5, seed=0, device="numpy")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with Client(host="127.0.0.1", **options) as client:
        yield client


@pytest.fixture(params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client")
        return
    spawning = multiprocessing.get_context("spawn")
    with (
        ThreadPoolExecutor(2)
        if request.param == "threads"
        else ProcessPoolExecutor(2, spawning) as pool
    ):
        yield pool


def test_trials_are_ranked_and_the_same_on_any_executor(executor):
    alone, spread = (
        rw.sweep(create_model(), X, GRID, each, **OPTIONS) for each in (None, executor)
    )
    assert alone.learning_rate.tolist() == [0.02, 0.02, 1e-5, 1e-5, -1, -1]
    assert alone.error.str.contains("learning_rate must be").tolist() == [0, 0, 0, 0, 1, 1]
    assert [model.n_hidden for model in alone.model[:4]] == alone.n_hidden[:4].tolist()
    np.testing.assert_allclose(spread.score, alone.score, rtol=1e-5)
    assert_same_parameters(spread.model[0], alone.model[0], tolerance=1e-5)


def test_annealing_on_an_executor_finds_log_z(executor):
    model = create_model().fit(X, **OPTIONS)
    low, high = model.log_partition("ais", steps=100, runs=80, executor=executor).interval
    assert low < model.log_partition("exact").value < high < low + 0.3


class Fatal(rw.RBM):
    """Kills the worker that trains it."""

    def fit(self, *_, **__):
        os._exit(1)


def test_killed_worker_loses_no_finished_trial():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        table = rw.sweep(create_model(), X, [{"k": 1}, {"model": Fatal(2)}], pool, **OPTIONS)
    assert (table.model[0].n_hidden, table.error[1].split(":")[0]) == (5, "BrokenProcessPool")


class FatalOnce(rw.RBM):
    def fit(self, *arguments, **options):
        if not self._mark.exists():
            self._mark.touch()
            os._exit(1)
        return super().fit(*arguments, **options)


def test_trial_of_killed_dask_worker_is_retried(client, tmp_path):
    (model := FatalOnce(2, device="numpy"))._mark = tmp_path / "mark"
    table = rw.sweep(create_model(), X, [{"k": 1}, {"model": model}, {"k": 2}], client, **OPTIONS)
    assert (table.error.tolist(), model._mark.exists()) == ([""] * 3, True)


def test_interrupt_keeps_the_finished_trials(monkeypatch):
    def run_trial(shared, each, real=sweeps._run_trial):
        if each[1]["k"] == 2:
            raise KeyboardInterrupt
        return real(shared, each)

    monkeypatch.setattr(sweeps, "_run_trial", run_trial)
    table = rw.sweep(create_model(), X, {"k": [1, 2, 3]}, **OPTIONS)
    assert table.error.tolist() == ["", "interrupted", "interrupted"]


def test_supervised_models_and_recommenders_are_ranked_by_their_own_scores():
    iris, grid = rw.datasets.load_iris(), {"steps": [0, 300]}
    for table in (
        rw.sweep(rw.Classifier([4], seed=0), iris.x, grid, y=iris.y, progress=False),
        rw.sweep(rw.Recommender(4, seed=0), create_ratings_log(), grid, progress=False),
    ):
        assert (table.steps.tolist(), table.error.tolist()) == ([300, 0], ["", ""])


def test_wrong_name_fails_before_any_training():
    with pytest.raises(TypeError, match='Did you mean "learning_rate"'):
        rw.sweep(create_model(), X, {"learnig_rate": [1]})
