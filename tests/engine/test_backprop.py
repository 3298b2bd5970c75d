import copy

import numpy as np
import pandas as pd
import pytest
from scipy import special

import rbm_widgets as rw
from rbm_widgets.learning.objectives import BackpropObjective
from tests.cases import CASES, Ternary, assert_same_parameters, create_rows
from tests.engine.test_deep import assert_gradient, compute_finite_differences, randomize_parameters

X, Y = create_rows("continuous", 12, 3), np.arange(12) % 3
PLAIN = {"optimizer": "sgd", "averaging": 0, "l2": 0, "dropout": 0, "progress": False}


def compute_log_probability(model):
    """Of the targets, up to a constant."""
    if isinstance(model, rw.Classifier):
        return np.log(model.predict_proba(X)[range(12), Y]).mean()
    if isinstance(model, rw.Regressor):
        return -((model.predict(X) - Y) ** 2).mean() / Y.var() / 2
    recalled = model.reconstruct(X).astype(float)
    return (X * np.log(recalled) + (1 - X) * np.log(1 - recalled)).sum(axis=1).mean()


MODELS = {
    "classifier": lambda: rw.Classifier([3, 2], hidden="bernoulli"),
    "shortcuts": lambda: rw.Classifier([3, 2], shortcuts=True),
    "regressor": lambda: rw.Regressor([3, 3], hidden=["relu", rw.Categorical(3)]),
    "custom unit": lambda: rw.Regressor([2], hidden=Ternary()),
    "autoencoder": lambda: rw.Autoencoder([3, 2], shortcuts=True),
    "posterior": lambda: rw.Classifier(randomize_parameters(rw.DBM([3, 2, 2], seed=0))[0]),
}


@pytest.mark.parametrize("name", MODELS)
def test_step_is_the_gradient_of_the_loss(name, monkeypatch):
    monkeypatch.setattr(BackpropObjective, "_refit_transformations", lambda *_: None)
    model, before = randomize_parameters(MODELS[name](), X, Y, scale=0.6)
    names = [name for name in before if not name.endswith(("tilt", "shift"))]
    expected = compute_finite_differences(model, lambda: compute_log_probability(model), names)
    after = model.fit(X, Y, steps=1, learning_rate=0.1, **PLAIN).parameters
    order = [layer.name for layer in model.layers]
    for name in (name for name in names if name.startswith("shortcut")):
        source, target = name.removeprefix("shortcut_").split("_to_")
        expected[name] /= 2 ** (order.index(target) - order.index(source) - 1)
    assert_gradient({name: (after[name] - before[name]) / 0.1 for name in names}, expected, 2e-3)


