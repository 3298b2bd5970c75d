"""The optimizers. Importing one adds it to the options of `optimizer`."""

from . import first_order, lbfgs
from .base import Optimizer
