"""Names, text and numbers in SQL, and the few things that databases spell differently."""

import itertools
import math
from collections.abc import Iterable

MOST_OPERANDS = 50  # SQLite limits a function's arguments and an expression's depth
MOST_NESTING = 8  # SQLite's parser runs out of stack at about 25 levels of brackets
_DAY, _TIME = "[0-9]{4}-[0-9]{2}-[0-9]{2}", "[T ]([01][0-9]|2[0-3]):[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?"
LOCAL_MOMENT = f"^{_DAY}({_TIME})?$"
ZONED_MOMENT = f"^{_DAY}{_TIME}(Z|[+-][0-9]{{2}}(:?[0-9]{{2}})?)$"


class Dialect:
    title: str
    double: str
    most_columns: int
    greatest_word, least_word = "GREATEST", "LEAST"
    bytewise_collation: str
    float_types: tuple[str, ...]
    has_durations = has_zones = True
    refuses_words = True  # whether casting a word to a number is an error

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

    def visible_text(self, text: str) -> str:
        """Text whose unprintable characters are given by their codes."""
        runs = itertools.groupby(text, str.isprintable)
        parts = [self.text("".join(run)) if shows else self.characters(map(ord, run)) for shows, run in runs]
        return " || ".join(parts) or "''"

    def characters(self, codes: Iterable[int]) -> str:
        return " || ".join(f"CHR({code})" for code in codes)

    def is_among(self, value: str, texts: Iterable[str]) -> str:
        return f"({value} IN ({', '.join(map(self.text, texts))}))"

    def trim(self, text: str, blanks: str) -> str:
        return f"TRIM({text}, {self.visible_text(blanks)})"

    def without_collation(self, text: str) -> str:
        """A column's own collation may ignore case or accents, and so join levels that are apart."""
        return f'({text} COLLATE "{self.bytewise_collation}")'

    def type_of(self, cell: str) -> str:
        return f"TYPEOF({cell})"

    def is_text(self, cell: str) -> str:
        raise NotImplementedError

    def is_float(self, cell: str) -> str:
        return self.is_among(self.type_of(cell), self.float_types)

    def as_text(self, cell: str) -> str:
        """NULL for a float's NaN, but not for the text "nan"."""
        text = self.without_collation(f"CAST({cell} AS TEXT)")
        is_nan = f"NOT {self.is_text(cell)} AND {text} IN ('nan', '-nan', 'NaN')"
        return f"CASE WHEN NOT ({is_nan}) THEN {text} END"

    def as_word(self, cell: str) -> str:
        return f"LOWER(TRIM({self.without_collation(f'CAST({cell} AS TEXT)')}))"

    def read_number(self, cell: str, missing_words: Iterable[str]) -> str:
        """A single-precision float counts as its shortest decimal, and a boolean as 1 or 0."""
        raise NotImplementedError

    def try_number(self, text: str) -> str:
        raise NotImplementedError

    def try_float(self, cell: str, text: str) -> str:
        """The value of a cell that holds a float, in a form that is valid whatever the column's type."""
        return self.try_number(text)

    def moment_text(self, cell: str) -> str:
        """The text of a cell that is to be read as ISO 8601; NULL if it has a type of its own."""
        text = f"TRIM({self.without_collation(f'CAST({cell} AS TEXT)')})"
        for old, new in (("/", "-"), (" +", "+"), (" -", "-")):
            text = f"REPLACE({text}, '{old}', '{new}')"
        return f"CASE WHEN {self.is_text(cell)} THEN {text} END"

    def has_zone(self, cell: str, text: str) -> str:
        return f"LOWER({self.type_of(cell)}) = 'timestamp with time zone' OR {text} ~ '{ZONED_MOMENT}'"

    def zoned_moment(self, cell: str, text: str) -> str:
        return f"COALESCE(CAST({text} AS TIMESTAMPTZ), CAST({cell} AS TIMESTAMPTZ))"

    def local_moment(self, cell: str, text: str) -> str:
        # Left alone, a database would also read 01/02/2024 and "today".
        return f"CASE WHEN {text} IS NULL OR {text} ~ '{LOCAL_MOMENT}' THEN CAST({cell} AS TIMESTAMP) END"

    def microseconds(self, moment: str) -> str:
        """The microseconds in a duration, or from 1970 to a moment."""
        raise NotImplementedError

    def in_zone(self, local_moment: str, zone: str) -> str:
        """As in Python: of an hour that clocks go through twice, the first; of one they skip, its end."""
        name, margin = self.text(zone), "INTERVAL '3 hours'"
        by_earlier_offset = f"TIMEZONE({name}, {local_moment} - {margin}) + {margin}"
        candidates = [
            (f"TIMEZONE({name}, {moment}) = {local_moment}", moment)
            for moment in (by_earlier_offset, f"TIMEZONE({name}, {local_moment})")
        ]
        return case("", candidates, f"TIMEZONE({name}, DATE_TRUNC('hour', {local_moment}))")


