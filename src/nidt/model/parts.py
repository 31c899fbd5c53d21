"""What the prediction path returns."""

from typing import NamedTuple

from nidt.model.arrays import Array


class Parts(NamedTuple):
    """A prediction and all that it is made of. Scores and predictions have shape (rows, outputs)."""

    leaf: Array
    design: Array  # (rows, 1 + terms): a one, then the basis
    formula: Array
    score: Array  # the formula plus the capped correction
    unguarded: Array  # the score in the user's units
    after_flips: Array  # after FlipGap
    prediction: Array  # after Bounds too
    neural: Array | None  # the network's columns, if they were used
