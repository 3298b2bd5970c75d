"""What users construct: an architecture, a store for its state, and the public methods."""

from .base import Model
from .boltzmann import BoltzmannMachine
from .class_rbm import ClassRBM
from .dbm import DBM
from .dbn import DBN
from .forest import RBForest
from .rbm import RBM
from .recommender import Recommender
from .supervised import Autoencoder, Classifier, Regressor
