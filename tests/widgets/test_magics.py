import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from IPython.core.completer import provisionalcompleter
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import rbm_widgets as rw
from tests.widgets.conftest import X, wait_for_steps


@pytest.fixture
def shell(tmp_path):
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path), user_ns={"x": X})
    shell.run_line_magic("load_ext", "rbm_widgets")
    yield shell
    shell.extension_manager.unload_extension("rbm_widgets")
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


def run_cell(shell, cell):
    (result := shell.run_cell(cell, store_history=True)).raise_error()
    return result.result


def test_run_is_trained_and_controlled_by_magics(shell):
    run_cell(shell, "%rbm train x[:, :5] --model dbn --hidden 4,3 --seed=1 k=2 --batch-size 9")
    trainer = shell.user_ns["trainer"]
    assert (trainer.model.sizes, trainer.k, trainer.batch_size) == ([4, 3], 2, 9)
    run_cell(shell, "%rbm set sampler=cd frozen=['weights_1'] steps=1e6")
    run_cell(shell, "%rbm pause 1")
    assert run_cell(shell, "%rbm list").loc[1, ["name", "status"]].tolist() == ["trainer", "paused"]
    run_cell(shell, "%%rbm_edit\nm.add_hidden(1)")
    assert (trainer.frozen, trainer.model.sizes, "m" in shell.user_ns) == (
        ("weights_1",),
        [4, 4],
        False,
    )
    with pytest.raises(ZeroDivisionError):
        run_cell(shell, "%%rbm_edit trainer\nm.add_hidden(1)\n1 / 0")
    run_cell(shell, "%rbm resume")
    assert (trainer.model.sizes, wait_for_steps(trainer)) == ([4, 4], True)


def test_one_cells_changes_undo_together(shell):
    run_cell(shell, "import rbm_widgets as rw\ntrainer = rw.Trainer(rw.RBM(3), x)")
    run_cell(shell, "trainer.k = 2")
    run_cell(shell, "trainer.k = 3\ntrainer.step(2)\ntrainer.model.add_hidden(1)")
    run_cell(shell, "%rbm undo")
    assert run_cell(shell, "trainer.k, trainer.steps_done, trainer.model.n_hidden") == (2, 0, 3)


@pytest.mark.parametrize(
    ("text", "expected"), [("%rbm res", "resume"), ("%rbm set lear", "learning_rate=")]
)
def test_magic_arguments_are_completed(shell, text, expected):
    with provisionalcompleter():
        assert expected in [each.text for each in shell.Completer.completions(text, len(text))]


def test_model_shows_as_a_card_and_unloading_leaves_nothing(shell):
    model = rw.RBM(2).fit(X, steps=1, progress=False)
    shell.run_line_magic("reload_ext", "rbm_widgets")
    html = shell.display_formatter.formatters["text/html"]
    html.enabled = True
    assert "9 bernoulli → 2 bernoulli" in html(model)
    assert len(shell.events.callbacks["pre_run_cell"]) == 1
    shell.run_line_magic("unload_ext", "rbm_widgets")
    assert (shell.find_line_magic("rbm"), html(model)) == (None, None)
    assert shell.events.callbacks["pre_run_cell"] == []


WORDS = [
    *("x", "nothing", "--model", "--hidden", "--labels", "--name", "--seed", "--visible", "dbm"),
    *("k=", "k=2", "steps=", "=", "1", "-1", "9" * 400, "3,", "[", "'", "{}", "None", "frozen="),
]


@settings(
    max_examples=150,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.sampled_from(["train x --device numpy", "train", "set", "pause", "undo", "sit"]),
    st.lists(st.sampled_from(WORDS), max_size=4),
)
def test_corrupted_arguments_work_or_give_a_clear_error(shell, command, words):
    try:
        shell.run_line_magic("rbm", " ".join([command, *words]))
    except UsageError as error:
        assert str(error).endswith((".", "?")), error  # noqa: PT017
    for trainer in rw.Trainer.open_trainers[:-1]:
        trainer.close()
    for trainer in rw.Trainer.open_trainers:
        trainer.pause()
