import time
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

FIRST_NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "01_first_steps.ipynb"
START = """%load_ext rbm_widgets
import threading, time
import rbm_widgets as rw
trainer = rw.Trainer(rw.RBM(16, seed=0), rw.datasets.load_digits().x[:500], max_speed=300)
trainer.start()"""

expect.set_options(timeout=60_000)


def read_drawing(lab):
    """The pixels of each picture, and the outline of each chart's first curve."""
    return lab.page.evaluate(
        """() => [
            ...[...document.querySelectorAll(".rbm-canvas")].map(canvas => canvas.toDataURL()),
            ...[...document.querySelectorAll(".bqplot")].map(chart =>
                [...chart.querySelectorAll(".curve path.line")]
                    .map(line => line.getAttribute("d")).join()),
        ]"""
    )


def expect_status(lab, status):
    expect(lab.page.locator(".rbm-status").first).to_have_text(status)


def test_first_notebook_trains_live_and_accepts_changes(lab):
    notebook = nbformat.read(FIRST_NOTEBOOK, as_version=4)
    cells = [n for n, cell in enumerate(notebook.cells) if cell.cell_type == "code"]

    def run_up_to(text):
        while text not in notebook.cells[(index := cells.pop(0))].source:
            lab.run_cell(index)
        lab.run_cell(index)
        lab.page.locator(".rbm-dashboard").first.scroll_into_view_if_needed()

    lab.open(notebook)
    run_up_to("trainer.start()")
    lab.wait_for_frames(5)
    before = read_drawing(lab)
    for _ in range(100):
        lab.wait_for_frames(5)
        if all(changed := [old != new for old, new in zip(before, read_drawing(lab), strict=True)]):
            break
    assert changed == [True] * 7
    assert lab.page.locator(".rbm-dashboard").bounding_box()["height"] < 580

    run_up_to("trainer.learning_rate =")
    slider = lab.page.locator(".rbm-setting-learning_rate")
    expect(slider.locator(".widget-readout")).to_have_text("0.0010")
    expect(lab.page.locator(".bqplot text.label").first).to_contain_text("learning_rate 0.001")
    track = slider.locator(".noUi-base").bounding_box()
    slider.locator(".noUi-handle").hover()
    lab.page.mouse.down()
    lab.page.mouse.move(track["x"] + 0.6 * track["width"], track["y"], steps=5)
    lab.page.mouse.up()
    expect(lab.page.locator(".bqplot text.label")).to_have_count(2)
    assert 0.005 < lab.evaluate("trainer.learning_rate") < 0.02

    run_up_to("add_hidden")
    expect(lab.page.locator(".rbm-activations .rbm-note")).to_have_text("160 units")
    expect(lab.page.locator(".rbm-model")).to_contain_text("160 bernoulli")
    expect_status(lab, "running")
    lab.wait_for_frames(5)


def test_buttons_work_between_cells_and_during_await(lab):
    lab.open([START, "await trainer"])
    lab.run_cell(0)
    expect_status(lab, "running")
    lab.run_cell(1, wait=False)
    lab.wait_for_frames(25)
    lab.page.get_by_label("Pause", exact=True).click()
    assert lab.wait_for_cell(1) == []
    steps = lab.evaluate("trainer.steps_done")
    lab.page.get_by_label("Take one step").click()
    expect(lab.page.locator(".rbm-counts")).to_contain_text(f"step {steps + 1:,}")
    lab.page.get_by_label("Play", exact=True).click()
    expect_status(lab, "running")


def test_plots_stay_live_in_a_blocking_cell_and_an_interrupt_ends_only_a_wait(lab):
    lab.open([START, "time.sleep(600)", "trainer.wait()"])
    lab.run_cell(0)
    for index, status in (1, "running"), (2, "paused"):
        lab.run_cell(index, wait=False)
        lab.wait_for_frames(45)
        lab.run_command("notebook:interrupt-kernel")
        assert lab.wait_for_cell(index)[0]["ename"] == "KeyboardInterrupt"
        assert lab.evaluate("trainer.status") == status


def test_running_a_cell_again_closes_its_old_trainer(lab):
    lab.open([START, "old = trainer"])
    for index in 0, 1, 0:
        lab.run_cell(index)
    lab.wait_for_frames(3)
    assert lab.evaluate("old.status") == "paused"
    assert lab.evaluate("len(rw.Trainer.open_trainers)") == 1
    assert lab.evaluate("sum('publisher' in t.name for t in threading.enumerate())") == 1


