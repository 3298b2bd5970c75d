"""JAX loops that do the same work as our steps, compiled as one `lax.scan`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

SCAN_LENGTH = 100


def create_sgd_run(
    x: np.ndarray, hidden_count: int, batch_size: int, k: int, rate: float, precision: str
) -> Callable[[int], None]:
    """PCD-k with SGD. The result runs a multiple of `SCAN_LENGTH` steps.

    `precision` is "float32", or "tensorfloat32", which is JAX's default on a GPU.
    """

    def sample_bits(key: jax.Array, field: jax.Array) -> jax.Array:
        return (jax.random.uniform(key, field.shape) < jax.nn.sigmoid(field)).astype(jnp.float32)

    @jax.jit
    def run_scan(state: tuple, scan_key: jax.Array, rows: jax.Array) -> tuple:
        def update_state(state: tuple, key: jax.Array) -> tuple:
            (w, b, c, h), keys = state, jax.random.split(key, 2 * k + 1)
            v0 = rows[jax.random.randint(keys[0], (batch_size,), 0, len(rows))]
            for index in range(k):
                v = sample_bits(keys[2 * index + 1], h @ w.T + b)
                h = sample_bits(keys[2 * index + 2], field := v @ w + c)
            p0, p, scale = jax.nn.sigmoid(v0 @ w + c), jax.nn.sigmoid(field), rate / batch_size
            w += scale * (v0.T @ p0 - v.T @ p)
            return (w, b + scale * (v0 - v).sum(0), c + scale * (p0 - p).sum(0), h), None

        with jax.default_matmul_precision(precision):
            keys = jax.random.split(scan_key, SCAN_LENGTH)
            return jax.lax.scan(update_state, state, keys, unroll=4 if k == 1 else 1)[0]

    rows, visible_count = jnp.asarray(x), x.shape[1]
    weights = 0.01 * jax.random.normal(jax.random.key(0), (visible_count, hidden_count))
    shapes = visible_count, hidden_count, (batch_size, hidden_count)

    def run_steps(step_count: int) -> None:
        state = weights, *map(jnp.zeros, shapes)
        for index in range(step_count // SCAN_LENGTH):
            state = run_scan(state, jax.random.key(index), rows)
        jax.block_until_ready(state)

    return run_steps
