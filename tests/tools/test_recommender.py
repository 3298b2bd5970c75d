import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rbm_widgets as rw
from tests.cases import assert_same_parameters, create_ratings_log

LOG = create_ratings_log()


def fit_model(log=LOG, steps=20):
    return rw.Recommender(4, seed=0).fit(log, steps=steps, progress=False)


def test_recommender_learns_preferences_that_offsets_cannot_explain():
    train, test = LOG[:-1000], LOG[-1000:]
    assert -fit_model(train, 1500).score(test) < 0.85 * -fit_model(train, 0).score(test)


def test_prediction_is_the_expectation_under_the_users_own_rbm():
    model = fit_model(steps=300)
    mean, scale, prior, *_ = model.read_snapshot()["fixed/baseline"]
    own = LOG[LOG.user == "u7"].drop_duplicates("item", keep="last")
    rated, requested = model.items.get_indexer(own.item), 5
    residuals = (own.rating.to_numpy() - mean) / scale - model.visible_bias[rated]
    offset = residuals.sum() / (len(own) + prior)
    spins = np.array(list(itertools.product([-1, 1], repeat=4)))
    weights = np.exp(spins @ ((residuals - offset) @ model.weights[rated] + model.hidden_bias))
    pull = np.average(spins @ model.weights[requested], weights=weights)
    expected = mean + scale * (model.visible_bias[requested] + offset + pull)
    assert model.predict(("u7", model.items[requested])) == pytest.approx(expected, abs=1e-4)


def test_new_users_and_items_fall_back_to_baseline():
    log = [("fan", "tea", 5), ("fan", "ale", 4), ("grouch", "tea", 2), ("grouch", "ale", 0)] * 2
    model = fit_model(
        [(f"{user}{n}", item, rating) for user, item, rating in log for n in range(9)]
    )
    new_tea, new_ale, fan, grouch, neither = model.predict(
        [("new", "tea"), ("new", "ale"), ("fan0", "rum"), ("grouch0", "rum"), ("new", "rum")]
    )
    assert new_tea > neither > new_ale
    assert fan > neither > grouch
    assert neither == pytest.approx(2.75)
    assert model.recommend("new").index.tolist() == ["tea", "ale"]
    assert model.recommend("fan0").empty


def test_columns_are_found_by_name_and_a_second_fit_adds_to_the_log():
    model = fit_model(LOG.rename(columns={"user": "userId", "item": "movieId"}).iloc[:, ::-1])
    assert_same_parameters(model, fit_model())
    model.fit([("newcomer", "novelty", 5)], steps=2, progress=False)
    assert (model.users[-1], model.items[-1]) == ("newcomer", "novelty")
    assert not set(model.recommend("u7", 999).index) & set(LOG.item[LOG.user == "u7"])


def test_memory_scales_with_rating_count():
    ids = np.arange(60_000)
    tracemalloc.start()
    fit_model(np.column_stack([ids, ids[::-1], ids % 5]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_cache_follows_log_and_is_not_pickled():
    size = len(pickle.dumps(model := fit_model()))
    best = model.recommend("u7", 1).index[0]
    assert len(pickle.dumps(model)) < 1.1 * size
    model.fit([("u7", best, 1)], steps=0, progress=False)
    assert best not in model.recommend("u7", 999).index


def test_saved_recommender_predicts_and_trains_identically(tmp_path):
    (model := fit_model()).save(tmp_path / "model")
    other = rw.load(tmp_path / "model")
    pd.testing.assert_series_equal(other.recommend("u3"), model.recommend("u3"))
    assert_same_parameters(*(x.fit(LOG, steps=5, progress=False) for x in (model, other)))


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ([("a", "b")], "a user, an item and a rating"),
        ([("a", "b", "good")], "finite numbers"),
        ([("a", "b", 1), (None, "b", 2)], "Row 1 has no user"),
        ([("a", "b", np.nan)], "no ratings"),
    ],
)
def test_invalid_log_is_rejected(log, message):
    with pytest.raises(ValueError, match=message):
        fit_model(log)


def test_ids_and_columns_keep_their_meaning():
    big = 2**62
    assert fit_model([(big, 1, 4.5), (big + 1, ("a", 2), 1.0)]).users.tolist() == [big, big + 1]
    assert_same_parameters(fit_model(LOG.assign(user_age=9).iloc[:, ::-1]), fit_model())
    model = fit_model(own := LOG.set_axis(["who", "what", "how"], axis=1))
    np.testing.assert_array_equal(model.predict(own[["what", "who"]]), model.predict(own))
    assert fit_model(sparse.csr_array([[5, 0, 3, 1], [0, 4, 0, 2]])).recommend(
        0
    ).index.tolist() == [1]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (LOG[["user", "item"]].assign(timestamp=5), "timestamp.* holds times"),
        (LOG[["user", "item"]].assign(seen=1.7e9), "seen.* holds times"),
        (LOG.rename(columns={"item": "venue"}).reset_index(names="review"), "review.* row IDs"),
        (LOG.pivot_table("rating", "user", "item", fill_value=0), "None of the 60 columns"),
    ],
)
def test_ambiguous_columns_are_rejected(log, message):
    with pytest.raises(ValueError, match=message):
        fit_model(log)


def test_integer_ids_match_as_text():
    model = fit_model()
    np.testing.assert_array_equal(model.predict(LOG.astype({"item": str})), model.predict(LOG))