class DuckDB(Dialect):
    title, double, most_columns = "DuckDB", "DOUBLE", 10_000
    bytewise_collation, float_types = "binary", ("DOUBLE", "FLOAT")

    def is_text(self, cell: str) -> str:
        return f"({self.type_of(cell)} = 'VARCHAR' OR {self.type_of(cell)} LIKE 'ENUM%')"

    def read_number(self, cell: str, missing_words: Iterable[str]) -> str:
        special = [
            (f"{self.type_of(cell)} = 'FLOAT'", f"CAST(CAST({cell} AS TEXT) AS DOUBLE)"),
            (f"{self.is_text(cell)} AND {self.is_among(self.as_word(cell), missing_words)}", "NULL"),
        ]
        return self.without_nan(case("", special, f"CAST({cell} AS DOUBLE)"))

    def try_number(self, text: str) -> str:
        return (
            f"CASE WHEN STRPOS({text}, '_') = 0 THEN TRY_CAST({text} AS DOUBLE) END"  # 1_0 would cast to 10
        )

    def zoned_moment(self, cell: str, text: str) -> str:
        # Before version 2, DuckDB reads an offset only after seconds.
        return super().zoned_moment(cell, rf"REGEXP_REPLACE({text}, '^(.{{16}})([Z+-])', '\1:00\2')")

    def microseconds(self, moment: str) -> str:
        return f"EPOCH_US({moment})"


class PostgreSQL(Dialect):
    title, double, most_columns = "PostgreSQL", "FLOAT8", 1_600
    bytewise_collation, float_types = "C", ("double precision", "real")

    def identity(self, name: str) -> bytes:
        return name.encode()[:63].decode(errors="ignore").encode()

    def text(self, text: str) -> str:
        # An E'' string means the same whatever standard_conforming_strings is.
        return "E" + super().text(text.replace("\\", "\\\\")) if "\\" in text else super().text(text)

    def number(self, value: float) -> str:
        return f"{float(value)!r}::FLOAT8" if math.isfinite(value) else super().number(value)

    def characters(self, codes: Iterable[int]) -> str:
        return "E'" + "".join(f"\\u{code:04x}" if code < 2**16 else f"\\U{code:08x}" for code in codes) + "'"

    def trim(self, text: str, blanks: str) -> str:
        return f"BTRIM({text}, {self.visible_text(blanks)})"

    def type_of(self, cell: str) -> str:
        return f"PG_TYPEOF(COALESCE({cell}, NULL))::TEXT"  # COALESCE gives a domain its base type

    def is_text(self, cell: str) -> str:
        # Text has many types, enums among them, so those that are not text are listed.
        return f"({self.type_of(cell)} !~ '^(double precision|real|numeric|date|timestamp .*)$')"

    def read_number(self, cell: str, missing_words: Iterable[str]) -> str:
        text = self.without_collation(f"CAST({cell} AS TEXT)")  # a boolean has no cast to a float
        special = [
            (self.is_float(cell), f"CAST({text} AS FLOAT8)"),
            (f"{text} IN ('true', 'false')", f"CAST({text} = 'true' AS INTEGER)"),
            (self.is_among(self.as_word(cell), missing_words), "NULL"),
        ]
        return self.without_nan(case("", special, f"CAST({text} AS FLOAT8)"))

    def try_number(self, text: str) -> str:
        decimal = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,2})?$"
        return f"CASE WHEN LENGTH({text}) < 100 AND {text} ~ '{decimal}' THEN CAST({text} AS FLOAT8) END"

    def microseconds(self, moment: str) -> str:
        return f"EXTRACT(EPOCH FROM {moment}) * 1000000"

    def in_zone(self, local_moment: str, zone: str) -> str:
        # Without the colon, a zone such as CET is taken for an abbreviation, which has no summer time.
        return super().in_zone(local_moment, zone if "/" in zone else f":{zone}")


class SQLite(Dialect):
    title, double, most_columns = "SQLite", "REAL", 2_000
    greatest_word, least_word = "MAX", "MIN"
    bytewise_collation, float_types = "BINARY", ("real",)
    has_durations = has_zones = refuses_words = False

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

    def characters(self, codes: Iterable[int]) -> str:
        return f"CHAR({', '.join(map(str, codes))})"

    def is_text(self, cell: str) -> str:
        return f"({self.type_of(cell)} = 'text')"

    def as_text(self, cell: str) -> str:
        return f"CAST({cell} AS TEXT)"

    def read_number(self, cell: str, missing_words: Iterable[str]) -> str:
        return self.try_number(cell)

    def try_number(self, text: str) -> str:
        # A bare cast makes 0 of any word. The comparison converts only well-formed numbers.
        return f"CASE WHEN CAST({text} AS REAL) = {text} THEN CAST({text} AS REAL) END"

    def try_float(self, cell: str, text: str) -> str:
        return cell  # SQLite's text of a float has only 15 digits

    def has_zone(self, cell: str, text: str) -> str:
        return f"{text} GLOB '*:*[Z+-]*'"

    def zoned_moment(self, cell: str, text: str) -> str:
        """SQLite reads an offset only as +02:00, not as +02 or +0200."""
        forms = [
            (f"{text} GLOB '*[+-]??'", f"{text} || ':00'"),
            (
                f"{text} GLOB '*[+-]????'",
                f"SUBSTR({text}, 1, LENGTH({text}) - 2) || ':' || SUBSTR({text}, -2)",
            ),
        ]
        return self._if_real(text, case("", forms, text))

    def local_moment(self, cell: str, text: str) -> str:
        return self._if_real(text, text)

    def _if_real(self, text: str, moment: str) -> str:
        """Left alone, SQLite takes 30 February for a day in March, and a number for a Julian day."""
        day = f"SUBSTR({text}, 1, 10)"
        return f"CASE WHEN DATE({day}, '+0 days') = {day} AND SUBSTR({text}, 12, 2) < '24' THEN {moment} END"

    def microseconds(self, moment: str) -> str:
        return f"ROUND((JULIANDAY({moment}) - 2440587.5) * 86400000) * 1000"

    def in_zone(self, local_moment: str, zone: str) -> str:
        return "NULL"  # SQLite knows no zone's summer time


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
