"""What a page learns from: real rows, their outcomes, and what the network predicts on and between them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nidt.losses import Huber, Loss, Squared
from nidt.model.fitted import in_chunks
from nidt.model.network import Network
from nidt.model.terms import Slope
from nidt.training.context import FitContext
from nidt.training.page.draft import Draft
from nidt.training.page.inputs import Inputs
from nidt.training.page.made_up import made_up_rows
from nidt.training.page.outliers import GROSS, FarRows, far_rows
from nidt.training.page.sampling import Sample

OUTCOME_SHARE = 0.4  # of a real row's target; the rest is the network's prediction
SELF_SUFFICIENT = 5_000  # observations, at which the final numbers halve what they take from the network
FILLED_TO, MOST_MADE_UP = 8_000, 8  # rows in all, and made-up rows for each real one
MADE_UP_SHARE = 0.5  # the most of the total weight


class Strictness(NamedTuple):
    """Both are in units of what one number would gain on the outcomes' noise alone."""

    price: float  # what a number must gain
    ridge: float


TAUGHT, UNTAUGHT = Strictness(price=0.8, ridge=3.0), Strictness(price=3.0, ridge=0.1)
PATCH = Strictness(price=8.0, ridge=0.1)
# Steps need several numbers to follow a slope, so they pay less for chance. But each is a line in a table,
# so on many rows it must gain this share of all that the network explains.
BANDS_DISCOUNT, BANDS_SHARE = 0.25, 2e-4


@dataclass(frozen=True)
class Lessons:
    """Targets are in the loss's working units, and weights count independent observations."""

    inputs: Inputs
    loss: Loss
    target: np.ndarray
    weight: np.ndarray
    count: np.ndarray  # the training weight that each row stands for; 0 for a made-up row
    l1_ratio: float
    noise: float  # what one number gains by chance
    strictness: Strictness
    least_price: float = 0.0
    start: np.ndarray | None = None  # scores that the page is to add to

    @cached_property
    def known(self) -> np.ndarray | float:
        """The part of each row's score that is not fitted."""
        return self.inputs.offset if self.start is None else self.start

    def rows_below(self, axis: int) -> np.ndarray:
        """How many training rows have a quantity below each of a banded axis's points, and then in all."""
        if axis not in self._rows_below:
            own = self.inputs.axes[axis]
            assert isinstance(own.term, Slope)
            count = self.count * ~own.term.is_missing(self.inputs.values[:, own.column])
            self._rows_below[axis] = np.r_[
                0, np.bincount(self.inputs.band(axis), count, len(own.points)).cumsum()
            ]
        return self._rows_below[axis]

    @cached_property
    def _rows_below(self) -> dict[int, np.ndarray]:
        return {}

    @property
    def price(self) -> float:
        return max(self.noise * self.strictness.price, self.least_price)

    @property
    def ridge(self) -> float:
        return self.noise * self.strictness.ridge