def test_docked_view_stays_synchronized_and_both_views_reflow(lab):
    lab.open([START, "trainer.dock()", "trainer.k = 7\ntrainer.pause()"])
    for index in range(3):
        lab.run_cell(index)
    expect(lab.page.locator(".rbm-setting-k .widget-readout")).to_have_text(["7", "7"])
    expect(lab.page.locator(".rbm-status")).to_have_text(["paused", "paused"])
    left, right = (view.bounding_box() for view in lab.page.locator(".rbm-dashboard").all())
    assert left["x"] + left["width"] <= right["x"]
    lab.page.locator(".rbm-header").first.scroll_into_view_if_needed()
    lab.page.wait_for_function(
        """() => [...document.querySelectorAll(".rbm-dashboard")].every(view => {
            const [chart, axis] = [".bqplot", ".bqplot .plotarea_background"]
                .map(part => view.querySelector(part).getBoundingClientRect());
            return view.scrollWidth <= view.clientWidth + 1
                && Math.abs(chart.right - axis.right) < 20;
        })"""
    )


def test_closed_tab_stops_the_frames_and_a_new_one_resumes_them(lab):
    spy = (
        "sent = []\ntrainer._dashboard.gallery.observe(lambda _: sent.append(time.time()), 'frame')"
    )
    lab.open([START, spy])
    lab.run_cell(0)
    lab.run_cell(1)
    lab.wait_for_frames(3)
    lab.save_notebook()
    lab.page.close()
    closed = time.time()
    time.sleep(4)
    reopened = time.time()
    lab.open_page()
    lab.wait_for_frames(30)
    assert lab.evaluate(f"sum({closed} < moment < {reopened} for moment in sent)") <= 20


def test_saved_notebook_shows_static_image_after_restart(lab):
    lab.open([START, "trainer.step(30)"])
    lab.run_cell(0)
    lab.run_cell(1)
    expect_status(lab, "paused")
    picture = lab.page.locator(".jp-RenderedImage img")
    expect(picture).to_be_hidden()
    assert lab.save_notebook().cells[0].outputs[-1].data["text/plain"].startswith("paused")
    lab.run_cell(0)
    lab.wait_for_frames(3)
    lab.save_notebook()
    (session,) = lab.server.send_request("sessions")
    lab.page.close()
    lab.server.send_request(f"kernels/{session['kernel']['id']}/restart", "POST")
    assert "rbm_widgets publisher" not in (log := lab.server.log.read_text())
    # The server logs this if a frame was in flight when it closed the kernel's stream.
    assert not [x for x in log.splitlines() if "zmq" in x and "events for closed stream" not in x]
    lab.open_page()
    expect(lab.page.locator(".jp-RenderedImage img")).to_be_visible()
    lab.errors.clear()  # JupyterLab reports the widget that the new kernel does not have


def test_column_name_stays_text(lab):
    name = "<img src=x onerror=alert(1)>"
    lab.open(
        [
            "import pandas as pd, rbm_widgets as rw\n"
            f"rw.Trainer(rw.RBM(2), pd.DataFrame({{{name!r}: [0, 1]}}))"
        ]
    )
    lab.run_cell(0)
    expect(lab.page.locator(".rbm-labels span").first).to_have_text(name)
    expect(lab.page.locator(".rbm-dashboard img")).to_have_count(0)


@pytest.mark.parametrize(("kind", "last"), [("DBN", "up-down"), ("DBM", "joint training")])
def test_deep_model_is_controlled_through_its_stages(lab, kind, last):
    start = START.replace("RBM(16,", f"{kind}([24, 12],").replace("300", "300, steps=10**6")
    lab.open([start, "trainer.next_stage()", "trainer.stage = 1", "trainer.model.add_layer(8)"])
    page, stage = lab.page, lab.page.locator(".rbm-stage")
    lab.run_cell(0)
    expect(stage).to_have_text("stage 1 of 3: layer 1")
    page.get_by_role("button", name="Next stage").click()
    expect(page.locator(".rbm-active")).to_have_text(["hidden 1 · 24", "hidden 2 · 12"])
    expect(page.locator(".rbm-activations .rbm-note")).to_have_text("layer 2, 12 units")
    lab.run_cell(1)
    expect(stage).to_contain_text(last)
    page.get_by_role("button", name="hidden 1").click()
    expect(page.locator(".rbm-activations .rbm-note")).to_have_text("layer 1, 24 units")
    lab.run_cell(2)
    lab.run_cell(3)
    expect(stage).to_have_text("stage 1 of 4: layer 1")
    lab.wait_for_frames(5)
    expect_status(lab, "running")
