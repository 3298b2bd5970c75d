"""The rule for `visible="auto"`: which unit type each column gets."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ..units import Bernoulli, Categorical, Gaussian, Spin, Unit
from .table import Table
from .transforms import PIXEL_COLUMNS, as_numbers, get_numeric_columns, is_grey

#: One type for all columns, types for some of them by name or position, or None for automatic.
VisibleUnits = Unit | Mapping[Hashable, Unit] | None
#: Below this row count, a column of distinct values is not evidence of an identifier.
MIN_ID_ROWS = 30
MAX_LABELS = 100
_BERNOULLI, _SPIN, _GAUSSIAN, _CATEGORICAL = Bernoulli(), Spin(), Gaussian(), Categorical()
_ID_NAME = re.compile(r"(?i:(^|[\s_.-])(id|key|index))$|[a-z]I[Dd]$")
_FORMATTED_NUMBER = re.compile(r"\W{0,3}\d[\d\s.,']*\W{0,2}")


def infer_column_units(table: Table, visible: VisibleUnits) -> list[Unit]:
    width = table.data_format.width
    if isinstance(visible, Unit):
        return [visible] * width
    chosen = {
        table.data_format.get_column_index(name, "visible"): unit
        for name, unit in (visible or {}).items()
    }
    is_array = table.data_format.columns is None and table.values.dtype != object
    # An array of numbers gets one type for all columns, and so does a table of pixels.
    common_unit = _infer_unit(table, slice(0, width))
    if is_array and not chosen:
        return [common_unit] * width
    if (label := _find_label_column(table)) is not None:
        common_unit, chosen = _BERNOULLI, {label: _CATEGORICAL} | chosen
    if common_unit is _BERNOULLI and (
        width >= PIXEL_COLUMNS
        or is_grey(table, get_numeric_columns(table, slice(0, width), common_unit))
    ):
        units = (_CATEGORICAL if _is_declared(table, n) else common_unit for n in range(width))
        return [chosen.get(n, unit) for n, unit in enumerate(units)]
    return [chosen.get(n) or _infer_column_unit(table, n) for n in range(width)]


def _infer_unit(table: Table, span: slice) -> Unit:
    if (values := as_numbers(table.get_columns(span))) is None:
        return _CATEGORICAL
    minimum, maximum = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    if (minimum >= 0 and maximum <= 1) or (span.stop - span.start > 1 and is_grey(table, values)):
        return _BERNOULLI
    return _SPIN if minimum == -1 and not (abs(abs(values) - 1) > 0).any() else _GAUSSIAN


def _is_declared(table: Table, position: int) -> bool:
    return table.data_format.columns is not None and table.dtypes[position] == "category"


def _find_label_column(table: Table) -> int | None:
    """The first or the last column, if it has few values and the others are a square image."""
    width = table.data_format.width
    if width <= PIXEL_COLUMNS or math.isqrt(width - 1) ** 2 != width - 1:
        return None
    for label, span in (0, slice(1, width)), (width - 1, slice(0, width - 1)):
        value_count = len({*table.get_columns(slice(label, label + 1))[:, 0]})
        if 1 < value_count <= MAX_LABELS and _infer_unit(table, span) is _BERNOULLI:
            return label
    return None


def _infer_column_unit(table: Table, position: int) -> Unit:
    """The unit type of a column. It raises for a column that should not be learned unchanged."""
    import pandas as pd

    if _is_declared(table, position):
        return _CATEGORICAL
    span, name = slice(position, position + 1), table.data_format.names[position]
    unit, known = _infer_unit(table, span), pd.Series(table.get_columns(span)[:, 0]).dropna()
    if problem := _describe_problem(known.infer_objects(), str(name), unit is _CATEGORICAL):
        kind = "categorical" if unit is _CATEGORICAL else "gaussian"
        raise ValueError(
            f"The data's {table.data_format.describe_column(position)} {problem}, "
            f"or keep it as it is with visible={{{name!r}: {kind!r}}}."
        )
    return unit


def _describe_problem(known: Any, name: str, is_text: bool) -> str:
    if known.empty:
        return "has no values. Drop it"
    if known.dtype.kind in "mM" or hasattr(known.iloc[0], "isoformat"):
        return "holds dates or times. Make numbers of them"
    if not isinstance(known.iloc[0], Hashable):
        return ""  # its transform raises a more specific error
    if is_text:
        texts = known.astype(str).drop_duplicates()
        is_number = texts.str.fullmatch(_FORMATTED_NUMBER)
        if len(texts) > 12 and is_number.mean() > 0.8:
            irregular = texts[~texts.str.fullmatch(r"-?\d+(\.\d+)?")]
            example = (irregular if len(irregular) else texts).iloc[0]
            return f'holds numbers or dates as text, such as "{example}". Convert them'
        normalized = texts.str.normalize("NFKC").str.casefold().str.strip(" .")
        if len(variants := texts[normalized.duplicated(keep=False) & (normalized.str.len() > 2)]):
            a, b, *_ = variants[normalized[variants.index] == normalized[variants.index[0]]]
            return f'spells one value in two ways, "{a}" and "{b}". Make them agree'
    if len(known) < MIN_ID_ROWS or not known.is_unique:
        return ""
    is_whole = not is_text and not (known % 1).any()
    if is_text or (is_whole and (_ID_NAME.search(name) or np.ptp(known) == len(known) - 1)):
        return "looks like an ID, since no two rows agree. Drop it, make it the index"
    return ""
