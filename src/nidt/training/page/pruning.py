"""Making a draft smaller, by dropping first what loses least for each number."""

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nidt.training.page.draft import Draft, Groups, Offset, Ramps, Steps, Term
from nidt.training.page.moves import CURVE_COST
from nidt.training.page.prices import SPLIT_SHARE
from nidt.training.page.refit import Fit
from nidt.training.page.required import is_fixed, is_required

DAMPING = 0.04
MOST_AT_ONCE = 20  # numbers; what a removal loses is known only near the fit


class _Removal(NamedTuple):
    """Parameters at which some terms equal simpler ones."""

    keys: tuple[Hashable, ...]
    positions: np.ndarray  # among the parameters
    combinations: np.ndarray  # of those: the first ones go to zero, and the last `n_held` stay as they are
    n_held: int
    n_numbers: int
    simplify: Callable[[Any], Term] | None  # None drops the terms
    burden: float = 0.0  # on a reader, as a loss
    is_required: bool = False


class _Ledger:
    """The parameters and the inverse of their Gram matrix, both brought up to date after each removal."""

    def __init__(self, fit: Fit) -> None:
        free = np.ix_(fit.is_free, fit.is_free)
        self.parameters, self.inverse = fit.draft.parameters.copy(), np.zeros((len(fit.is_free),) * 2)
        self.inverse[free] = np.linalg.inv(fit.gram(DAMPING)[free])

    def loss(self, removal: _Removal) -> float:
        excess, variance = self._system(removal)
        return float(
            np.vdot(excess, excess / variance if len(variance) == 1 else np.linalg.solve(variance, excess))
        )

    def apply(self, removal: _Removal) -> None:
        excess, variance = self._system(removal)
        spread = self.inverse[:, removal.positions] @ removal.combinations.T
        self.parameters -= spread @ np.linalg.solve(variance, excess)
        self.inverse -= spread @ np.linalg.solve(variance, spread.T)

    def _system(self, removal: _Removal) -> tuple[np.ndarray, np.ndarray]:
        at, combinations = removal.positions, removal.combinations
        excess = combinations @ self.parameters[at]
        excess[len(excess) - removal.n_held :] = 0
        variance = combinations @ self.inverse[at[:, None], at] @ combinations.T
        variance.flat[:: len(variance) + 1] += 1e-14 + 1e-10 * abs(variance[0, 0])
        return excess, variance


def pruned(fit: Fit, most_numbers: int, most_inputs: int, least_rate: float, composite_price: float) -> Draft:
    """Drop what gains less than `least_rate` for each number, and more while the draft is too large."""
    ledger, removals = _Ledger(fit), list(_removals(fit, most_inputs, composite_price))

    def rate(removal: _Removal) -> float:
        return max(ledger.loss(removal) - removal.burden, 0.0) / removal.n_numbers

    queue = sorted((rate(removal), at) for at, removal in enumerate(removals))
    chosen: dict[Hashable, _Removal] = {}
    excess = min(fit.draft.n_numbers - most_numbers, MOST_AT_ONCE)
    while queue:
        earlier_rate, at = heapq.heappop(queue)
        removal = removals[at]
        is_needed = removal.is_required or excess > 0
        if any(key in chosen for key in removal.keys) or not (is_needed or earlier_rate < least_rate):
            continue
        if (present_rate := rate(removal)) > 1.001 * earlier_rate:  # earlier removals have made it dearer
            heapq.heappush(queue, (present_rate, at))
            continue
        ledger.apply(removal)
        chosen |= dict.fromkeys(removal.keys, removal)
        excess -= removal.n_numbers
    if not chosen:
        return fit.draft
    terms = dict(
        fit.draft.with_parameters(
            np.where(fit.signs[:, None] * ledger.parameters < 0, 0.0, ledger.parameters)
        ).terms
    )
    for key, removal in chosen.items():
        if removal.simplify is None:
            del terms[key]
        else:
            terms[key] = removal.simplify(terms[key])
    return Draft(terms)


