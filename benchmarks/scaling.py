"""How long first calls take, how cost grows with the job, and how soon an interrupt is handled."""

import signal
import subprocess
import sys
import threading
import time
import timeit
from contextlib import suppress
from pathlib import Path

import numpy as np

import rbm_widgets as rw

from .common import (
    collect_parts,
    fit_model,
    load_binary_digits,
    parse_options,
    print_header,
    print_row,
)


def run_in_new_process(script: str) -> list[float]:
    return list(map(float, subprocess.check_output([sys.executable, "-c", script]).split()))


def benchmark_latency(directory: Path | None) -> None:
    script = (
        "from time import perf_counter as now; a = now(); import rbm_widgets as rw; b = now();"
        "iris = rw.datasets.load_iris(); table = iris.x.assign(species=iris.y); c = now();"
        "rw.RBM(16, device='cpu').fit(table, epochs=50, progress=False); print(b - a, now() - c)"
    )
    importing, fitting = np.min([run_in_new_process(script) for _ in range(3)][1:], axis=0)
    model, row = fit_model(x := load_binary_digits(None), 500, 10), x[0]
    print_header("first calls", "measured")
    print_row("`import rbm_widgets`", f"{importing:.2f} s")
    print_row("a second process's first `fit`, on Iris with its species", f"{fitting:.2f} s")
    one = min(timeit.repeat(lambda: model.transform(row), number=200, repeat=5)) / 200
    print_row("`transform` of one row at 784 x 500", f"{1e6 * one:.0f} µs")


def benchmark_growth(directory: Path | None) -> None:
    script = (
        "import resource, time, numpy as np, rbm_widgets as rw;"
        "x = np.tile(rw.datasets.load_digits().x, ({}, 1, 1)); model = rw.RBM({}, device='cpu');"
        "start = time.perf_counter(); model.fit(x, epochs={}, k=1, progress=False);"
        "print(time.perf_counter() - start, resource.getrusage(0).ru_maxrss / 1e3)"
    )
    run_in_new_process(script.format(1, 256, 1))
    print_header("RBM(256), 8,000 digits, 5 epochs", "seconds", "peak MB")
    cases = {"as it is": (1, 256, 5), "ten times the rows": (10, 256, 5)}
    for case, sizes in (
        cases | {"ten times the units": (1, 2560, 5), "ten times as long": (1, 256, 50)}
    ).items():
        print_row(case, *(f"{x:.3g}" for x in run_in_new_process(script.format(*sizes))))


def benchmark_interrupts(directory: Path | None) -> None:
    """The worst of five interrupts, at different moments. The model is used after each."""
    x, model = load_binary_digits(directory), rw.RBM(500, seed=0, device="cpu")
    calls = {
        "`fit`": lambda: model.fit(x, epochs=1000, patience=1000, progress=False),
        "`log_partition`": lambda: model.log_partition("ais", steps=10**6),
        "`sweep`": lambda: rw.sweep(model, x, {"k": [1, 2]}, epochs=1000, progress=False),
    }
    print_header("from an interrupt until the call ends", "ms")
    for name, call in calls.items():
        delays = []
        for seconds in 0.1, 0.4, 0.9, 1.6, 2.5:
            threading.Timer(seconds, signal.raise_signal, [signal.SIGINT]).start()
            due = time.perf_counter() + seconds
            with suppress(KeyboardInterrupt):
                call()
            delays.append(time.perf_counter() - due)
            assert np.isfinite(model.fit(x[:100], steps=1, progress=False).free_energy(x[:9])).all()
        print_row(name, f"{1000 * max(delays):.0f}")


if __name__ == "__main__":
    parts = collect_parts(benchmark_latency, benchmark_growth, benchmark_interrupts)
    chosen = parse_options(__doc__, parts)
    for part in chosen.only:
        parts[part](chosen.data)
