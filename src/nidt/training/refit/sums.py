"""All that a refit needs from its rows, as sums that add up over any blocks of them."""

import functools
import operator
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from nidt.constraints import GroupGap
from nidt.losses import ClassLoss, Scaling
from nidt.model.fitted import Model
from nidt.model.groups import gap_groups, gap_measure
from nidt.model.linear import LinearForm
from nidt.model.parts import Parts

BLOCK_ROWS = 8192
DECISION_WIDTH = 0.3  # in log-odds: rows this near the threshold show how decisions would change


class Block(NamedTuple):
    values: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    loss_weight: np.ndarray  # with any class weights


@dataclass(frozen=True)
class Sums:
    """The loss changes by `-2 step'pull + step'gram step`, near enough, for a step in units of the scale."""

    loss: float
    gram: np.ndarray  # (outputs, amounts, amounts)
    pull: np.ndarray  # (amounts, outputs)
    scatter: float  # of the rows' pulls
    shortfall: np.ndarray  # (outputs,): the outcomes' total less the predictions'
    slope: np.ndarray  # (outputs,): how the predictions' total moves with the base
    # By a GroupGap's position and a group's name: the weight, the measure's total, and then its gradient.
    groups: dict[tuple[int, str], np.ndarray]

    def __add__(self, other: "Sums") -> "Sums":
        names = [field.name for field in fields(self) if field.name != "groups"]
        added = {name: operator.add(getattr(self, name), getattr(other, name)) for name in names}
        groups = self.groups | other.groups
        groups |= {key: self.groups[key] + other.groups[key] for key in self.groups if key in other.groups}
        return Sums(**added, groups=groups)

    @property
    def noise(self) -> float:
        """What fitting one number gains by chance."""
        return max(self.scatter / float(self.gram[:, 0, 0].sum()), 1e-14)


def sums_in_blocks(model: Model, center: np.ndarray, rows: Block) -> Sums:
    starts = range(0, len(rows.values), BLOCK_ROWS)
    blocks = (Block(*(array[start : start + BLOCK_ROWS] for array in rows)) for start in starts)
    return functools.reduce(operator.add, (sums_of(model, center, block) for block in blocks))


def sums_of(model: Model, center: np.ndarray, block: Block) -> Sums:
    """`center` is a score near the rows' own, from which the loss is worked out."""
    loss, scaling, weight = model.loss, Scaling(center, model.scale, 0 * center), block.loss_weight
    parts, design = model.parts(block.values), LinearForm(model).design(model.as_read(block.values))
    score, target = (parts.score - center) / model.scale, loss.working_target(block.target, scaling)
    descent = weight[:, None] * loss.descent(np, score, target)
    slopes = loss.link_slope(parts.after_flips)
    curvatures = loss.link_slope(parts.unguarded).T if loss.n_outputs > 1 else [loss.curvature(score, target)]
    weighted = (design * np.sqrt(weight * curvature)[:, None] for curvature in curvatures)
    return Sums(
        loss=float(weight @ loss.value(np, score, target)),
        gram=np.array([each.T @ each for each in weighted]),
        pull=design.T @ descent,
        scatter=float(np.vdot(descent, descent)),
        shortfall=weight @ (block.target - parts.after_flips),
        slope=weight @ slopes,
        groups=_group_sums(model, block, parts, design),
    )


def _group_sums(
    model: Model, block: Block, parts: Parts, design: np.ndarray
) -> dict[tuple[int, str], np.ndarray]:
    loss, sums = model.loss, dict[tuple[int, str], np.ndarray]()
    for at, constraint in enumerate(model.constraints):
        if not isinstance(constraint, GroupGap):
            continue
        slope = model.scale * loss.link_slope(parts.prediction)[:, 0]
        if constraint.on == "decisions" and isinstance(loss, ClassLoss):
            distance = (parts.score[:, 0] - loss.apply_link(np.array(loss.threshold))) / DECISION_WIDTH
            slope = (1 - np.tanh(distance / 2) ** 2) / (4 * DECISION_WIDTH)
        slope = slope * (parts.prediction == parts.after_flips)[:, 0]
        figures = np.column_stack(
            [np.ones(len(slope)), gap_measure(constraint, loss, parts.prediction), design * slope[:, None]]
        )
        groups, names = gap_groups(constraint, model.schema, block.values, block.target)
        sums |= {(at, name): (block.weight * (groups == group)) @ figures for group, name in enumerate(names)}
    return sums
