import io
import time

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import rbm_widgets as rw
from rbm_widgets.training.history import History
from rbm_widgets.widgets import curves, pictures, publisher
from tests.cases import CASES, create_rows
from tests.widgets.conftest import X, create_trainer, wait_for_steps, wait_until


def get_gallery_frame(trainer):
    return trainer._dashboard.gallery.frame


def test_controls_and_cells_synchronize_both_ways(trainer):
    controls = trainer._dashboard.controls.by_name
    trainer.change(learning_rate=3e-7, k=40, l2=0.5, frozen=["weights", "hidden_bias"])
    assert [controls[name].value for name in ("learning_rate", "k", "l2", "frozen")] == [
        3e-7,
        40,
        "0.5",
        "weights, hidden_bias",
    ]
    for name, value in {
        "learning_rate": 0.01234,
        "sampler": "cd",
        "steps": "1e3",
        "frozen": "",
    }.items():
        controls[name].value = value
    assert (trainer.learning_rate, trainer.sampler, trainer.steps, trainer.frozen) == (
        0.012,
        "cd",
        1000,
        (),
    )
    assert len(trainer.events) == 8


def test_rejected_control_reverts_and_header_shows_error(trainer):
    control = trainer._dashboard.controls.by_name["momentum"]
    control.value = "high"
    assert (control.value, trainer.momentum) == ("0.9", 0.9)
    assert "momentum must be" in trainer._dashboard.header.summary["message"]


def test_error_in_a_view_is_shown_and_training_continues(trainer, monkeypatch):
    monkeypatch.setattr(curves.Chart, "show_curves", lambda *_, **__: 1 / 0)
    trainer.start()
    wait_until(lambda: "ZeroDivisionError" in trainer._dashboard.header.summary["message"])
    assert wait_for_steps(trainer, 500)


def test_frames_stop_when_none_is_painted_and_resume_when_one_is(trainer):
    gallery = trainer.start()._dashboard.gallery
    wait_until(lambda: get_gallery_frame(trainer)["serial"] >= publisher.MAX_UNACKNOWLEDGED)
    time.sleep(0.3)
    assert get_gallery_frame(trainer)["serial"] == publisher.MAX_UNACKNOWLEDGED
    gallery._handle_custom_msg({"painted": publisher.MAX_UNACKNOWLEDGED}, [])
    wait_until(lambda: get_gallery_frame(trainer)["serial"] > publisher.MAX_UNACKNOWLEDGED + 2)


def test_backlogged_dashboard_resumes_during_a_blocking_cell(trainer):
    trainer.start()
    wait_until(lambda: trainer._publisher._unacknowledged_count >= publisher.MAX_UNACKNOWLEDGED)
    serial = get_gallery_frame(trainer)["serial"]
    with publisher.mark_kernel_busy():
        wait_until(lambda: get_gallery_frame(trainer)["serial"] > serial + 2)
    assert trainer.status == "running"


def test_paused_dashboard_follows_an_edit(trainer):
    trainer.step(5)
    trainer.model.add_hidden(4)
    wait_until(lambda: get_gallery_frame(trainer)["pictures"]["activations"]["note"] == "9 units")
    assert trainer.steps_done == 5


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.settings])
def test_every_kind_of_model_is_drawn(name):
    case = CASES[name]
    trainer = rw.Trainer(case.create_model(), case.x, case.y)
    while trainer._run.session.has_next_stage:
        trainer.step(3)
        assert trainer._dashboard.header.summary["message"] == ""
        trainer.next_stage()
    trainer.step(25)
    assert trainer._dashboard.header.summary["message"] == ""
    assert 3 <= len(get_gallery_frame(trainer)["pictures"]) <= 5
    assert all(np.isfinite(chart.lines.y).any() for chart in trainer._dashboard.charts)
    still = Image.open(io.BytesIO(trainer._dashboard.create_image().encode_png()))
    assert len(still.getcolors(10**6)) > 50


@pytest.mark.parametrize(
    ("shape", "options", "painter", "palette"),
    [
        ((8, 9), {}, pictures.ImageRenderer, "grey"),
        ((64,), {}, pictures.ImageRenderer, "grey"),
        ((72,), {"image_shape": (9, 8)}, pictures.ImageRenderer, "grey"),
        ((130, 70, 3), {}, pictures.ImageRenderer, None),
        ((1,), {}, pictures.BarRenderer, "diverging"),
        ((3000,), {}, pictures.StripRenderer, "activity"),
    ],
)
@pytest.mark.parametrize("n_rows", [1, 60])
def test_pictures_suit_the_data(shape, options, painter, palette, n_rows):
    trainer = create_trainer(np.random.default_rng(0).random((n_rows, *shape)), **options)
    trainer.step(1)
    picture = get_gallery_frame(trainer)["pictures"]["samples"]
    assert (type(trainer.get_renderer()), picture["palette"]) == (painter, palette)
    assert (
        len(picture["pixels"])
        == picture["width"] * picture["height"] * (1 if palette else 4)
        < 500_000
    )


def test_wrong_image_shape_is_rejected():
    with pytest.raises(ValueError, match="over 9 numeric"):
        create_trainer(image_shape=(2, 2))


def test_word_counts_show_each_units_top_words():
    trainer = rw.Trainer(
        rw.RBM(2, "counts"), pd.DataFrame(create_rows("counts"), columns=list("abcdefghi"))
    )
    trainer.model.weights = np.outer(np.arange(9), [1, -1])
    trainer.step(0)
    assert get_gallery_frame(trainer)["pictures"]["filters"]["labels"] == [
        "i h g f e d",
        "a b c d e f",
    ]


def test_swap_rates_are_shown_under_tempering():
    trainer = create_trainer(X, sampler="pt")
    trainer.step(2)
    assert get_gallery_frame(trainer)["pictures"]["samples"]["note"].startswith("swap rates")


def test_curves_are_subsampled_and_never_infinite():
    history = History()
    for step in range(3000):
        history.add_scores(step, {"log_likelihood": np.inf if step % 32 == 0 else -step})
    steps, values, _ = curves.LOG_LIKELIHOOD.select_curves(history, has_validation=True)
    assert len(steps) <= curves.MAX_POINTS + 1
    assert steps[-1] == 2999
    is_finite = steps % 32 != 0
    assert is_finite.mean() > 0.5
    np.testing.assert_array_equal(values[0, is_finite], -steps[is_finite])
    assert not np.isinf(values).any()


def test_changes_at_one_step_share_a_mark(trainer):
    trainer.step(3)
    trainer.sampler, trainer.k = "cd", 2
    trainer.step(3)
    assert [text for labels in trainer._dashboard.charts[0].labels for text in labels.text] == [
        "sampler cd, k 2"
    ]


def test_diagram_highlights_stage_and_any_layer_can_be_shown():
    trainer = rw.Trainer(rw.DBN([5, 4, 3], seed=0), X, X[:, 0], stage=2)
    trainer.step(1)
    header = trainer._dashboard.header
    assert [layer["active"] for layer in header.summary["layers"]] == [0, 1, 1, 0, 0]
    assert header.summary["stage"] == "stage 2 of 4: layer 2"
    header._handle_custom_msg({"action": "show", "layer": 1}, [])
    assert get_gallery_frame(trainer)["pictures"]["activations"]["note"] == "layer 1, 5 units"
    header._handle_custom_msg({"action": "next"}, [])
    trainer.step(1)
    assert get_gallery_frame(trainer)["pictures"]["confusion"]["labels"] == ["False", "True"]
