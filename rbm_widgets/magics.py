"""`%load_ext rbm_widgets`: the `%rbm` magics, cards for models, and hooks on cells."""

import re
import time
import weakref
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError

from . import datasets, models
from .settings import SETTINGS, Choice, parse_assignments, parse_literal, suggest_nearest
from .widgets import Trainer
from .widgets.cards import render_card
from .widgets.publisher import Publisher

MODELS: dict[str, Any] = {
    "rbm": models.RBM,
    "dbn": models.DBN,
    "dbm": models.DBM,
    "boltzmann": models.BoltzmannMachine,
    "classrbm": models.ClassRBM,
    "classifier": models.Classifier,
    "regressor": models.Regressor,
    "autoencoder": models.Autoencoder,
    "recommender": models.Recommender,
}
DEEP = "dbn", "dbm", "classifier", "regressor", "autoencoder"
DATASETS = {"digits": datasets.load_digits, "iris": datasets.load_iris}
DATASETS |= {"bars": datasets.bars_and_stripes, "ising": datasets.ising}
OPTIONS = "model", "hidden", "visible", "labels", "seed", "device", "name"


class Commands:
    """Train and steer Boltzmann machines.

    %rbm train DATA [--model rbm] [--hidden 128] [--visible TYPE] [--labels Y] [--seed N]
               [--device cpu] [--name trainer] [SETTING=VALUE ...]
        Start a trainer, and keep it under a name. DATA and Y are Python expressions or paths.
        DATA may also be digits, iris, bars or ising. A deep model takes --hidden 256,128.
        The models are rbm, dbn, dbm, boltzmann, classrbm, classifier, regressor, autoencoder
        and recommender.
    %rbm set [TRAINER] SETTING=VALUE ...
    %rbm pause [TRAINER]
    %rbm resume [TRAINER]
    %rbm undo [TRAINER]
        TRAINER is a variable, or a number from the list. Left out, it is the newest.
    %rbm list
    %rbm demo
    """

    names = "train", "set", "pause", "resume", "undo", "list", "demo", "help"

    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def __call__(self, line: str) -> Any:
        command, _, rest = line.strip().partition(" ")
        try:
            name = Choice(self.names).validate_value("The command", command or "help")
            return getattr(self, f"_run_{name}")(rest.strip())
        except (ValueError, TypeError, OSError, MemoryError, RuntimeError) as error:
            raise UsageError(str(error)) from None

    def edit_model(self, line: str, cell: str) -> None:
        """Run a cell as one edit of a trainer's model, which is `m` in it.

        %%rbm_edit [TRAINER]
        m.weights[:, :10] = 0
        m.add_hidden(32)
        """
        names, missing = self._shell.user_ns, object()
        try:
            trainer = self._find_trainer(line.strip())
        except ValueError as error:
            raise UsageError(str(error)) from None
        code = compile(self._shell.transform_cell(cell), "<cell>", "exec")
        before = names.get("m", missing)
        try:
            with trainer.edit() as names["m"]:
                exec(code, names)
        finally:
            names.pop("m", None)
            names.update({} if before is missing else {"m": before})

    def complete_command(self, _shell: Any, event: Any) -> list[str]:
        words = event.text_until_cursor.split(" ")
        if len(words) <= 2:
            return list(self.names)
        name, is_value, _ = words[-1].partition("=")
        if is_value:
            return list(getattr(SETTINGS[name].kind, "options", ())) if name in SETTINGS else []
        if words[-2] == "--model":
            return list(MODELS)
        options = [f"{name}=" for name in SETTINGS]
        return (
            options + [f"--{x}" for x in OPTIONS] + [*DATASETS] if words[1] == "train" else options
        )

    def _run_help(self, _: str) -> None:
        print(re.sub(r"(?m)^    ", "", Commands.__doc__ or ""))

    def _run_demo(self, rest: str) -> Trainer:
        return self._run_train(f"digits --seed 0 {rest}")

    def _run_train(self, text: str) -> Trainer:
        source, rest = _split_arguments(re.sub(r"(?<!\S)--([\w-]+)[=\s]*", r"\1=", text))
        settings = parse_assignments(rest)
        options = {name: settings.pop(name) for name in OPTIONS if name in settings}
        kind = Choice(tuple(MODELS)).validate_value(
            "--model", str(options.pop("model", "rbm")).lower()
        )
        name, labels = options.pop("name", "trainer"), options.pop("labels", None)
        if not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(f"--name must be the name of a variable, not {name!r}.")
        if not isinstance(self._shell.user_ns.get(name), Trainer | None):
            raise ValueError(
                f"The variable {name} holds something else. Choose another with --name."
            )
        default_sizes = (128, 64) if kind in DEEP else 16 if kind == "recommender" else 128
        sizes = options.pop("hidden", default_sizes)
        model = MODELS[kind](
            [sizes] if kind in DEEP and isinstance(sizes, int) else sizes, **options
        )
        x, y = self._load_data(source), None if labels is None else self._load_data(str(labels))
        if isinstance(x, datasets.Dataset):
            x, y = x.x, x.y if y is None and model.task in ("classify", "regress") else y
        self._shell.user_ns[name] = trainer = Trainer(model, x, y, **settings)
        return trainer.start()

    def _run_set(self, text: str) -> None:
        name, rest = _split_arguments(text)
        if not (changes := parse_assignments(rest)):
            raise ValueError("Say what to set, as in %rbm set learning_rate=0.001.")
        self._find_trainer(name).change(**changes)

    def _run_pause(self, name: str) -> None:
        self._find_trainer(name).pause()

    def _run_resume(self, name: str) -> None:
        self._find_trainer(name).start()

    def _run_undo(self, name: str) -> None:
        self._find_trainer(name).undo()

    def _run_list(self, _: str) -> Any:
        import pandas as pd

        def get_names(trainer: Trainer) -> str:
            variables = self._shell.user_ns.items()
            return ", ".join(n for n, value in variables if value is trainer and n[0] != "_")

        rows = [
            (get_names(x), x.model.describe(), x.status, x.steps_done)
            for x in Trainer.open_trainers
        ]
        return pd.DataFrame(rows, range(1, len(rows) + 1), ["name", "model", "status", "step"])

    def _find_trainer(self, name: str) -> Trainer:
        if not Trainer.open_trainers:
            raise ValueError("There is no trainer. Start one with %rbm train, or %rbm demo.")
        numbered = {str(n): trainer for n, trainer in enumerate(Trainer.open_trainers, 1)}
        trainer = (numbered | {"": Trainer.open_trainers[-1]}).get(
            name, self._shell.user_ns.get(name)
        )
        if not isinstance(trainer, Trainer):
            raise ValueError(f"{name!r} is not a trainer. %rbm list shows those that there are.")
        return trainer

    def _load_data(self, source: str) -> Any:
        if not source:
            raise ValueError("Say what to train on, as in %rbm train digits.")
        if source not in self._shell.user_ns and (source in DATASETS or Path(source).exists()):
            return DATASETS[source]() if source in DATASETS else Path(source)
        if (quoted := parse_literal(source)) is not source:
            return quoted
        try:
            return eval(source, self._shell.user_ns)
        except Exception as error:
            nearest = suggest_nearest(source, [*DATASETS, *self._shell.user_ns])
            raise ValueError(
                f"{source!r} is no file, and as Python it raises {error!r}.{nearest}"
            ) from None


