"""Any interleaving of user actions, with threads that read and edit concurrently."""

import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import rbm_widgets as rw
from tests.widgets.conftest import X

#: Seconds after which a call counts as a deadlock.
TIMEOUT_SECONDS = 120
#: The frozen bias counts edits: each adds 1 to all of its entries.
COUNTER = "visible_bias"
CHANGES = [
    {"k": 2},
    {"sampler": "pt"},
    {"sampler": "cd"},
    {"batch_size": 7},
    {"l2": 0.1},
    {"steps": 40},
]


def read_edit_count(model):
    """A torn model would have entries or shapes that disagree."""
    parameters = model.parameters
    assert parameters["weights"].shape == (len(parameters[COUNTER]), len(parameters["hidden_bias"]))
    assert len(set(parameters[COUNTER])) == 1
    return parameters[COUNTER][0]


class Steering(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        model = rw.RBM.from_arrays(np.full((9, 4), 0.01), np.zeros(9), np.zeros(4), seed=0)
        self.trainer = rw.Trainer(model, X, frozen=[COUNTER], sampler="pcd")
        self.pool, self.ending = ThreadPoolExecutor(5), threading.Event()
        self.reader = self.pool.submit(self.read_continuously)
        #: The count now, and before each change that can be undone.
        self.count, self.past = 0, []

    def read_continuously(self):
        while not self.ending.wait(0.005):
            read_edit_count(model := self.trainer.model)
            assert np.isfinite(model.reconstruct(X[:2])).all()

    def run_in_threads(self, *actions):
        for future in [self.pool.submit(action) for action in actions]:
            future.result(TIMEOUT_SECONDS)

    def apply_changes(self, *actions):
        before = len(undos := self.trainer._run.checkpointer.tree.undo_points)
        self.run_in_threads(*actions)
        undos = self.trainer._run.checkpointer.tree.undo_points
        self.past += [self.count] * (len(undos) - before)

    @rule(action=st.sampled_from(["start", "pause", "step", "to_code"]))
    def control_run(self, action):
        self.run_in_threads(getattr(self.trainer, action), lambda: self.trainer.health)

    @rule(changes=st.sampled_from(CHANGES), rows=st.integers(60, 200))
    def change_settings_and_data(self, changes, rows):
        self.apply_changes(
            lambda: self.trainer.change(**changes), lambda: setattr(self.trainer, "data", X[:rows])
        )

    @rule(threads=st.integers(1, 3))
    def edit_from_several_threads(self, threads):
        def increment_bias():
            with self.trainer.edit() as m:
                m.visible_bias[:4] += 1
                m.add_hidden(2)
                m.remove_hidden(0)
                m.visible_bias[4:] += 1

        self.run_in_threads(*[increment_bias] * threads)
        self.past += range(self.count, self.count + threads)
        self.count += threads

    @precondition(lambda self: self.past)
    @rule()
    def undo_change(self):
        self.run_in_threads(self.trainer.undo)
        self.count = self.past.pop()

    @rule()
    def fork_and_save(self):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "run"
            self.run_in_threads(
                lambda: self.trainer.save(path), lambda: self.trainer.fork(k=1).step(2)
            )
            assert (
                read_edit_count(rw.load(path))
                == read_edit_count(self.trainer.forks[-1].model)
                == self.count
            )
        self.trainer.forks[-1].close()

    @rule(interval=st.integers(3, 30))
    def add_callback(self, interval):
        self.trainer.every(
            interval, lambda trainer: read_edit_count(trainer.model_at(trainer.steps_done))
        )

    @invariant()
    def assert_consistent_state(self):
        assert read_edit_count(self.trainer.model) == self.count
        assert self.trainer._run.error is None
        assert self.trainer._dashboard.header.error_message == ""

    def teardown(self):
        self.ending.set()
        self.reader.result(TIMEOUT_SECONDS)
        self.run_in_threads(self.trainer.close)
        self.pool.shutdown()


TestSteering = Steering.TestCase
TestSteering.settings = settings(
    max_examples=int(os.environ.get("STEERING_EXAMPLES", 12)),
    stateful_step_count=20,
    derandomize=True,
    database=None,
    deadline=None,
)
