"""Where the constraints allow the model to use each column."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from nidt.constraints import Constraint, FlipGap, Monotone
from nidt.data.schema import Schema


@dataclass(frozen=True)
class Roles:
    """Positions of columns."""

    features: list[int]  # all that the model may read
    splits: list[int]
    flipped: list[int]  # those of a FlipGap
    directions: dict[int, int]  # +1 or -1 for each Monotone column


def assign_roles(schema: Schema, constraints: Sequence[Constraint], *, guarded: bool) -> Roles:
    flips = [each for each in constraints if isinstance(each, FlipGap)]
    flipped = [schema.position(name) for flip in flips for name in flip.columns]
    hidden = [
        schema.position(name) for flip in flips if flip.at_most == 0 and guarded for name in flip.columns
    ]
    directions = _directions(schema, [each for each in constraints if isinstance(each, Monotone)])
    features = [j for j, column in enumerate(schema.columns) if column.is_used and j not in hidden]
    splits = [j for j in features if j not in directions and not (guarded and j in flipped)]
    return Roles(features, splits, flipped, directions)


def _directions(schema: Schema, constraints: Sequence[Monotone]) -> dict[int, int]:
    directions: dict[int, int] = {}
    for monotone in constraints:
        direction = 1 if monotone.increasing else -1
        for j in map(schema.position, monotone.columns):
            if (column := schema.columns[j]).kind == "category":
                raise ValueError(f"{monotone} needs numbers or dates, but {column.name!r} is a category.")
            if directions.setdefault(j, direction) != direction:
                opposite = replace(monotone, increasing=not monotone.increasing)
                raise ValueError(f"{monotone} conflicts with {opposite}.")
    return directions
