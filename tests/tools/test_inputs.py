"""Input containers and files. Each must give the same result as the plain array."""

import gzip
import struct
from contextlib import ExitStack

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import sparse

import rbm_widgets as rw
from rbm_widgets.data import arrays, batches, lazy
from tests.cases import assert_same_parameters, create_rows

BITS, REALS = create_rows("bernoulli", 200), create_rows("gaussian", 200)
BIRDS = pd.DataFrame(
    {
        "kind": ["gull", "tern", np.nan, "gull, grey"] * 10,
        "mass": [912.5, 210.25, 205.0, np.nan] * 10,
        "eggs": [3, 2, 2, 1] * 10,
    }
)


def fit_model(x, visible="auto", **options):
    return rw.RBM(3, visible, seed=0, device="numpy").fit(x, steps=30, progress=False, **options)


@pytest.fixture
def _small_chunks(monkeypatch):
    for module, name in (
        (arrays, "MAX_DENSE_VALUES"),
        (lazy, "MAX_DENSE_VALUES"),
        (lazy, "CHUNK_VALUES"),
    ):
        monkeypatch.setattr(module, name, 300)
    monkeypatch.setattr(arrays, "MIN_READ_BYTES", 100)
    monkeypatch.setattr(batches, "LAZY_VALUES", 4000)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        np.ma.masked_array,
        pd.DataFrame,
        pl.DataFrame,
        sparse.csr_matrix,
        sparse.coo_array,
        sparse.dok_array,
        dask.array.from_array,
        *(lambda x, kind=kind: x.astype(kind) for kind in ("i1", ">f8", "f2", "u8", object)),
    ],
)
def test_any_container_trains_as_the_plain_array_does(convert):
    assert_same_parameters(fit_model(convert(BITS)), fit_model(BITS))


def test_input_is_never_modified():
    x = np.where(BITS, REALS, np.nan)
    x.flags.writeable = False
    assert not np.isnan(fit_model(x).impute(x, steps=4)).any()


@pytest.mark.usefixtures("_small_chunks")
@pytest.mark.parametrize(
    ("x", "visible"),
    [(BITS, "auto"), (REALS * BITS, "auto"), (create_rows("counts", 200), "counts")],
)
def test_large_sparse_matrix_gives_the_dense_result(x, visible):
    options = {"sample_weight": np.arange(200), "patience": 3}
    model, dense = (fit_model(each, visible, **options) for each in (sparse.csr_array(x), x))
    assert_same_parameters(model, dense, tolerance=1e-4)
    np.testing.assert_allclose(model.transform(sparse.csc_array(x)), dense.transform(x), atol=1e-3)


@pytest.mark.usefixtures("_small_chunks")
@pytest.mark.parametrize("store", ["memmap", "hdf5", "dask"])
def test_stored_array_is_read_in_parts_and_each_row_once_an_epoch(store, tmp_path, monkeypatch):
    x, sizes = np.sort(np.tile(REALS, (20, 1)), axis=0), []
    x[:, 0] = np.arange(len(x))
    np.save(tmp_path / "x.npy", x)
    with ExitStack() as stack:
        stored = tmp_path / "x.npy"
        if store == "dask":
            stored = dask.array.from_array(x, chunks=(1000, 5))
        elif store == "hdf5":
            file = stack.enter_context(pytest.importorskip("h5py").File(tmp_path / "x.h5", "w"))
            stored = file.create_dataset("x", data=x, chunks=(7, 9))
        to_host = arrays.to_host
        monkeypatch.setattr(arrays, "to_host", lambda x: sizes.append(len(x)) or to_host(x))
        model = rw.RBM(3, seed=0)
        run = model.new_run(stored, None, None, None, rw.Settings(steps=9), live=False)
        run.train_steps()
        order = run.session.run_state.data.shuffle_epochs(1, np.random.default_rng(0))
    assert (run.status, sorted(order)) == ("finished", list(range(4000)))
    assert max(sizes) <= 2000
    assert order[:100].std() > 800
    np.testing.assert_allclose(model.encoding.transforms[0].scale, x.std(axis=0))


