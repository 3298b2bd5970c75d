"""Delimited text files. The layout is detected from the first lines, and pandas parses them."""

from __future__ import annotations

import csv
import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

SEPARATORS = "\t", ";", "|", ",", " "
SAMPLED_LINES = 200
#: "None" is excluded, since it is often a category.
MISSING = "", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "<NA>", "NULL", "null", "?"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?\d*,(\d{1,2}|\d{4,})|[-+]?0,\d+")


def read_delimited(path: Path) -> Any:
    import pandas as pd

    lines = pd.read_csv(
        path, sep="\x1f", header=None, nrows=SAMPLED_LINES, dtype=str, na_filter=False,
        quoting=csv.QUOTE_NONE, skip_blank_lines=False, names=["line"],
    )["line"].tolist()  # fmt: skip
    separator = max(SEPARATORS, key=lambda candidate: _score_separator(lines, candidate))
    separator = separator if _score_separator(lines, separator) > 0.6 else ","
    rows = [_split_line(line, separator) for line in lines]
    first = _find_first_row(rows)
    cells = [(n, cell) for row in rows[first + 1 :] for n, cell in enumerate(row)]
    comma_count = sum(bool(_WITH_DECIMAL_COMMA.fullmatch(cell)) for _, cell in cells)
    point_count = sum("." in cell and bool(_NUMBER.fullmatch(cell)) for _, cell in cells)
    padded = {n for n, cell in cells if re.fullmatch(r"0\d\d+", cell)}  # codes, not numbers
    has_trailing_separator = not any(cell for n, cell in cells if n >= len(rows[first]))
    parse = partial(
        pd.read_csv,
        path,
        sep=r"\s+" if separator == " " else separator,
        skiprows=first,
        header=0 if _is_header(rows[first], rows[first + 1 :]) else None,
        decimal="," if comma_count > point_count else ".",
        index_col=False if has_trailing_separator else None,
        dtype=dict.fromkeys(padded, str),
        skipinitialspace=True,
        keep_default_na=False,
        na_values=MISSING,
        low_memory=False,
    )
    frame = parse()
    if notes := _count_footnotes(frame):
        frame = parse(nrows=len(frame) - notes)
    return _clean_frame(frame)


def _split_line(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _score_separator(lines: list[str], separator: str) -> float:
    """The fraction of lines that it splits into the same number of cells, if that exceeds 1."""
    rows = [cells for line in lines if any(cells := _split_line(line, separator))]
    if not rows:
        raise ValueError("it holds no values")
    width, count = Counter(map(len, rows)).most_common(1)[0]
    # A header has no decimal commas and may have no spaces, so other separators win a near tie.
    return count / len(rows) - {",": 0.05, " ": 0.1}.get(separator, 0) if width > 1 else 0


def _find_first_row(rows: list[list[str]]) -> int:
    """Skip titles and notes, which fill few of the columns and contain no numbers."""
    width = Counter(len(row) for row in rows if any(row)).most_common(1)[0][0]

    def is_title(row: list[str]) -> bool:
        filled = [cell for cell in row if cell]
        is_short = len(row) < width - 1 or len(filled) <= (width > 2) or len(row) == 1 < width
        return (is_short and not any(map(_NUMBER.fullmatch, filled))) or filled[0].startswith("# ")

    return next((n for n, row in enumerate(rows) if not is_title(row)), 0)


def _is_header(first: list[str], rest: list[list[str]]) -> bool:
    """True unless it mostly has numbers where the next row does, other than pandas' 0, 1, 2."""
    second = next(filter(any, rest), first)
    numeric = [a for a, b in zip(first, second, strict=False) if _NUMBER.fullmatch(b)]
    names = first[not first[0] :]  # a saved index has no name
    is_counting = len(names) > 2 and names == list(map(str, range(len(names))))
    is_like_data = 2 * sum(bool(_NUMBER.fullmatch(x)) or x in MISSING for x in numeric) > len(
        numeric
    )
    return is_counting or not is_like_data


def _count_footnotes(frame: Any) -> int:
    """Count the last rows that contain only text in the first column, which is not a value."""
    count, first = 0, frame.iloc[:, 0]
    for index in range(len(frame) - 1, 0, -1) if frame.shape[1] > 2 else ():
        text = first.iloc[index]
        is_note = (
            isinstance(text, str) and not _NUMBER.fullmatch(text) and (first == text).sum() == 1
        )
        if frame.iloc[index, 1:].notna().any() or not (is_note or first.isna().iloc[index]):
            break
        count += 1
    return count


def _clean_frame(frame: Any) -> Any:
    """Drop empty rows, padding, a saved index, and the column after a trailing separator."""
    import pandas as pd

    frame = frame.dropna(how="all").reset_index(drop=True)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        if pd.api.types.infer_dtype(frame[name]) == "string":
            frame[name] = frame[name].str.strip().mask(lambda text: text.isin(MISSING))
    unnamed = [name for name in frame if isinstance(name, int) or name.startswith("Unnamed: ")]
    frame = frame.drop(columns=[name for name in unnamed if frame[name].isna().all()])
    if "Unnamed: 0" in frame:
        frame = frame.set_index("Unnamed: 0").rename_axis(None)
    frame = frame.infer_objects()
    return frame.rename(columns=lambda name: name.strip() if isinstance(name, str) else name)
