"""What training maximizes, and how its gradient is computed or estimated."""

from .backprop import BackpropObjective
from .base import ExactObjective, Objective
from .contrastive import ContrastiveObjective
from .deep import DoubledObjective, JointObjective, UpDownObjective
from .discriminative import DiscriminativeObjective, HybridObjective
from .ratings import RatingsObjective