@pytest.mark.usefixtures("_small_chunks")
def test_classifier_learns_from_lazy_rows_with_their_own_labels():
    model = rw.Classifier([8], seed=0).fit(
        sparse.csr_array(BITS), BITS[:, 3], steps=300, progress=False
    )
    assert model.score(BITS, BITS[:, 3]) == 1


def test_columns_match_by_name_and_impute_returns_the_users_table():
    model, shuffled = fit_model(BIRDS), BIRDS[["eggs", "mass", "kind"]].set_axis(range(40, 80))
    np.testing.assert_array_equal(model.transform(shuffled), model.transform(BIRDS))
    np.testing.assert_allclose(
        model.transform(shuffled.iloc[1]), model.transform(BIRDS).iloc[1], 1e-5
    )
    filled = model.impute(shuffled, steps=8)
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.where(shuffled.notna()), shuffled)


def test_polars_input_gives_polars_output_with_same_dtypes():
    table = pl.DataFrame(
        {"n": [1, None, 3, 9], "kind": ["a", "b", None, "a"], "on": [True, None, False, True]},
        schema_overrides={"kind": pl.Enum(["a", "b", "c"])},
    )
    model = fit_model(table.lazy())
    filled = model.impute(table, steps=8)
    assert (filled.schema, sum(filled.null_count().row(0))) == (table.schema, 0)
    assert filled.row(0) == table.row(0)
    assert model.sample(2, steps=2).columns == ["n", "kind", "on"]


def test_zero_missing_and_masked_values_are_distinguished():
    incomplete = np.where(BITS, 0, np.nan) + np.eye(200, 9)
    assert_same_parameters(fit_model(np.ma.masked_invalid(incomplete)), fit_model(incomplete))
    assert (fit_model(incomplete).weights != fit_model(np.nan_to_num(incomplete)).weights).any()


def test_list_of_text_and_numbers_is_a_table():
    assert (
        str(fit_model([["a", 1.5], ["b", np.nan], ["a", 7]]).visible)
        == "2 categorical + 1 gaussian"
    )


def test_table_of_pixels_stays_one_image_beside_its_label():
    digits = rw.datasets.load_digits()
    table = pd.DataFrame(digits.x[:50].reshape(50, -1).astype(int))
    assert str(fit_model(table).visible) == "784 bernoulli"
    table.insert(0, "label", digits.y[:50])
    assert str(fit_model(table).visible) == "10 categorical + 784 bernoulli"


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.arange(40), "looks like an ID"),
        ([f"bird {n:x}" for n in range(40)], "looks like an ID"),
        (pd.date_range("2020", periods=40), "dates"),
        ([f"{n},5" for n in range(40)], 'as text, such as "0,5"'),
        (["Male", "female", "MALE.", "female"] * 10, 'two ways, "Male" and "MALE."'),
        (np.nan, "has no values"),
        ([[1, 2]] * 40, "hold lists"),
        ([np.inf, 2] * 20, "Use NaN"),
    ],
)
def test_column_that_cannot_be_learned_is_named(column, message):
    with pytest.raises(ValueError, match=f'column "odd".*{message}'):
        fit_model(BIRDS.assign(odd=column))


def test_model_too_large_for_memory_is_rejected_before_it_is_made(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("", (), {"available": 1e9}))
    with pytest.raises(MemoryError, match=r"1\.0 GB is free"):
        rw.RBM(100_000).fit(np.eye(1000))


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda table: table.to_csv(index=False),
        lambda table: table.to_csv(),
        lambda table: table.to_csv(index=False) + "\nSource: a survey\n",
        lambda table: table.to_csv(index=False, sep=";", decimal=","),
        lambda table: table.to_csv(index=False, sep="\t", na_rep="NA", lineterminator="\r\n"),
        lambda table: "\ufeffBirds of 2020\n\n" + table.to_csv(index=False) + ",,\n\n",
        lambda table: "Birds,,\n,,\n" + table.to_csv(index=False, na_rep="?"),
        lambda table: table.to_csv(index=False).replace("\n", ",\n"),
    ],
)
def test_csv_reads_the_same_however_it_was_saved(rewrite, tmp_path):
    (path := tmp_path / "BIRDS.CSV").write_bytes(rewrite(BIRDS).encode())
    pd.testing.assert_frame_equal(
        rw.open_data(path), BIRDS, check_dtype=False, check_index_type=False
    )


