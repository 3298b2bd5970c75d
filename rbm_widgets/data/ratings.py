"""A log of (user, item, rating), as a sparse matrix with a row for each user."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .arrays import is_sparse
from .examples import MIN_HELD_OUT, Examples
from .table import Table, read_table, resolve_path
from .transforms import as_numbers
from .unit_inference import MIN_ID_ROWS

MAX_HELD_OUT = 3_000
#: The recognized column names, with or without an "id" suffix.
ROLES: tuple[tuple[str, ...], ...] = (
    ("user", "customer"),
    ("item", "movie", "film", "product", "book", "song", "title"),
    ("rating", "stars", "score"),
)
NAMING_HINT = 'Name the columns "user", "item" and "rating", or pass only those, in that order.'
#: A log without names may have one further column, as MovieLens has a timestamp.
MAX_UNNAMED_COLUMNS = 4
TIME_NAME = re.compile(r"(?i)(?<![a-z])(timestamp|datetime|date|created|updated)(?![a-z])")
#: Seconds since 1970 exceed this from 1973 on.
MIN_TIMESTAMP = 1e8


@dataclass(frozen=True, eq=False)
class Ratings(Examples):
    """`rows` holds the index of each user who has a rating in `log`."""

    log: Any = None
    #: Every rating that the model may predict from, including the held-out ones.
    evidence: Any = None

    @classmethod
    def from_log(cls, log: Any, **more: Any) -> Ratings:
        return cls(np.flatnonzero(np.diff(log.indptr))[:, None], log=log, **more)

    def with_validation(self, seed: int) -> Ratings:
        """Hold out ratings rather than users."""
        n = min(self.log.nnz // 10, MAX_HELD_OUT)
        if self.validation is not None or n < MIN_HELD_OUT:
            return self
        entries = get_entries(self.log)
        order = np.random.default_rng(seed).permutation(self.log.nnz)
        held, rest = (
            create_sparse_log([x[part] for x in entries], self.log.shape)
            for part in np.split(order, [n])
        )
        return Ratings.from_log(
            rest, validation=Ratings.from_log(held), is_held_out=True, evidence=self.log
        )

    def describe(self) -> str:
        text = f"{self.log.nnz:,} ratings by {len(self):,} users"
        if not isinstance(self.validation, Ratings):
            return text
        role = "held out" if self.is_held_out else "for validation"
        return f"{text}, {self.validation.log.nnz:,} {role}"


def create_sparse_log(entries: Iterable[np.ndarray], shape: tuple[int, int]) -> Any:
    """The last rating of a (user, item) pair is used, and a rating of 0 is stored explicitly."""
    from scipy.sparse import csr_array

    users, items, ratings = entries
    pairs = np.asarray(users, np.int64) * shape[1] + items
    last_indices = len(pairs) - 1 - np.unique(pairs[::-1], return_index=True)[1]
    starts = np.searchsorted(users[last_indices], np.arange(shape[0] + 1))
    return csr_array((ratings[last_indices].astype(np.float32), items[last_indices], starts), shape)


def get_entries(log: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.repeat(np.arange(log.shape[0]), np.diff(log.indptr)), log.indices, log.data


class Log(NamedTuple):
    """The user's values, before encoding. A list of pairs has no ratings."""

    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray
    #: The names of the source columns, if they have any.
    names: tuple[Hashable, ...] | None


def as_table(x: Any) -> Table:
    """A sparse matrix has a row for each user. The rows of a list keep their values' types."""
    import pandas as pd

    if is_sparse(x := resolve_path(x)):
        x = pd.DataFrame({"user": (x := x.tocoo()).row, "item": x.col, "rating": x.data})
    elif isinstance(x, list | tuple) and all(isinstance(row, list | tuple) for row in x):
        x = pd.DataFrame(list(x))
    return read_table(x)


def read_log(x: Any, known_names: Any, *, has_ratings: bool = True) -> Log:
    """Rows without a rating are dropped."""
    import pandas as pd

    table = as_table(x)
    indices = _find_columns(table, known_names, 2 + has_ratings)
    users, items, *rest = (table.get_columns(slice(n, n + 1))[:, 0] for n in indices)
    for role, ids in ("user", users), ("item", items):
        if (missing := pd.isna(ids)).any():
            raise ValueError(f"Row {missing.argmax()} has no {role}.")
    ratings = as_numbers(rest[0]) if has_ratings else np.zeros(len(table))
    if ratings is None or np.isinf(ratings).any():
        raise ValueError(
            "Ratings must be finite numbers, and "
            f"{table.data_format.describe_column(indices[2])} is not. {NAMING_HINT}"
        )
    if not (known := ~np.isnan(ratings)).any():
        raise ValueError("The log holds no ratings.")
    names = tuple(table.data_format.names[n] for n in indices)
    is_named = all(isinstance(name, str) for name in names)
    return Log(users[known], items[known], ratings[known], names if is_named else None)


def _find_columns(table: Table, known_names: Any, count: int) -> list[int]:
    """Assign roles to columns by name, and the remaining roles to the other columns in order."""
    if (data_format := table.data_format).width < count:
        expected = "a user, an item and a rating" if count == 3 else "a user and an item"
        raise ValueError(f"Each row needs {expected}, but has {data_format.width} values.")
    if known_names and {*known_names[:count]} <= {*data_format.names}:
        return [data_format.names.index(name) for name in known_names[:count]]
    names, named = [re.sub(r"[\W_]", "", str(name)).lower() for name in data_format.names], []
    for role in ROLES:
        matches = (n for word in role for n, x in enumerate(names) if x in (word, f"{word}id"))
        named.append(next(matches, None))
    others = (n for n in range(data_format.width) if n not in named)
    remaining = itertools.chain(others, named[count:])
    indices: list[Any] = [next(remaining) if index is None else index for index in named[:count]]
    if data_format.width > MAX_UNNAMED_COLUMNS and named == [None] * len(ROLES):
        raise ValueError(
            f"None of the {data_format.width} columns is named as a user, an item or a rating. "
            f"{NAMING_HINT} Pass a matrix of users by items as a SciPy sparse matrix."
        )
    for role, index in zip(ROLES, indices, strict=False):
        if index not in named and count == len(ROLES):
            _validate_guess(table, index, role[0])
    return indices


def _validate_guess(table: Table, index: int, role: str) -> None:
    """Raise if a column that got its role by position holds timestamps or row IDs."""
    import pandas as pd

    name, values = table.data_format.names[index], table.get_columns(slice(index, index + 1))[:, 0]
    is_time = TIME_NAME.search(str(name)) or values.dtype.kind == "M"
    if role == "rating" and (ratings := as_numbers(values)) is not None:
        is_time = is_time or (ratings > MIN_TIMESTAMP).all()
    has_spare_columns = isinstance(name, str) and table.data_format.width > len(ROLES)
    is_row_id = has_spare_columns and len(pd.unique(values)) == len(values) >= MIN_ID_ROWS
    if is_time or (is_row_id and role != "rating"):
        raise ValueError(
            f"No column is named as the {role}, and {table.data_format.describe_column(index)} "
            f"holds {'times' if is_time else 'row IDs'}. {NAMING_HINT}"
        )
