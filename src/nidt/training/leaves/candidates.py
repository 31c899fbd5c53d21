"""The terms that a leaf's formula may choose from."""

import itertools
from collections.abc import Iterator

import numpy as np

from nidt.model.basis import Basis
from nidt.model.expression import Indicator, span
from nidt.model.summaries import ColumnSummary
from nidt.model.terms import Level, Missing, Slope, Term, kind_order
from nidt.training.columns import present
from nidt.training.cutpoints import between, even_edges
from nidt.training.data import Data
from nidt.training.roles import Roles

FLIPPED_LEVELS = 256  # a FlipGap column's levels are never pooled
MONOTONE_SLOPES = 3
INDICATOR_SCALE = 0.5  # the same for all levels, so that shrinkage holds back a rare one more


def candidate_terms(
    data: Data, summary: ColumnSummary, roles: Roles, columns: list[int], most_levels: int
) -> Iterator[Term]:
    """The terms on some `columns`. To try out a new kind of term, yield it here."""
    values, weight = data.values[data.fit_rows], data.weight[data.fit_rows]
    for j in columns:
        cells, present_weight = present(values[:, j], weight)
        if len(cells) and data.schema.columns[j].kind == "category":
            n_levels = len(data.schema.columns[j].levels)
            n_kept = min(n_levels, FLIPPED_LEVELS if j in roles.flipped else most_levels)
            yield from _levels(j, np.bincount(cells.astype(int), present_weight, n_levels + 1), n_kept)
        elif summary.low[j] < summary.high[j]:
            # A Monotone column cannot be split on, so its slope bends instead.
            knots = _round_knots(cells) if j in roles.directions else [summary.low[j], summary.high[j]]
            for low, high in itertools.pairwise(map(float, knots)):
                yield Slope(j, low, high, if_missing=min(max(float(summary.typical[j]), low), high))
        if 0 < len(cells) < len(values):
            yield Missing(j)


def formula_basis(
    data: Data, summary: ColumnSummary, roles: Roles, columns: list[int], most_levels: int
) -> Basis:
    """The candidates that the constraints allow, each centred at the typical row and scaled by its spread."""
    allowed = [
        term
        for term in candidate_terms(data, summary, roles, columns, most_levels)
        if required_sign(term, roles) is not None
    ]
    terms = tuple(sorted(allowed, key=kind_order))
    center = Basis.unscaled(terms).expand(summary.typical[None])[0]
    return Basis(terms, center, np.array([_spread(term, data) for term in terms], float))


def required_sign(term: Term, roles: Roles) -> int | None:
    """The sign that Monotone asks of a term's coefficient: 0 for any, and None if no sign will do."""
    signs = set()
    for j in (j for j in term.columns if j in roles.directions):
        if (direction := term.direction(j)) is None:
            return None
        signs.add(direction * roles.directions[j])
    return None if {-1, 1} <= signs else sum(signs)


def _levels(j: int, counts: np.ndarray, n_kept: int) -> Iterator[Level]:
    """The most frequent level is the reference, and those after the first `n_kept` are pooled."""
    yield from (Level(j, code, code) for code in range(1, n_kept) if counts[code])
    if counts[n_kept:].any():
        yield Level(j, n_kept, len(counts) - 1)


def _round_knots(cells: np.ndarray) -> list[float]:
    marks = even_edges(np.sort(cells), 6 * MONOTONE_SLOPES)
    if len(marks) < 5:
        return [cells.min(), marks[-1]]
    if len(marks) < 6 * MONOTONE_SLOPES:
        return [cells.min(), marks[len(marks) // 2], marks[-1]]
    inner = (between(marks[6 * knot - 2], marks[6 * knot], short=True) for knot in range(1, MONOTONE_SLOPES))
    return [cells.min(), *inner, marks[-1]]


def _spread(term: Term, data: Data) -> float:
    """The term's standard deviation in the rows where none of its cells is missing."""
    if isinstance(expression := term.expression(), Indicator):
        return INDICATOR_SCALE
    values, (low, high) = data.values[data.fit_rows], span(expression)
    share = (Basis.unscaled([term]).expand(values)[:, 0] - low) / (high - low or 1.0)
    share[np.isnan(values[:, term.columns]).any(axis=1)] = np.nan
    share, weight = present(share, data.weight[data.fit_rows])
    share -= weight @ share / weight.sum()
    return max(float(np.sqrt(weight @ share**2 / weight.sum())), 1e-6) * (high - low or 1.0)
