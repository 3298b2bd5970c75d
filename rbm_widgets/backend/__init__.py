"""Array execution and compilation, independent of Boltzmann machines.

A step is a function that writes into named arrays with NumPy operations. A back end records it once
and replays it many times.
"""

from .blas_threads import limit_blas_threads
from .bursts import BurstSizer, Work, run_to_completion
from .devices import REFERENCE, check_device, get_backend, select_backend_for_job
from .eager import Array, Arrays, Backend, Function, Replay, RowFunction, Step
from .functions import erfcx, logsumexp, normal_cdf, normal_quantile, sigmoid, softplus
from .noise import HostNoise, Noise, create_key
