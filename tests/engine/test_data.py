import numpy as np
import pandas as pd
import pytest

import rbm_widgets as rw
from tests.cases import assert_same_parameters, create_rows

DIGITS = rw.datasets.load_digits()
GREY = DIGITS.x[:50]


def fit_model(x, steps=0, **options):
    return rw.RBM(4, seed=0, **options).fit(x, steps=steps, progress=False)


def create_table(n=300):
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=n)
    columns = {
        "species": np.array(["gull", "tern"])[kind],
        "mass": rng.normal(np.array([900, 200])[kind], 40),
        "ringed": rng.random(n) < 0.3,
        "site": pd.Categorical(rng.integers(1, 4, n)),
    }
    return pd.DataFrame(columns, index=np.arange(n) * 10)


def test_bundled_digits_are_balanced_and_credited():
    assert (DIGITS.x.shape, DIGITS.x.dtype, DIGITS.x.max()) == ((8000, 28, 28), np.uint8, 255)
    assert np.bincount(DIGITS.y).tolist() == [800] * 10
    assert "LeCun" in DIGITS.credit
    assert "Attribution-ShareAlike" in DIGITS.credit


@pytest.mark.parametrize(
    ("x", "layer"),
    [
        (create_rows("bernoulli"), "9 bernoulli"),
        (create_rows("continuous"), "9 bernoulli"),
        (GREY, "784 bernoulli"),
        (pd.DataFrame(GREY.reshape(50, -1).astype(int)), "784 bernoulli"),
        (create_rows("spin"), "9 spin"),
        (create_rows("gaussian"), "9 gaussian"),
        (np.array([[17, 190], [90, 150]]), "2 gaussian"),
        (np.array([["a", "b"], ["c", "a"]]), "6 categorical"),
        (create_table(), "5 categorical + 1 gaussian + 1 bernoulli"),
    ],
)
def test_automatic_unit_type_matches_data(x, layer):
    assert str(fit_model(x).visible) == layer


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        lambda x: x.astype(">f8"),
        lambda x: x.astype(np.int8),
    ],
)
def test_results_do_not_depend_on_container_type(convert):
    x = create_rows("bernoulli")
    assert_same_parameters(fit_model(convert(x), steps=5), fit_model(x, steps=5))


def test_image_results_keep_input_shape_and_scale():
    model = fit_model(GREY, steps=20)
    np.testing.assert_allclose(
        model.reconstruct(GREY), 255 * model.reconstruct(GREY / 255), rtol=1e-4
    )
    assert model.reconstruct(GREY[0]).shape == (28, 28)
    assert model.reconstruct(GREY.reshape(50, -1)).shape == (50, 784)
    assert model.transform(GREY[0]).shape == (4,)
    assert set(np.unique(model.sample(3, steps=2))) == {0, 255}
    np.testing.assert_allclose(
        model.inverse_transform(model.transform(GREY)), model.reconstruct(GREY), rtol=1e-4
    )


def test_table_keeps_its_columns_and_index_and_matches_by_name():
    x = create_table()
    model = fit_model(x, steps=2000)
    actual = model.reconstruct(x[x.columns[::-1]])
    assert (list(actual), list(actual.index)) == (list(x), list(x.index))
    assert (actual.species == x.species).all()
    assert abs(actual.mass - x.mass).median() < 60
    assert list(model.transform(x).index) == list(x.index)
    assert model.sample(50, given={"species": "tern"}).mass.median() < 350


def test_impute_fills_the_missing_values_of_a_table_and_nothing_else():
    x = create_table()
    incomplete = x.assign(
        species=x.species.mask(x.index < 50),
        mass=x.mass.mask(x.index > 2900),
        site=x.site.mask(x.index == 70),
    )
    filled = fit_model(x, steps=2000).impute(incomplete)
    pd.testing.assert_frame_equal(filled.mask(incomplete.isna()), incomplete)
    assert not filled.isna().any(axis=None)
    assert (filled.species == x.species).all()
    assert abs(filled.mass - x.mass).max() < 200


def test_types_and_categories_can_be_declared_by_column():
    model = fit_model(
        create_table(),
        steps=100,
        visible={"mass": "relu", "species": rw.Categorical(["gull", "tern", "auk"])},
    )
    assert str(model.visible) == "6 categorical + 1 relu + 1 bernoulli"
    assert np.isfinite(model.log_likelihood(create_table().assign(species="auk")).value)


@pytest.mark.parametrize(
    ("x", "visible", "message"),
    [
        (
            pd.DataFrame({"age": [17, 90]}),
            "bernoulli",
            'from 0 to 1, but column "age" runs from 17 to 90.*gaussian',
        ),
        (np.array([[1, 5], [2, 3]], np.uint8), "bernoulli", "column 0 runs from 1 to 2"),
        ([[0, 1], [1, 0]], "spin", "the values -1, 1"),
        ([[0.5, 1]], "counts", "whole numbers"),
        ([[-1.0, 1]], "relu", "from 0 up"),
        ([[0, np.inf], [2, 3]], "auto", "finite.*column 1"),
        ([[0, 1], [np.nan, 1]], "counts", "none missing"),
        (create_table(), "gaussian", 'column "species" holds other values'),
        (create_table(), {"mas": "relu"}, 'Did you mean "mass"'),
        (create_table(), {"mass": "counts"}, "whole layer"),
        (pd.DataFrame({"id": list(map(str, range(2000)))}), "auto", 'column "id" holds numbers'),
        (np.zeros((0, 4)), "auto", "empty"),
        (np.zeros(4), "auto", "reshape"),
    ],
)
def test_unsuitable_data_error_names_the_column(x, visible, message):
    with pytest.raises(ValueError, match=message):
        fit_model(x, visible=visible)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.drop(columns="mass"), 'needs column "mass"'),
        (lambda x: x.assign(extra=1), 'no column "extra"'),
        (lambda x: x.assign(species="auk"), 'no category "auk" for column "species"'),
        (lambda x: x.to_numpy()[:, :3], "rows of 4 values, but these have 3"),
    ],
)
def test_data_unlike_the_training_data_is_rejected(change, message):
    with pytest.raises(ValueError, match=message):
        fit_model(create_table()).transform(change(create_table()))


def test_torch_input_gives_torch_output():
    torch = pytest.importorskip("torch", reason="PyTorch is too large for the test environment")
    x = torch.rand(20, 4, dtype=torch.bfloat16, requires_grad=True)
    model = rw.RBM(2, seed=0).fit(x, steps=2, progress=False)
    expected = model.transform(x.detach().float().numpy())
    torch.testing.assert_close(model.transform(x), torch.tensor(expected))
