"""What a page's curves add to a row, and each column's share in that."""

from collections.abc import Iterator

import numpy as np

from nidt.model.curves import Curve, Line
from nidt.model.fitted import Model


def as_read(model: Model, values: np.ndarray) -> np.ndarray:
    """Encoded rows as the curves meet them: the guard replaces a FlipGap value that training never met."""
    guard = model.guard
    if not guard.flips:
        return values
    variants, variant_of_state = guard.variants
    read = values.copy()
    read[:, guard.columns] = variants[variant_of_state[guard.state_of(values)]]
    return read


def curves_in_leaf(model: Model, leaf: int) -> list[Curve]:
    curves = () if model.page is None else model.page.curves
    return [curve for curve in curves if model.tree.leaves_under(curve.node)[leaf]]


def leaf_baselines(model: Model) -> np.ndarray:
    """Each leaf's formula, and any page, at the means and the reference levels: shape (leaves, outputs)."""
    reference = model.columns.mean[None]
    baselines = model.formulas[:, 0] + model.basis.expand(reference)[0] @ model.formulas[:, 1:]
    if model.page is None:
        return baselines
    for curve in model.page.curves:
        baselines += np.outer(model.tree.leaves_under(curve.node), curve.at(reference))
    return baselines + model.page.base


def curve_contributions(
    model: Model, values: np.ndarray, leaf: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """For each curve and each of its columns: the column, and what it adds to the baseline in each row."""
    if model.page is None:
        return
    values, reference = as_read(model, values), model.columns.mean[None]
    for curve in model.page.curves:
        is_served = model.tree.leaves_under(curve.node)[leaf, None]
        if isinstance(curve, Line) and curve.is_composite:
            parts, origins = curve.parts(values), curve.parts(reference)
            slopes = is_served * _secant_slopes(curve, float(origins.sum()), parts.sum(axis=1))
            for j, distance in zip(curve.columns, (parts - origins).T, strict=True):
                yield j, distance[:, None] * slopes
        else:
            yield curve.columns[0], is_served * (curve.at(values) - curve.at(reference))


def _secant_slopes(line: Line, origin: float, positions: np.ndarray) -> np.ndarray:
    """The line's mean slope from `origin` to each position, shape (positions, outputs).

    It is found from the share of the way that lies in each segment. A difference of heights over the
    distance would be rounding noise where a composite's columns nearly cancel.
    """
    low, high = line.knots[:-1], line.knots[1:]
    distances = (positions - origin)[:, None]
    within = positions[:, None].clip(low, high) - np.clip(origin, low, high)
    at_origin = (low <= origin) & (origin < high)
    shares = np.where(distances == 0, at_origin, within / np.where(distances == 0, 1.0, distances))
    return shares @ line.slopes
