"""Each tab, with the mouse and with the keyboard."""

import re

from playwright.sync_api import expect

from tests.browser.test_lab import START, expect_status


def open_tab(lab, name):
    lab.page.get_by_role("tab", name=name).click()


def press_button(lab, text):
    lab.page.locator(".rbm-dashboard").get_by_text(text, exact=True).click()


def test_every_tab_is_driven_with_the_mouse(lab):
    lab.open([START], height=1100)
    lab.run_cell(0)
    page = lab.page
    lab.wait_for_frames(10)
    page.locator(".rbm-filters canvas").click(position={"x": 5, "y": 5})
    expect(page.locator(".rbm-weights .rbm-title")).to_have_text("Unit 0")
    press_button(lab, "Delete")
    expect(page.locator(".rbm-model")).to_contain_text("15 bernoulli")
    press_button(lab, "Undo")
    expect(page.locator(".rbm-model")).to_contain_text("16 bernoulli")

    open_tab(lab, "Dream")
    press_button(lab, "Example")
    page.locator(".rbm-given canvas").click(position={"x": 80, "y": 80})
    expect(page.get_by_label("hold what is given")).to_be_checked()
    expect(page.locator(".rbm-dream .rbm-note")).to_have_text(re.compile(r"sweep \d\d"))

    open_tab(lab, "Understand")
    expect(page.locator(".rbm-angles .rbm-note")).to_contain_text("mean |cos|")
    serial = "trainer.panel('dream')._gallery.frame['serial']"
    before = lab.evaluate(serial)
    lab.wait_for_frames(10)
    assert lab.evaluate(serial) == before

    open_tab(lab, "Fork")
    page.get_by_label("a fork with").fill("k=3")
    press_button(lab, "Start fork")
    expect(page.locator(".rbm-legend")).to_contain_text("2. k 3")

    open_tab(lab, "Code")
    expect(page.locator(".rbm-code")).to_contain_text("rw.RBM(n_hidden=16, seed=0)")
    with page.expect_download() as download:
        press_button(lab, "Download PNG")
    assert download.value.path().read_bytes().startswith(b"\x89PNG")


def test_timeline_a_remedy_and_the_tabs_work_from_the_keyboard(lab):
    fault = "trainer.change(max_speed=None, learning_rate=1e-8)\ntrainer.step(400)"
    lab.open([START, fault], height=1100)
    lab.run_cell(0)
    lab.run_cell(1)
    page = lab.page
    # Depending on the step, the run may also report that its likelihood fell.
    finding = page.locator(".rbm-finding", has_text="Steps are too small")
    finding.get_by_role("button").press("Enter")
    expect(finding).to_have_count(0)
    assert lab.evaluate("trainer.learning_rate") == 0.02

    for key in "Home", "ArrowRight", "ArrowRight":
        page.get_by_label("Timeline").press(key)
    expect(page.locator(".rbm-filters .rbm-note")).to_contain_text("at step")
    page.get_by_role("button", name="Rewind to 2").press("Enter")
    expect(page.locator(".rbm-counts")).to_have_text(re.compile(r"step 2$"))

    page.get_by_role("tab", name="Overview").press("ArrowRight")
    expect(page.get_by_role("tab", name="Inspect", exact=True)).to_have_attribute(
        "aria-selected", "true"
    )
    page.get_by_label("unit", exact=True).fill("5")
    page.keyboard.press("Enter")
    expect(page.locator(".rbm-weights .rbm-title")).to_have_text("Unit 5")
    unnamed = """nodes => nodes.filter(node => node.offsetParent && !(
        node.ariaLabel || node.labels?.length || node.textContent || node.title
    )).map(node => node.outerHTML)"""
    controls = page.locator(".rbm-dashboard :is(button, input, select, [role=slider])")
    assert controls.evaluate_all(unnamed) == []


def test_dashboard_runs_in_notebook_7_and_in_voila(lab):
    lab.open([START])
    lab.run_cell(0)
    lab.save_notebook()
    for front_end in "notebooks", "voila/render":
        lab.open_front_end(front_end)
        lab.wait_for_frames(25)
        lab.page.get_by_label("Pause", exact=True).click()
        expect_status(lab, "paused")
        expect(lab.page.locator(".rbm-dashboard .curve path.line").first).to_be_attached()
    lab.errors.clear()  # both front ends log unrelated errors
