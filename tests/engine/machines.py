"""Tiny models, each beside its oracle."""

import rbm_widgets as rw
from tests import oracles
from tests.cases import Ternary
from tests.oracles import BIT, HALF_NORMAL, NORMAL, ONE_OF_THREE, SPIN, TERNARY, UNIT_INTERVAL

#: Visible type and space, hidden type and space, and the scale of the weights.
DISCRETE = {
    "binary": ("bernoulli", BIT**4, "bernoulli", BIT**3, 1.5),
    "spins": ("spin", SPIN**3, "spin", SPIN**3, 0.6),
    "categorical": (rw.Categorical(3), ONE_OF_THREE**2, rw.Categorical(3), ONE_OF_THREE, 1.5),
    "forest": ("bernoulli", BIT**4, rw.Tree(1), oracles.create_tree_space(1) ** 2, 1.5),
    "custom units": (Ternary(), TERNARY**2, Ternary(), TERNARY**2, 1),
    "gaussian hidden": ("bernoulli", BIT**4, "gaussian", NORMAL**2, 0.6),
    "relu hidden": ("spin", SPIN**3, "relu", HALF_NORMAL**2, 0.5),
    "mixed hidden": (
        "bernoulli",
        BIT**3,
        [("continuous", 1), ("spin", 2)],
        UNIT_INTERVAL * SPIN**2,
        1,
    ),
}
REAL = {
    "gaussian visible": ("gaussian", NORMAL**2, "bernoulli", BIT**3, 0.8),
    "relu visible": ("relu", HALF_NORMAL**2, "spin", SPIN**2, 0.6),
    "continuous": ("continuous", UNIT_INTERVAL**2, "continuous", UNIT_INTERVAL, 3),
    "both unbounded": ("gaussian", NORMAL**2, "relu", HALF_NORMAL, 0.5),
}
COUNTS = {"counts": ("counts", oracles.create_document_space(3, 4), "bernoulli", BIT**3, 0.5)}


def create_model_and_oracle(name, seed=0):
    visible, visible_space, hidden, hidden_space, scale = (DISCRETE | REAL | COUNTS)[name]
    machine = oracles.create_random_machine(
        visible_space, hidden_space, scale, seed, length=4 if name in COUNTS else 1
    )
    return rw.RBM.from_arrays(*machine.arrays, visible, hidden, seed=0), machine


def decode_states(model, states):
    return model.encoding.decode_rows(states)


def encode_data(model, data):
    return model.encoding.encode_rows(data)[0]
