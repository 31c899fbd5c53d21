"""Moves that split a leaf. The tree's own search finds each split."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nidt.training.cutpoints import between
from nidt.training.nodes import Split
from nidt.training.page.column_moves import column_moves, line_move
from nidt.training.page.draft import Draft, Offset, Place, Ramps, Size
from nidt.training.page.moves import Move
from nidt.training.page.refit import Fit
from nidt.training.tree import kernels
from nidt.training.tree.cuts import Cut, NodeRows, SearchSpace
from nidt.training.tree.growth import SizeLimits
from nidt.training.tree.search import Search

SPLIT_COST = 6.0  # in numbers: its own two, and more since a curve is easier to read
N_SLOPES, MOST_AXES = 4, 128  # that each side may have, and among which they are chosen
LEADING_CURVES = 3  # whose strength may differ between the sides of a split, when it is sought
N_SPLITS, N_CURVES = 2, 3  # splits that are scored exactly, and curves that each may bring
LONGEST_CHAIN = 3  # of splits in one move, where leaves have no curves


class _Found(NamedTuple):
    leaf: Place
    node: NodeRows
    cut: Cut
    leading: list[Hashable]


def split_moves(
    fit: Fit, space: SearchSpace, search: Search, limits: SizeLimits, most: Size
) -> Iterator[Move]:
    """Each split alone, and each with a curve or with further splits that one of its sides needs."""
    draft = fit.draft
    if len(draft.leaves) >= most.leaves or not len(space.columns):
        return
    curves = [key for key, term in draft.terms.items() if most.leaf_curves and not isinstance(term, Offset)]
    amounts = np.array([fit.amounts(key)[:, 0] for key in curves], float).reshape(len(curves), len(fit.score))
    slopes = _likely_slopes(fit) if most.leaf_curves else amounts

    def best_in(leaf: Place, n_leaves: int) -> _Found | None:
        room = min(limits.max_depth - len(leaf.path), most.leaves - n_leaves) - 1
        if room < 0 or fit.lessons.count @ fit.mask(leaf) < max(limits.min_split, 2 * space.min_leaf):
            return None
        node, leading = _node_rows(fit, space, np.flatnonzero(fit.mask(leaf)), amounts, slopes)
        cut = search.best_cut(node, room)
        return cut and _Found(leaf, node, cut, [curves[at] for at in leading])

    def moves_from(leaves: Sequence[Place], count: int, depth: int) -> Iterator[Move]:
        found = filter(None, (best_in(leaf, len(draft.leaves) + depth) for leaf in leaves))
        for each in sorted(found, key=lambda each: -each.cut.gain)[:count]:
            split = _with_short_threshold(search.split(each.node, each.cut), fit, each.node)
            sides = Place(each.leaf, split, is_left=True), Place(each.leaf, split, is_left=False)
            if min(fit.lessons.count @ fit.mask(side) for side in sides) < space.min_leaf * (1 - 1e-9):
                continue
            yield (alone := _split_move(fit, *sides))
            if most.leaf_curves:
                yield from (_both(alone, then) for then in _curve_moves(fit, sides, each.leading, most))
            elif depth + 1 < LONGEST_CHAIN:  # alone, a split may only repeat what a table says
                yield from (_both(alone, then) for then in moves_from(sides, 1, depth + 1))

    yield from moves_from(draft.leaves, N_SPLITS, 0)


def _likely_slopes(fit: Fit) -> np.ndarray:
    """The numbers whose slope in the residual changes most along some other column, shape (axes, rows)."""
    inputs = fit.lessons.inputs
    numbers = inputs.numbers[np.flatnonzero([len(points) for points in inputs.points])[:MOST_AXES]]
    if len(numbers) <= N_SLOPES:
        return numbers
    others: np.ndarray = np.vstack(
        [numbers.clip(-2, 2), 2 * (inputs.codes[:MOST_AXES] == 0)], dtype=inputs.dtype
    )
    others -= others.mean(axis=1, keepdims=True)
    changes = (others[: len(numbers)] * fit.descent[:, 0].astype(inputs.dtype)) @ others.T
    return numbers[np.argsort(-np.abs(changes).max(axis=1), kind="stable")[:N_SLOPES]]


def _node_rows(
    fit: Fit, space: SearchSpace, rows: np.ndarray, amounts: np.ndarray, slopes: np.ndarray
) -> tuple[NodeRows, list[int]]:
    """Each side of a split may shift the page, rescale the curves that vary most there, and add slopes."""
    amounts = amounts[:, rows]
    spreads = amounts.std(axis=1)
    leading = [at for at in np.argsort(-spreads)[:LEADING_CURVES].tolist() if spreads[at] > 1e-5]
    design = np.ascontiguousarray(
        np.column_stack([np.ones(len(rows)), amounts[leading].T / spreads[leading], slopes[:, rows].T])
    )
    columns, curvature = np.arange(design.shape[1]), fit.curvature[rows]
    center = np.where(columns == 0, 0.0, design.mean(axis=0))
    block = kernels.weighted_block(design, columns, center, curvature, fit.descent[rows])
    count = np.maximum(
        fit.lessons.count[rows], 1e-12 * space.min_leaf
    )  # or made-up rows would be passed over
    ridge = fit.lessons.ridge + 1e-7 * curvature.sum()
    return NodeRows(space, rows, count, block, np.full(fit.n_outputs, len(columns)), ridge), leading


def _with_short_threshold(split: Split, fit: Fit, node: NodeRows) -> Split:
    """Made-up rows crowd the gap between two real values, and would call for needless digits."""
    cells = node.cells(split.column)[fit.lessons.count[node.rows] > 0]
    below, above = cells[cells <= split.threshold], cells[cells > split.threshold]
    if split.level_left is not None or not (len(below) and len(above)):
        return split
    split = split._replace(threshold=between(below.max(), above.min(), short=True))
    if np.isnan(cells).any():
        return split
    return split._replace(missing_left=bool(node.space.typical[split.column] <= split.threshold))


def _split_move(fit: Fit, left: Place, right: Place) -> Move:
    key, offset = (right.parent, "split"), Offset(right, np.zeros((1, fit.n_outputs)), left)
    return Move(
        fit.mask(right)[None],
        SPLIT_COST,
        lambda draft: None if key in draft.terms else draft.with_term(key, offset),
    )


def _curve_moves(fit: Fit, sides: tuple[Place, Place], leading: list[Hashable], most: Size) -> Iterator[Move]:
    descent = fit.descent.copy()
    for mask in map(fit.mask, sides):  # what the sides' offsets leave
        descent[mask] -= np.outer(fit.curvature[mask], descent[mask].sum(axis=0)) / fit.curvature[mask].sum()
    yield from column_moves(fit, most, N_CURVES, sides, descent)
    # A whole curve may differ, as the hour of the day does between working days and others.
    for line in (fit.draft.terms[key] for key in leading[:1]):
        if isinstance(line, Ramps) and not (line.is_composite or line.sign) and len(line.knots) > 2:
            yield line_move(fit, sides[1], line.axes[0], line.knots)


def _both(first: Move, then: Move) -> Move:
    def larger(draft: Draft) -> Draft | None:
        after_first = first.apply(draft)
        return after_first and then.apply(after_first)

    return Move(np.vstack([first.features, then.features]), first.cost + then.cost, larger)
