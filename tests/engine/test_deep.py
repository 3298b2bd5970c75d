"""Deep and coupled models against sums over every state."""

import copy

import numpy as np
import pytest
from scipy import special

import rbm_widgets as rw
from tests import oracles
from tests.cases import CASES, assert_same_parameters, create_rows
from tests.engine.test_learning import TEXTBOOK
from tests.oracles import BIT, NORMAL, SPIN

V = (BIT**3).states


def randomize_parameters(model, x=V, y=None, scale=1.2, **settings):
    """A tiny model with random parameters and no chains, and those parameters in float64."""
    model.fit(x, y, steps=0, progress=False, **settings)
    rng = np.random.default_rng(0)
    with model.edit() as m:
        for name, values in m.parameters.items():
            values[...] = rng.normal(0, scale if values.ndim == 2 else 0.4, values.shape)
            if "couplings" in name:
                values[...] = np.triu(values, 1) + np.triu(values, 1).T
    return model, {name: x.astype(float) for name, x in model.parameters.items()}


def create_dbm(sizes=(3, 2), scale=1.2):
    model, _ = randomize_parameters(rw.DBM(list(sizes), seed=0), scale=scale)
    return model, oracles.Joint.from_layers(
        [BIT**n for n in (3, *sizes)], model.weights, model.biases
    )


def create_general_machine(n_hidden=2, scale=1.0):
    model, p = randomize_parameters(rw.BoltzmannMachine(n_hidden, seed=0), scale=scale)
    if not n_hidden:
        return model, oracles.Joint(BIT**3, 3, p["visible_couplings"], p["visible_bias"])
    couplings = np.block(
        [[p["visible_couplings"], p["weights"]], [p["weights"].T, p["hidden_couplings"]]]
    )
    biases = np.append(p["visible_bias"], p["hidden_bias"])
    return model, oracles.Joint(BIT ** (3 + n_hidden), 3, couplings, biases)


def create_class_rbm(weight=np.inf):
    model, p = randomize_parameters(rw.ClassRBM(2, weight, seed=0), y=np.arange(8) % 3)
    weights, biases = [p["weights"], p["label_weights"]], [p[f"{n}_bias"] for n in NAMES]
    return model, oracles.Joint.from_layers([BIT**3, BIT**2, oracles.ONE_OF_THREE], weights, biases)


NAMES = "visible", "hidden", "label"
UNDIRECTED = {
    "two layers": create_dbm,
    "three layers": lambda: create_dbm((2, 2, 2)),
    "coupled": create_general_machine,
    "fully visible": lambda: create_general_machine(0),
    "labelled": create_class_rbm,
}


def compute_dbn_distribution(model):
    """p(v) of a belief network: the top's marginal, taken down through each conditional."""
    *directed, top = model.weights
    spaces = [BIT**n for n in (3, *model.sizes)]
    distribution = oracles.Machine(
        *spaces[-2:], top, *model.biases[-2:]
    ).compute_visible_distribution()
    for n in reversed(range(len(directed))):
        field = spaces[n + 1].states @ directed[n].T + model.biases[n]
        distribution = distribution @ special.softmax(field @ spaces[n].states.T, axis=1)
    return distribution


@pytest.mark.parametrize("name", UNDIRECTED)
def test_likelihoods_and_partition_functions_are_those_of_enumeration(name):
    model, joint = UNDIRECTED[name]()
    actual = model.log_likelihood(V)
    assert actual.method == "exact"
    np.testing.assert_allclose(
        actual.per_row, np.log(joint.compute_visible_distribution()), atol=1e-5
    )
    assert model.log_partition().value == pytest.approx(joint.compute_log_partition(), abs=1e-5)
    annealed = model.log_partition("ais", steps=300, runs=300)
    assert annealed.value == pytest.approx(joint.compute_log_partition(), abs=0.03)


@pytest.mark.parametrize("name", ["two layers", "three layers", "coupled"])
def test_mean_field_bound_is_the_best_below_the_exact_likelihood(name):
    model, joint = UNDIRECTED[name]()
    bound = -model.free_energy(V) - joint.compute_log_partition()
    assert (bound <= np.log(joint.compute_visible_distribution()) + 1e-6).all()
    np.testing.assert_allclose(bound, [joint.fit_mean_field(v)[0] for v in V], atol=1e-3)
    top = model.transform(V)
    np.testing.assert_allclose(top, [joint.fit_mean_field(v)[1][-2:] for v in V], atol=1e-2)
    assert model.log_likelihood(V, "ais", steps=100).method == "bound"


