"""The fast pieces of the search for a page, against slow and obvious versions."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fixtures.make import loans
from numpy.testing import assert_allclose

import nidt
from nidt.losses import Squared
from nidt.model.terms import Slope
from nidt.training.nodes import Split
from nidt.training.page import kernels
from nidt.training.page.axes import Axis
from nidt.training.page.column_moves import line_move
from nidt.training.page.draft import ROOT, Draft, Groups, Offset, Place, Ramps, Size
from nidt.training.page.inputs import Factor, Inputs
from nidt.training.page.lessons import Lessons, Strictness
from nidt.training.page.moves import grown
from nidt.training.page.pruning import _Ledger, _removals
from nidt.training.page.refit import Fit
from nidt.training.page.writing import Writer

TINY = 1e-9
N_ROWS = 300
seeds = pytest.mark.parametrize("seed", range(4))


def residual(features, target, weight):
    """Of a weighted least-squares fit."""
    design, root = np.transpose(features), np.sqrt(weight)[:, None]
    return target - design @ np.linalg.lstsq(root * design, root * target)[0]


def least_loss(features, target, weight):
    return weight @ (residual(features, target, weight) ** 2).sum(axis=1)


def ramp(x, first, last):
    return np.interp(x, [first, last], [0, 1])


def line_numbers(knots, size):
    """A rise for each segment, and each knot that is not an end of the column."""
    return len(knots) - 1 + len(set(knots) - {0, size - 1}) if knots else 0


@seeds
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("knots", [[], [0, 13], [0, 5, 13], [3, 7, 10]], ids=str)
def test_the_best_ramp_of_each_segment_is_found(knots, n_outputs, seed):
    rng, size = np.random.default_rng(seed), 14
    x, weight = np.cumsum(rng.uniform(0.2, 1, size)), rng.uniform(1, 5, size)
    line = [np.ones(size), *(ramp(x, x[a], x[b]) for a, b in itertools.pairwise(knots))]
    errors = residual(line, rng.normal(size=(size, n_outputs)).cumsum(axis=0), weight)

    def rate(a, b):
        gain = least_loss(line, errors, weight) - least_loss([*line, ramp(x, x[a], x[b])], errors, weight)
        return gain / (line_numbers({*knots, a, b}, size) - line_numbers(knots, size))

    expected = np.zeros(len(knots) + 1)
    for t in range(size):
        before, after = [knot for knot in knots if knot <= t], [knot for knot in knots if knot > t]
        for other in [t + 1, *(before[-1:] + after[:1] if knots else [0, size - 1])]:
            if t != other < size and not {t, other} <= set(knots):
                expected[len(before)] = max(expected[len(before)], rate(*sorted((t, other))))

    sums = np.column_stack([weight, weight[:, None] * errors])
    found = kernels.best_ramps(x, sums, np.isin(np.arange(size), knots), TINY, 0)
    assert_allclose(found[:, 0], expected, rtol=1e-3)
    for best, a, b in found[found[:, 0] > 0]:
        assert rate(int(a), int(b)) == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_new_ramp_does_not_go_against_its_sign(sign):
    x = np.linspace(-1, 1, 9)
    sums, no_knots = np.column_stack([np.ones(9), sign * x]), np.zeros(9, bool)
    assert_allclose(kernels.best_ramps(x, sums, no_knots, TINY, sign), [[x @ x, 0, 8]], rtol=1e-5)
    assert not kernels.best_ramps(x, sums, no_knots, TINY, -sign).any()


@seeds
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("level_cost", [0, 0.3])
def test_the_best_cut_of_levels_is_found(level_cost, n_outputs, seed):
    rng = np.random.default_rng(seed)
    group, weight, means = rng.integers(0, 3, 12), rng.uniform(1, 9, 12), rng.normal(size=(12, n_outputs))
    order, table = np.lexsort((means[:, 0], group)), [1.0 * (group == each) for each in range(3)]

    def rate(levels):
        larger = [*table, np.isin(np.arange(12), levels)]
        gain = least_loss(table, means, weight) - least_loss(larger, means, weight)
        return gain / (1 + level_cost * (len(levels) - 1))

    members = [order[group[order] == each] for each in range(3)]
    expected = max(rate(side) for own in members for at in range(1, len(own)) for side in np.split(own, [at]))
    sums = np.column_stack([weight, weight[:, None] * means])
    best, first, stop = kernels.best_cut_of_levels(sums, group, order, TINY, level_cost)
    assert best == pytest.approx(expected)
    assert rate(order[first:stop]) == pytest.approx(expected)


@seeds
@pytest.mark.parametrize(
    ("heights", "sign"),
    [([0, 0.5, 1], 0), ([0, 0.5, 1], 1), ([1, 0.5, 0], -1), ([np.nan, 0, 1], 0), ([0, 1, np.nan], 0)],
    ids=["inner", "rising", "falling", "first", "last"],
)
def test_the_best_place_for_a_knot_is_found(heights, sign, seed):
    rng, heights = np.random.default_rng(seed), np.array(heights)
    x, weight, bonus = np.cumsum(rng.uniform(0.2, 1, 10)), rng.uniform(1, 5, 10), rng.random(10)
    target, exists = rng.normal(0.5, 1.5, 10), ~np.isnan(heights)

    def loss(at, height):
        points = np.array([[x[0], x[at], x[-1]], [heights[0], height, heights[2]]])[:, exists]
        return weight @ (np.interp(x, *points) - target) ** 2 - bonus[at]

    tried = np.linspace(0, 1, 51) if sign else np.linspace(-3, 4, 351)
    places = range(int(exists[0]), 10 - int(exists[2]))
    least = min(loss(at, height) for at in places for height in (tried if exists.all() else [heights[1]]))
    at, height = kernels.best_place_for_knot(x, weight, weight * target, heights, 0.0, sign, bonus)
    assert at in places
    assert least - 0.01 <= loss(at, height) <= least + TINY


@seeds
def test_a_composite_moves_as_its_derivatives_say(seed):
    rng, axes = np.random.default_rng(seed), np.array([3, 0, 2])
    numbers, knots = rng.normal(size=(4, 200)), np.cumsum(rng.uniform(0.5, 1, 4)) - 2
    parameters = np.r_[rng.normal(size=6), knots]

    def score(parameters):
        rises, weights, knots = np.split(parameters, [3, 6])
        return np.interp(weights @ numbers[axes], knots, np.r_[0, rises.cumsum()])

    expected = np.array([score(parameters + step) - score(parameters - step) for step in 1e-7 * np.eye(10)])
    found = np.full((10, 200), np.nan)
    found[:3] = [ramp(parameters[3:6] @ numbers[axes], *ends) for ends in itertools.pairwise(knots)]
    kernels.shape_derivatives(parameters[:3] / np.diff(knots), numbers, axes, found)
    assert_allclose(found, expected / 2e-7, atol=1e-6)


def small_fit(seed):
    """Lines, a table and a split, fitted to four related numbers and a category."""
    rng, points = np.random.default_rng(seed), np.linspace(0, 1, 11)
    numbers, codes = 0.6 * rng.random((N_ROWS, 4)) + 0.4 * rng.random((N_ROWS, 1)), rng.integers(0, 4, N_ROWS)
    target = np.sin(5 * numbers) @ rng.uniform(0.5, 1, 4) + codes / 3 + rng.normal(0, 0.1, N_ROWS)
    axes = [Axis(Slope(j, 0.0, 1.0, 0.5), 0.0, 1.0, points) for j in range(4)]
    inputs = Inputs(axes, [Factor(4, 6)], np.c_[numbers, codes], set(), offset_column=None, scale=1.0)
    weight = rng.uniform(0.5, 2, N_ROWS)
    left, right = (Place(ROOT, Split(3, 0.5, None, True), is_left) for is_left in (True, False))

    def line(place, axis, knots):
        return Ramps(place, np.zeros((len(knots) - 1, 1)), (axis,), np.ones(1), points[knots], (0.0, 1.0))

    terms = {
        "base": Offset(ROOT, np.zeros((1, 1))),
        "split": Offset(right, np.zeros((1, 1)), left),
        (ROOT, "line", 0): line(ROOT, 0, [0, 3, 6, 10]),
        (right, "line", 1): line(right, 1, [2, 5, 8]),
        (ROOT, "table", 0): Groups(ROOT, np.zeros((2, 1)), 0, np.array([0, 1, 1, 2, 0, 0])),
    }
    return Fit(
        Lessons(inputs, Squared(), target[:, None], weight, weight, 0.0, TINY, Strictness(1.0, 1.0)),
        Draft(terms),
    )


def refitted_loss(fit, draft):
    return least_loss(draft.features(fit.lessons.inputs), fit.lessons.target, fit.lessons.weight)


@seeds
@pytest.mark.parametrize("room", [1, 4, 7])
def test_moves_are_chosen_as_refitting_would_choose_them(room, seed, monkeypatch):
    monkeypatch.setattr("nidt.training.page.moves.LEAST_SHARE", 0.0)
    fit = small_fit(seed).stepped()
    points, left = fit.lessons.inputs.points[0], fit.draft.leaves[0]
    offers = [
        (ROOT, 0, [4, 6]),
        (ROOT, 1, [0, 10]),
        (ROOT, 2, [0, 3, 10]),
        (ROOT, 3, [4, 9]),
        (left, 2, [1, 7]),
    ]
    moves = [line_move(fit, place, axis, points[knots]) for place, axis, knots in offers]
    draft, rate = grown(fit, moves, Size(*[np.inf] * len(Size._fields)), room, TINY)

    expected = fit.draft
    while expected.n_numbers < fit.draft.n_numbers + room:
        before = refitted_loss(fit, expected)
        rates = [(before - refitted_loss(fit, move.apply(expected))) / move.cost for move in moves]
        expected = moves.pop(np.argmax(rates)).apply(expected)
    assert (list(draft.terms), draft.n_numbers) == (list(expected.terms), expected.n_numbers)
    assert rate == pytest.approx(max(rates), rel=1e-5)


def after(removal, draft):
    terms = {key: term for key, term in draft.terms.items() if key not in removal.keys}
    if removal.simplify is not None:
        terms |= {key: removal.simplify(draft.terms[key]) for key in removal.keys}
    return replace(draft, terms=terms)


@seeds
def test_a_removal_loses_what_refitting_without_it_loses(seed):
    fit = small_fit(seed).stepped()
    removals = list(_removals(fit, 6, 0.0))
    assert {key for removal in removals for key in removal.keys} == set(fit.draft.terms) - {"base"}
    for first in removals:
        ledger, smaller = _Ledger(fit), after(first, fit.draft)
        assert first.n_numbers == fit.draft.n_numbers - smaller.n_numbers
        loss = refitted_loss(fit, smaller)
        assert ledger.loss(first) == pytest.approx(loss - refitted_loss(fit, fit.draft), rel=1e-5, abs=1e-7)
        ledger.apply(first)
        for second in (each for each in removals if not set(each.keys) & set(first.keys)):
            expected = refitted_loss(fit, after(second, smaller)) - loss
            assert ledger.loss(second) == pytest.approx(expected, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("task", ["composite", "blanks and dates", "counts", "three classes"])
def test_a_written_page_scores_as_its_draft_does(task, customers, monkeypatch):
    written, write = [], Writer.model

    def recorded(writer, draft, *rounding):
        written.append((writer, draft))
        return write(writer, draft, *rounding)

    monkeypatch.setattr(Writer, "model", recorded)
    X, y = loans(400) if task == "composite" else (each[:300] for each in customers)
    settings = {"network": nidt.Ensemble(effort=0.1), "max_correction": 0}
    if task == "three classes":
        nidt.NIDTClassifier(**settings).fit(X, pd.qcut(y, 3, labels=False))
    else:
        nidt.NIDTRegressor(loss="poisson" if task == "counts" else "squared_error", **settings).fit(X, y)
    writer, fitted = written[-1]
    scaling, values = writer.context.scaling, writer.context.data.values
    assert len(fitted.terms) > 2 and (fitted.composites or task != "composite")
    at_random = fitted.with_parameters(np.random.default_rng(0).normal(size=fitted.parameters.shape))
    for draft in (fitted, at_random):
        expected = scaling.center + scaling.scale * draft.scores(writer.inputs.of(values))
        assert_allclose(write(writer, draft).formula_score(values), expected, atol=1e-9 * scaling.scale)
