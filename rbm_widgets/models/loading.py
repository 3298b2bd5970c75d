"""Create the model of a file."""

from __future__ import annotations

from ..backend import check_device
from ..serialization import FilePath, RunRecord, read_file
from ..serialization.container import wrap_format_errors
from .base import Model
from .boltzmann import BoltzmannMachine
from .class_rbm import ClassRBM
from .dbm import DBM
from .dbn import DBN
from .forest import RBForest
from .rbm import RBM
from .recommender import Recommender
from .supervised import Autoencoder, Classifier, Regressor

MODEL_TYPES: dict[str, type[Model]] = {
    model_type.__name__: model_type
    for model_type in (
        *(RBM, RBForest, BoltzmannMachine, ClassRBM, DBN, DBM),
        *(Classifier, Regressor, Autoencoder, Recommender),
    )
}


def load_model(path: FilePath, device: str = "auto") -> tuple[Model, RunRecord | None]:
    """The model, and the record of its run if the file has one."""
    check_device(device)
    record, run = read_file(path)
    with wrap_format_errors(path):
        model = MODEL_TYPES[record.model_name].from_record(record)
    model.device = device
    return model, run
