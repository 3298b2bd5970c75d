"""Energies, conditional distributions, exact sums, and feed-forward networks."""

from .conditioning import Conditioning, get_conditioning
from .connections import Connection, create_connections, get_weight_matrix
from .evidence import Evidence
from .names import get_bias_name, get_guess_name, get_upward_name, get_weights_name
from .network import Draw, Network, States, count_weights, get_parameter_specs, get_sampled_indices
from .path import AnnealingPath, Mixture, MixturePath, get_annealing_positions
from .perceptron import Perceptron, Wiring
from .phase import Gradient, Phase
from .stack import Stack, Topology
from .table import StateTable, normalize_log_weights
from .table_phase import TablePhase
