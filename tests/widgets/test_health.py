"""Each finding on a run that is built to have its fault, and none on healthy runs."""

import numpy as np
import pytest

import rbm_widgets as rw
from tests.cases import create_ratings_log

DIGITS, IRIS = rw.datasets.load_digits(), rw.datasets.load_iris()
SMALL = DIGITS.x[:, 2:26:2, 2:26:2] > 127


def train_model(model, x, steps, **options):
    trainer = rw.Trainer(model, x, **options)
    trainer.step(steps)
    return trainer


def get_finding_kinds(trainer):
    return [finding.kind for finding in trainer.health]


@pytest.mark.parametrize(
    ("model", "x", "y"),
    [
        (rw.RBM(64, seed=0), DIGITS.x, None),
        (rw.RBM(16, seed=0), SMALL, None),
        (rw.RBM(8, seed=0), IRIS.x, None),
        (rw.RBM(12, seed=0), rw.datasets.bars_and_stripes(3).x, None),
        (rw.RBForest(2, 3, seed=0), SMALL, None),
        (rw.DBM([24, 12], seed=0), SMALL[:4000], None),
        (rw.BoltzmannMachine(0, seed=0), rw.datasets.ising(1000, 4).x, None),
        (rw.Classifier([32], seed=0), SMALL, DIGITS.y),
        (rw.Recommender(4, seed=0), create_ratings_log(), None),
    ],
)
def test_healthy_default_run_raises_nothing(model, x, y):
    trainer = rw.Trainer(model, x, y)
    for _ in range(7 if isinstance(model, rw.DBM) else 3):
        trainer.step(700)
        assert trainer.health == []


@pytest.mark.parametrize(("bias", "kind"), [(-30, "dead units"), (30, "saturated units")])
def test_stuck_units_are_detected_and_reset(bias, kind):
    trainer = rw.Trainer(rw.RBM(8, seed=0), SMALL, sampler="pcd")
    trainer.model.hidden_bias = [bias] * 3 + [0] * 5
    trainer.step(400)
    assert [(x.kind, x.units) for x in trainer.health] == [(kind, (1, [0, 1, 2]))]
    trainer.mend()
    trainer.step(400)
    assert trainer.health == []


@pytest.mark.parametrize(("rate", "kind"), [(1.0, "steps too large"), (1e-7, "steps too small")])
def test_wrong_rate_is_detected_and_corrected(rate, kind):
    trainer = train_model(rw.RBM(32, seed=0), SMALL, 400, learning_rate=rate, sampler="pcd")
    trainer.mend(trainer.health[get_finding_kinds(trainer).index(kind)])
    assert trainer.learning_rate == 0.014


@pytest.mark.parametrize("y", [None, np.random.default_rng(0).integers(2, size=2000)])
def test_overfitting_is_detected_and_one_undo_reverts_remedy(y):
    if y is None:
        trainer = train_model(rw.RBM(40, seed=0), SMALL[:60], 2500, validation=SMALL[-500:], l2=0)
    else:
        y = np.where(np.arange(2000) % 3, DIGITS.y[:2000] > 4, y)
        options = {"validation": (SMALL[-999:], DIGITS.y[-999:] > 4), "dropout": 0, "l2": 0}
        trainer = train_model(rw.Classifier([128], seed=0), SMALL[:2000], 2500, y=y, **options)
    trainer.mend(trainer.health[get_finding_kinds(trainer).index("overfitting")])
    assert (trainer.steps_done < 1500, trainer.l2) == (True, 0.001)
    trainer.undo()
    assert (trainer.steps_done, trainer.l2) == (2500, 0)


def test_likelihood_that_falls_under_contrastive_divergence_is_detected():
    x = rw.datasets.bars_and_stripes(4).x
    trainer = train_model(rw.RBM(16, seed=0), x, 6000, sampler="cd", l2=0, learning_rate=0.1)
    trainer.mend(trainer.health[get_finding_kinds(trainer).index("falling likelihood")])
    assert trainer.sampler == "pt"


def test_chains_that_do_not_mix_are_detected():
    x = np.repeat(np.eye(2, dtype=bool), 30, axis=1)[[0, 1] * 50]
    trainer = train_model(rw.RBM(4, seed=0), x, 500, sampler="pcd", learning_rate=0.002)
    assert "chains do not mix" in get_finding_kinds(trainer)


def test_wrong_shares_are_detected_and_corrected():
    x = rw.datasets.generate_clusters(2000, 12).x
    trainer = train_model(rw.RBM(24, seed=0), x, 1500, sampler="pcd")
    assert trainer.panel("fit").report.share_distance > 0.2
    trainer.mend(trainer.health[get_finding_kinds(trainer).index("shares disagree")])
    trainer.step(500)
    assert trainer.panel("fit").report.share_distance < 0.12
