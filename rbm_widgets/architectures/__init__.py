"""What distinguishes each kind of model: its layers, its initial state, and its stages."""

from .base import Architecture
from .coupled import CoupledArchitecture
from .deep import DbmArchitecture, DbnArchitecture, DeepArchitecture
from .energy import EnergyArchitecture, LabelledArchitecture
from .feed_forward import (
    AutoencoderArchitecture,
    ClassifierArchitecture,
    FeedForwardArchitecture,
    RegressorArchitecture,
)
from .recommender import RecommenderArchitecture
