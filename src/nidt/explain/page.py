"""A page's curves as named lists of entries: the one list behind its text, its frame and its picture."""

import itertools
import math
import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nidt.data.schema import FEW_LEVELS, Column
from nidt.explain.notation import TYPED, Signs, factor, name_in_formula
from nidt.losses import LARGEST_EXPONENT
from nidt.model.curves import Bands, Curve, Line, Table
from nidt.model.fitted import Model
from nidt.model.terms import Level, Log, Slope
from nidt.wording import cell, level, level_names, number, printable, rounded

MISSING, ANY_OTHER = "missing", "any other"
_READS_AS_LAYOUT = re.compile(r'  |^[ "]|[ :]$|\||^any other$')


@dataclass(frozen=True)
class Entry:
    """A point of a line, a band, or some values of a category, with the amount for each output."""

    keys: tuple[str, ...]  # as printed
    amounts: np.ndarray
    kind: Literal["point", "band", "special", "missing", "levels"]
    position: float = math.nan  # of a point, of a band's lower edge, or the special value
    codes: tuple[int, ...] = ()  # of a table or of bands: its slots


@dataclass(frozen=True)
class NamedCurve:
    curve: Curve
    name: str
    entries: tuple[Entry, ...]  # none if a table has only an amount for unseen values
    unseen: np.ndarray | None = None  # that amount, unless it is zero or one of the entries has it

    @property
    def composite(self) -> Line | None:
        return self.curve if isinstance(self.curve, Line) and self.curve.is_composite else None

    @property
    def slope(self) -> Slope | None:
        """The input of a line on a single column."""
        if not isinstance(self.curve, Line) or self.curve.is_composite:
            return None
        slope = self.curve.inputs[0]
        assert isinstance(slope, Slope)
        return slope

    @property
    def n_numbers(self) -> int:
        """Amounts other than zero, knots, and all but one of the weights, whose scale is free.

        A knot at an end of its column's range is not fitted, and so does not count.
        """
        if isinstance(curve := self.curve, Table):
            return int(np.count_nonzero(curve.amounts[np.unique(np.delete(curve.entry, -2))]))
        if isinstance(curve, Bands):
            return int(np.count_nonzero(curve.amounts)) + len(curve.edges)
        amounts = sum(int(np.count_nonzero(entry.amounts)) for entry in self.entries)
        ends = (self.slope.low, self.slope.high) if self.slope else ()
        n_knots = sum(knot not in ends for knot in curve.knots.tolist()) if len(curve.knots) > 1 else 0
        return amounts + n_knots + len(curve.weights) - 1


def named_curves(model: Model) -> tuple[NamedCurve, ...]:
    """In their stored order."""
    assert model.page is not None
    names, curves = _composite_names(model), []
    for curve in model.page.curves:
        if isinstance(curve, Table):
            curves.append(_named_table(model, curve))
        elif isinstance(curve, Bands):
            curves.append(_named_bands(model, curve))
        elif curve.is_composite:
            curves.append(NamedCurve(curve, next(names), _points(curve, list(map(number, curve.knots)))))
        else:
            curves.append(_named_line(model, curve))
    return tuple(curves)


def column_name(model: Model, column: int) -> str:
    """In backquotes if the name could be taken for a part of a formula or of the page's layout."""
    name = printable(model.schema.columns[column].name)
    return f"`{name}`" if _READS_AS_LAYOUT.search(name) or ": " in name else name_in_formula(model, column)


def input_name(model: Model, term: Slope | Level) -> str:
    """A composite's input. Its range is told apart from its name."""
    if isinstance(term, Level):
        return factor(model, term.expression(), TYPED)
    name = column_name(model, term.column)
    if isinstance(term, Log):
        return f"ln({name})"
    return f"days({name})" if model.schema.columns[term.column].kind == "date" else name


def composite_sum(model: Model, line: Line, signs: Signs = TYPED) -> list[str]:
    """A phrase for each input, as in "0.62 * weight" and "- 0.4 * height"."""
    first, *others = line.weights.tolist()
    weights = [signs.number(first), *map(signs.plus_or_minus, others)]
    return [
        f"{weight} {signs.times} {input_name(model, term)}"
        for weight, term in zip(weights, line.inputs, strict=True)
    ]


def composite_inputs(curves: tuple[NamedCurve, ...]) -> list[Slope | Level]:
    return list(dict.fromkeys(term for each in curves if each.composite for term in each.composite.inputs))


def printed_value(model: Model, amount: float) -> float:
    """The amount itself, a scorecard's points, or under a log link the factor whose logarithm it is."""
    if model.points is not None:
        return round(float(amount * model.points.per_log_odds), 6) + 0.0
    if model.loss.link != "log":
        return float(amount)
    exact = math.exp(min(amount, LARGEST_EXPONENT))
    return rounded(exact, 1e-12 * exact)


def printed_total(model: Model, score: float) -> float:
    """Likewise for a base or a total, from which a scorecard's points are counted."""
    return (
        printed_value(model, score) if model.points is None else round(float(model.points.of_score(score)), 6)
    )


