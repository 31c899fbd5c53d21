"""A category's cell as the code of its level: `Column.code`, in SQL."""

from collections.abc import Iterable, Mapping

from nidt.data.labels import label_of
from nidt.data.schema import Column
from nidt.export.spellings import BLANKS, Spellings
from nidt.export.sql_dialects import MOST_NESTING, Dialect, case, nested
from nidt.export.sql_query import Query

FLOAT_DIGITS = 15  # numbers of up to this many digits stay apart as floats
MARK = "\x01"  # stands after each space while runs of spaces are shortened


def level_code(query: Query, column: Column) -> str:
    sql, spellings, cell = query.dialect, Spellings(column), query.cell(column.name)
    label = query.let("value", sql.without_collation(sql.trim(sql.as_text(cell), BLANKS)))
    exact = query.let("exact", case(label, _by_text(sql, spellings.exact), "CAST(NULL AS INTEGER)"))
    respelt = query.let("respelt", f"CASE WHEN {exact} IS NULL THEN {label} END")  # most rows match exactly
    long = {text: code for text, code in spellings.numbers.items() if _n_digits(text) > FLOAT_DIGITS}
    short = {text: code for text, code in spellings.numbers.items() if text not in long}
    floats = {text: code for text, code in long.items() if label_of(float(text)) == text}
    by_type = [
        (f"CASE WHEN {sql.is_float(cell)} THEN {sql.try_float(cell, label)} END", _by_value(sql, floats)),
        (
            f"CASE WHEN NOT {sql.is_text(cell)} THEN {_without_zeros(label)} END",
            _by_text(sql, spellings.typed_numbers),
        ),
    ]
    by_spelling = [
        (_folded(query, respelt, spellings), _by_text(sql, spellings.folded)),
        (sql.try_number(respelt), _by_value(sql, short)),
        (
            f"LTRIM({_without_zeros(respelt)}, '+0')",
            _by_text(sql, {text.lstrip("0"): code for text, code in long.items()}),
        ),
    ]
    is_missing = sql.is_among(f"LOWER({respelt})", spellings.missing)
    unseen = f"CASE WHEN NOT {is_missing} THEN {len(column.levels)} END"
    attempts = [*_matches(query, by_type), exact, *_matches(query, by_spelling), unseen]
    return query.let("code", nested(attempts, ", ", "COALESCE"))


def _matches(query: Query, lookups: Iterable[tuple[str, list[tuple[str, str]]]]) -> list[str]:
    # DuckDB calculates a CASE's subject again for each WHEN, so each subject is named first.
    return [case(query.let("spelling", subject), codes) for subject, codes in lookups if codes]


def _folded(query: Query, label: str, spellings: Spellings) -> str:
    """`fold`, for the characters that matter. Beyond ASCII, LOWER differs by database and locale."""
    sql, replacements = query.dialect, list(spellings.foldings.items())
    if any(" " in word for word in spellings.folded):
        replacements += [(blank, " ") for blank in BLANKS if blank != " "]
        replacements += [(" ", f" {MARK}"), (f"{MARK} ", ""), (MARK, "")]
    for count, (old, new) in enumerate(replacements, 1):
        label = f"REPLACE({label}, {sql.visible_text(old)}, {sql.visible_text(new)})"
        if count % MOST_NESTING == 0:
            label = query.let("folding", label)
    return f"LOWER({label})"


def _n_digits(text: str) -> int:
    return sum(map(str.isdigit, text))


def _without_zeros(label: str) -> str:
    """A number's text without the zeros that end its fraction."""
    return f"CASE WHEN {label} LIKE '%.%' THEN RTRIM(RTRIM({label}, '0'), '.') ELSE {label} END"


def _by_text(sql: Dialect, codes: Mapping[str, int]) -> list[tuple[str, str]]:
    return [(sql.text(text), str(code)) for text, code in codes.items()]


def _by_value(sql: Dialect, codes: Mapping[str, int]) -> list[tuple[str, str]]:
    return [(sql.exact(float(text)), str(code)) for text, code in codes.items()]
