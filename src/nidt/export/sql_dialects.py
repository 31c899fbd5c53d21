"""Names, text and numbers in SQL, and the few things that databases spell differently."""

import math
from collections.abc import Iterable

MOST_OPERANDS = 50  # SQLite limits a function's arguments and an expression's depth
MICROSECONDS_A_DAY = 86_400e6


class Dialect:
    title: str
    double: str
    most_columns: int
    greatest_word, least_word = "GREATEST", "LEAST"

    def name(self, name: str) -> str:
        if not name:
            raise ValueError("SQL cannot name a table or a column ''. Give it a name.")
        return _quoted(name, '"')

    def identity(self, name: str) -> bytes:
        """Equal for names that the database cannot tell apart."""
        return name.encode().lower()

    def text(self, text: str) -> str:
        return _quoted(text, "'")

    def number(self, value: float) -> str:
        text = repr(float(value))
        if not math.isfinite(value):
            return f"CAST('{text}' AS {self.double})"
        return text if "e" in text else f"{text}e0"  # without an exponent it is a DECIMAL

    def exact(self, value: float) -> str:
        """A number that rows are compared with, where the last bit counts."""
        return self.number(value)

    def greatest(self, parts: Iterable[str]) -> str:
        """Databases disagree on NULL here, so no part may be NULL."""
        return nested(dict.fromkeys(parts), ", ", self.greatest_word)

    def least(self, parts: Iterable[str]) -> str:
        return nested(dict.fromkeys(parts), ", ", self.least_word)

    def clip(self, value: str, low: float, high: float) -> str:
        return self.least([self.greatest([value, self.number(low)]), self.number(high)])

    def without_nan(self, value: str) -> str:
        return f"NULLIF({value}, {self.number(math.nan)})"

    def read_number(self, cell: str) -> str:
        return self.without_nan(f"CAST({cell} AS {self.double})")

    def read_days(self, cell: str) -> str:
        return f"CAST({self.microseconds(cell)} AS {self.double}) / {self.number(MICROSECONDS_A_DAY)}"

    def read_label(self, cell: str) -> str:
        blanks = " || ".join(["' '", *(self.character(code) for code in (9, 10, 13, 160))])
        return f"NULLIF({self.trim(self.as_text(cell), blanks)}, '')"

    def is_readable(self, cell: str, value: str) -> str | None:
        """Whether a cell gave a value or is blank. None if the database itself refuses other cells."""
        return None

    def character(self, code: int) -> str:
        return f"CHR({code})"

    def trim(self, text: str, blanks: str) -> str:
        return f"TRIM({text}, {blanks})"

    def as_text(self, cell: str) -> str:
        """NULL for a float's NaN, but not for the text "nan"."""
        raise NotImplementedError

    def try_number(self, text: str) -> str:
        raise NotImplementedError

    def microseconds(self, cell: str) -> str:
        raise NotImplementedError


class DuckDB(Dialect):
    title, double, most_columns = "DuckDB", "DOUBLE", 10_000

    def as_text(self, cell: str) -> str:
        text = f"CAST({cell} AS TEXT)"
        is_nan = f"TYPEOF({cell}) IN ('DOUBLE', 'FLOAT') AND {text} IN ('nan', '-nan')"
        return f"CASE WHEN NOT ({is_nan}) THEN {text} END"

    def try_number(self, text: str) -> str:
        return f"TRY_CAST({text} AS DOUBLE)"

    def microseconds(self, cell: str) -> str:
        return f"EPOCH_US({cell})"


