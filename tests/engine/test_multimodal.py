"""Training, scoring and sampling where Gibbs chains do not cross between modes."""

import copy

import numpy as np
import pytest

import rbm_widgets as rw
from rbm_widgets.data.clusters import Clusters, Dendrogram
from tests.multimodal import DeepModes

SHARES = np.array([0.6, 0.25, 0.11, 0.04])
CLUSTERS = rw.datasets.generate_clusters(3000, 12, SHARES)
X, Y = CLUSTERS.x.reshape(3000, -1), CLUSTERS.y
CENTERS = np.array([X[n == Y].mean(axis=0) for n in range(4)])


def count_shares(rows):
    labels = ((rows[:, None] - CENTERS) ** 2).sum(axis=2).argmin(axis=1)
    return np.bincount(labels, minlength=4) / len(rows)


def score_true_mixture(rows):
    logs = rows @ np.log(CENTERS / (1 - CENTERS)).T + np.log1p(-CENTERS).sum(axis=1)
    return np.logaddexp.reduce(logs + np.log(SHARES), axis=1).mean()


@pytest.fixture(scope="module")
def trained():
    return rw.RBM(24, seed=0).fit(X[:2500], steps=600, progress=False)


@pytest.mark.parametrize("seed", range(6))
def test_annealing_interval_covers_log_partition_of_deep_modes(seed):
    machine = DeepModes.from_seed(seed)
    low, high = machine.create_model().log_partition("ais", steps=1000).interval
    assert low < machine.compute_log_partition() < high < low + 2


@pytest.mark.parametrize("idle_count", [0, 30])
@pytest.mark.parametrize("seed", range(3))
def test_samples_have_the_shares_of_a_model_without_data(seed, idle_count):
    machine = DeepModes.from_seed(seed)
    assert machine.measure_distance(machine.create_model(idle_count).sample(2000, steps=5)) < 0.06


@pytest.mark.parametrize("idle_count", [0, 30])
def test_given_and_impute_weigh_modes_by_the_known_values(idle_count):
    machine, row = DeepModes.from_seed(2), np.full(120, np.nan)
    row[:4] = machine.patterns[0, :4] > 0
    model = machine.create_model(idle_count)
    assert abs(machine.compute_shares(row) - machine.compute_shares()).sum() / 2 > 0.2
    assert machine.measure_distance(model.sample(2000, given=row, steps=5), row) < 0.08
    np.testing.assert_allclose(model.impute(row)[4:], machine.compute_means(row)[4:], atol=0.08)


def test_trajectory_chains_follow_the_shares_of_a_fixed_model():
    machine = DeepModes.from_seed(1)
    model = machine.create_model()
    rows = model.sample(200, steps=1)[np.zeros(50, int)]
    model.fit(rows, steps=30, sampler="ptt", n_chains=1000, learning_rate=0, progress=False)
    assert machine.measure_distance(model.read_snapshot()["chains/visible"]) < 0.06


def test_default_fit_learns_every_cluster_and_its_share(trained):
    assert trained.log_likelihood(X[2500:], steps=2000).value > score_true_mixture(X[2500:]) - 1.5
    np.testing.assert_allclose(count_shares(trained.sample(3000, steps=5)), SHARES, atol=0.05)


def test_trajectory_tempering_repairs_a_collapsed_model():
    model = rw.RBM(24, seed=0).fit(X, steps=1500, sampler="pcd", progress=False)
    assert abs(count_shares(model.sample(1000, steps=5)) - count_shares(X)).sum() / 2 > 0.2
    model.fit(X, steps=600, sampler="ptt", progress=False)
    np.testing.assert_allclose(count_shares(model.sample(3000, steps=5)), SHARES, atol=0.06)


def test_samples_and_likelihood_follow_an_edit_that_collapses_the_model(trained):
    hidden = trained.transform(X)
    direction = hidden[Y == 3].mean(axis=0) - hidden[Y != 3].mean(axis=0)
    model = copy.deepcopy(trained)
    model.hidden_bias = model.hidden_bias + 8 * direction
    exact = model.log_likelihood(X, "exact").value
    assert count_shares(model.sample(500, steps=5))[3] > 0.9
    assert model.log_likelihood(X, "ais", 2000).value == pytest.approx(exact, abs=0.5)
    model.add_hidden(10)
    model.fit(X, validation=X[:500], steps=1, learning_rate=0, sampler="pcd", progress=False)
    validated = model.history["log_likelihood"].dropna().iloc[-1]
    assert validated == pytest.approx(model.score(X[:500]), abs=1)
    report = model.diagnose_fit(X)
    assert (report.share_distance > 0.8, "disagree" in repr(report)) == (True, True)


def test_mixing_data_keeps_its_sampler():
    x = rw.datasets.load_digits().x
    run = rw.RBM(100, seed=0).new_run(x, None, None, None, rw.Settings(steps=900), live=False)
    run.train_steps()
    assert (run.session.settings.sampler, run.session.run_state.events) == ("pcd", ())


def test_first_layer_of_belief_network_keeps_every_cluster():
    model = rw.DBN([24, 8], seed=0).fit(X, steps=600, progress=False)
    np.testing.assert_allclose(count_shares(model.sample(3000, steps=5)), SHARES, atol=0.06)


def test_report_compares_clusters_moments_and_mixing(trained):
    report = trained.diagnose_fit(X[:2500], steps=100)
    np.testing.assert_allclose(report.shares["data"], count_shares(X[:2500]), atol=1e-3)
    np.testing.assert_allclose(report.means["data"], X[:2500].mean(axis=0), atol=1e-5)
    assert report.share_distance < 0.07
    assert report.correlations.corr().iloc[0, 1] > 0.8
    assert (report.autocorrelation_time, report.copied_fraction) == (np.inf, 0)


def test_report_detects_copied_rows_and_fast_mixing():
    x = np.random.default_rng(0).random((6, 60)) < 0.5
    memorizer = rw.RBM(8, seed=0).fit(x, steps=10, optimizer="lbfgs", l2=1e-4, progress=False)
    assert memorizer.diagnose_fit(x).copied_fraction > 0.9
    report = rw.RBM.from_arrays(np.zeros((60, 2)), np.zeros(60), np.zeros(2)).diagnose_fit(x)
    assert (report.autocorrelation_time, report.copied_fraction) == (1, 0)
    assert report.shares["chains"].isna().all()


@pytest.mark.parametrize("count", [2, 5, 20])
def test_distinct_clusters_are_counted(count):
    data = rw.datasets.generate_clusters(1000, 16, np.linspace(1, 3, count))
    rows = data.x.reshape(1000, -1).astype(np.float32)
    assert Dendrogram.from_rows(rows).count_distinct_clusters() == count


def test_no_cluster_mean_discloses_an_outlier():
    rows = np.vstack([np.random.default_rng(0).normal(size=(200, 5)), np.full(5, 100)])
    assert abs(Clusters.from_rows(rows).means).max() < 10