def _split_arguments(text: str) -> tuple[str, str]:
    """Split at the first `name=` that stands outside brackets."""
    for match in re.finditer(r"(?<!\S)[A-Za-z_][\w-]*\s*=(?!=)", text):
        before = text[: match.start()]
        if sum(map(before.count, "([{")) == sum(map(before.count, ")]}")):
            return before.strip(), text[match.start() :]
    return text.strip(), ""


class CellHooks:
    """Pauses a cell's trainers when it runs again, and closes them if it makes new ones."""

    def __init__(self) -> None:
        self._cells: weakref.WeakKeyDictionary[Trainer, str] = weakref.WeakKeyDictionary()
        self._before: weakref.WeakSet[Trainer] = weakref.WeakSet(Trainer.open_trainers)

    def pre_run_cell(self, info: Any) -> None:
        for trainer in self._get_trainers_of(info.cell_id):
            trainer.pause()
        self._before = weakref.WeakSet(Trainer.open_trainers)
        Publisher.busy_since = time.monotonic()

    def post_run_cell(self, result: Any) -> None:
        Publisher.busy_since = None
        new = [trainer for trainer in Trainer.open_trainers if trainer not in self._before]
        if new and (cell_id := result and result.info and result.info.cell_id):
            for trainer in self._get_trainers_of(cell_id):
                trainer.close()
            self._cells.update(dict.fromkeys(new, cell_id))

    def _get_trainers_of(self, cell_id: str) -> list[Trainer]:
        return [trainer for trainer, owner in list(self._cells.items()) if owner == cell_id]


_EVENTS = "pre_run_cell", "post_run_cell"
_hooks = CellHooks()


def load_ipython_extension(shell: Any) -> None:
    unload_ipython_extension(shell)
    commands = Commands(shell)

    def rbm(line: str) -> Any:
        return commands(line)

    def rbm_edit(line: str, cell: str) -> None:
        commands.edit_model(line, cell)

    for magic, kind, source in (rbm, "line", Commands), (rbm_edit, "cell", Commands.edit_model):
        magic.__doc__ = source.__doc__
        vars(magic)["_ipython_magic_no_var_expand"] = True  # braces are Python's own here
        shell.register_magic_function(magic, kind)
    shell.set_hook("complete_command", commands.complete_command, str_key="%rbm")
    shell.display_formatter.formatters["text/html"].for_type(models.Model, render_card)
    for event in _EVENTS:
        shell.events.register(event, getattr(_hooks, event))


def unload_ipython_extension(shell: Any) -> None:
    Publisher.busy_since = None
    for kind, name in ("line", "rbm"), ("cell", "rbm_edit"):
        shell.magics_manager.magics[kind].pop(name, None)
    if completers := shell.strdispatchers.get("complete_command"):
        completers.strs.pop("%rbm", None)
    shell.display_formatter.formatters["text/html"].pop(models.Model, None)
    for event in _EVENTS:
        if getattr(_hooks, event) in shell.events.callbacks[event]:
            shell.events.unregister(event, getattr(_hooks, event))