@dataclass(frozen=True)
class Teacher:
    context: FitContext
    inputs: Inputs
    network: Network
    neural: np.ndarray  # the network's columns for all rows
    patch: Draft | None = None  # added to the network's scores, for what it has plainly missed

    @classmethod
    def of(cls, context: FitContext, network: Network) -> "Teacher":
        return cls(
            context, Inputs.of_context(context), network, in_chunks(network.forward, context.data.values)
        )

    @cached_property
    def network_scores(self) -> np.ndarray:
        return self._standardised(self.neural, self.inputs)

    @cached_property
    def scores(self) -> np.ndarray:
        return self._patched(self.network_scores, self.inputs)

    @cached_property
    def outcomes(self) -> np.ndarray:
        near = self._working_target.clip(self.network_scores - GROSS, self.network_scores + GROSS)
        return np.where(self.far_rows.is_outlier[:, None], near, self._working_target)

    @cached_property
    def far_rows(self) -> FarRows:
        """None are, unless the loss is Huber's."""
        errors = (self._working_target - self.network_scores)[:, 0]
        return far_rows(self.inputs, errors if isinstance(self._loss, Huber) else 0 * errors)

    @property
    def is_checked(self) -> bool:
        """Whether there are validation rows for the network, or the user has asked to do without them."""
        return len(self.context.holdout.validation) > 0 or self.context.settings.validation_fraction == 0

    def ordinary(self, rows: np.ndarray) -> np.ndarray:
        """The rows that can shape and judge a page: gross outliers would drown every gain."""
        is_outlier = self.far_rows.is_outlier[rows]
        return rows if is_outlier.all() else rows[~is_outlier]

    @cached_property
    def weight(self) -> np.ndarray:
        return self.context.data.loss_weight / self.context.holdout.observation_weight

    def taught(self, sample: Sample, *, for_search: bool) -> Lessons:
        """Real rows with a mix of their outcomes and the network's predictions, and made-up rows."""
        real = self.untaught(sample, self._noise_left(sample), for_search=for_search)
        # A sample's outcomes are noisier than the whole table's, which the network has seen.
        taken, total = 1 - OUTCOME_SHARE / np.sqrt(sample.variance_ratio), real.weight.sum()
        if not for_search:
            taken *= SELF_SUFFICIENT / (SELF_SUFFICIENT + total)
        target = real.target + taken * (expected(self._loss, self.scores[sample.rows]) - real.target)

        values, made_target, weight = self._made_up
        share = min(len(values) / (len(values) + len(target)), MADE_UP_SHARE)
        price, least_price = (1 - share) * TAUGHT.price, 0.0  # made-up rows have no noise
        if self.context.settings.is_banded and for_search:
            price, least_price = BANDS_DISCOUNT * price, BANDS_SHARE * max(self._explained(real, sample), 0.0)
        return replace(
            real,
            inputs=replace(real.inputs, values=np.asfortranarray(np.vstack([real.inputs.values, values]))),
            target=np.vstack([target, made_target]),
            weight=np.concatenate([(1 - share) * real.weight, share * total * weight / weight.sum()]),
            count=np.concatenate([real.count, np.zeros(len(values))]),
            strictness=TAUGHT._replace(price=price),
            least_price=least_price,
        )

    def left_over(self, sample: Sample) -> Lessons:
        """Real rows with their outcomes, of which the network's scores are a known part."""
        real = self.untaught(sample, self._noise_left(sample), for_search=True)
        strictness = PATCH._replace(price=sample.variance_ratio * PATCH.price)
        return replace(real, strictness=strictness, start=self.scores[sample.rows])

    def untaught(self, sample: Sample, noise: float, *, for_search: bool) -> Lessons:
        """Real rows with their outcomes alone."""
        rows, data = sample.rows, self.context.data
        return Lessons(
            self.inputs.of(np.asfortranarray(data.values[rows]), np.float32 if for_search else np.float64),
            self._loss,
            self.outcomes[rows],
            self.weight[rows] * sample.stands_for,
            data.weight[rows] * sample.stands_for,
            self.context.settings.l1_ratio,
            noise,
            UNTAUGHT._replace(price=sample.variance_ratio * UNTAUGHT.price),
        )

    def noise(self, rows: np.ndarray, scores: np.ndarray) -> float:
        """What fitting one number gains by chance, if these scores are right for these rows."""
        loss, target, weight = self._loss, self.outcomes[rows], self.weight[rows]
        scatter = weight @ (loss.descent(np, scores, target) ** 2).sum(axis=1)
        return max(float(scatter / (weight @ loss.curvature(scores, target))), 1e-14)

    def _explained(self, real: Lessons, sample: Sample) -> float:
        constant = self.context.scaling.start[None] + real.inputs.offset
        before, after = (
            self._loss.value(np, each, real.target) for each in (constant, self.scores[sample.rows])
        )
        return float(real.weight @ (before - after))

    def _noise_left(self, sample: Sample) -> float:
        checked = self.ordinary(self.context.holdout.validation)
        checked = checked if len(checked) else sample.rows
        return self.noise(checked, self.scores[checked])

    @cached_property
    def _working_target(self) -> np.ndarray:
        return self._loss.working_target(self.context.data.target, self.context.scaling)

    @property
    def _loss(self) -> Loss:
        return self.context.settings.loss

    @cached_property
    def _made_up(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values, targets and relative weights. A user's own embedder reads only the user's own tables."""
        data, rows = self.context.data, self.context.holdout.train
        n_rows = min(FILLED_TO - len(rows), MOST_MADE_UP * len(rows))
        if n_rows <= 0 or len(rows) < 2 or data.embedder is not None or not self.context.roles.features:
            return data.values[:0], self.outcomes[:0], self.weight[:0]
        rng = np.random.default_rng(self.context.settings.seed)
        values, source = made_up_rows(self.inputs.of(data.values[rows]), n_rows, rng)
        inputs = self.inputs.of(values)
        scores = self._patched(self._standardised(in_chunks(self.network.forward, values), inputs), inputs)
        return values, expected(self._loss, scores), self.weight[rows[source]]

    def _patched(self, scores: np.ndarray, inputs: Inputs) -> np.ndarray:
        return scores if self.patch is None else scores + self.patch.scores(inputs)

    def _standardised(self, neural: np.ndarray, inputs: Inputs) -> np.ndarray:
        scaling = self.context.scaling
        scores = neural @ self.network.to_scores(self._loss.n_outputs)
        return (scores - scaling.center) / scaling.scale + inputs.offset


def expected(loss: Loss, scores: np.ndarray) -> np.ndarray:
    """The working target at which standardised scores fit perfectly."""
    return scores if isinstance(loss, Squared | Huber) else loss.inverse_link(np, scores.clip(-30, 30))
