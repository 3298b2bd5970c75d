import copy
import errno
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import rbm_widgets as rw
from rbm_widgets.serialization import container
from tests.cases import CASES, assert_same_parameters

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "files"


def compute_outputs(model, x):
    methods = (name for name in ("predict", "reconstruct", "transform") if hasattr(model, name))
    return getattr(model, next(methods) if model.task != "generate" else "reconstruct")(x)


@pytest.mark.parametrize("name", CASES)
def test_copy_has_same_outputs_samples_and_continuation(name, tmp_path):
    case = CASES[name]
    model = case.fit("numpy", steps=3)
    model.save(tmp_path / "model")
    copies = rw.load(tmp_path / "model", device="numpy"), pickle.loads(pickle.dumps(model))
    for other in (*copies, copy.deepcopy(model)):
        assert (type(other), repr(other)) == (type(model), repr(model))
        pd.testing.assert_frame_equal(other.history, model.history)
        np.testing.assert_array_equal(
            compute_outputs(other, case.x), compute_outputs(model, case.x)
        )
    if hasattr(model, "sample"):
        np.testing.assert_array_equal(copies[0].sample(2, steps=2), model.sample(2, steps=2))
    for each in (model, *copies):
        case.fit(model=each, steps=3)
        assert_same_parameters(each, model)


def test_names_and_categories_keep_their_types(tmp_path):
    table = pd.DataFrame(
        {
            ("a", 1): pd.cut([1, 5, 9, 2], [0, 3, np.inf]),
            7: pd.Categorical(pd.to_datetime(["2020-01-01", "2021-01-01"] * 2)),
            "$tuple": [True, False, True, True],
        }
    )
    (model := rw.RBM(2, seed=0).fit(table, steps=2, progress=False)).save(tmp_path / "model")
    pd.testing.assert_frame_equal(
        rw.load(tmp_path / "model").reconstruct(table), model.reconstruct(table)
    )


@pytest.mark.parametrize(
    "path", sorted(FIXTURE_DIRECTORY.glob("*.safetensors")), ids=lambda path: path.stem
)
def test_format_1_model_loads_and_trains(path):
    """These files are permanent. Never write them again."""
    expected = json.loads(path.with_suffix(".json").read_text())
    model, x = rw.load(path), np.array(expected["x"])
    np.testing.assert_allclose(compute_outputs(model, x), expected["answers"], rtol=1e-4, atol=1e-5)
    assert len(model.history) == expected["history"]
    before = model.parameters
    model.fit(x, expected["y"], steps=2, progress=False)
    changes = [abs(values - before[name]).max() for name, values in model.parameters.items()]
    assert 0 < max(changes) < 1


def test_every_model_class_has_a_format_1_fixture():
    kinds = {name for name in CASES if name in rw.__all__} | {"Recommender"}
    assert kinds <= {path.stem.removeprefix("format1-") for path in FIXTURE_DIRECTORY.iterdir()}


@pytest.fixture
def saved(tmp_path):
    CASES["RBM"].fit("numpy").save(path := tmp_path / "model.safetensors")
    return path


def test_damaged_foreign_or_newer_file_is_rejected(saved):
    content = saved.read_bytes()
    for wrong in b"", content[:-9], content[:-1] + b"\x55", pickle.dumps(1):
        saved.write_bytes(wrong)
        with pytest.raises(ValueError, match="is damaged"):
            rw.load(saved)
    for metadata, message in (
        (None, "not saved by"),
        ({container.VERSION: "99"}, "format 99.*Upgrade"),
    ):
        save_file({"w": np.ones(1)}, saved, metadata)
        with pytest.raises(ValueError, match=message):
            rw.load(saved)


def test_unit_type_that_is_not_defined_is_named(saved):
    description, arrays = container.read_container(saved)
    description["model"]["state"]["layers"][1]["blocks"][0] |= {"unit": "Quark", "custom": True}
    container.write_container(saved, 1, description, arrays)
    with pytest.raises(ValueError, match=r"'Quark'\. Define or import"):
        rw.load(saved)


JUNK = st.sampled_from([None, -1, 10**30, 0.5, "x", [], [[]], {}, {"$array": 1}, {"$x": 1}, True])


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.data(), st.sampled_from(["RBM", "DBN", "Regressor"]))
def test_corrupted_metadata_gives_a_model_or_a_clear_error(tmp_path_factory, data, kind):
    with safe_open(source := FIXTURE_DIRECTORY / f"format1-{kind}.safetensors", "numpy") as file:
        metadata = file.metadata()
    node = description = json.loads(metadata[container.DESCRIPTION])
    while True:
        key = data.draw(st.sampled_from(list(node if isinstance(node, dict) else range(len(node)))))
        if not (node[key] and isinstance(node[key], list | dict) and data.draw(st.integers(0, 5))):
            break
        node = node[key]
    node[key] = data.draw(JUNK)
    text, arrays = json.dumps(description), load_file(source)
    metadata |= {
        container.DESCRIPTION: text,
        container.CHECKSUM: container.compute_checksum(text, arrays),
    }
    save_file(arrays, path := tmp_path_factory.getbasetemp() / "mangled", metadata)
    try:
        outcome = bool(rw.load(path).parameters)
    except ValueError as error:
        outcome = "is damaged" in str(error) or "Define or import" in str(error)
    assert outcome


def test_full_disk_leaves_existing_file_intact(saved, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space left.*No file was changed"):
        CASES["DBN"].fit("numpy").save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def test_killed_save_leaves_existing_file_intact(saved):
    before = saved.read_bytes()
    script = (
        "import os, signal, sys, rbm_widgets as rw;"
        "os.fsync = lambda file: (os.ftruncate(file, 99), os.kill(os.getpid(), signal.SIGTERM));"
        "model = rw.load(sys.argv[1]); model.add_hidden(9); model.save(sys.argv[1])"
    )
    assert abs(subprocess.run([sys.executable, "-c", script, saved]).returncode) == signal.SIGTERM
    assert saved.read_bytes() == before


def test_nan_column_label_matches_after_loading(tmp_path):
    table = pd.get_dummies(pd.Series(["red", None, "blue"] * 5), dummy_na=True)
    (model := rw.RBM(2, seed=0).fit(table, steps=2, progress=False)).save(tmp_path / "model")
    actual = rw.load(tmp_path / "model").transform(table.iloc[:, ::-1])
    np.testing.assert_array_equal(actual, model.transform(table))