@pytest.mark.parametrize("sampler", ["gibbs", "anneal", "pt"])
@pytest.mark.parametrize("name", UNDIRECTED)
def test_samples_have_the_exact_distribution(name, sampler):
    model, joint = UNDIRECTED[name]()
    rows = model.sample(3000, steps=60, sampler=sampler, seed=1)
    assert oracles.compute_p_value(rows, BIT**3, joint.compute_visible_distribution()) > 1e-4


@pytest.mark.parametrize("name", UNDIRECTED)
def test_missing_values_are_summed_out_and_filled_from_the_whole_model(name):
    model, joint = UNDIRECTED[name]()
    distribution = joint.compute_visible_distribution()
    row = [[1, np.nan, np.nan]]
    matches = V[:, 0] == 1
    expected = distribution[matches] @ V[matches] / distribution[matches].sum()
    np.testing.assert_allclose(model.impute(row, steps=3000)[0], expected, atol=0.02)
    exact = np.log(distribution[matches].sum())
    assert exact - 0.7 < -model.free_energy(row)[0] - joint.compute_log_partition() <= exact + 1e-6
    if not model.visible.is_coupled:
        assert model.log_likelihood(row).value == pytest.approx(exact, abs=1e-5)


def test_gaussian_units_under_a_deep_machine_integrate_to_their_quadrature():
    x = np.array([[-1.0, 1], [1, -1]])
    model, _ = randomize_parameters(
        rw.DBM([2, 2], rw.Gaussian(learn_variance=False), seed=0), x, scale=0.7
    )
    joint = oracles.Joint.from_layers([NORMAL**2, BIT**2, BIT**2], model.weights, model.biases)
    expected = (
        joint.compute_log_weights(x) - (x * x).sum(axis=1) / 2 - joint.compute_log_partition()
    )
    np.testing.assert_allclose(model.log_likelihood(x).per_row, expected, atol=1e-5)
    annealed = model.log_partition("ais", steps=500, runs=300)
    assert annealed.value == pytest.approx(model.log_partition().value, abs=0.03)


def measure_gradient(model, x, y=None, steps=100, **settings):
    rate, before = 1e-5, model.parameters
    settings = TEXTBOOK | {"learning_rate": rate, "steps": steps} | settings
    if isinstance(model, rw.ClassRBM) and not model.generative_weight:
        del settings["gradient"]
    trained = copy.deepcopy(model).fit(x, y, **settings)
    return {name: (trained.parameters[name] - x) / (rate * steps) for name, x in before.items()}


def compute_finite_differences(model, objective, names, step=1e-2):
    actual = {}
    for name in names:
        at = model.parameters[name]
        actual[name] = np.zeros(at.shape)
        for index in np.ndindex(at.shape):
            nudge = np.zeros(at.shape)
            nudge[index] = step
            if "couplings" in name:
                nudge = (nudge + nudge.T) * (1 - np.eye(len(at)))
            for sign in 1, -1:
                model.parameters[name] = at + sign * nudge
                actual[name][index] += sign * objective() / (2 * step)
        model.parameters[name] = at
    return actual


def assert_gradient(actual, expected, tolerance):
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("sampler", ["pcd", "pt"])
@pytest.mark.parametrize("name", ["two layers", "three layers", "coupled", "fully visible"])
def test_mean_step_is_the_gradient_of_the_bound(name, sampler):
    model, x = UNDIRECTED[name]()[0], V[[0, 3, 5, 6]]
    names = [n for n in model.parameters if "_up" not in n and "_down" not in n]
    expected = compute_finite_differences(
        model, lambda: -model.free_energy(x).mean() - model.log_partition().value, names
    )
    stage = {"stage": "joint"} if isinstance(model, rw.DBM) else {}
    chains = {"n_chains": 500, "n_temperatures": 3, "k": 4, "mean_field_steps": 12}
    assert_gradient(measure_gradient(model, x, sampler=sampler, **chains, **stage), expected, 0.03)


