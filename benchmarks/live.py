"""What watching costs: a trainer's speed in a real kernel, and its frames in a real JupyterLab."""

import json
import statistics
import tempfile
import time
from pathlib import Path

import nbformat
import psutil
from nbclient import NotebookClient

from tests.browser.lab import launch_lab

from .common import parse_options, print_header, print_row

SETUP = """%load_ext rbm_widgets
import json, subprocess, sys, time
import rbm_widgets as rw
x = rw.datasets.load_digits().x
"""
#: `k` is given, since a brief `fit` would otherwise take fewer sweeps than a trainer with no end.
MODELS = {"RBM(128), PCD-3": ("128", "k=3"), "RBM(500), PCD-1": ("500", "k=1")}
SPEEDS = """
def speed(meanwhile):
    meanwhile(0.5)
    steps, start = trainer.steps_done, time.perf_counter()
    meanwhile(4)
    return (trainer.steps_done - steps) / (time.perf_counter() - start)

def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass

def fitting(n):
    start = time.perf_counter()
    rw.RBM({0}, seed=0, device="cpu").fit(x, steps=n, progress=False, {1})
    return time.perf_counter() - start

fitting(1)
found = dict(fit=0, live=0)
trainer = rw.Trainer(rw.RBM({0}, seed=0, device="cpu"), x, {1})
display(trainer.start())
time.sleep(4)
"""
ROUND = """
trainer.pause()
found["fit"] = max(found["fit"], 2500 / (fitting(3000) - fitting(500)))
trainer.start()
found["live"] = max(found["live"], speed(time.sleep))
"""
CROWDS = """
found.update(python=speed(spin))
crowd = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
try:
    found.update(crowded=speed(time.sleep))
finally:
    for process in crowd:
        process.kill()
trainer.close()
print(json.dumps(found))
"""
RESTLESS = """import itertools
changes = itertools.cycle([
    lambda t: t.change(k=1 + t.k % 3),
    lambda t: t.model.add_hidden(8),
    lambda t: t.change(learning_rate=0.003 + 0.001 * t.k),
    lambda t: t.model.remove_hidden(slice(8)),
])
trainer = rw.Trainer(rw.RBM(128, seed=0, device="cpu"), x, max_speed=100)
trainer.every(300, lambda t: next(changes)(t))
trainer.start()"""


def benchmark_speed() -> None:
    print_header(
        "steps a second", "`fit`", "live", "beside a Python loop", "beside two busy processes"
    )
    for name, arguments in MODELS.items():
        sources = [
            SETUP,
            *(cell.format(*arguments) for cell in (SPEEDS, ROUND, ROUND, CROWDS)),
        ]
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
        NotebookClient(notebook, store_widget_state=False).execute()
        found = json.loads(notebook.cells[-1].outputs[-1].text)
        shares = [
            ("live", "fit", "`fit`"),
            ("python", "live", "its own"),
            ("crowded", "live", "its own"),
        ]
        cells = (
            f"{found[part]:,.0f} ({found[part] / found[whole]:.0%} of {words})"
            for part, whole, words in shares
        )
        print_row(name, f"{found['fit']:,.0f}", *cells)


def benchmark_frames() -> None:
    start = "trainer = rw.Trainer(rw.RBM(128, seed=0, device='cpu'), x)\ntrainer.start()"
    changes = {
        "a new rate shows, ms": (
            "trainer.learning_rate *= 0.9",
            ".rbm-setting-learning_rate .widget-readout",
        ),
        "its mark shows, ms": ("trainer.learning_rate *= 0.9", ".rbm-charts"),
        "a resize shows, ms": ("trainer.model.add_hidden(1)", ".rbm-activations .rbm-note"),
    }
    print_header("RBM(128) in JupyterLab, on the same cores", "measured")
    with tempfile.TemporaryDirectory() as directory, launch_lab(Path(directory)) as lab:
        lab.open([SETUP, start])
        lab.run_cell(0)
        began = time.perf_counter()
        lab.run_cell(1, wait=False)
        lab.page.wait_for_selector(".rbm-canvas")
        print_row("first frame, compiling included, s", f"{time.perf_counter() - began:.1f}")
        lab.sleep(3)
        print_row("frames painted a second", round(lab.page.evaluate(COUNT_FRAMES, 5) / 5))
        for name, (code, selector) in changes.items():
            delays = [
                lab.sleep(0.6) or lab.page.evaluate(TIME_CHANGE, [code, selector])
                for _ in range(11)
            ]
            print_row(name, f"{statistics.median(delays):.0f} (worst {max(delays):.0f})")


def benchmark_memory(minutes: float = 30) -> None:
    """A change every 3 s, with the tab closed for the last third of the time."""
    print_header("minutes", "kernel, MB", "server, MB", "page, MB")
    with tempfile.TemporaryDirectory() as directory, launch_lab(Path(directory)) as lab:
        lab.open([SETUP, RESTLESS])
        lab.run_cell(0)
        lab.run_cell(1)
        server = psutil.Process(lab.server.process.pid)
        page = lab.page.context.new_cdp_session(lab.page)
        kernel = psutil.Process(lab.evaluate("__import__('os').getpid()"))
        for part in range(1, 7):
            if is_open := part <= 4:
                lab.sleep(10 * minutes)
                page.send("HeapProfiler.collectGarbage")
            else:
                lab.page.close()
                time.sleep(10 * minutes)
            heap = (
                round(page.send("Runtime.getHeapUsage")["usedSize"] / 1e6) if is_open else "closed"
            )
            sizes = (round(each.memory_info().rss / 1e6) for each in (kernel, server))
            print_row(f"{part * minutes / 6:g}", *sizes, heap)


COUNT_FRAMES = """seconds => new Promise(done => {
    let count = 0;
    const gallery = document.querySelector(".rbm-gallery");
    new MutationObserver(() => count++).observe(gallery, {attributes: true});
    setTimeout(() => done(count), 1000 * seconds);
})"""
#: From sending code to the kernel until an element's text, or its number of labels, has changed.
TIME_CHANGE = """([code, selector]) => new Promise(done => {
    const node = document.querySelector(selector);
    const look = () =>
        node.matches(".rbm-charts") ? node.querySelectorAll("text.label").length : node.textContent;
    const [before, start] = [look(), performance.now()];
    window.jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({code});
    const check = () =>
        look() === before && performance.now() < start + 3000
            ? requestAnimationFrame(check) : done(performance.now() - start);
    check();
})"""

if __name__ == "__main__":
    parts = {"speed": benchmark_speed, "frames": benchmark_frames, "memory": benchmark_memory}
    for part in parse_options(__doc__, parts).only:
        parts[part]()
