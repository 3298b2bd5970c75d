import copy

import numpy as np
import pytest

import rbm_widgets as rw
from tests.cases import CASES, assert_same_parameters, create_rows

X = create_rows("bernoulli")


@pytest.fixture
def model():
    return rw.RBM(5, seed=0).fit(X, steps=50, progress=False)


def continue_training(model):
    return model.fit(X, steps=20, progress=False)


def test_parameters_are_read_only_snapshots_and_assigning_is_an_edit(model):
    before = model.weights
    with pytest.raises(ValueError, match="read-only"):
        model.weights[0, 0] = 1
    model.weights = 2 * before
    np.testing.assert_array_equal(model.weights, 2 * before)
    assert_same_parameters(
        model, rw.RBM.from_arrays(2 * before, model.visible_bias, model.hidden_bias)
    )


def test_edit_reaches_the_iterate_and_clears_only_its_own_optimizer_state(model):
    before = model.store.read_state()
    with model.edit() as m:
        m.weights[:, 1] = 0.25
    after = model.store.read_state()
    for name, expected in {
        "weights": 0.25,
        "iterate/weights": 0.25,
        "adam_mean/weights": 0,
        "adam_squares/weights": 0,
    }.items():
        assert (after[name][:, 1] == expected).all()
        np.testing.assert_array_equal(np.delete(after[name], 1, 1), np.delete(before[name], 1, 1))


def test_empty_edit_changes_nothing(model):
    untouched = copy.deepcopy(model)
    with model.edit() as m:
        m.weights = m.weights
    assert_same_parameters(continue_training(model), continue_training(untouched))


def raise_interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("harm", "error", "message"),
    [
        (lambda m: m.weights.fill(np.nan), ValueError, r"weights\[0, 0\] is nan"),
        (lambda m: setattr(m, "weights", np.zeros((2, 2))), ValueError, r"shape \(9, 8\)"),
        (lambda m: setattr(m, "weight", 0), AttributeError, 'Did you mean "weights"'),
        (lambda m: m.remove_hidden(range(8)), ValueError, "every hidden unit"),
        (lambda m: m.remove_hidden([8]), ValueError, "0 to 7"),
        (lambda m: m.add_hidden(-1), ValueError, "whole number"),
        (lambda m: m.fit(X), RuntimeError, "inside an edit"),
        (raise_interrupt, KeyboardInterrupt, None),
    ],
)
def test_edit_is_atomic(model, harm, error, message):
    def apply_edit():
        with model.edit() as m:
            m.hidden_bias += 1
            m.add_hidden(3)
            harm(m)

    untouched = copy.deepcopy(model)
    with pytest.raises(error, match=message):
        apply_edit()
    assert_same_parameters(continue_training(model), continue_training(untouched))


def test_write_that_would_be_lost_is_rejected(model):
    with model.edit() as m:
        stale = m.weights
        m.add_hidden(1)
        with pytest.raises(ValueError, match="read-only"):
            stale[0] = 1
        with pytest.raises(RuntimeError, match="change `m`"):
            model.add_hidden(1)
    with pytest.raises(RuntimeError, match="edit has ended"):
        m.add_hidden(1)


@pytest.mark.parametrize(
    "name", ["RBM", "RBForest", "sampler pt", "mixed blocks", "visible gaussian", "textbook"]
)
def test_resizing_keeps_the_other_units_and_training_continues(name):
    case, model = CASES[name], CASES[name].fit()
    before, size = model.weights, model.hidden.units[0].group_size
    model.add_hidden(2 * size)
    model.remove_hidden(slice(size))
    np.testing.assert_array_equal(model.weights[:, : -2 * size], before[:, size:])
    added = model.weights[:, -2 * size :]
    model.fit(create_rows(case.data), steps=5, progress=False, **case.settings or {})
    assert 0 < abs(model.weights[:, -2 * size :] - added).max() < 0.5


def test_trees_are_added_and_removed_whole():
    forest = CASES["RBForest"].fit()
    for change in lambda: forest.add_hidden(3), lambda: forest.remove_hidden([0]):
        with pytest.raises(ValueError, match="groups of 7"):
            change()
    assert forest.n_trees == 2


def test_model_moves_between_devices_with_full_state(model):
    stayed = copy.deepcopy(model)
    model.device = "numpy"
    assert model.device == "numpy"
    assert_same_parameters(continue_training(model), continue_training(stayed), tolerance=1e-4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rw.RBM(0), "n_hidden must be"),
        (lambda: rw.RBM(3, visible="binary"), '"bernoulli", "spin"'),
        (lambda: rw.RBM(3, hidden="counts"), "only be visible"),
        (lambda: rw.RBM(3, hidden="categorical"), r"rw.Categorical\(4\)"),
        (lambda: rw.RBM(3, hidden=[("spin", 2)]), "2 units in all"),
        (lambda: rw.RBM(3, device="gpu"), '"cuda"'),
        (lambda: rw.RBM(3).weights, "no parameters yet"),
        (lambda: rw.RBM(3).transform(X), "no parameters yet"),
        (lambda: rw.RBM(10**6).fit(np.zeros((2, 1000))), "limit"),
        (
            lambda: rw.RBM.from_arrays(np.zeros((3, 2)), np.zeros(2), np.zeros(2)),
            r"visible_bias.*\(3,\)",
        ),
    ],
)
def test_invalid_constructor_arguments_are_rejected(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_every_parameter_can_be_assigned_by_name_in_or_out_of_an_edit():
    model, deep = CASES["visible gaussian"].fit(), CASES["DBM"].fit()
    model.visible_log_variance = np.full(9, 1.0)
    model.parameters["hidden_bias"] = np.full(6, 2.0)
    with model.edit() as m:
        m.visible_log_variance[0] = 3
        m.parameters["visible_bias"] = np.full(9, 4.0)
    assert [model.parameters[name].max() for name in list(model.parameters)[1:]] == [4, 2, 3]
    deep.weights[1] = np.ones((4, 3))
    with deep.edit() as m:
        m.weights[1] *= 2
    assert (deep.weights[1] == 2).all()


def test_frozen_parameter_stops_changing_immediately(model):
    before = model.weights
    np.testing.assert_array_equal(model.fit(X, steps=50, frozen="weights").weights, before)
