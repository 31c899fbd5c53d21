"""Formulas that read a typed cell as `Column.encode` does: a number, a level's code, BLANK or an error."""

import itertools
import re
from collections.abc import Iterable

import numpy as np

from nidt.data.dates import ISO_DATE, to_days
from nidt.data.labels import NO_WORDS, YES_WORDS, label_key
from nidt.data.schema import Column
from nidt.editing.workbook.formulas import (
    BLANK,
    MOST_TERMS,
    Steps,
    constant,
    inline_array,
    last_match,
    literal,
)
from nidt.editing.workbook.units import DIGITS, SERIAL_OF_1970
from nidt.export.spellings import Spellings, missing_words
from nidt.model.fitted import Model

DECIMAL_MARK = "MID(1/2,2,1)"  # of whoever opens the workbook
OTHER_SPACES = ("CHAR(9)", "CHAR(10)", "CHAR(13)", '"\xa0"', '"\u202f"', '"\u3000"')
DAYS_AHEAD = 50 * 365  # for which a zone's clock changes are listed


def encoded(steps: Steps, model: Model, j: int, cell: str) -> str:
    column = model.schema.columns[j]
    text = steps.let("text", _trimmed(cell))
    if column.kind == "date":
        return _days(steps, model, j, cell, text)
    if column.kind == "category" and not column.edges:
        return _code(steps, column, cell, text)
    from_text = _plain_number(text)
    if column.kind == "number" and (model.columns.low[j], model.columns.high[j]) == (0, 1):
        from_text = f"IF({_is_among(text, YES_WORDS)},1,IF({_is_among(text, NO_WORDS)},0,{from_text}))"
    from_text = f"IF({_is_among(text, missing_words('number'))},{BLANK},{from_text})"
    number = steps.let("number", f"IF(OR(ISNUMBER({cell}),ISLOGICAL({cell})),{cell}*1,{from_text})")
    if not column.edges:
        return number
    return steps.let(
        "code", f"IF({number}={BLANK},{BLANK},SUMPRODUCT(1*({steps.listed(column.edges)}<={number})))"
    )


def _trimmed(cell: str) -> str:
    text = cell
    for space in OTHER_SPACES:
        text = f'SUBSTITUTE({text},{space}," ")'
    number = f'SUBSTITUTE({cell},{DECIMAL_MARK},".")'
    return (
        f'IF(ISLOGICAL({cell}),IF({cell},"True","False"),IF(ISNUMBER({cell}),{number},TRIM(CLEAN({text}))))'
    )


def _is_among(text: str, words: tuple[str, ...]) -> str:
    return f"SUMPRODUCT(1*EXACT({inline_array(words)},LOWER({text})))>0"


def _plain_number(text: str) -> str:
    """Digits with a sign and a point. VALUE alone would also make a date of 1/2."""
    n_digits = f"SUMPRODUCT(LEN({text})-LEN(SUBSTITUTE({text},{inline_array('0123456789.')},{BLANK})))"
    is_plain = f'{n_digits}+OR(LEFT({text})="-",LEFT({text})="+")=MAX(LEN({text}),1)'
    return f'IF({is_plain},VALUE(SUBSTITUTE({text},".",{DECIMAL_MARK})),NA())'


def _code(steps: Steps, column: Column, cell: str, text: str) -> str:
    spellings = Spellings(column)

    def found(key: str, codes: dict[str, int]) -> str:
        return last_match(f"EXACT({steps.listed(codes)},{key})", steps.listed(codes.values()))

    searches = [found(cell, spellings.exact), found(text, spellings.exact)]
    if spellings.folded:
        searches.append(found(_folded(steps, spellings, text), spellings.folded))
    if numbers := _numbers(spellings):
        number = f"IF(ISNUMBER({cell}),{cell},{_plain_number(text)})"
        searches.append(f"INDEX({steps.listed(numbers.values())},MATCH({number},{steps.listed(numbers)},0))")
    formula = f"IF({_is_among(text, tuple(spellings.missing))},{BLANK},{len(column.levels)})"
    for search in reversed(searches):
        formula = f"IFERROR({search},{formula})"
    return steps.let("code", f"IF({text}={BLANK},{BLANK},{formula})")


