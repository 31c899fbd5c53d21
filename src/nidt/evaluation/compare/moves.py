"""How far each row's prediction moves, in the unit that suits the models."""

import itertools
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from nidt.evaluation.compare.pair import Pair
from nidt.losses import ClassLoss
from nidt.wording import rough

Unit = Literal["relative", "points", "probability", "amount"]
SIZES = {
    "relative": (0.02, 0.05, 0.1, 0.25),
    "points": (2, 5, 10, 20),
    "probability": (0.01, 0.02, 0.05, 0.1),
}
SPREADS = (0.02, 0.05, 0.2, 0.5)  # sizes for amounts, in standard deviations of the old predictions
ROUNDING = 1e-9


class Moves(NamedTuple):
    unit: Unit
    subject: str  # what `old` and `new` hold
    old: np.ndarray
    new: np.ndarray

    def between(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """The change between rows' values, or between means of them."""
        return new / old - 1 if self.unit == "relative" else new - old

    @property
    def change(self) -> np.ndarray:
        return self.between(self.old, self.new)


def moves_of(pair: Pair) -> Moves:
    (old, new), loss = pair.predictions, pair.loss
    if not isinstance(loss, ClassLoss):
        is_relative = any(model.loss.link == "log" for model in pair.models) and (old > 0).all()
        return Moves("relative" if is_relative else "amount", "prediction", old[:, 0], new[:, 0])
    if not loss.is_binary:
        chosen = np.arange(len(old)), pair.decisions[0]
        return Moves("probability", "probability of the old decision", old[chosen], new[chosen])
    for card, own, shared in zip(pair.models, pair.own_predictions, pair.predictions, strict=True):
        if (scale := card.points) is not None:  # both models go on the first scorecard's scale
            is_reversed = not np.array_equal(own, shared)
            before, after = (scale.of_probability((1 - p if is_reversed else p)[:, 0]) for p in (old, new))
            return Moves("points", "points", before, after)
    return Moves("probability", f"probability of {loss.classes[1]}", old[:, 0], new[:, 0])


def size_text(size: float, unit: Unit, *, signed: bool = False) -> str:
    text = f"{rough(100 * size)}%" if unit == "relative" else rough(size)
    return f"+{text}" if signed and size > 0 else text


def dislocation(moves: Moves, weight: np.ndarray) -> pd.DataFrame:
    """The rows by the size of their change, from the largest falls to the largest rises."""
    kept = np.flatnonzero(weight)
    change, spread = moves.change[kept], moves.old[kept].std() or np.abs(moves.change[kept]).max() or 1.0
    sizes = SIZES.get(moves.unit) or tuple(float(f"{each * spread:.1g}") for each in SPREADS)
    noise = ROUNDING * (spread if moves.unit == "amount" else 1.0)
    # A change that equals a size belongs to the band that ends there, whatever its last digits.
    place = np.sign(change).astype(int) * np.searchsorted(np.r_[0, sizes] + noise, np.abs(change))
    texts = [size_text(size, moves.unit) for size in sizes]
    spans = [f"up to {texts[0]}", *(f"{a} to {b}" for a, b in itertools.pairwise(texts)), f"over {texts[-1]}"]
    names = [*(f"down by {span}" for span in spans[::-1]), "no change", *(f"up by {span}" for span in spans)]
    rows, weights = (np.bincount(place + len(spans), each, len(names)) for each in (None, weight[kept]))
    return pd.DataFrame(
        {"name": names, "rows": rows, "share": rows / rows.sum(), "weight_share": weights / weights.sum()}
    )


def swaps(pair: Pair) -> pd.DataFrame:
    """The rows whose decision changes, the commonest change first. With outcomes, how many of them gain."""
    classes, (old, new), records = pair.class_losses[0].classes, pair.decisions, []
    is_swapped = (old != new) & (pair.weight > 0)
    for first, second in np.unique(np.column_stack([old, new])[is_swapped], axis=0).tolist():
        rows = np.flatnonzero(is_swapped & (old == first) & (new == second))
        right = np.nan
        if pair.target is not None:
            is_right = pair.class_losses[0].decide(pair.target[rows]) == second
            right = np.average(is_right, weights=pair.weight[rows])
        share = len(rows) / np.count_nonzero(pair.weight)
        records.append((f"{classes[first]} to {classes[second]}", len(rows), share, right))
    frame = pd.DataFrame(records, columns=["name", "rows", "share", "now_right"])
    return frame.sort_values("rows", ascending=False, kind="stable", ignore_index=True)
