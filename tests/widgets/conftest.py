import time

import pytest

import rbm_widgets as rw
from tests.cases import create_rows

X = create_rows("bernoulli", n=200)


@pytest.fixture(autouse=True)
def _close_trainers():
    yield
    for trainer in rw.Trainer.open_trainers[:]:
        trainer.close()


def create_trainer(x=X, **settings):
    return rw.Trainer(rw.RBM(5, seed=0), x, **settings)


@pytest.fixture
def trainer():
    return create_trainer()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


def wait_for_steps(trainer, steps=20):
    target = trainer.steps_done + steps
    wait_until(lambda: trainer.steps_done >= target or trainer.status != "running")
    return trainer.status == "running"
