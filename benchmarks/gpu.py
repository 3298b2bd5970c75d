"""On a GPU: run the engine's tests, time steps beside PyTorch and JAX, and time each feature."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

import rbm_widgets as rw

from . import peers
from .common import (
    ADAM,
    RATE,
    TEXTBOOK,
    fit_model,
    load_binary_digits,
    measure_seconds,
    parse_options,
    print_header,
    print_row,
)

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

#: The hidden units, the batch size and k, with the steps of a long run.
SGD_CASES = {
    (500, 100, 1): 10_000,
    (500, 100, 10): 2_000,
    (500, 1_000, 1): 4_000,
    (4_000, 100, 1): 4_000,
    (4_000, 4_000, 1): 500,
}
GRAPH_STEPS, REPEAT_COUNT = 10, 3
type RunSteps = Callable[[int], object]


def measure_step_microseconds(run_steps: RunSteps, step_count: int) -> float:
    """The slope between a short and a long run, which excludes everyone's set-up."""
    run_steps(short_count := step_count // 5)
    short, long = (
        min(measure_seconds(run_steps, count) for _ in range(REPEAT_COUNT))
        for count in (short_count, step_count)
    )
    return 1e6 * (long - short) / (step_count - short_count)


def capture_torch_run(step: peers.Step, precision: str) -> RunSteps:
    """Replay a PyTorch step as CUDA graphs. `precision` "high" allows TF32."""
    torch.set_float32_matmul_precision(precision)
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        peers.repeat_step(step, 3)
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        peers.repeat_step(step, GRAPH_STEPS)

    def run_steps(step_count: int, step: peers.Step = step) -> None:  # `step` owns the tensors
        peers.repeat_step(graph.replay, step_count // GRAPH_STEPS)
        torch.cuda.synchronize()

    return run_steps


def print_step_times(case: str, runs: list[RunSteps], step_count: int) -> None:
    ours, *others = (measure_step_microseconds(run, step_count) for run in runs)
    print_row(case, f"{ours:.1f}", *(f"{time:.1f} ({time / ours:.1f}x)" for time in others))


def compare_steps(x: np.ndarray) -> None:
    from .jax_peers import create_sgd_run

    peer_names = "PyTorch graphs", "PyTorch graphs, TF32", "JAX scan", "JAX scan, TF32"
    print_header(f"µs a step on {torch.cuda.get_device_name()}", "ours, `fit`", *peer_names)
    rows = torch.from_numpy(x).cuda()
    for (hidden_count, batch_size, k), step_count in SGD_CASES.items():
        ours = partial(
            fit_model, x, hidden_count, device="cuda", batch_size=batch_size, k=k, **TEXTBOOK
        )
        step = peers.create_sgd_step(
            peers.create_machine(x, hidden_count, "cuda"), rows, batch_size, k, RATE
        )
        runs = [ours, *(capture_torch_run(step, precision) for precision in ("highest", "high"))]
        runs += (
            create_sgd_run(x, hidden_count, batch_size, k, RATE, precision)
            for precision in ("float32", "tensorfloat32")
        )
        print_step_times(f"784 x {hidden_count:,}, batch {batch_size:,}, PCD-{k}", runs, step_count)

    numbers = (ADAM[name] for name in ("learning_rate", "l2", "averaging"))
    step = peers.create_centered_adam_step(
        peers.create_machine(x, 500, "cuda"), rows, 100, *numbers
    )
    runs = [partial(fit_model, x, 500, device="cuda", k=1, **ADAM)]
    runs += (capture_torch_run(step, precision) for precision in ("highest", "high"))
    print_step_times("784 x 500, batch 100, centred Adam", runs, 10_000)

    real = np.random.default_rng(0).normal(size=x.shape).astype(np.float32)
    rows = torch.from_numpy(real).cuda()
    for hidden_count, batch_size, step_count in (500, 100, 10_000), (4_000, 4_000, 250):
        settings = TEXTBOOK | {"learning_rate": 1e-4, "k": 1, "batch_size": batch_size}

        def train_model(
            steps: int, hidden_count: int = hidden_count, settings: dict = settings
        ) -> None:
            model = rw.RBM(hidden_count, rw.Gaussian(False), seed=0, device="cuda")
            model.fit(real, steps=steps, progress=False, **settings)

        machine = peers.create_machine(x, hidden_count, "cuda")
        step = peers.create_sgd_step(machine, rows, batch_size, 1, 1e-4, "gaussian")
        runs = [
            train_model,
            *(capture_torch_run(step, precision) for precision in ("highest", "high")),
        ]
        print_step_times(f"Gaussian 784 x {hidden_count:,}, batch {batch_size:,}", runs, step_count)


def create_feature_jobs(x: np.ndarray, device: str) -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(0)
    labels, categories = rng.integers(10, size=len(x)), rng.integers(21, size=(5_000, 100))
    grey = x * rng.random(x.shape, np.float32)
    incomplete = np.where(rng.random((500, 784)) < 0.3, np.nan, x[:500])

    def train_model(
        kind: type, arguments: tuple, *data: np.ndarray, **settings: object
    ) -> Callable:
        return lambda: kind(*arguments, seed=0, device=device).fit(
            *data, progress=False, **settings
        )

    model = fit_model(x, 500, 1_000, device)
    return {
        "`RBM(500)`, 2,000 steps": train_model(rw.RBM, (500,), grey, steps=2_000),
        "tempering, 500 steps": train_model(rw.RBM, (500,), x, steps=500, sampler="pt"),
        "Gaussian, 1,000 steps": train_model(rw.RBM, (500, "gaussian"), grey, steps=1_000),
        "categorical, 1,000 steps": train_model(
            rw.RBM, (100, "categorical"), categories, steps=1_000
        ),
        "counts, 1,000 steps": train_model(
            rw.RBM, (100, "counts"), (2 * x).astype(int), steps=1_000
        ),
        "`DBM`, 200 steps a stage": train_model(rw.DBM, ([500, 1_000],), x, steps=200),
        "`DBN`, 500 steps a stage": train_model(rw.DBN, ([500, 500],), x, steps=500),
        "`ClassRBM`, 1,000 steps": train_model(rw.ClassRBM, (500,), x, labels, steps=1_000),
        "`Classifier`, 1,000 steps": train_model(
            rw.Classifier, ([500, 500],), grey, labels, steps=1_000
        ),
        "`BoltzmannMachine`, 100 steps": train_model(
            rw.BoltzmannMachine, (20,), x[:, 300:500], steps=100
        ),
        "`sample(1000)`": lambda: model.sample(1_000),
        "`sample(16)`": lambda: model.sample(16),
        "`log_partition`": lambda: model.log_partition(steps=3_000),
        "`impute`, 500 rows": lambda: model.impute(incomplete),
        "`pseudo_likelihood`, 500 rows": lambda: model.pseudo_likelihood(x[:500]),
        "`transform`, 1,000 rows": lambda: model.transform(x[:1_000]),
        f"`transform`, {len(x):,} rows": lambda: model.transform(x),
        f"`free_energy`, {len(x):,} rows": lambda: model.free_energy(x),
        f"`reconstruct`, {len(x):,} rows": lambda: model.reconstruct(x),
    }


def compare_features(x: np.ndarray) -> None:
    print_header("seconds", "cuda, first call", "cuda", "cpu")
    gpu_jobs, cpu_jobs = (create_feature_jobs(x, device) for device in ("cuda", "cpu"))
    for name in gpu_jobs:
        (first, *on_gpu), on_cpu = (
            [measure_seconds(jobs[name]) for _ in range(2)] for jobs in (gpu_jobs, cpu_jobs)
        )
        gpu, cpu = min(on_gpu), min(on_cpu)
        print_row(name, f"{first:.2f}", f"{gpu:.3g}", f"{cpu:.3g} ({cpu / gpu:.1f}x)")


if __name__ == "__main__":
    parts = {"steps": compare_steps, "features": compare_features}
    chosen = parse_options(__doc__, ["tests", *parts])
    x = load_binary_digits(chosen.data)
    if (device := fit_model(x[:9], 2, 1, device="cuda").device) != "cuda":
        sys.exit(f"The GPU failed its self-check, and runs as {device}.")
    exit_status = "tests" in chosen.only and subprocess.call(
        [sys.executable, "-m", "pytest", "-q", "tests/engine", "--device=cuda"]
    )
    for name in filter(parts.get, chosen.only):
        parts[name](x)
    sys.exit(int(exit_status))
