import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn import neural_network
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import rbm_widgets as rw
from rbm_widgets import estimators
from tests.cases import create_rows
from tests.tools.test_inputs import BIRDS

IRIS, BITS = rw.datasets.load_iris(), create_rows("bernoulli", 200).astype(float)
QUICK = {"steps": 60, "device": "numpy", "sampler": "cd", "mean_field_steps": 2}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", estimators.__all__)
def test_scikit_learns_own_checks_pass(name):
    options = (
        {"n_components": 3, "n_iter": 2}
        if name == "BernoulliRBM"
        else QUICK | {"n_hidden": 8, "learning_rate": 0.1}
    )
    results = check_estimator(getattr(estimators, name)(**options), on_fail=None)
    assert [(x["check_name"], x["exception"]) for x in results if x["status"] == "failed"] == []
    assert sum(x["status"] == "passed" for x in results) > 40


def test_bernoulli_rbm_matches_scikit_learn_attributes_and_quality():
    kinds = estimators.BernoulliRBM, neural_network.BernoulliRBM
    ours, theirs = (kind(4, n_iter=30, random_state=0).fit(BITS) for kind in kinds)
    assert inspect.signature(kinds[0]) == inspect.signature(kinds[1])
    for name in (name for name in dir(theirs) if name[0] != "_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
    likelihoods = [
        rw.RBM.from_arrays(x.components_.T, x.intercept_visible_, x.intercept_hidden_).score(BITS)
        for x in (ours, theirs)
    ]
    assert likelihoods[0] > likelihoods[1] - 0.2


def test_partial_fit_takes_any_lengths_and_continues():
    estimator = estimators.BernoulliRBM(4, random_state=0)
    for rows in BITS[:3], BITS[:13], BITS[:1], np.tile(BITS, (30, 1)):
        assert estimator.partial_fit(rows) is estimator
    trained = estimator.to_model().log_likelihood(BITS).value
    assert estimator.h_samples_.shape == (10, 4)
    assert (
        estimator.partial_fit(BITS[:2]).to_model().log_likelihood(BITS).value > trained - 0.5 > -5
    )


def test_pipeline_can_be_searched_and_gives_tables():
    features = estimators.BoltzmannTransformer(random_state=0, **QUICK)
    pipeline = make_pipeline(MinMaxScaler(), features, StandardScaler(), LogisticRegression())
    grid = {"boltzmanntransformer__n_hidden": [1, 8], "boltzmanntransformer__k": [1, 2]}
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, cv=3, error_score="raise")
    assert search.fit(IRIS.x, IRIS.y).best_score_ > 0.8
    assert search.best_estimator_[:2].transform(IRIS.x).columns[0] == "boltzmanntransformer0"


def test_imputer_fills_a_table_of_text_and_numbers():
    filled = (
        estimators.BoltzmannImputer(4, **QUICK).set_output(transform="pandas").fit_transform(BIRDS)
    )
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.where(BIRDS.notna()), BIRDS)


def test_default_classifier_separates_iris_species():
    assert (
        estimators.BoltzmannClassifier(random_state=0).fit(IRIS.x, IRIS.y).score(IRIS.x, IRIS.y)
        > 0.9
    )


def test_estimators_wrap_trained_model_without_modifying_it():
    model = rw.RBM(4, seed=0).fit(BITS, steps=50, progress=False)
    for wrapped in (
        estimators.BoltzmannTransformer(model=model).fit(BITS[:9]),
        estimators.BoltzmannTransformer.from_model(model),
        estimators.BernoulliRBM.from_model(model),
    ):
        np.testing.assert_allclose(wrapped.transform(BITS), model.transform(BITS), atol=1e-6)
    weights = model.weights
    estimators.BoltzmannClassifier(model=model, steps=5).fit(BITS, BITS[:, 0])
    np.testing.assert_array_equal(model.weights, weights)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("threshold", [None, 0.7])
def test_bernoulli_rbm_transforms_many_rows_as_scikit_learn_does(dtype, threshold):
    x = np.random.default_rng(0).random((2100, 400))
    x = (x if threshold is None else x > threshold).astype(dtype)
    estimator = estimators.BernoulliRBM(250, n_iter=1, random_state=0).fit(x[:20])
    actual, expected = estimator.transform(x), neural_network.BernoulliRBM.transform(estimator, x)
    np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("width", [15, 16, 17, 51])
def test_bernoulli_rbm_score_is_unbiased_for_any_width(width):
    x = (np.random.default_rng(0).random((4000, width)) < 0.5).astype(np.float32)
    x[:, :: width // 3] = 0
    estimator = estimators.BernoulliRBM(4, n_iter=1, random_state=0).fit(x[:500])
    scores = estimator.score_samples(x)
    assert scores.dtype == np.float32
    expected = estimator.to_model().pseudo_likelihood(x).mean()
    assert scores.mean() == pytest.approx(expected, rel=0.04)


def test_verbose_bernoulli_rbm_prints_each_iteration_and_trains_identically(capsys):
    quiet, verbose = (
        estimators.BernoulliRBM(4, n_iter=3, random_state=0, verbose=n).fit(BITS) for n in (0, 1)
    )
    lines = capsys.readouterr().out.splitlines()
    expected = f"Iteration 3, pseudo-likelihood = {quiet.score_samples(BITS).mean():.2f}"
    assert len(lines) == 3
    assert expected in lines[-1]
    np.testing.assert_allclose(verbose.components_, quiet.components_, atol=1e-6)


def test_bernoulli_rbm_reports_unscaled_input_and_saturation():
    x = np.random.default_rng(0).integers(1, 6, (200, 30))
    with pytest.warns(UserWarning, match="from 1 to 5|saturated") as caught:
        estimators.BernoulliRBM(16, random_state=0).fit(x)
    assert len(caught) == 2
