"""Vectorized element-wise operations. The C library's are scalar.

The float32 functions are accurate to a few ULP, and propagate NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..functions import evaluate_polynomial
from .ir import BOOL, Value

# log(2) in two parts, the first short enough to multiply by an exponent exactly.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH
# Adding this rounds a float32 to an integer, and leaves that integer in its low bits.
_ROUNDER = 1.5 * 2**23


def emit_primitive(op: str, operands: Sequence[Value]) -> Value:
    """Emit the primitive of that name."""
    if op in _FUNCTIONS:
        return _FUNCTIONS[op](*operands)
    return operands[0].code.emit_binary(op, *operands)


def _split_exp(x: Any) -> tuple[Any, Any]:
    """exp(x) = scale * (1 + rest), with scale a power of two."""
    x = np.minimum(np.maximum(x, -88.0), 88.7)  # the ends give scales of 0 and infinity
    shifted = x * math.log2(math.e) + _ROUNDER
    n = shifted - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    scale = ((shifted.view(np.int32) + 127) << 23).view(np.float32)
    return scale, r * evaluate_polynomial(r, [1 / math.factorial(k) for k in range(1, 7)])


def _exp(x: Any) -> Any:
    scale, rest = _split_exp(x)
    return scale * (rest + 1)


def _expm1(x: Any) -> Any:
    scale, rest = _split_exp(x)
    return x.code.where(x > 20, scale * (rest + 1), scale * rest + (scale - 1))


def _log_near_one(excess: Any, term_count: int = 5) -> Any:
    """log(1 + excess) by the series of 2 artanh. Five terms cover [-0.3, 0.42]; six reach 1."""
    s = excess / (excess + 2)
    return s * evaluate_polynomial(s * s, [2 / (2 * k + 1) for k in range(term_count)])


def _log(x: Any) -> Any:
    bits = x.view(np.int32)
    exponent = (bits - int(np.float32(0.5**0.5).view(np.int32))) >> 23
    mantissa = (bits - (exponent << 23)).view(np.float32)
    result = exponent.astype(np.float32) * math.log(2) + _log_near_one(mantissa - 1)
    special = x.code.where(x == 0, -math.inf, x.code.where(x < 0, math.nan, x))
    return x.code.where((x > 0) & (x < math.inf), result, special)


def _log1p(x: Any) -> Any:
    rounded = x + 1
    rounding_error = x - (rounded - 1)
    return _log(rounded) + x.code.where(_absolute(x) < 0.5, rounding_error * (2 - rounded), 0)


def _softplus(x: Any) -> Any:
    return np.maximum(x, 0) + _log_near_one(_exp(_absolute(x) * -1), 6)


def _tanh(x: Any) -> Any:
    exponential = _expm1(np.minimum(x + x, 40))
    return exponential / (exponential + 2)


def _absolute(x: Any) -> Any:
    return x.code.call_math("fabs", x) if x.dtype.kind == "f" else np.maximum(x, 0 - x)


def _propagate_nan(choose: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda a, b: a.code.where(b != b, b, choose(a, b))


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "tanh": _tanh,
    "softplus": _softplus,
    "absolute": _absolute,
    "minimum": _propagate_nan(np.minimum),
    "maximum": _propagate_nan(np.maximum),
    "sqrt": lambda x: x.code.call_math("sqrt", x),
    "floor": lambda x: x.code.call_math("floor", x),
    "negative": lambda x: x * -1,
    "invert": lambda x: x ^ (1 if x.dtype == BOOL else -1),
    "where": lambda condition, yes, no: condition.code.where(condition, yes, no),
}
