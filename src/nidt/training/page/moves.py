"""Ways to make a draft larger, and choosing among them by their gain for each number."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from nidt.training.page.draft import ROOT, Draft, Place, Ramps, Size, ramps
from nidt.training.page.refit import Fit

# In numbers: what a reader pays for one more curve, and again if it serves only some rows.
CURVE_COST, PLACE_COST = 0.5, 0.5
DAMPING = 0.003
LEAST_SHARE = 0.05  # of the best move's gain per number; a lesser move waits for the next round


class Move(NamedTuple):
    features: np.ndarray  # what it adds to the Jacobian, shape (features, rows)
    cost: float  # in numbers, and a little more for what makes a page harder to read
    apply: Callable[[Draft], Draft | None]  # None if an earlier move has ruled it out
    window: tuple[float, float] = (-np.inf, np.inf)  # of a single feature's coefficient, under Monotone
    promise: float = 1.0  # how many times its first gain it is likely to reach, once it is refitted


def grown(fit: Fit, moves: Sequence[Move], most: Size, room: int, price: float) -> tuple[Draft, float]:
    """Apply the best moves, for about `room` numbers. Also returns the last one's gain per number.

    A move is judged by what remains of it outside the Jacobian and outside the moves before it. One
    step of elimination brings that up to date.
    """
    draft, rate, least = fit.draft, 0.0, price
    if not moves:
        return draft, rate
    gram, pull = _remainders(fit, np.concatenate([move.features for move in moves], dtype=fit.jacobian.dtype))
    starts = np.cumsum([0, *(len(move.features) for move in moves)])
    blocks = {at: slice(starts[at], starts[at + 1]) for at in range(len(moves))}
    low, high, costs, promises = np.array([(*move.window, move.cost, move.promise) for move in moves]).T
    while blocks and draft.n_numbers < fit.draft.n_numbers + room:
        norms, pulls = gram.diagonal()[starts[:-1], None].clip(1e-300), pull[starts[:-1]]
        steps = (pulls / norms).clip(low[:, None], high[:, None])
        gains = (steps * (2 * pulls - steps * norms)).sum(axis=1)
        for at, block in blocks.items():
            if block.stop - block.start > 1:
                gains[at] = np.vdot(pull[block], np.linalg.solve(gram[block, block], pull[block]))
        rates = np.where(gains > price * costs, promises * gains / costs, 0.0)
        best = max(blocks, key=rates.__getitem__)
        if rates[best] <= least:
            break
        block, larger = blocks.pop(best), moves[best].apply(draft)
        if larger is None or not most.allows(larger.size, draft.size):
            continue
        draft, rate = larger, float(gains[best] / costs[best])
        least = max(least, LEAST_SHARE * rates[best])
        factor = np.linalg.solve(gram[block, block], gram[block]).T
        pull, gram = pull - factor @ pull[block], gram - factor @ gram[block]
        gram[block, block] = np.eye(block.stop - block.start)
    return draft, rate


def curve_cost(place: Place) -> float:
    return CURVE_COST if place is ROOT else CURVE_COST + PLACE_COST


def knot_move(fit: Fit, key: Hashable, new: Ramps, position: np.ndarray) -> Move:
    """Add the knots of `new` to the line under `key`, or `new` itself if there is none."""

    def larger(draft: Draft) -> Draft:
        line = draft.terms.get(key)
        return draft.with_term(
            key, line.with_knots(np.union1d(line.knots, new.knots)) if isinstance(line, Ramps) else new
        )

    line, features = fit.draft.terms.get(key), ramps(position, new.knots)
    window = (0.0, new.sign * np.inf) if new.sign else (-np.inf, np.inf)
    if isinstance(line, Ramps):
        added = np.setdiff1d(new.knots, line.knots, assume_unique=True).tolist()
        cost = max(sum(1.0 if knot in line.ends else 2.0 for knot in added), 1.0)
        if len(features) == 1 and line.knots[0] <= new.knots[0] and new.knots[1] <= line.knots[-1]:
            # Within a segment, the new ramp takes its rise from the rest of that segment.
            at = int(line.knots.searchsorted(new.knots[0], "right")) - 1
            features -= ramps(position, line.knots[at : at + 2])
            share = (new.knots[1] - new.knots[0]) / (line.knots[at + 1] - line.knots[at])
            if new.sign:
                window = line.coefficients[at, 0], -line.coefficients[at, 0] * share / max(1 - share, 1e-9)
    else:
        cost = new.n_numbers + curve_cost(new.place)
    if new.place is not ROOT:
        features *= fit.mask(new.place)
    return Move(features, cost, larger, (min(window), max(window)))


def _remainders(fit: Fit, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features' Gram matrix and their products with the residual, after the fit has taken its share."""
    pull, is_free = features @ fit.descent.astype(features.dtype), fit.is_free
    features *= fit.root_curvature
    factor = np.linalg.cholesky(fit.gram(DAMPING)[np.ix_(is_free, is_free)])
    shared, fitted = (
        solve_triangular(factor, products[is_free], lower=True, check_finite=False)
        for products in (fit.weighted_jacobian @ features.T, fit.gradient)
    )
    own = (features @ features.T).astype(float)
    slack = fit.lessons.ridge + 100 * np.finfo(features.dtype).eps * own.diagonal()
    return own - shared.T @ shared + np.diag(slack), pull - shared.T @ fitted