def _removals(fit: Fit, most_inputs: int, composite_price: float) -> Iterator[_Removal]:
    draft, curve_price = fit.draft, CURVE_COST * fit.lessons.price
    for key, term in draft.terms.items():
        if isinstance(term, Offset):
            sides = term.sibling, term.place
            if all(side in draft.leaves for side in sides):
                yield _whole(
                    fit,
                    [other for other, each in draft.terms.items() if each.place in sides],
                    SPLIT_SHARE * composite_price,
                )
            continue
        if not is_required(term, fit.lessons.inputs):
            yield _whole(fit, [key], composite_price if key in draft.composites else curve_price)
        if is_fixed(term, fit.lessons.inputs):
            continue
        if isinstance(term, Groups):
            yield from _merges(key, term, _positions(draft, key))
        elif isinstance(term, Steps):
            yield from _edge_removals(key, _positions(draft, key))
        else:
            yield from _knot_removals(key, term, _positions(draft, key))
            yield from _input_removals(key, term, _positions(draft, key), most_inputs)


def _positions(draft: Draft, key: Hashable) -> np.ndarray:
    return np.arange(draft.slices[key].start, draft.slices[key].stop)


def _whole(fit: Fit, keys: list[Hashable], burden: float) -> _Removal:
    positions = np.concatenate([_positions(fit.draft, key) for key in keys])
    positions = positions[np.argsort(~fit.is_linear[positions], kind="stable")]
    n_held, n_numbers = (
        int((~fit.is_linear[positions]).sum()),
        sum(fit.draft.terms[key].n_numbers for key in keys),
    )
    return _Removal(tuple(keys), positions, np.eye(len(positions)), n_held, n_numbers, None, burden)


def _merges(key: Hashable, table: Groups, positions: np.ndarray) -> Iterator[_Removal]:
    def merged(table: Groups, kept: int, other: int) -> Groups:
        return table.regrouped(np.where(table.group == other, kept, table.group), table.amounts)

    units = np.eye(len(positions) + 1)[:, 1:]
    for pair in itertools.pairwise(np.argsort(table.amounts[:, 0]).tolist()) if len(positions) > 1 else ():
        kept, other = sorted(pair)
        yield _Removal(
            (key,), positions, units[[other]] - units[kept], 0, 1, partial(merged, kept=kept, other=other)
        )


def _edge_removals(key: Hashable, positions: np.ndarray) -> Iterator[_Removal]:
    for at in range(len(positions)) if len(positions) > 1 else ():
        yield _Removal((key,), positions[[at]], np.ones((1, 1)), 0, 2, partial(Steps.without_edge, at=at))


def _knot_removals(key: Hashable, line: Ramps, positions: np.ndarray) -> Iterator[_Removal]:
    def without(line: Ramps, at: int) -> Ramps:
        return line.with_knots(np.delete(line.knots, at))

    units, widths, last = np.eye(len(positions)), np.diff(line.knots), len(line.knots) - 1
    for at in range(last + 1) if last > 1 else ():
        bend = units[min(at, last - 1)]  # at an end, the segment's rise
        if 0 < at < last:
            bend = (units[at - 1] * widths[at] - units[at] * widths[at - 1]) / (widths[at] + widths[at - 1])
        combinations = np.array([bend, units[at - len(line.knots)]] if line.is_composite else [bend])
        n_numbers = 1 if line.knots[at] in line.ends else 2
        yield _Removal(
            (key,), positions, combinations, len(combinations) - 1, n_numbers, partial(without, at=at)
        )


def _input_removals(
    key: Hashable, line: Ramps, positions: np.ndarray, most_inputs: int
) -> Iterator[_Removal]:
    def without(line: Ramps, at: int) -> Ramps:
        return replace(line, axes=line.axes[:at] + line.axes[at + 1 :], weights=np.delete(line.weights, at))

    units = np.eye(len(positions))[len(line.coefficients) :]
    by_size, is_too_long = np.argsort(-np.abs(line.weights)).tolist(), len(line.axes) > most_inputs
    for at in range(len(line.axes)) if len(line.axes) > 2 else ():
        held = by_size[at == by_size[0]]  # or the whole composite could shrink at no cost
        yield _Removal((key,), positions, units[[at, held]], 1, 1, partial(without, at=at), 0.0, is_too_long)
