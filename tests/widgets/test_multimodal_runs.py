"""Runs with reviews and reservoirs repeat exactly through edits, undo, forks and files."""

import numpy as np
import pytest

import rbm_widgets as rw
from tests.cases import assert_same_parameters

CLUSTERS = rw.datasets.generate_clusters(600, 20, (0.7, 0.3))
X, Y = CLUSTERS.x, CLUSTERS.y


def create_trainer(**settings):
    return rw.Trainer(rw.RBM(20, seed=0), X, batch_size=30, **settings)


def test_automatic_sampler_changes_at_one_step_for_any_bursts_and_replays():
    trainer, other = create_trainer(), create_trainer()
    trainer.step(450)
    for step_count in 99, 1, 1, 130, 219:
        other.step(step_count)
    assert [x.label for x in trainer._run.session.run_state.events] == ["sampler ptt"]
    assert_same_parameters(trainer.model, other.model)
    other.step(30)
    assert_same_parameters(trainer.model, other.model_at(450))
    trainer.rewind(50)
    assert trainer.sampler == "pt"


@pytest.mark.parametrize("sampler", ["ptt", "exact"])
def test_run_survives_resizes_undo_forks_and_files(sampler, tmp_path):
    trainer = rw.Trainer(rw.RBM(20 if sampler != "exact" else 5, seed=0), X, sampler=sampler)
    trainer.step(30)
    before = trainer.model_at(30)
    trainer.model.add_hidden(3)
    trainer.model.remove_hidden([1])
    damaged_score = trainer.model.score(X)
    trainer.n_chains = 50
    trainer.step(150)
    trainer.save(tmp_path / "run")
    copies = trainer.fork(), rw.load(tmp_path / "run", X)
    for run in trainer, *copies:
        run.step(45)
    for run in copies:
        assert_same_parameters(run.model, trainer.model)
    trainer.step(400)
    assert trainer.model.score(X) > max(damaged_score, before.score(X) - 5)
    for _ in range(3):
        trainer.undo()
    assert_same_parameters(trainer.model, before)


@pytest.mark.parametrize("name", ["weights", "hidden_bias"])
def test_core_never_replaces_edited_parameters(name):
    trainer = create_trainer(sampler="ptt", learning_rate=1e-6)
    with trainer.model.edit() as model:
        model.parameters[name][..., 0] = 0.5
    trainer.step(1)
    assert trainer.model.parameters[name][..., 0] == pytest.approx(0.5, abs=0.05)


def test_report_draws_itself():
    report = rw.RBM(4, seed=0).fit(X, steps=50, progress=False).diagnose_fit(X, steps=10)
    bundle, _ = report._repr_mimebundle_()
    assert bundle["image/png"].startswith("iVBOR")
    assert bundle["text/plain"] == repr(report)


def test_shares_follow_new_data():
    trainer = create_trainer(sampler="ptt")
    trainer.step(10)
    trainer.data = X[np.r_[np.flatnonzero(Y)[:150], np.flatnonzero(1 - Y)[:50]]]
    trainer.step(390)
    shares = trainer.model.diagnose_fit(X, steps=10).shares["model"]
    assert shares.tolist() == pytest.approx([0.25, 0.75], abs=0.08)
