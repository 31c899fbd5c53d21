"""Moves on single columns: a new line, another knot or edge, or another group of levels."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nidt.training.page import kernels
from nidt.training.page.band_moves import best_edges, edge_move
from nidt.training.page.draft import ROOT, Draft, Groups, Place, Ramps, Size
from nidt.training.page.inputs import nearest
from nidt.training.page.moves import Move, curve_cost, knot_move
from nidt.training.page.refit import Fit

LEVEL_COST = 0.15  # in numbers, of each further level in a group: choosing many also fits noise
NEW_LINE_ODDS = 0.8  # a line on a column that has none loses more of its gain to the other columns


class _Lead(NamedTuple):
    """A move that binned sums favour. Only the best are built, and then scored exactly."""

    rate: float
    build: Callable[[], Move]


def column_moves(
    fit: Fit, most: Size, count: int, leaves: Sequence[Place] = (), descent: np.ndarray | None = None
) -> list[Move]:
    """The most promising moves in any node; or in the `leaves` of a split that is yet to be made."""
    draft = fit.draft
    places, leaves = leaves or draft.places, leaves or draft.leaves
    part = np.full(len(fit.descent), len(leaves), np.int32)
    for at, leaf in enumerate(leaves):
        part[fit.mask(leaf)] = at
    under = np.array([[place is ROOT or place in leaf.path for leaf in leaves] for place in places], float)

    def sums_by_place(bins: np.ndarray, n_bins: int) -> Iterator[tuple[Place, np.ndarray]]:
        pull = fit.descent if descent is None else descent
        sums = kernels.binned_sums(bins, n_bins, part, len(leaves) + 1, fit.curvature, pull)[:-1]
        return zip(
            places, (under @ sums.reshape(len(leaves), -1)).reshape(len(places), n_bins, -1), strict=True
        )

    has_room = {place: _has_room(draft, place, most) for place in places}
    inputs, leads = fit.lessons.inputs, list[_Lead]()
    for axis, points in enumerate(inputs.points):
        for place, sums in sums_by_place(inputs.bins[axis], len(points)) if len(points) else ():
            if place is ROOT and inputs.axes[axis].is_fixed:
                continue
            if not inputs.axes[axis].is_banded:
                if has_room[place] or (place, "line", axis) in draft.terms:
                    leads += _line_leads(fit, place, axis, sums)
            elif place is ROOT and (has_room[place] or (place, "bands", axis) in draft.terms):
                edges = best_edges(fit, axis, sums)
                leads += [_Lead(rate, partial(edge_move, fit, axis, edge)) for rate, edge in edges]
    for at, factor in enumerate(inputs.factors):
        for place, sums in sums_by_place(inputs.codes[at], factor.n_codes):
            is_allowed = not (factor.is_fixed if place is ROOT else factor.has_one_table)
            if is_allowed and (has_room[place] or (place, "table", at) in draft.terms):
                leads += _group_leads(fit, place, at, sums)
    return [lead.build() for lead in heapq.nlargest(count, leads, key=lambda lead: lead.rate)]


def line_move(fit: Fit, place: Place, axis: int, knots: np.ndarray) -> Move:
    inputs = fit.lessons.inputs
    rises, ends = np.zeros((len(knots) - 1, fit.n_outputs)), (inputs.points[axis][0], inputs.points[axis][-1])
    new = Ramps(place, rises, (axis,), np.ones(1), knots, ends, inputs.axes[axis].sign)
    return knot_move(fit, (place, "line", axis), new, inputs.numbers[axis])


def _has_room(draft: Draft, place: Place, most: Size) -> bool:
    """Whether a place can take one more curve."""
    if draft.size.lines + 0.5 > most.lines:
        return False
    return place not in draft.places[1:] or draft.leaf_curves(place) < most.leaf_curves


def _line_leads(fit: Fit, place: Place, axis: int, sums: np.ndarray) -> Iterator[_Lead]:
    inputs, line = fit.lessons.inputs, fit.draft.terms.get((place, "line", axis))
    points, odds = inputs.points[axis], NEW_LINE_ODDS
    is_knot = np.zeros(len(points), bool)
    if isinstance(line, Ramps):
        is_knot[nearest(points, line.knots)], odds = True, 1.0
    for rate, first, last in kernels.best_ramps(
        points, sums, is_knot, fit.lessons.ridge, inputs.axes[axis].sign
    ).tolist():
        if rate > 0:
            knots = np.array([points[int(first)], points[int(last)]])
            yield _Lead(odds * rate, partial(line_move, fit, place, axis, knots))


def _group_leads(fit: Fit, place: Place, factor: int, sums: np.ndarray) -> Iterator[_Lead]:
    table, ridge = fit.draft.terms.get((place, "table", factor)), fit.lessons.ridge
    group = table.group if isinstance(table, Groups) else np.zeros(len(sums), np.int64)
    present = np.flatnonzero(sums[:, 0] > 0)
    means = sums[present, 1:] / (sums[present, :1] + 4 * ridge)
    for mean in means.T[np.argsort(-np.abs(sums[:, 1:]).sum(axis=0))[:2]]:  # the classes that fit worst
        order = present[np.lexsort((mean, group[present]))]
        rate, first, stop = kernels.best_cut_of_levels(sums, group, order, ridge, LEVEL_COST)
        if rate > 0:
            yield _Lead(rate, partial(_group_move, fit, place, factor, order[first:stop]))


def _group_move(fit: Fit, place: Place, factor: int, codes: np.ndarray) -> Move:
    key, inputs = (place, "table", factor), fit.lessons.inputs
    is_member = np.zeros(inputs.factors[factor].n_codes, bool)
    is_member[codes if inputs.factors[factor].number is None else 1] = True
    empty = Groups(place, np.zeros((0, fit.n_outputs)), factor, np.zeros(len(is_member), np.int64))

    def larger(draft: Draft) -> Draft:
        table = draft.terms.get(key, empty)
        assert isinstance(table, Groups)
        return draft.with_term(key, table.with_group(is_member))

    cost = 1 + LEVEL_COST * (len(codes) - 1) + (0 if key in fit.draft.terms else curve_cost(place))
    return Move((is_member[inputs.codes[factor]] & fit.mask(place))[None], cost, larger)
