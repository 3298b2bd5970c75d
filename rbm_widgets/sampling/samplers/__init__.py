"""The samplers of the negative phase. Importing one adds it to the options of `sampler`."""

from . import cd, exact, pcd, pt, ptt
from .base import Sampler