@pytest.mark.parametrize("name", ["shortcuts", "autoencoder"])
def test_setting_the_transformations_changes_no_output_and_zeroes_mean_and_slope(name):
    model, _ = randomize_parameters(MODELS[name](), X, Y, scale=0.6)
    before = compute_log_probability(model)
    p = model.fit(X, Y, steps=1, learning_rate=0, progress=False).parameters
    assert compute_log_probability(model) == pytest.approx(before, abs=1e-5)
    field = X @ p["weights_1"] + p["hidden_1_bias"]
    output = np.tanh(field) + p["hidden_1_tilt"] * field + p["hidden_1_shift"]
    np.testing.assert_allclose(output.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose((1 - np.tanh(field) ** 2).mean(0), -p["hidden_1_tilt"], atol=1e-5)


@pytest.mark.parametrize(
    "name", ["RBM", "visible gaussian", "visible counts", "DBN", "deep counts"]
)
def test_network_starts_as_its_base_and_leaves_it_unchanged(name):
    x, base = CASES[name].x, CASES[name].fit(steps=50)
    if isinstance(base, rw.DBN):
        base = rw.DBN(base.sizes, base.visible.units[0], seed=0).fit(x, steps=50, progress=False)
    untouched, model = copy.deepcopy(base), rw.Autoencoder(base).fit(x, steps=0, progress=False)
    np.testing.assert_allclose(model.transform(x), base.transform(x), atol=1e-4)
    np.testing.assert_allclose(model.reconstruct(x), base.reconstruct(x), atol=1e-3)
    code = model.transform(x)
    np.testing.assert_allclose(
        model.inverse_transform(code), base.inverse_transform(code), atol=1e-3
    )
    model.fit(x, steps=20, progress=False)
    assert_same_parameters(base, untouched)


@pytest.mark.parametrize("name", ["DBM", "deep gaussian"])
def test_network_on_a_deep_machine_starts_at_its_posterior(name):
    x, base = CASES[name].x, CASES[name].fit(steps=200)
    model = rw.Classifier(base).fit(x, CASES[name].y, steps=0, progress=False)
    for layer in range(1, len(base.sizes) + 1):
        np.testing.assert_allclose(model.transform(x, layer), base.transform(x, layer), atol=1e-3)


@pytest.mark.parametrize("base", [[8], [8, 8, 8], rw.RBM(8), rw.DBN([8, 6, 6]), rw.DBM([8, 6])])
def test_default_classifier_separates_classes(base):
    x = create_rows("gaussian", n=400)
    y = np.where(x[:, 0] + x[:, 1] > np.median(x[:, 0] + x[:, 1]), "high", "low")
    base = base if isinstance(base, list) else base.fit(x, steps=200, progress=False)
    model = rw.Classifier(base, seed=0).fit(x[:300], y[:300], progress=False)
    assert (model.predict(x[300:]) == y[300:]).mean() > 0.85
    assert model.classes.tolist() == ["high", "low"]


def test_lbfgs_reaches_the_penalised_optimum():
    x, y = create_rows("gaussian"), create_rows("bernoulli")[:, 0]
    model = rw.ClassRBM(2, 0, seed=0).fit(x, y, optimizer="lbfgs", l2=0.1, steps=10, progress=False)

    def compute_objective():
        penalty = sum((w.astype(float) ** 2).sum() for w in (model.weights, model.label_weights))
        return np.log(model.predict_proba(x)[range(60), y.astype(int)]).mean() - 0.05 * penalty

    slopes = compute_finite_differences(
        model, compute_objective, ["weights", "label_weights", "label_bias"]
    )
    assert max(abs(slope).max() for slope in slopes.values()) < 2e-3
    assert compute_objective() > np.log(0.5) + 0.1


def test_regressor_predicts_in_format_and_scale_of_y_and_accepts_missing_values():
    x = pd.DataFrame(create_rows("gaussian", n=300), index=np.arange(300) * 2).add_prefix("x")
    y = pd.DataFrame({"price": 1e5 + 1e3 * x.x0, "odds": special.expit(x.x1)})
    model = rw.Regressor([16], seed=0).fit(x, y, steps=1500, progress=False)
    assert (abs(model.predict(x) - y).mean() < 0.1 * y.std()).all()
    assert model.predict(x.assign(x0=np.nan)).price.mean() == pytest.approx(y.price.mean(), abs=200)
    assert rw.Regressor([2]).fit(x, y.price, steps=1, progress=False).predict(x).shape == (300,)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rw.Classifier(rw.RBM(3)), "not been trained"),
        (lambda: rw.Classifier([3]).fit(X), "needs y"),
        (lambda: rw.Classifier([3]).fit(X, Y[:5]), "y has 5 rows, but x has 12"),
        (lambda: rw.Classifier([3]).fit(X, X[:, 0]), "Regressor"),
        (lambda: rw.Classifier([3]).fit(X, 0 * Y), "one class"),
        (lambda: rw.Classifier([3]).fit(X, [None, *Y[1:]]), "no value in row 0"),
        (lambda: rw.Classifier([3]).fit(X, Y, validation=X), r"pair \(x, y\)"),
        (lambda: rw.Classifier([3]).fit(X, Y, k=3), "does not support k"),
        (lambda: rw.Classifier([3]).fit(X, Y, optimizer="lbfgs", dropout=0.5), "Use dropout=0"),
    ],
)
def test_invalid_input_error_names_the_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()
