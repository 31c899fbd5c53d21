"""Moves on composites: a new one, another column in one, or another knot on its line."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import eigh

from nidt.training.page import kernels
from nidt.training.page.column_moves import line_move
from nidt.training.page.draft import ROOT, SHORTEST_SEGMENT, Draft, Ramps, ramps
from nidt.training.page.moves import Move, knot_move
from nidt.training.page.refit import Fit

MOST_INPUTS = 6
N_BINS = 40
N_KNOTS, N_INPUTS, N_STARTS, N_SLOPES = 2, 3, 4, 6  # moves of each kind that are scored exactly
N_PAIRS, MOST_AXES = 4, 128  # that new composites start from
START_QUANTILES = (0.01, 0.3, 0.7, 0.99)
START_PROMISE = 2.5
WHITENING_RIDGE = 0.02


def composite_moves(fit: Fit, most_inputs: int) -> Iterator[Move]:
    for key, line in fit.draft.composites.items():
        yield from _knot_moves(fit, key, line)
        if len(line.axes) < most_inputs:
            yield from _input_moves(fit, key, line, most_inputs)


def slope_moves(fit: Fit) -> Iterator[Move]:
    """Plain slopes that matter only beside the columns in use, which one column's sums cannot show."""
    inputs, lines = fit.lessons.inputs, (term for term in fit.draft.terms.values() if isinstance(term, Ramps))
    used = sorted({axis for line in lines if line.place is ROOT for axis in line.axes})
    gains = _gains_beside(fit, np.ones(1, inputs.dtype), used)[0] * [
        len(axis.points) > 0 and not (axis.is_banded or axis.is_fixed) for axis in inputs.axes
    ]
    for axis in _best(gains, N_SLOPES):
        yield line_move(fit, ROOT, axis, inputs.points[axis][[0, -1]])


def new_composite_moves(fit: Fit) -> Iterator[Move]:
    inputs = fit.lessons.inputs
    starts = [start for direction in _directions(fit) for start in _starts(fit, direction)]
    for _, line in sorted(starts, key=lambda start: -start[0])[:N_STARTS]:
        yield knot_move(fit, object(), line, line.position(inputs))._replace(promise=START_PROMISE)


def _best(gains: np.ndarray, count: int) -> list[int]:
    return [at for at in np.argsort(-gains, kind="stable")[:count].tolist() if gains[at] > 0]


