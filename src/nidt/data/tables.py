"""One view of the tables that users pass: pandas, polars, Arrow, NumPy or nested lists."""

import difflib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

# A column in the dtype that it came with.
Cells = Any
FEW_ROWS = 64


@dataclass(frozen=True)
class Table:
    """Columns are fetched one at a time, so that those a model ignores cost nothing."""

    names: tuple[str, ...]
    named: bool  # False if the names are made up from positions
    column: Callable[[int], Cells]
    row_numbers: np.ndarray | range  # in the user's table, for error messages

    @property
    def n_rows(self) -> int:
        return len(self.row_numbers)

    def take(self, rows: np.ndarray | slice) -> "Table":
        def column(position: int) -> Cells:
            cells = self.column(position)
            return cells.iloc[rows] if isinstance(cells, pd.Series) else cells[rows]

        numbers = self.row_numbers[rows] if isinstance(rows, slice) else np.asarray(self.row_numbers)[rows]
        return Table(self.names, self.named, column, numbers)

    def with_column(self, name: str, cells: Cells) -> "Table":
        """With these cells under this name, in place of any that had it."""
        names = self.names if name in self.names else (*self.names, name)

        def column(position: int) -> Cells:
            return cells if names[position] == name else self.column(position)

        return Table(names, self.named, column, self.row_numbers)


def read_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if isinstance(X, pd.DataFrame):
        return _table(X.columns.tolist(), len(X), _pandas_columns(X))
    if type(X).__module__.startswith("dask.dataframe"):
        raise TypeError(
            "X is a Dask DataFrame. To score it lazily, call nidt.distributed.predict(model, X). "
            "For anything else, bring it or a sample of it into memory with X.compute()."
        )
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    if isinstance(frame, nw.DataFrame):
        return _table(frame.columns, len(frame), lambda position: _cells(frame[:, position]))
    array = _as_matrix(X)
    return _table(range(array.shape[1]), len(array), lambda position: array[:, position])


def suggest(name: str, names: Iterable[str]) -> str:
    """The tail of an error message about a name that was not found."""
    by_lower_case = {other.casefold(): other for other in names}
    close = difflib.get_close_matches(str(name).casefold(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def _table(labels: Any, n_rows: int, column: Callable[[int], Cells]) -> Table:
    named = any(isinstance(label, str) for label in labels)
    names = tuple(str(label) if named else f"x{position}" for position, label in enumerate(labels))
    if len(set(names)) < len(names):
        raise ValueError(f"X has more than one column named {Counter(names).most_common(1)[0][0]!r}.")
    return Table(names, named, column, range(n_rows))


def _pandas_columns(X: pd.DataFrame) -> Callable[[int], Cells]:
    """Making a Series of each column would cost a small table more than predicting it does."""
    dtypes = X.dtypes.tolist()
    plain = [isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes]
    if len(X) <= FEW_ROWS and any(plain):
        rows = X.to_numpy(None if len(set(dtypes)) == 1 else object)

    @cache
    def column(position: int) -> Cells:
        if plain[position] and len(X) <= FEW_ROWS:
            return rows[:, position].astype(dtypes[position])
        cells = X[X.columns[position]] if X.columns.is_unique else X.iloc[:, position]
        return cells.to_numpy() if plain[position] else cells

    return column


def _cells(series: "nw.Series[Any]") -> Cells:
    if series.dtype in (nw.Categorical, nw.Enum):
        return pd.Series(series.cast(nw.String).to_numpy(), dtype="category")
    # As NumPy strings, text would look like a table that has no types; and NumPy has no wider integers.
    if series.dtype in (nw.String, nw.Int128, nw.UInt128):
        return np.array(series.to_list(), dtype=object)
    if series.dtype.is_integer() and series.null_count():  # as floats, long integers would lose digits
        return pd.Series(pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy()))
    if isinstance(series.dtype, nw.Datetime) and (zone := series.dtype.time_zone):
        in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.Series(in_utc).dt.tz_localize("UTC").dt.tz_convert(zone)
    return series.to_numpy()


def _as_matrix(X: Any) -> np.ndarray:
    if hasattr(X, "toarray"):
        raise TypeError("Sparse input is not supported. Pass the columns as they were before encoding.")
    # As objects, nested lists keep their numbers from being turned into text.
    array = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
    if isinstance(X, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(X), None, array)  # type: ignore[call-overload]
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but has shape {array.shape}. "
            "Reshape your data with X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    return array