def encode_idx(x):
    return struct.pack(f">HBB{x.ndim}I", 0, 8, x.ndim, *x.shape) + x.tobytes()


def test_each_kind_of_file_gives_its_array(tmp_path):
    x = rw.datasets.load_digits().x[:12]
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", y=x[:, 0, 0], X=x)
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csr_array(x.reshape(12, -1)))
    np.savetxt(tmp_path / "x.csv", x.reshape(12, -1), "%d", ",")
    np.savetxt(tmp_path / "x.txt", x.reshape(12, -1))
    pd.DataFrame(x.reshape(12, -1)).rename(columns=str).to_parquet(tmp_path / "x.parquet")
    (tmp_path / "x-idx3-ubyte.gz").write_bytes(gzip.compress(encode_idx(x)))
    (tmp_path / "x.idx").write_bytes(encode_idx(x))
    (tmp_path / "pictures").mkdir()
    for n, pixels in enumerate(x):
        Image.fromarray(pixels).convert("LP"[n % 2]).save(tmp_path / f"pictures/{n:02}.PNG")
    (tmp_path / "pictures/.DS_Store.png").write_text("")
    for path in tmp_path.iterdir():
        assert_same_parameters(fit_model(path), fit_model(x))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.csv", b"", "x.csv.*no values"),
        ("x.csv", "größe\n1\n".encode("cp1252"), "not UTF-8"),
        ("x.csv", b"a,b\n" + b"1,2\n" * 9 + b"1,2,3\n", "line 11"),
        ("x.npy", b"text", "x.npy.*cannot be read"),
        ("x.npz", b"text", "x.npz.*cannot be read"),
        ("x.xlsx", b"", "not a CSV"),
    ],
)
def test_invalid_file_is_rejected_with_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        fit_model(tmp_path / name)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.integers(0, 40), st.binary(max_size=6), st.integers(0, 6), st.booleans())
def test_corrupted_idx_file_gives_an_array_or_a_clear_error(tmp_path_factory, at, new, cut, zipped):
    content = encode_idx(np.arange(24, dtype=np.uint8).reshape(2, 3, 4))
    content = gzip.compress(content) if zipped else content
    (path := tmp_path_factory.getbasetemp() / "x.idx").write_bytes(
        content[:at] + new + content[at + cut :]
    )
    try:
        outcome = rw.open_data(path).size
    except ValueError as error:
        outcome = "cannot be read: it" in str(error)
    assert outcome


def test_one_large_column_does_not_make_a_wide_table_of_bits_an_image():
    table = pd.DataFrame(np.tile(BITS, 8).astype(int)).assign(height=150 + np.arange(200) % 40)
    assert str(fit_model(table).visible) == "72 bernoulli + 1 gaussian"


def test_csv_keeps_its_columns_its_numbers_and_its_codes(tmp_path):
    (path := tmp_path / "x.csv").write_text('a,tags,code\n1.5,x,007,\n2.5,"1,2",7,\n0.5,y,010,\n')
    table = rw.open_data(path)
    assert (table.a.tolist(), table.code.tolist()) == ([1.5, 2.5, 0.5], ["007", "7", "010"])


def test_missing_values_in_integer_and_object_columns_get_values_that_they_can_hold():
    table = pd.DataFrame({"spin": pd.array([1, -1, None] * 9), "size": [1.5, pd.NA, 2.5] * 9})
    model = fit_model(table)
    assert str(model.visible) == "1 spin + 1 gaussian"
    assert set(model.impute(table, steps=8).spin) == {-1, 1}
    counts = pl.DataFrame({"n": pl.Series([None, 0, 0, 9] * 9, dtype=pl.UInt8)})
    assert fit_model(counts).impute(counts, draws=3, steps=8)[0].schema == counts.schema


def test_none_is_a_missing_category():
    with_none = BIRDS.assign(kind=BIRDS.kind.astype(object).where(BIRDS.kind.notna(), None))
    assert with_none.kind[2] is None
    assert_same_parameters(fit_model(with_none), fit_model(BIRDS))
