"""Refusing, before any training, constraints that cannot all hold."""

import itertools
from collections.abc import Sequence

import numpy as np

from nidt.constraints import Bounds, Constraint, FlipGap, GroupGap, Monotone
from nidt.constraints.conditions import Condition, Name, evaluate
from nidt.constraints.proofs import cases, only_grows
from nidt.losses import ClassLoss, Loss
from nidt.model.groups import gap_groups, group_means
from nidt.model.guard import Guard, applies
from nidt.training.constraints.schema import MAX_GROUPS
from nidt.training.data import Data

Bound = tuple[Bounds, Condition | None]


def refuse_unsupported(constraints: Sequence[Constraint], loss: Loss) -> None:
    for constraint in constraints:
        if loss.n_outputs > 1 and not isinstance(constraint, FlipGap):
            raise ValueError(
                f"{constraint} needs a regressor or two classes. With more classes, only FlipGap applies."
            )
        if (
            isinstance(constraint, GroupGap)
            and not isinstance(loss, ClassLoss)
            and (constraint.on, constraint.among) != ("predictions", "all")
        ):
            raise ValueError(f"{constraint} needs a classifier: a regressor has no decisions or positives.")
        if isinstance(constraint, Bounds) and isinstance(loss, ClassLoss):
            if not all(0 <= end <= 1 for end in (constraint.lower, constraint.upper) if end is not None):
                raise ValueError(f"{constraint} constrains a probability, so its ends must be from 0 to 1.")
        elif isinstance(constraint, Bounds) and loss.link != "identity" and constraint.high < 0:
            raise ValueError(f"{constraint} is impossible: this model's predictions are never negative.")


def refuse_conflicts(guard: Guard, data: Data) -> None:
    _ = guard.columns  # refuses FlipGap columns with too many combinations of values
    for bound in guard.bounds:
        if (reach := _reach(guard, [bound])) and not reach[0].any():
            raise ValueError(f"{bound[0]} can never apply: no input meets its condition.")
        _check_direction(guard, *bound)
    for floor, ceiling in itertools.permutations(guard.bounds, 2):
        if floor[0].low > ceiling[0].high:
            _check_disjoint(guard, floor, ceiling)
    for constraint in guard.constraints:
        if isinstance(constraint, GroupGap):
            _check_groups(guard, constraint, data)


def _reach(guard: Guard, bounds: Sequence[Bound]) -> list[np.ndarray] | None:
    """Where each bound applies, shape (kinds of row, states), or None if the kinds are too many."""
    flipped = [guard.schema.columns[j].name for j in guard.columns]
    values = cases([condition for _, condition in bounds if condition], flipped, len(guard.states))
    if values is None:
        return None
    values = {quantity: grid[..., None] for quantity, grid in values.items()}
    values |= {Name(name): guard.states[:, axis] for axis, name in enumerate(flipped)}
    shape = np.broadcast_shapes((len(guard.states),), *(grid.shape for grid in values.values()))
    holds = (
        condition is None or applies(constraint, evaluate(np, condition, values.__getitem__))
        for constraint, condition in bounds
    )
    return [np.broadcast_to(each, shape).reshape(-1, len(guard.states)) for each in holds]


def _check_disjoint(guard: Guard, floor: Bound, ceiling: Bound) -> None:
    conflict = f"{floor[0]} conflicts with {ceiling[0]}"
    reach = _reach(guard, [floor, ceiling])
    if reach is None or (reach[0] & reach[1]).any():
        raise ValueError(f"{conflict}: their conditions cannot be shown to exclude each other.")
    lowest = guard.above(np, np.where(reach[0], floor[0].low, -np.inf)[:, :, None])[:, :, 0]
    if (reach[1] & (lowest > ceiling[0].high)).any():
        flips = " and ".join(map(str, guard.flips))
        raise ValueError(
            f"{conflict} under {flips}: a flip would have to move a prediction by more than that."
        )


def _check_direction(guard: Guard, constraint: Bounds, condition: Condition | None) -> None:
    for monotone in (each for each in guard.constraints if isinstance(each, Monotone) and condition):
        for name, side in itertools.product(monotone.columns, ("lower", "upper")):
            upward = monotone.increasing == (side == "lower")
            if (
                condition
                and getattr(constraint, side) is not None
                and not only_grows(
                    condition, guard.schema.columns[guard.schema.position(name)], upward=upward
                )
            ):
                sign = ">" if upward else "<"
                raise ValueError(
                    f"{constraint} conflicts with {monotone}: the condition of its {side} bound may test "
                    f"{name!r} only with {sign} or {sign}= against a constant, or the prediction could step "
                    "the wrong way."
                )


def _check_groups(guard: Guard, constraint: GroupGap, data: Data) -> None:
    values, weight = data.values[data.fit_rows], data.weight[data.fit_rows]
    groups, names = gap_groups(constraint, guard.schema, values, data.target[data.fit_rows])
    if not 2 <= len(names) <= MAX_GROUPS:
        raise ValueError(
            f"{constraint} has {len(names)} group(s) in these rows, and needs from 2 to {MAX_GROUPS}."
        )
    low, high = (group_means(groups, each[:, 0], weight) for each in guard.row_bounds(values))
    if constraint.on == "predictions" and low.max() - high.min() > constraint.at_most + guard.tolerance:
        bounds = " and ".join(str(bound) for bound, _ in guard.bounds)
        raise ValueError(
            f"{constraint} conflicts with {bounds}, which hold the groups {names[low.argmax()]!r} and "
            f"{names[high.argmin()]!r} at least {low.max() - high.min():.6g} apart."
        )