def _folded(steps: Steps, spellings: Spellings, text: str) -> str:
    """Small letters are replaced last, since LOWER can make ones that `fold` does not, as a final sigma."""
    foldings = spellings.foldings.items()
    beyond_case = {each: folded for each, folded in foldings if len(folded) > 1 or each.lower() != folded}

    def replaced(text: str, characters: Iterable[str]) -> str:
        for count, each in enumerate(characters, start=1):
            text = f"SUBSTITUTE({text},{literal(each)},{literal(beyond_case[each])})"
            if count % MOST_TERMS == 0:
                text = steps.let("folded", text)
        return text

    lowered = f"LOWER({replaced(text, itertools.filterfalse(str.islower, beyond_case))})"
    return steps.let("folded", replaced(lowered, filter(str.islower, beyond_case)))


def _numbers(spellings: Spellings) -> dict[float, int]:
    """The levels that are numbers, and those that are dates, which a cell holds as numbers."""
    numbers = {
        float(digits): code
        for digits, code in spellings.numbers.items()
        if len(re.sub(r"\D", "", digits).lstrip("0")) <= DIGITS
    }
    for code, key in enumerate(map(label_key, spellings.column.levels)):
        if ISO_DATE.fullmatch(key) and spellings.column.code(key) == code:
            try:
                numbers.setdefault(float(to_days(np.array([key], object), key)[0]) + SERIAL_OF_1970, code)
            except ValueError:  # it only looks like a date
                continue
    return numbers


def _days(steps: Steps, model: Model, j: int, cell: str, text: str) -> str:
    """A serial number in UTC, as the Page sheet has its dates."""
    year, month, day = (f"VALUE(MID({text},{start},{size}))" for start, size in ((1, 4), (6, 2), (9, 2)))
    date = f"DATE({year},{month},{day})"
    is_iso = f'AND(MID({text},5,1)&MID({text},8,1)="--",YEAR({date})={year},MONTH({date})={month})'
    has_time = f'AND(OR(LEN({text})=16,LEN({text})=19),MID({text},14,1)=":",MID({text},12,2)<"24")'
    time = f"IF(LEN({text})=10,0,IF({has_time},TIMEVALUE(MID({text},12,8)),NA()))"
    from_text = f"IF({_is_among(text, missing_words('date'))},{BLANK},IF({is_iso},{date}+{time},NA()))"
    local = steps.let("date", f"IF(ISLOGICAL({cell}),NA(),IF(ISNUMBER({cell}),{cell},{from_text}))")
    if (zone := model.schema.columns[j].zone) is None:
        return local
    starts, ahead = _clock_changes(
        zone, int(model.columns.low[j]) - 366, int(model.columns.high[j]) + DAYS_AHEAD
    )
    passed = f"SUMPRODUCT(1*({steps.listed(starts)}<={local}+{constant(1e-9)}))"
    return steps.let(
        "date", f"IF({local}={BLANK},{BLANK},{local}-INDEX({steps.listed(ahead)},MAX({passed},1)))"
    )


def _clock_changes(zone: str, first_day: int, last_day: int) -> tuple[list[float], list[float]]:
    """The local times from which a zone is ahead of UTC by another length, and those lengths, in days."""

    def minutes_ahead(minutes: np.ndarray) -> np.ndarray:
        return np.rint(minutes - 1440 * to_days(minutes.astype("datetime64[m]"), zone, zone=zone))

    days = 1440 * np.arange(first_day, last_day)
    changing = days[:-1][np.diff(minutes_ahead(days)) != 0]
    times = np.unique(np.r_[days[0], (changing[:, None] + np.arange(0, 1441, 15)).ravel()])
    pairs = zip((times / 1440 + SERIAL_OF_1970).tolist(), (minutes_ahead(times) / 1440).tolist(), strict=True)
    changes = [next(run) for _, run in itertools.groupby(pairs, lambda pair: pair[1])]
    return [start for start, _ in changes], [ahead for _, ahead in changes]