def amount_text(model: Model, amount: float, signs: Signs = TYPED) -> str:
    """As in "+550", "0" and "-800", or under a log link "x1.25"."""
    text = signs.number(value := printed_value(model, amount))
    if model.loss.link == "log":
        return times_sign(signs) + text
    return f"+{text}" if value > 0 else text


def times_sign(signs: Signs) -> str:
    """Before a factor. In typed text, "*1.25" would read as a footnote."""
    return "x" if signs == TYPED else signs.times


def span_text(column: Column, slope: Slope) -> str:
    return f"{cell(column, slope.low)} to {cell(column, slope.high)}"


def missing_keys(column: Column, slope: Slope) -> tuple[str, ...]:
    return (MISSING, *(cell(column, code) for code in slope.codes))


def level_text(name: str) -> str:
    return printable(f'"{name}"') if _READS_AS_LAYOUT.search(name) else level(name)


def _composite_names(model: Model) -> Iterator[str]:
    """A, B, ... Z, AA, ..., without those that a column or the target has."""
    taken = {name.strip().upper() for name in (*model.schema.names, model.target)}
    for length in itertools.count(1):
        names = map("".join, itertools.product(string.ascii_uppercase, repeat=length))
        yield from (name for name in names if name not in taken)


def _points(line: Line, keys: list[str]) -> tuple[Entry, ...]:
    points = zip(keys, line.heights, line.knots.tolist(), strict=True)
    return tuple(Entry((key,), heights, "point", knot) for key, heights, knot in points)


def _named_line(model: Model, line: Line) -> NamedCurve:
    slope = line.inputs[0]
    assert isinstance(slope, Slope)
    column = model.schema.columns[slope.column]
    entries = _points(line, [cell(column, knot) for knot in line.knots.tolist()])
    for at, code in enumerate(line.own_codes, start=-len(line.own_codes)):
        entries += (Entry((f"code {cell(column, code)}",), line.entries[at], "special", code),)
    if line.missing is not None:
        entries += (
            Entry((MISSING,) if line.own_codes else missing_keys(column, slope), line.missing, "missing"),
        )
    return NamedCurve(line, column_name(model, slope.column), entries)


def _named_bands(model: Model, bands: Bands) -> NamedCurve:
    column, amounts = model.schema.columns[bands.column], bands.amounts[bands.entry]
    edges = [cell(column, edge) for edge in bands.edges.tolist()]
    keys = [f"under {edges[0]}" if edges else "any value", *(f"from {edge}" for edge in edges)]
    starts = enumerate(zip(keys, [-math.inf, *bands.edges.tolist()], strict=True))
    entries = [Entry((key,), amounts[slot], "band", start, (slot,)) for slot, (key, start) in starts]
    for slot, code in enumerate(bands.codes, start=bands.n_bands):
        entries.append(Entry((f"code {cell(column, code)}",), amounts[slot], "special", code, (slot,)))
    entries.append(Entry((MISSING,), amounts[-1], "missing", codes=(len(amounts) - 1,)))
    return NamedCurve(bands, column_name(model, bands.column), tuple(entries))


def _named_table(model: Model, table: Table) -> NamedCurve:
    column, name = model.schema.columns[table.column], column_name(model, table.column)
    other, missing = len(column.levels), len(column.levels) + 1
    keys = [*(column.levels if column.edges else map(level_text, level_names(column))), ANY_OTHER, MISSING]
    entry, unseen = table.entry.tolist(), table.amounts[table.entry[other]]
    has_unseen = bool(unseen.any()) and not column.edges  # every number falls in some bin
    is_noted = has_unseen and table.node == 0
    if is_noted and not table.amounts[np.delete(table.entry, other)].any():
        return NamedCurve(table, name, (), unseen)

    def entries_of(groups: Iterable[list[int]]) -> list[Entry]:
        return [
            Entry(
                tuple(keys[code] for code in group),
                table.amounts[entry[group[0]]],
                "levels",
                codes=tuple(group),
            )
            for group in groups
        ]

    shared: dict[int, list[int]] = {}
    for code in [*sorted(range(other), key=lambda code: _reading_order(keys[code])), missing]:
        shared.setdefault(entry[code], []).append(code)
    if column.edges:
        runs = itertools.groupby(range(other), entry.__getitem__)
        entries = entries_of([*(list(run) for _, run in runs), [missing]])
    elif table.node and not unseen.any():  # a level that is not listed takes nothing
        entries = entries_of(group for at, group in shared.items() if table.amounts[at].any())
    elif other <= FEW_LEVELS:
        entries = entries_of([*shared.values(), [other]] if has_unseen and not is_noted else shared.values())
    else:
        is_noted = is_noted and entry[other] not in shared and not table.amounts[0].any()
        rest = 0 if is_noted else entry[other]
        entries = entries_of(group for at, group in shared.items() if at != rest)
        entries.sort(key=lambda each: -each.amounts[0])
        entries.append(Entry((ANY_OTHER,), table.amounts[rest], "levels", codes=(other,)))
    return NamedCurve(table, name, tuple(entries), unseen if is_noted else None)


def _reading_order(key: str) -> list[tuple[str, int, str]]:
    """Alphabetical, but with "9" before "10"."""
    return [(text, len(digits), digits) for text, digits in re.findall(r"(\D*)(\d*)", key.casefold())]
