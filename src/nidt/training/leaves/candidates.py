"""The terms that a leaf's formula may choose from."""

import itertools
from collections.abc import Iterator

import numpy as np

from nidt.model.basis import Basis
from nidt.model.expression import Indicator, span
from nidt.model.terms import Level, Missing, Slope, Term, kind_order
from nidt.training.columns import quantities
from nidt.training.context import FitContext
from nidt.training.cutpoints import between, even_edges
from nidt.training.data import Data
from nidt.training.roles import Roles

FLIPPED_LEVELS = 256  # a FlipGap column's levels are never pooled
MONOTONE_SLOPES = 3
INDICATOR_SCALE = 0.5  # the same for all levels, so that shrinkage holds back a rare one more


def candidate_terms(context: FitContext, most_levels: int) -> Iterator[Term]:
    """A new kind of term joins the formulas when it is yielded here."""
    data, summary, roles = context.data, context.columns, context.roles
    values, weight = data.values[data.fit_rows], data.weight[data.fit_rows]
    for j in roles.features:
        cells, present_weight = quantities(data.schema.columns[j], values[:, j], weight)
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


def formula_basis(context: FitContext, most_levels: int) -> Basis:
    """The candidates that the constraints allow, each centred at the typical row and scaled by its spread."""
    data, summary = context.data, context.columns
    candidates = () if context.settings.max_terms == 0 else candidate_terms(context, most_levels)
    allowed = (term for term in candidates if _is_allowed(term, context))
    terms = tuple(sorted(allowed, key=kind_order))
    center = Basis.unscaled(terms).expand(summary.typical[None])[0]
    return Basis.of(
        (term, at, _spread(term, at, data, summary.had_missing))
        for term, at in zip(terms, center, strict=True)
    )


def required_sign(term: Term, roles: Roles) -> int | None:
    """The sign that Monotone asks of a term's coefficient: 0 for any, and None if no sign will do."""
    signs = set()
    for j in (j for j in term.columns if j in roles.directions):
        if (direction := term.direction(j)) is None:
            return None
        signs.add(direction * roles.directions[j])
    return None if {-1, 1} <= signs else sum(signs)


def _is_allowed(term: Term, context: FitContext) -> bool:
    settings, roles = context.settings, context.roles
    # No program holds many classes to a FlipGap, so their formulas must do without its columns.
    if settings.loss.n_outputs > 1 and settings.guard and not set(term.columns).isdisjoint(roles.flipped):
        return False
    return required_sign(term, roles) is not None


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


def _spread(term: Term, center: float, data: Data, had_missing: np.ndarray) -> float:
    """The term's standard deviation in the rows where none of its cells is missing."""
    if isinstance(expression := term.expression(), Indicator):
        return INDICATOR_SCALE
    values, weight, (low, high) = data.values[data.fit_rows], data.weight[data.fit_rows], span(expression)
    width = high - low or 1.0  # in this unit, no square overflows
    distance = Basis.of([(term, center, width)]).expand(values)[:, 0]
    if had_missing[list(term.columns)].any():
        weight = np.where(np.isnan(values[:, term.columns]).any(axis=1), 0.0, weight)
    total = weight.sum() or 1.0
    variance = weight @ distance**2 / total - (weight @ distance / total) ** 2
    return float(np.sqrt(max(variance, 1e-12)) * width)