def test_mean_step_with_missing_values_is_gradient_of_observed_likelihood():
    model = randomize_parameters(rw.RBM(2, seed=0))[0]
    x = np.tile([[1, np.nan, 0], [np.nan, 1, np.nan], [0, 0, 1]], (200, 1))
    expected = compute_finite_differences(
        model, lambda: model.log_likelihood(x[:3]).value, model.parameters
    )
    assert_gradient(measure_gradient(model, x, sampler="pcd", batch_size=600), expected, 0.02)


def test_class_predictions_and_samples_match_enumeration():
    model, joint = create_class_rbm()
    both = joint.compute_distribution().reshape(8, 4, 3).sum(axis=1)
    np.testing.assert_allclose(model.predict_proba(V), both / both.sum(1, keepdims=True), atol=1e-6)
    np.testing.assert_array_equal(model.predict(V), both.argmax(axis=1))
    assert (
        oracles.compute_p_value(model.sample(3000, steps=40, given=2, seed=0), BIT**3, both[:, 2])
        > 1e-4
    )


@pytest.mark.parametrize("weight", [0, 0.5, np.inf])
def test_class_rbm_ascends_hybrid_objective_with_unlabelled_rows(weight):
    model, x, y = create_class_rbm(weight)[0], V[[0, 3, 5, 6]], np.array([0, 1, 2, np.nan])

    def compute_objective():
        conditional = np.log(model.predict_proba(x[:3])[range(3), range(3)]).sum() / 4
        share = 1 - 1 / (1 + weight)
        return conditional + share * model.log_likelihood(x).value

    chains = {"sampler": "pcd", "n_chains": 500, "k": 4} if weight else {}
    actual = measure_gradient(model, np.tile(x, (25, 1)), np.tile(y, 25), **chains)
    assert_gradient(
        actual, compute_finite_differences(model, compute_objective, model.parameters), 0.02
    )


@pytest.mark.parametrize("sizes", [[3], [3, 2], [2, 2, 2]])
def test_belief_network_has_the_distribution_of_its_directed_layers_and_a_bound_below_it(sizes):
    model = randomize_parameters(rw.DBN(sizes, seed=0))[0]
    exact = np.log(distribution := compute_dbn_distribution(model))
    np.testing.assert_allclose(model.log_likelihood(V).per_row, exact, atol=1e-5)
    assert (
        oracles.compute_p_value(model.sample(4000, steps=40, seed=0), BIT**3, distribution) > 1e-4
    )
    loose, tight = (
        model.log_likelihood(np.tile(V, (n, 1)), "ais", 300, draws=draws).value
        for n, draws in ((120, 1), (10, 300))
    )
    assert loose <= tight + 0.02
    assert tight == pytest.approx(exact.mean(), abs=0.05)


def test_mirrored_second_layer_makes_the_bound_the_first_rbms_likelihood():
    first = randomize_parameters(rw.RBM(2, seed=0))[0]
    second = rw.RBM.from_arrays(first.weights.T, first.hidden_bias, first.visible_bias)
    bound = rw.DBN.from_rbms([first, second], seed=0).log_likelihood(V, "ais", 2000, draws=1)
    assert bound.method == "bound"
    np.testing.assert_allclose(bound.per_row, first.log_likelihood(V).per_row, atol=0.01)


def test_up_down_follows_the_wake_and_sleep_gradients():
    model, p = randomize_parameters(rw.DBN([2, 2], seed=0))
    x, h = V[[1, 6]], (BIT**2).states
    recognised = special.softmax((x @ p["weights_1"] + p["hidden_1_up_bias"]) @ h.T, axis=1) / 2
    down = special.expit(h @ p["weights_1"].T + p["visible_bias"])
    generative = x.T @ recognised @ h - down.T @ (recognised.sum(axis=0)[:, None] * h)

    prior = oracles.Machine(
        BIT**2, BIT**2, p["weights_2"], *model.biases[1:]
    ).compute_visible_distribution()
    dreamt = prior[:, None] * special.softmax(special.logit(down) @ V.T, axis=1)
    up = special.expit(V @ p["weights_1"] + p["hidden_1_up_bias"])
    recognition = V.T @ (dreamt.T @ h - dreamt.sum(axis=0)[:, None] * up)

    settings = {"stage": "up_down", "sampler": "pcd", "batch_size": 600, "learning_rate": 1e-5}
    after = model.fit(np.tile(x, (300, 1)), steps=100, **TEXTBOOK, **settings).parameters
    for name, expected in {"weights_1": generative, "weights_1_up": recognition}.items():
        np.testing.assert_allclose((after[name] - p["weights_1"]) / 1e-3, expected, atol=0.02)


