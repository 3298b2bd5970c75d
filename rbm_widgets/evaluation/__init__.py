"""Model evaluation: exact and estimated likelihoods, and measurements of a live run."""

from .diagnosis import FitReport
from .likelihood import Estimate, EstimationMethod, estimate_log_likelihood, estimate_log_partition
from .monitor import Monitor
from .observers import Observer, PerceptronObserver, StackObserver
from .pseudo import compute_pseudo_likelihood
from .rows import map_rows
