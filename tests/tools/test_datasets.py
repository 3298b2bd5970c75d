import functools
import gzip
import hashlib
import http.server
import itertools
import threading

import numpy as np
import pytest

import rbm_widgets as rw
from rbm_widgets.datasets import downloads
from tests.tools.test_inputs import encode_idx


def test_iris_and_bars_and_stripes_have_expected_contents():
    iris, bars = rw.datasets.load_iris(), rw.datasets.bars_and_stripes(3)
    assert (iris.x.shape, len(set(iris.y))) == ((150, 4), 3)
    assert (len(bars.x), len(np.unique(bars.x, axis=0))) == (16, 14)


@pytest.mark.parametrize("temperature", [1.5, 4])
def test_ising_samples_have_the_exact_mean_energy(temperature):
    def compute_energy(x):
        return -sum((x * np.roll(x, 1, axis)).sum(axis=(1, 2)) for axis in (1, 2))

    exact = compute_energy(np.reshape(list(itertools.product([-1, 1], repeat=9)), (-1, 3, 3)))
    actual = compute_energy(rw.datasets.ising(5000, 3, temperature).x)
    expected = np.average(exact, weights=np.exp(-exact / temperature))
    assert abs(actual.mean() - expected) < 4 * actual.std() / np.sqrt(5000)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A server on loopback with tiny test files, whose checksums stand in for the real ones."""
    (served := tmp_path / "served").mkdir()
    arrays, sums = (np.ones((3, 28, 28), np.uint8), np.arange(3, dtype=np.uint8)), []
    for name, values in zip(downloads.FILES["test"], arrays, strict=True):
        (served / name).write_bytes(content := gzip.compress(encode_idx(values)))
        sums.append(hashlib.md5(content).hexdigest())
    for source in downloads.MNIST, downloads.FASHION_MNIST:
        monkeypatch.setitem(source.md5s, "test", sums)
    monkeypatch.setenv(downloads.DIRECTORY_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", served
        server.shutdown()


@pytest.mark.parametrize("load", [rw.datasets.load_mnist, rw.datasets.load_fashion_mnist])
def test_download_is_cached_and_corrupt_copy_is_fetched_again(load, mirror, tmp_path):
    url, served = mirror
    assert load("test", url=url).x.shape == (3, 28, 28)
    next((tmp_path / "cache").rglob("*labels*")).write_text("damaged")
    next(served.glob("*images*")).unlink()
    assert load("test", url=url).y.tolist() == [0, 1, 2]


def test_wrong_or_missing_download_is_rejected_and_not_kept(mirror, tmp_path):
    url, served = mirror
    next(served.glob("*images*")).write_text("something else")
    with pytest.raises(OSError, match="checksum is wrong"):
        rw.datasets.load_mnist("test", url=url)
    with pytest.raises(OSError, match="404"):
        rw.datasets.load_mnist("train", url=url)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
