"""Datasets that are downloaded once, verified, and kept in the user's cache."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from ..data.idx import read_idx
from ..settings import Choice
from .bundled import Dataset

#: The environment variable that overrides the download directory.
DIRECTORY_VARIABLE = "RBM_WIDGETS_DATA"
FILES = {
    "train": ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"),
    "test": ("t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"),
}


class Source(NamedTuple):
    name: str
    url: str
    #: The published checksums, in the order of `FILES`.
    md5s: dict[str, tuple[str, str]]
    credit: str


MNIST = Source(
    "mnist",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    {
        "train": ("f68b3c2dcbeaaa9fbdd348bbdeb94873", "d53e105ee54ea40749a09fcbcd1e9432"),
        "test": ("9fb629c4189551a2d022fa330f9573f3", "ec29112dd5afa0611ce80d1b7f02629c"),
    },
    "MNIST, by Y. LeCun, C. Cortes and C. Burges, from NIST data. CC BY-SA 3.0.",
)
FASHION_MNIST = Source(
    "fashion-mnist",
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    {
        "train": ("8d4fb7e6c68d591d4c3dfef9ec88bf0d", "25c81989df183df01b3e8a0aad5dffbe"),
        "test": ("bef4ecab320f06d8554ea6380940ec79", "bb300cfdad3c16e7a12a480ee83cd310"),
    },
    "Fashion-MNIST, by H. Xiao, K. Rasul and R. Vollgraf of Zalando Research. MIT licence.",
)


def load_mnist(split: str = "train", *, url: str = MNIST.url) -> Dataset:
    """Load MNIST (LeCun et al. 1998). The first call downloads 11 MB.

    Parameters
    ----------
    split : {"train", "test"}, default="train"
        The 60,000 training digits, or the 10,000 test digits.
    url : str, optional
        Any mirror of the original files.

    Returns
    -------
    Dataset
        In the format of `load_digits`.
    """
    return _load_dataset(MNIST, split, url)


def load_fashion_mnist(split: str = "train", *, url: str = FASHION_MNIST.url) -> Dataset:
    """Load Fashion-MNIST (Xiao et al. 2017): images of ten kinds of clothing.

    The parameters and the result are those of `load_mnist`. The first call downloads 30 MB.
    """
    return _load_dataset(FASHION_MNIST, split, url)


def _load_dataset(source: Source, split: str, url: str) -> Dataset:
    import pooch

    split, arrays = Choice(tuple(FILES)).validate_value("split", split), []
    directory = (
        Path(os.environ.get(DIRECTORY_VARIABLE) or pooch.os_cache("rbm_widgets")) / source.name
    )
    for name, md5 in zip(FILES[split], source.md5s[split], strict=True):
        address = f"{url.rstrip('/')}/{name}"
        try:
            path = pooch.retrieve(address, f"md5:{md5}", name, directory)
        except (OSError, ValueError) as error:
            reason = "its checksum is wrong" if type(error) is ValueError else repr(error)
            raise OSError(
                f"Cannot download {address}: {reason}. Give another `url`, or put the file in "
                f'"{directory}". load_digits() needs no network.'
            ) from error
        arrays.append(read_idx(Path(path)))
    return Dataset(arrays[0], arrays[1], source.credit)
