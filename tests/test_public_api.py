"""The names that a released manual shows. `public_api.json` has each with its parameters."""

import inspect
import json
import pkgutil
from pathlib import Path

import pytest

import rbm_widgets as rw
from rbm_widgets.models import Model

RELEASED = json.loads(Path(__file__).with_name("public_api.json").read_text())


def test_released_names_keep_their_parameters():
    changed = {}
    for name, parameters in RELEASED.items():
        value = pkgutil.resolve_name(f"rbm_widgets.{name}")
        if parameters is not None:
            expected, actual = parameters.split(), list(inspect.signature(value).parameters)
            if [x for x in actual if x in expected] != expected:
                changed[name] = actual
    assert changed == {}


@pytest.mark.parametrize("name", rw.__all__)
def test_exported_name_has_a_docstring_and_a_shallow_hierarchy(name):
    value = getattr(rw, name)
    assert value.__doc__
    if isinstance(value, type) and issubclass(value, Model):
        assert sum(issubclass(base, Model) for base in value.__mro__) <= 3


def test_forest_is_an_rbm():
    assert isinstance(rw.RBForest(1, 1), rw.RBM)
