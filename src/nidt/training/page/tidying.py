"""Changes that cost no numbers: moving a level or a knot, and dropping a needless composite."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nidt.training.page import kernels
from nidt.training.page.band_moves import with_slid_edges
from nidt.training.page.column_moves import LEVEL_COST, line_move
from nidt.training.page.draft import ROOT, SHORTEST_SEGMENT, Draft, Groups, Ramps, Steps, Term
from nidt.training.page.inputs import nearest
from nidt.training.page.refit import Fit
from nidt.training.page.required import is_fixed

TWINS = 0.99  # the cosine between two composites' weights, or between one's and a single column
LONE_COLUMN = 10  # prices of a number that being rid of a composite is worth


def tidied(fit: Fit) -> Fit:
    """Each curve in turn is fitted to what the others leave. With many classes, the sums are too rough."""
    if fit.n_outputs > 1:
        return fit
    fit = _with_lone_column_freed(_with_twins_joined(fit))
    draft, descent, inputs = fit.draft, fit.descent.copy(), fit.lessons.inputs
    tidying: Callable[[np.ndarray, np.ndarray], tuple[Term, np.ndarray]]
    for key, term in fit.draft.terms.items():
        if is_fixed(term, inputs):
            continue
        if isinstance(term, Groups) and len(term.group) > 4:
            tidying, bins, n_bins = partial(_regrouped, fit, term), inputs.codes[term.factor], len(term.group)
        elif isinstance(term, Ramps) and not term.is_composite:
            tidying, (axis,) = partial(_slid, fit, term), term.axes
            bins, n_bins = inputs.bins[axis], len(inputs.points[axis])
        elif isinstance(term, Steps):
            tidying = partial(with_slid_edges, fit, term)
            bins, n_bins = inputs.bins[term.axis], len(inputs.points[term.axis])
        else:
            continue
        mask = fit.mask(term.place)
        weight, pull = kernels.binned_sums(bins, n_bins, mask.astype(np.int32), 2, fit.curvature, descent)[
            1
        ].T
        tidy, change = tidying(weight, pull)
        if tidy is not term:
            descent[:, 0] -= change[bins] * fit.curvature * mask
            draft = draft.with_term(key, tidy)
    tidy_fit = fit.of(draft)
    return tidy_fit if tidy_fit.loss <= fit.loss + 3 * fit.lessons.price else fit


def _with_twins_joined(fit: Fit) -> Fit:
    composites = fit.draft.composites
    for (key, line), (other_key, other) in itertools.combinations(composites.items(), 2):
        weights = dict(zip(other.axes, other.weights.tolist(), strict=True))
        cosine = line.weights @ [weights.get(axis, 0.0) for axis in line.axes]
        if abs(cosine) > TWINS and not (line.sign or other.sign):
            knots = np.union1d(line.knots, np.sign(cosine) * other.knots)
            knots = knots[np.diff(knots, prepend=-np.inf) > 2 * SHORTEST_SEGMENT]
            terms = {**fit.draft.terms, key: line.with_knots(knots)}
            del terms[other_key]
            joined = fit.of(Draft(terms)).stepped(3)
            if joined.loss <= fit.loss + len(other.axes) * fit.lessons.price:
                return joined
    return fit


def _with_lone_column_freed(fit: Fit) -> Fit:
    """A composite that is nearly all one column becomes a line on that column."""
    inputs = fit.lessons.inputs
    for key, line in fit.draft.composites.items():
        at = int(np.abs(line.weights).argmax())
        points = inputs.points[axis := line.axes[at]]
        if abs(line.weights[at]) > TWINS and len(points):
            knots = points[np.unique(nearest(points, line.knots / line.weights[at]))]
            others = Draft({other: term for other, term in fit.draft.terms.items() if other != key})
            draft = line_move(fit, ROOT, axis, knots if len(knots) > 1 else points[[0, -1]]).apply(others)
            if (
                draft
                and (freed := fit.of(draft).stepped(3)).loss <= fit.loss + LONE_COLUMN * fit.lessons.price
            ):
                return freed
    return fit


def _regrouped(fit: Fit, table: Groups, weight: np.ndarray, pull: np.ndarray) -> tuple[Groups, np.ndarray]:
    """Also returns how each level's amount changes."""
    amounts = table.amounts[:, 0]
    changes = amounts - amounts[table.group, None]  # (levels, groups)
    gains = changes * (2 * pull[:, None] - changes * weight[:, None])
    gains[:, 0] += LEVEL_COST * fit.lessons.price
    group = gains.argmax(axis=1)
    if (group == table.group).all() or not group.any() or group[weight > 0].all():
        return table, np.zeros_like(pull)
    return table.regrouped(group, table.amounts), amounts[group] - amounts[table.group]


def _slid(fit: Fit, line: Ramps, weight: np.ndarray, pull: np.ndarray) -> tuple[Ramps, np.ndarray]:
    """Also returns how the line changes at each point."""
    points = fit.lessons.inputs.points[line.axes[0]]
    knots, heights = nearest(points, line.knots).tolist(), np.r_[np.nan, line.heights[:, 0], np.nan]
    before = np.interp(points, line.knots, heights[1:-1])
    weight, wanted = np.ascontiguousarray(weight), pull + weight * before
    for at, knot in enumerate(knots):
        near = slice(knots[at - 1] if at else 0, knots[at + 1] + 1 if at + 1 < len(knots) else None)
        bonus = np.zeros(len(points))  # a knot stays unless it gains, and is free at an end of the range
        bonus[[0, knot, -1]] = fit.lessons.price
        best, heights[at + 1] = kernels.best_place_for_knot(
            points[near],
            weight[near],
            wanted[near],
            heights[at : at + 3],
            fit.lessons.ridge,
            line.sign,
            bonus[near],
        )
        knots[at] = near.start + best
    if (points[knots] == line.knots).all():
        return line, np.zeros_like(pull)
    slid = replace(line, knots=points[knots], coefficients=np.diff(heights[1:-1])[:, None])
    return slid, np.interp(points, slid.knots, heights[1:-1]) - before