def test_pretraining_doubles_the_missing_neighbour_and_keeps_the_weights_undoubled():
    model, p = randomize_parameters(rw.DBM([2, 2], seed=0), scale=0.6)
    x, h = V[[1, 6]], (BIT**2).states

    def propagate_up(v):
        return 2 * v @ p["weights_1"] + p["hidden_1_up_bias"]

    down = special.softmax((h @ p["weights_1"].T + p["visible_bias"]) @ V.T, axis=1)
    recalled = special.softmax(propagate_up(x) @ h.T, axis=1).mean(axis=0) @ down
    expected = x.T @ special.expit(propagate_up(x)) / 2 - V.T @ (
        recalled[:, None] * special.expit(propagate_up(V))
    )
    actual = measure_gradient(model, np.tile(x, (300, 1)), stage=1, batch_size=600)
    np.testing.assert_allclose(actual["weights_1"], 2 * expected, atol=0.02)
    np.testing.assert_allclose(actual["hidden_1_bias"], actual["hidden_1_up_bias"] / 2, atol=0.01)
    assert not actual["weights_2"].any()


def test_annealing_finds_the_lowest_states_best_first():
    rng, space = np.random.default_rng(0), SPIN**12
    couplings = np.triu(rng.normal(size=(12, 12)), 1)
    arrays = {"visible_couplings": couplings + couplings.T, "visible_bias": rng.normal(size=12)}
    model = rw.BoltzmannMachine.from_arrays(**arrays, visible="spin", seed=0)
    energies = -oracles.Joint(space, 12, *arrays.values()).compute_log_joint()
    np.testing.assert_allclose(model.energy(space.states), energies, atol=1e-4)
    actual = model.anneal(3, steps=100)
    np.testing.assert_array_equal(actual[0], space.states[energies.argmin()])
    assert (np.diff(model.energy(actual)) > 0).all()


def test_temperature_divides_the_energy_of_a_general_machine():
    model, joint = create_general_machine()
    cold = oracles.Joint(joint.space, 3, joint.couplings / 0.6, joint.biases / 0.6)
    rows = model.sample(3000, steps=80, temperature=0.6, seed=0)
    assert oracles.compute_p_value(rows, BIT**3, cold.compute_visible_distribution()) > 1e-4


def test_pseudo_likelihood_of_a_visible_machine_is_its_conditionals():
    model, joint = create_general_machine(0)
    distribution = joint.compute_visible_distribution()
    expected = sum(
        np.log(distribution / (distribution + distribution[np.arange(8) ^ bit]))
        for bit in (1, 2, 4)
    )
    np.testing.assert_allclose(model.pseudo_likelihood(V), expected, atol=1e-5)


def test_couplings_stay_symmetric_through_training_resizing_and_edits():
    model = CASES["coupled missing values"].fit()
    model.add_hidden(2)
    model.add_hidden(2)
    model.remove_hidden([0])
    model.fit(create_rows("spin"), steps=30, progress=False)
    for couplings in model.visible_couplings, model.hidden_couplings:
        assert (couplings == couplings.T).all()
        assert (couplings != 0).sum() == len(couplings) * (len(couplings) - 1)
    for bad, message in (np.eye(3), "must be 0"), (np.eye(3, k=1), "symmetric"):
        with pytest.raises(ValueError, match=message):
            model.hidden_couplings = bad


@pytest.mark.parametrize("kind", [rw.DBN, rw.DBM])
@pytest.mark.parametrize("sizes", [[6], [6, 4], [6, 5, 4]])
def test_deep_model_learns_on_its_defaults_through_all_its_stages(kind, sizes):
    x, test = np.split(create_rows("bernoulli", n=500), [400])
    before, after = (kind(sizes, seed=0).fit(x, steps=n, progress=False) for n in (0, 600))
    assert after.log_likelihood(test).value > before.log_likelihood(test).value + 1
    assert after.history.step.iloc[-1] == 600 * (len(sizes) + (len(sizes) > 1))


