"""Steps that exercise a back end, and the check that it runs them as NumPy does."""

import numpy as np

from rbm_widgets.backend import Backend, logsumexp, softplus
from rbm_widgets.backend.trace import COMPARISONS, REAL_FUNCTIONS


def create_inputs(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "a": rng.normal(size=(rows, columns)),
        "b": rng.normal(size=(rows, columns)),
        "square": rng.normal(size=(columns, columns)) / columns,
        "row": rng.normal(size=columns),
        "bits": rng.random((rows, columns)) < rng.random((rows, 1)) ** 2,
        "whole": rng.integers(0, columns, (rows, columns)),
        "picks": rng.integers(0, rows, rows),
        "out": np.zeros((rows, columns)),
    }


def _wrap_function(name):
    return lambda x: getattr(np, name)(abs(x["a"]) + 0.01)


def _wrap_comparison(name):
    return lambda x: getattr(np, name)(np.floor(x["a"]), np.floor(x["b"]))


def _write_overlapping(x):
    x["a"][1:] = x["a"][:-1]
    x["b"][:, ::2] = x["b"][:, ::-2]
    return x["a"] + x["b"]


def _read_before_write(x):
    before = x["a"] @ x["square"] + x["row"]
    x["square"][...] = x["square"].T * 2
    x["row"][...] += 1
    return before - x["a"] @ x["square"] * x["row"]


def _store_transposed(x):
    x["out"].T[...] = x["a"].T * x["row"][:, None]
    return x["out"]


EXPRESSIONS = {
    **{name: _wrap_function(name) for name in sorted(REAL_FUNCTIONS - {"divide", "softplus"})},
    "softplus": lambda x: softplus(3 * x["a"]),
    **{name: _wrap_comparison(name) for name in sorted(COMPARISONS)},
    "arithmetic": lambda x: -(x["a"] * x["b"] - x["row"]) / (1 + x["b"] ** 2) + np.sign(x["a"]),
    "extremes": lambda x: np.clip(np.maximum(x["a"], x["b"]), -1, 1) + np.logaddexp(x["a"], 0),
    "integers": lambda x: abs(-((x["whole"] << 3) >> 1) ^ 5) | (~x["whole"] & 2),
    "logic": lambda x: np.where(~x["bits"] & (x["a"] > 0) | x["bits"] ^ (x["b"] > 0), x["a"], 2),
    "casts": lambda x: (
        (3 * x["a"]).astype(np.int32) + x["whole"].astype(np.uint8) + x["a"].astype(bool)
    ),
    "dense product": lambda x: x["a"] @ x["square"].T,
    "sparse product": lambda x: x["bits"] @ x["square"] + (x["bits"] * x["a"]) @ x["square"],
    "gradient product": lambda x: x["a"] @ (x["bits"].T @ x["b"]) / len(x["a"]) / len(x["row"]),
    "vector products": lambda x: (x["a"] @ x["row"])[:, None] + x["row"] @ x["square"],
    "strided product": lambda x: x["a"][:, ::2] @ x["square"][::2, ::-1],
    "sums": lambda x: (
        x["a"].sum(axis=0)
        + x["b"].mean(axis=1, keepdims=True)
        + x["bits"].sum(axis=0, dtype=np.float32)
    ),
    "maxima": lambda x: x["a"].max(axis=0) + logsumexp(x["b"]) - x["a"].max(axis=1)[:, None],
    "running totals": lambda x: x["a"].cumsum(axis=1) + x["b"].cumsum(axis=0),
    "indexed reads": lambda x: x["a"][x["picks"]] + np.take_along_axis(x["b"], x["whole"], axis=1),
    "joined": lambda x: np.concatenate([x["a"][:, :1], x["b"][:, 1:]], axis=1),
    "reshaped": lambda x: (
        (x["a"].T.reshape(-1) * 2).reshape(x["a"].shape) + np.arange(len(x["row"]), like=x["a"])
    ),
    "overlapping": _write_overlapping,
    "read before write": _read_before_write,
    "transposed store": _store_transposed,
}


def create_expression_step(name):
    def run_step(arrays):
        arrays["out"][...] = EXPRESSIONS[name](arrays)

    return run_step


def create_random_step(seed):
    """Reads and writes in a random order, through views that alias, to catch a wrong fusion."""

    def run_step(arrays):
        rng = np.random.default_rng(seed)
        pool = [arrays["a"], arrays["b"], arrays["square"], arrays["out"]]
        for _ in range(14):
            x, y = (
                pool[n].T if rng.random() < 0.3 else pool[n]
                for n in rng.integers(len(pool), size=2)
            )
            match rng.integers(7):
                case 0:
                    pool.append(np.tanh(x @ y))
                case 1:
                    pool.append(x - y.mean(axis=int(rng.integers(2)), keepdims=True))
                case 2:
                    pool.append(x * np.tanh(y[:, :1]) + np.tanh(y[:1, :1]))
                case 3:
                    x[...] = y / 2
                case 4:
                    x[:, 1:] -= y[:, :-1] / 2
                case 5:
                    x[:1, :1] += 1
                case 6:
                    pool.append(np.maximum(x, y))
        arrays["out"][...] = sum(pool[1::2]) / len(pool)

    return run_step


def assert_runs_as_numpy(backend, step, values, times=2):
    actual = []
    for each in backend, Backend():
        arrays = each.upload_arrays(values)
        each.record_step(step, arrays)(times)
        actual.append({name: each.read_array(array) for name, array in arrays.items()})
    for name in values:
        np.testing.assert_allclose(
            actual[0][name], actual[1][name], rtol=1e-4, atol=1e-4, err_msg=name
        )
