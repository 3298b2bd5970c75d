import pytest

from tests.browser.lab import find_chromium, launch_lab
from tests.conftest import skip_unless


@pytest.fixture(scope="package")
def _running_lab(tmp_path_factory):
    skip_unless(find_chromium(), "chromium on PATH")
    with launch_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(_running_lab):
    yield _running_lab
    errors = _running_lab.errors[:]
    _running_lab.close()
    assert errors == []
