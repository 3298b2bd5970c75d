"""Example datasets: bundled, generated, or downloaded once."""

from .bundled import Dataset, load_digits, load_iris
from .downloads import load_fashion_mnist, load_mnist
from .generated import bars_and_stripes, generate_clusters, ising

__all__ = [
    "Dataset",
    "bars_and_stripes",
    "generate_clusters",
    "ising",
    "load_digits",
    "load_fashion_mnist",
    "load_iris",
    "load_mnist",
]
