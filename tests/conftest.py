import os

import pytest

from rbm_widgets.backend import get_backend
from rbm_widgets.training import model_store


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help='what device="auto" means in the tests')


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests that share a browser, a cluster or a stand-in stay on one worker, in their order."""
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        for shared in "browser", "cuda", "test_sweeps":
            if f"/{shared}" in item.nodeid:
                item.add_marker(pytest.mark.xdist_group(shared))


@pytest.fixture
def device(request):
    return request.config.getoption("device")


@pytest.fixture
def backend(device):
    return get_backend(device)


@pytest.fixture(autouse=True)
def _automatic_device(monkeypatch, device):
    monkeypatch.setattr(
        model_store, "get_backend", lambda name: get_backend(device if name == "auto" else name)
    )


def skip_unless(available, what):
    """Skip if a dependency is unavailable. In CI, fail instead."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