class PostgreSQL(Dialect):
    title, double, most_columns = "PostgreSQL", "FLOAT8", 1_600

    def identity(self, name: str) -> bytes:
        return name.encode()[:63].decode(errors="ignore").encode()

    def text(self, text: str) -> str:
        # An E'' string means the same whatever standard_conforming_strings is.
        return "E" + super().text(text.replace("\\", "\\\\")) if "\\" in text else super().text(text)

    def number(self, value: float) -> str:
        return f"{float(value)!r}::FLOAT8" if math.isfinite(value) else super().number(value)

    def character(self, code: int) -> str:
        return f"E'\\u{code:04x}'"

    def trim(self, text: str, blanks: str) -> str:
        return f"BTRIM({text}, {blanks})"

    def as_text(self, cell: str) -> str:
        text = f"CAST({cell} AS TEXT)"
        is_nan = f"PG_TYPEOF({cell})::TEXT IN ('double precision', 'real', 'numeric') AND {text} = 'NaN'"
        return f"CASE WHEN NOT ({is_nan}) THEN {text} END"

    def try_number(self, text: str) -> str:
        decimal = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,2})?$"
        return f"CASE WHEN LENGTH({text}) < 100 AND {text} ~ '{decimal}' THEN CAST({text} AS FLOAT8) END"

    def microseconds(self, cell: str) -> str:
        return f"EXTRACT(EPOCH FROM {cell}) * 1000000"


class SQLite(Dialect):
    title, double, most_columns = "SQLite", "REAL", 2_000
    greatest_word, least_word = "MAX", "MIN"

    def number(self, value: float) -> str:
        return repr(float(value)).replace("inf", "9e999")

    def exact(self, value: float) -> str:
        """SQLite can misread a decimal's last bit, but not an integer times a power of two."""
        if not math.isfinite(value) or (abs(value) < 1e9 and (value * 64).is_integer()):
            return self.number(value)
        whole, divisor = value.as_integer_ratio()
        zeros = (whole & -whole).bit_length() - 1
        return f"({whole >> zeros} * POWER(2, {zeros + 1 - divisor.bit_length()}) /* {value!r} */)"

    def without_nan(self, value: str) -> str:
        return f"({value})"  # SQLite has NULL in place of NaN

    def read_number(self, cell: str) -> str:
        return self.try_number(cell)

    def is_readable(self, cell: str, value: str) -> str | None:
        return f"({value}) IS NOT NULL OR COALESCE(LOWER({self.read_label(cell)}), 'nan') = 'nan'"

    def character(self, code: int) -> str:
        return f"CHAR({code})"

    def as_text(self, cell: str) -> str:
        return f"CAST({cell} AS TEXT)"

    def try_number(self, text: str) -> str:
        # A bare cast makes 0 of any word. The comparison converts only well-formed numbers.
        return f"CASE WHEN CAST({text} AS REAL) = {text} THEN CAST({text} AS REAL) END"

    def microseconds(self, cell: str) -> str:
        days = f"CASE WHEN {cell} LIKE '____-__-__%' THEN JULIANDAY({cell}) - 2440587.5 END"
        return f"ROUND({days} * 86400000) * 1000"


DIALECTS = {"duckdb": DuckDB(), "postgres": PostgreSQL(), "sqlite": SQLite()}


def nested(parts: Iterable[str], separator: str, function: str = "") -> str:
    """Join the operands of an associative operation, in brackets of a size that every database takes."""
    parts = list(parts)
    while len(parts) > 1:
        groups = (parts[start : start + MOST_OPERANDS] for start in range(0, len(parts), MOST_OPERANDS))
        parts = [f"{function}({separator.join(group)})" if len(group) > 1 else group[0] for group in groups]
    return parts[0]


def case(subject: str, results: Iterable[tuple[object, str]], otherwise: str | None = None) -> str:
    """A CASE on a value or, if `subject` is empty, on conditions."""
    lines = [f"WHEN {key} THEN {result}" for key, result in results]
    if not lines:
        return otherwise or "NULL"
    lines += [f"ELSE {otherwise}"] if otherwise else []
    return "\n      ".join([f"CASE {subject}".strip(), *lines]) + "\n    END"


def _quoted(text: str, mark: str) -> str:
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in text):
        raise ValueError(f"SQL cannot hold {text!r}: it has a null or an invalid character.")
    return mark + text.replace(mark, mark * 2) + mark
