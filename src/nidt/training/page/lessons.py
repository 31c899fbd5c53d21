"""What a page learns from: real rows, their outcomes, and what the network predicts on and between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nidt.losses import Huber, Loss, Squared
from nidt.model.fitted import in_chunks
from nidt.model.network import Network
from nidt.training.context import FitContext
from nidt.training.page.inputs import Inputs
from nidt.training.page.made_up import made_up_rows
from nidt.training.page.sampling import Sample

OUTCOME_SHARE = 0.4  # of a real row's target; the rest is the network's prediction
FILLED_TO, MOST_MADE_UP = 8_000, 8  # rows in all, and made-up rows for each real one
MADE_UP_SHARE = 0.5  # the most of the total weight
FEWEST = 0
GROSS = 2 * Huber.FAR  # an error of this size, in robust standard deviations of the target
RIDGE = 1.0  # in observations
# What a number must gain, in units of what it would gain on the outcomes' noise alone.
TAUGHT_PRICE, UNTAUGHT_PRICE = 1.0, 3.0
LARGE = 5000


@dataclass(frozen=True)
class Lessons:
    """Targets are in the loss's working units, and weights count independent observations."""

    inputs: Inputs
    loss: Loss
    target: np.ndarray
    weight: np.ndarray
    count: np.ndarray  # the training weight that each row stands for; 0 for a made-up row
    ridge: float
    l1_ratio: float
    price: float  # of one number


@dataclass(frozen=True)
class Teacher:
    context: FitContext
    inputs: Inputs
    network: Network

    @cached_property
    def neural(self) -> np.ndarray:
        """The network's columns for all rows."""
        return in_chunks(self.network.forward, self.context.data.values)

    @cached_property
    def scores(self) -> np.ndarray:
        return self._standardised(self.neural)

    @cached_property
    def outcomes(self) -> np.ndarray:
        outcomes = self._loss.working_target(self.context.data.target, self.context.scaling)
        return (
            outcomes.clip(self.scores - GROSS, self.scores + GROSS)
            if isinstance(self._loss, Huber)
            else outcomes
        )

    def ordinary(self, rows: np.ndarray) -> np.ndarray:
        """The rows that can shape and judge a page. Under Huber loss, gross outliers would drown every gain."""
        if not isinstance(self._loss, Huber):
            return rows
        is_ordinary = np.abs(self.outcomes[rows] - self.scores[rows])[:, 0] < 0.99 * GROSS
        return rows[is_ordinary] if is_ordinary.any() else rows

    @cached_property
    def weight(self) -> np.ndarray:
        return self.context.data.loss_weight / self.context.holdout.observation_weight

    def taught(self, sample: Sample, dtype: type) -> Lessons:
        """Real rows with a mix of their outcomes and the network's predictions, and made-up rows."""
        rows, validation = sample.rows, self.context.holdout.validation
        weight, count = (
            self.weight[rows] * sample.stands_for,
            self.context.data.weight[rows] * sample.stands_for,
        )
        # A sample's outcomes are noisier than the whole table's, which the network has seen.
        own = OUTCOME_SHARE / np.sqrt(sample.noise)
        own += (1 - own) * (dtype is np.float64) * weight.sum() / (weight.sum() + LARGE)
        target = own * self.outcomes[rows] + (1 - own) * expected(self._loss, self.scores[rows])
        values = self.context.data.values[rows]
        made_values, made_target, made_weight = self._made_up
        share = min(len(made_values) / (len(made_values) + len(rows)), MADE_UP_SHARE)
        if n_made := len(made_values):
            weight = np.concatenate(
                [(1 - share) * weight, share * weight.sum() / made_weight.sum() * made_weight]
            )
            values, target = np.vstack([values, made_values]), np.vstack([target, made_target])
            count = np.concatenate([count, np.zeros(n_made)])
        checked = self.ordinary(validation if len(validation) else rows)
        noise = self.noise(checked, self.scores[checked])
        return self._lessons(values, dtype, target, weight, count, noise, TAUGHT_PRICE * (1 - share))

    def untaught(self, sample: Sample, dtype: type, noise: float) -> Lessons:
        """Real rows with their outcomes alone."""
        rows, data = sample.rows, self.context.data
        weight, count = self.weight[rows] * sample.stands_for, data.weight[rows] * sample.stands_for
        target, price = self.outcomes[rows], UNTAUGHT_PRICE * sample.noise
        return self._lessons(data.values[rows], dtype, target, weight, count, noise, price)

    def noise(self, rows: np.ndarray, scores: np.ndarray) -> float:
        """What fitting one number gains by chance, if these scores are right for these rows."""
        loss, target, weight = self._loss, self.outcomes[rows], self.weight[rows]
        scatter = weight @ (loss.descent(np, scores, target) ** 2).sum(axis=1)
        return max(float(scatter / (weight @ loss.curvature(scores, target))), 1e-14)

    def _lessons(
        self,
        values: np.ndarray,
        dtype: type,
        target: np.ndarray,
        weight: np.ndarray,
        count: np.ndarray,
        noise: float,
        price: float,
    ) -> Lessons:
        inputs, l1_ratio = self.inputs.of(np.asfortranarray(values), dtype), self.context.settings.l1_ratio
        return Lessons(inputs, self._loss, target, weight, count, RIDGE * noise, l1_ratio, price * noise)

    @property
    def _loss(self) -> Loss:
        return self.context.settings.loss

    @cached_property
    def _made_up(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values, targets and relative weights. A user's own embedder reads only the user's own tables."""
        data, rows = self.context.data, self.context.holdout.train
        n_rows = min(max(FILLED_TO - len(rows), FEWEST * (len(rows) < 15000)), MOST_MADE_UP * len(rows))
        if n_rows <= 0 or len(rows) < 2 or data.embedder is not None or not self.context.roles.features:
            return data.values[:0], self.outcomes[:0], self.weight[:0]
        rng = np.random.default_rng(self.context.settings.seed)
        values, source = made_up_rows(self.inputs.of(data.values[rows]), n_rows, rng)
        scores = self._standardised(in_chunks(self.network.forward, values))
        return values, expected(self._loss, scores), self.weight[rows[source]]

    def _standardised(self, neural: np.ndarray) -> np.ndarray:
        scaling = self.context.scaling
        return (neural @ self.network.to_scores(self._loss.n_outputs) - scaling.center) / scaling.scale


def expected(loss: Loss, scores: np.ndarray) -> np.ndarray:
    """The working target at which standardised scores fit perfectly."""
    return scores if isinstance(loss, Squared | Huber) else loss.inverse_link(np, scores.clip(-30, 30))
