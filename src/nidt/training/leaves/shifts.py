"""Finding the constant to add to each leaf's score so that its predictions reach a wanted total."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy import sparse

from nidt.losses import Loss
from nidt.model.fitted import Model, in_chunks

MAX_STEPS = 60
SETTLED = 1e-7  # of the scores' scale
LONGEST_STEP = 1.5  # under a curved link


class Scores(NamedTuple):
    """Each has shape (rows, outputs), apart from `leaf`."""

    leaf: np.ndarray
    formula: np.ndarray
    full: np.ndarray  # before the cap


def scores_of(model: Model, values: np.ndarray) -> Scores:
    uncapped = replace(model, max_correction=None) if model.has_correction else model

    def stacked(rows: np.ndarray) -> np.ndarray:
        parts = uncapped.parts(values[rows])
        leaf = np.broadcast_to(parts.leaf[:, None], parts.score.shape)
        return np.stack([leaf, parts.formula, parts.score], axis=1)

    leaf, *rest = in_chunks(stacked, np.arange(len(values)), 2048).transpose(1, 0, 2)
    return Scores(leaf[:, 0].astype(np.int64), *rest)


@dataclass(frozen=True)
class Totals:
    """Weighted sums of predictions over groups of rows. Shifts have shape (groups, outputs)."""

    loss: Loss
    scale: float
    group: np.ndarray
    n_groups: int
    weight: np.ndarray

    def slopes(self, score: np.ndarray) -> np.ndarray:
        """How fast each total moves with its shift."""
        return self._sum @ self.loss.link_slope(self.loss.inverse_link(np, score))

    def shifts(
        self,
        score: np.ndarray,
        wanted: np.ndarray,
        ridge: np.ndarray | float = 0.0,
        window: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Newton's method. `ridge` holds a shift back, and shifted scores are clipped to `window`."""
        loss, wanted_totals = self.loss, self._sum @ wanted
        shift = np.zeros_like(wanted_totals)
        longest = np.inf if loss.link in ("identity", "share") else LONGEST_STEP * self.scale
        damping = 0.5 if loss.link == "softmax" else 1.0  # what one class gains, the others lose as well
        for _ in range(MAX_STEPS):
            moved = score + shift[self.group]
            prediction = loss.inverse_link(np, moved if window is None else moved.clip(*window))
            shortfall = wanted_totals - self._sum @ prediction - ridge * shift
            step = damping * shortfall / (self._sum @ loss.link_slope(prediction) + ridge + 1e-300)
            if np.abs(step).max() <= SETTLED * self.scale:
                break
            shift += step.clip(-longest, longest)
        return shift

    @cached_property
    def _sum(self) -> sparse.csc_array:
        starts = np.arange(len(self.group) + 1)
        return sparse.csc_array((self.weight, self.group, starts), (self.n_groups, len(self.group)))


def cap_window(model: Model, formula: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The scores that `max_correction` allows."""
    cap = model.max_correction
    return None if cap is None else (formula - cap, formula + cap)