def _binned(fit: Fit, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced points over all but the tails of the positions, and the sums at each."""
    sample = np.sort(position[:: 1 + len(position) // 1000])
    low, high = float(sample[len(sample) // 200]), float(sample[-1 - len(sample) // 200]) + 1e-3
    bins = ((position - low) * ((N_BINS - 1) / (high - low)) + 0.5).clip(0, N_BINS - 1).astype(np.int32)
    sums = kernels.binned_sums(bins, N_BINS, np.zeros_like(bins), 1, fit.curvature, fit.descent)
    return np.linspace(low, high, N_BINS), sums[0]


def _knot_moves(fit: Fit, key: Hashable, line: Ramps) -> Iterator[Move]:
    position = line.position(fit.lessons.inputs)
    points, sums = _binned(fit, position)
    order = np.argsort(points := np.concatenate([points, line.knots]))
    points, sums = points[order], np.vstack([sums, np.zeros((len(line.knots), 2))])[order]
    best = kernels.best_ramps(points, sums, order >= N_BINS, fit.lessons.ridge, line.sign)
    for segment in _best(best[:, 0], N_KNOTS):
        knots = points[best[segment, 1:].astype(int)]
        if np.diff(np.union1d(knots, line.knots)).min() > 2 * SHORTEST_SEGMENT:
            yield knot_move(fit, key, replace(line, knots=knots), position)


def _input_moves(fit: Fit, key: Hashable, line: Ramps, most_inputs: int) -> Iterator[Move]:
    inputs, slope = fit.lessons.inputs, fit.slope(key)
    gains, directions = _gains_beside(fit, slope, list(line.axes))
    # A Monotone column can join only a line that goes one way, and only with the weight's sign to match.
    rises = np.sign(line.coefficients)
    way = line.sign or int(np.sign(rises.max() + rises.min()))
    is_allowed = [
        axis.in_composites and axis.sign in (0, way * direction)
        for axis, direction in zip(inputs.axes, directions.tolist(), strict=True)
    ]

    def larger(draft: Draft, axis: int) -> Draft | None:
        own = draft.composites[key]
        if len(own.axes) >= most_inputs:
            return None
        sign = way if inputs.axes[axis].sign else own.sign
        return draft.with_term(
            key, replace(own, axes=(*own.axes, axis), weights=np.append(own.weights, 0.0), sign=sign)
        )

    for axis in _best(gains * is_allowed, N_INPUTS):
        yield Move((inputs.numbers[axis] * slope)[None], 1.0, partial(larger, axis=axis))


def _gains_beside(fit: Fit, slope: np.ndarray, used: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """What `slope` times each axis gains beside the same for the `used` ones, and with which sign."""
    inputs, weight = fit.lessons.inputs, (slope * fit.root_curvature) ** 2
    own = np.vstack([inputs.numbers[used], np.ones_like(weight)])
    products = ((own * weight) @ inputs.numbers.T).astype(float)
    inner = np.column_stack([products[:, used], own @ weight])
    inner += (1e-5 * inner.diagonal().max() + 1e-12) * np.eye(len(inner))
    squares = inputs.squares @ weight
    remainders = np.maximum(squares - (products * np.linalg.solve(inner, products)).sum(axis=0), 0)
    pull = (inputs.numbers @ (slope[:, None] * fit.descent).astype(inputs.dtype)).astype(float)
    gains = (pull**2).sum(axis=1) / (remainders + 1e-4 * squares + fit.lessons.ridge)
    gains[used] = 0
    return gains, np.sign(pull[:, 0])


def _starts(fit: Fit, direction: np.ndarray) -> Iterator[tuple[float, Ramps]]:
    """Composites along a direction, each with its gain per number on binned sums."""
    inputs = fit.lessons.inputs
    signs = np.array([axis.sign for axis in inputs.axes])
    if signs @ direction < 0:
        direction = -direction
    axes = np.flatnonzero((direction != 0) & (signs * direction >= 0))
    if len(axes) < 2:
        return
    weights = direction[axes] / np.linalg.norm(direction[axes])
    points, sums = _binned(fit, weights.astype(inputs.dtype) @ inputs.numbers[axes])
    knots = points[np.unique((sums[:, 0].cumsum() / sums[:, 0].sum()).searchsorted(START_QUANTILES))]
    if len(knots) < 3 or np.diff(knots).min() < SHORTEST_SEGMENT:
        return
    # With a Monotone column the line must rise, which is easy to ask of a single ramp.
    sign = int(signs[axes].any())
    for own_knots in (knots[:2], knots[1:3], knots[-2:]) if sign else (knots,):
        basis = np.vstack([np.ones(N_BINS), ramps(points, own_knots)])
        pull = basis @ sums[:, 1]
        step = np.linalg.solve(
            basis * sums[:, 0] @ basis.T + (fit.lessons.ridge + 1e-9 * sums[:, 0].sum()) * np.eye(len(basis)),
            pull,
        )
        if sign * step[1] >= 0:
            line = Ramps(
                ROOT, np.zeros((len(basis) - 1, 1)), tuple(axes.tolist()), weights, own_knots, sign=sign
            )
            yield pull @ step / line.n_numbers, line


def _directions(fit: Fit) -> Iterator[np.ndarray]:
    """Weights for all axes along which the residual bends most, and those of the page's own trend."""
    inputs = fit.lessons.inputs
    offered = np.flatnonzero([axis.in_composites for axis in inputs.axes])[:MOST_AXES]
    if len(offered) < 2:
        return
    numbers, units = inputs.numbers[offered].clip(-3, 3), np.eye(len(offered))
    bends = ((numbers * fit.descent[:, 0].astype(inputs.dtype)) @ numbers.T).astype(float)
    covariance = numbers @ numbers.T / len(inputs) + WHITENING_RIDGE * units

    def cut_down(weights: np.ndarray, *sizes: int) -> Iterator[np.ndarray]:
        for size in sorted({min(size, len(offered)) for size in sizes}):
            direction, kept = np.zeros(len(inputs.axes)), np.argsort(-np.abs(weights))[:size]
            direction[offered[kept]] = weights[kept]
            yield direction

    firsts, seconds = np.triu_indices(len(offered), 1)
    for pair in _best(np.abs(bends[firsts, seconds]), N_PAIRS):
        for sign in (1, -1):
            yield from cut_down(units[firsts[pair]] + sign * units[seconds[pair]], 2)
    for weights in eigh(bends)[1].T[[0, -1]]:
        yield from cut_down(weights, 3, MOST_INPUTS)
    # Among correlated columns, what matters is often a small difference between them.
    for weights in eigh(bends, covariance)[1].T[[0, -1]]:
        yield from cut_down(weights, 2, 3, MOST_INPUTS)
    yield from cut_down(
        np.linalg.solve(covariance, numbers @ (fit.score[:, 0] - fit.score.mean())), 3, MOST_INPUTS
    )