@pytest.mark.parametrize("kind", [rw.DBN, rw.DBM])
def test_separate_stage_fits_equal_one_full_fit(kind):
    x, apart = create_rows("bernoulli"), kind([4, 3], seed=0)
    for stage in 1, 2, apart.architecture.last_stage:
        apart.fit(x, steps=20, stage=stage, progress=False)
    assert_same_parameters(apart, kind([4, 3], seed=0).fit(x, steps=20, progress=False))


@pytest.mark.parametrize("name", ["DBN", "DBM", "deep counts", "posterior input", "Autoencoder"])
def test_any_layer_can_be_resized_and_a_layer_put_on_top(name):
    case, model = CASES[name], CASES[name].fit()
    before = model.weights
    model.add_hidden(2, layer=1)
    model.remove_hidden([0], layer=2)
    np.testing.assert_array_equal(model.weights[1][:-2], before[1][:, 1:])
    if hasattr(model, "add_layer"):
        model.add_layer(7)
        assert model.transform(case.x).shape == (60, 7)
    grown = model.weights
    model.fit(case.x, case.y, steps=5, progress=False)
    assert all((old != new).any() for old, new in zip(grown, model.weights, strict=True))


def test_labelled_belief_network_draws_and_predicts_its_classes():
    x = np.repeat(np.eye(3), 3, axis=1)[np.arange(150) % 3]
    y = np.array(["ash", "elm", "oak"], object)[np.arange(150) % 3]
    model = rw.DBN([8, 8], seed=0).fit(x, steps=300, progress=False)
    model.fit(x, np.where(np.arange(150) < 60, y, None), steps=3000, progress=False)
    assert (model.predict(x) == y).all()
    assert (model.sample(100, given={"label": "elm"}) == x[1]).all(axis=1).mean() > 0.8


def test_stacked_rbms_are_copied_and_must_be_compatible():
    x = create_rows("gaussian")
    first = rw.RBM(4, seed=0).fit(x, steps=300, progress=False)
    second = rw.RBM(3, seed=0).fit(first.transform(x), steps=300, progress=False)
    stacked = rw.DBN.from_rbms([first, second])
    np.testing.assert_allclose(
        stacked.transform(x), second.transform(first.transform(x)), atol=1e-5
    )
    machine = rw.DBM.from_rbms([first, second]).fit(x, steps=300, progress=False)
    assert machine.log_likelihood(x).value > first.log_likelihood(x).value - 0.5
    with pytest.raises(ValueError, match="RBM 1 has 3 bernoulli"):
        rw.DBN.from_rbms([second, first])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rw.DBN(500), r"such as \[500, 500\]"),
        (lambda: rw.DBM([3, 3], hidden=["spin"]), "1 unit types for 2 layers"),
        (lambda: rw.DBM([3, 3], hidden="gaussian").fit(V), "bounded"),
        (lambda: rw.DBM([3, 3]).fit(V, stage="up_down"), "stage must be one of 1, 2, 'joint'"),
        (lambda: rw.DBM([3, 3]).fit(V, sampler="pt", dropout=0.5), "dropout"),
        (lambda: rw.RBM(3).fit(V, stage=1), "one stage"),
        (lambda: rw.RBM(3).fit(V, optimizer="lbfgs", sampler="pcd"), "exact objective"),
        (lambda: rw.BoltzmannMachine(2, hidden="relu"), "bounded"),
        (lambda: rw.BoltzmannMachine(0).fit(np.zeros((2, 3000))), "at most 2,500"),
        (lambda: create_general_machine(0)[0].transform(V), "no hidden units"),
        (lambda: create_general_machine()[0].energy(V), "Give `hidden`"),
        (lambda: create_dbm()[0].transform(V, layer=3), "from 1 to 2"),
        (lambda: create_dbm()[0].pseudo_likelihood(V), "summed out"),
        (lambda: randomize_parameters(rw.DBN([2]))[0].predict(V), "no labels"),
        (lambda: rw.ClassRBM(2).fit(V), "needs y"),
    ],
)
def test_unsupported_operation_error_names_the_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()
