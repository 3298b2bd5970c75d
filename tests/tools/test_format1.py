"""Runs that the first release saved. Its own continuation of each is stored beside it.

The files are permanent. Never write them again.
"""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

import rbm_widgets as rw
from tests.cases import Ternary  # noqa: F401  (one run has these units)

RUN_DIRECTORY = Path(__file__).parents[1] / "files" / "runs"
RUN_NAMES = sorted(path.stem for path in RUN_DIRECTORY.glob("*.json"))


def is_cluster_array(name):
    return name.removeprefix("best/").startswith("clusters/")


def sort_arrays(node):
    """Only the parameters, whose names have no prefix, are in a significant order."""
    if isinstance(node.get("arrays"), list):
        node["arrays"] = [entry for entry in node["arrays"] if not is_cluster_array(entry[0])]
        node["arrays"].sort(key=lambda entry: entry[0] if "/" in entry[0] else "")
    return node


def read_header(path):
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    description = json.loads(metadata["rbm_widgets.description"], object_hook=sort_arrays)
    return metadata["rbm_widgets.format"], description


def read_released_description(path):
    """A resumed model gains its data's clusters, which format 1 does not have."""
    description = read_header(path)[1]
    extension = description.pop("extension", {"specs": {}, "defaults": 1})
    assert all(map(is_cluster_array, extension["specs"])), extension
    assert extension["defaults"] == 1
    return description


def assert_same_json(actual, expected, path="description"):
    assert type(actual) is type(expected), path
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), path
        for key, value in expected.items():
            assert_same_json(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_same_json(actual[index], value, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-4), path
    else:
        assert actual == expected, path


def assert_resumes_as_released(name, output_path):
    expected = json.loads((RUN_DIRECTORY / f"{name}.json").read_text())
    x = expected["x"]
    directory = RUN_DIRECTORY.parent if name == "format1-run" else RUN_DIRECTORY
    x = pd.DataFrame(**x) if isinstance(x, dict) else np.array(x)
    trainer = rw.load(directory / f"{name}.safetensors", x, device="numpy")
    trainer.step(20)
    trainer.save(output_path)
    code, settings = trainer.to_code(), json.loads(json.dumps(dataclasses.asdict(trainer.settings)))
    trainer.close()

    assert code == expected["code"]
    assert {key: settings[key] for key in expected["settings"]} == expected["settings"]
    expected_path = RUN_DIRECTORY / f"{name}.resumed.safetensors"
    assert_same_json(*map(read_released_description, (output_path, expected_path)))
    arrays, expected_arrays = load_file(output_path), load_file(expected_path)
    assert {name for name in arrays if not is_cluster_array(name)} == expected_arrays.keys()
    for key, values in expected_arrays.items():
        if "history/" not in key:  # the steps at which frames are measured follow the clock
            np.testing.assert_allclose(
                arrays[key], values, rtol=1e-4, atol=1e-5, equal_nan=False, err_msg=key, strict=True
            )


@pytest.mark.parametrize("name", RUN_NAMES)
def test_saved_run_resumes_as_released_and_saves_the_same_keys(name, tmp_path):
    assert_resumes_as_released(name, tmp_path / "resumed")
