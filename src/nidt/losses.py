"""Losses: small objects that the one grower and the one prediction path are run with.

Scores and targets have the outputs on their last axis, and `xp` is NumPy or torch. Training works
on standardised scores: a fitted model's scores are `center + scale * score`.
"""

from typing import Any, ClassVar, Literal, NamedTuple, get_args

import msgspec
import numpy as np
from typing_extensions import assert_never

Array = Any
Link = Literal["identity", "log", "sqrt", "logit", "softmax", "share"]
Label = bool | int | float | str

LARGEST_EXPONENT = 300.0
MIN_CURVATURE = 1e-6


class Scaling(NamedTuple):
    center: np.ndarray
    scale: float
    start: np.ndarray  # the standardised score that fits best without any column
    dispersion: float = 1.0  # the variance of one row's gradient there, over its curvature


class _Loss(msgspec.Struct, frozen=True, tag_field="type", forbid_unknown_fields=True):
    """`value` is a deviance: zero at a perfect fit, with gradient -2 descent and Hessian 2 curvature."""

    is_quadratic: ClassVar[bool] = False
    has_squared_error: ClassVar[bool] = True  # if so, `error` is squared, and its mean is shown as a root

    @property
    def link(self) -> Link:
        raise NotImplementedError

    @property
    def error_name(self) -> str:
        return "squared error"

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def lowest_outcome(self) -> float | None:
        return None if self.link == "identity" else 0.0

    def error(self, prediction: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Each row's error, from finished predictions in the user's units."""
        return np.sum((target - prediction) ** 2, axis=-1)

    def value(self, xp: Any, score: Array, target: Array) -> Array:
        return xp.sum((target - score) ** 2, axis=-1)

    def comparison_value(self, xp: Any, score: Array, target: Array) -> Array:
        """The value by which fits are compared, where a gain counts as a share of the whole."""
        return self.value(xp, score, target)

    def descent(self, xp: Any, score: Array, target: Array) -> Array:
        return target - score

    def curvature(self, score: np.ndarray, target: np.ndarray) -> np.ndarray:
        """One number for each row, shared by the outputs so that they can share a Gram matrix."""
        return np.ones(len(score))

    def scaling(self, target: np.ndarray, weight: np.ndarray) -> Scaling:
        linked = self.apply_link(target)
        center = np.average(linked, axis=0, weights=weight)
        spread = np.sqrt(np.average(np.sum((linked - center) ** 2, axis=1), weights=weight))
        return Scaling(center, _usable(spread, center), np.zeros(len(center)))

    def working_target(self, target: np.ndarray, scaling: Scaling) -> np.ndarray:
        """The target that `value` and `descent` take."""
        return (self.apply_link(target) - scaling.center) / scaling.scale

    def inverse_link(self, xp: Any, score: Array) -> Array:
        match link := self.link:
            case "log":
                return xp.exp(xp.minimum(score, LARGEST_EXPONENT))
            case "sqrt":
                return xp.maximum(score, 0.0) ** 2
            case "logit":
                return 1 / (1 + xp.exp(xp.minimum(-score, LARGEST_EXPONENT)))
            case "softmax":
                return _softmax(xp, score)
            case "share":
                shares = xp.clip(score, 0.0, 1.0)
                return shares if self.n_outputs == 1 else shares / xp.sum(shares, axis=-1, keepdims=True)
            case "identity":
                return score
            case _:
                assert_never(link)

    def apply_link(self, prediction: np.ndarray) -> np.ndarray:
        """The score of a prediction; infinite for one that the link cannot reach."""
        with np.errstate(divide="ignore"):
            match link := self.link:
                case "log" | "softmax":
                    return np.log(np.maximum(prediction, 0))
                case "sqrt":
                    return np.where(prediction < 0, -np.inf, np.sqrt(np.abs(prediction)))
                case "logit":
                    return np.log(prediction.clip(0, 1)) - np.log1p(-prediction.clip(0, 1))
                case "identity" | "share":
                    return prediction
                case _:
                    assert_never(link)

    def link_slope(self, prediction: np.ndarray) -> np.ndarray:
        """How fast a prediction moves with its score."""
        match link := self.link:
            case "log":
                return prediction
            case "sqrt":
                return 2 * np.sqrt(prediction)
            case "logit" | "softmax":
                return prediction * (1 - prediction)
            case "identity" | "share":
                return np.ones_like(prediction)
            case _:
                assert_never(link)


class Squared(_Loss, frozen=True, tag="squared"):
    is_quadratic: ClassVar[bool] = True
    transform: Literal["log", "sqrt"] | None = None

    @property
    def link(self) -> Link:
        return self.transform or "identity"


class Huber(_Loss, frozen=True, tag="huber"):
    """Squared up to half a robust standard deviation of the target, and absolute beyond."""

    BEND: ClassVar[float] = 0.5
    FAR: ClassVar[float] = 2.0
    transform: Literal["log", "sqrt"] | None = None

    @property
    def link(self) -> Link:
        return self.transform or "identity"

    def scaling(self, target: np.ndarray, weight: np.ndarray) -> Scaling:
        linked = self.apply_link(target)
        median = np.quantile(linked, 0.5, axis=0, weights=weight, method="inverted_cdf")
        distance = np.abs(linked - median)[:, 0]
        typical = 1.4826 * np.quantile(distance, 0.5, weights=weight, method="inverted_cdf")
        return Scaling(median, _usable(typical or np.average(distance, weights=weight), median), np.zeros(1))

    def value(self, xp: Any, score: Array, target: Array) -> Array:
        pull = self.descent(xp, score, target)
        return xp.sum(pull * (2 * (target - score) - pull), axis=-1)

    def comparison_value(self, xp: Any, score: Array, target: Array) -> Array:
        """This value levels off beyond `FAR`, so that one gross outlier cannot dwarf every gain."""
        distance = xp.abs(target - score)
        beyond = self.FAR * (1 - self.FAR / xp.clip(distance, self.FAR, None))
        return self.value(xp, 0.0, xp.clip(distance, None, self.FAR) + beyond)

    def descent(self, xp: Any, score: Array, target: Array) -> Array:
        return xp.clip(target - score, -self.BEND, self.BEND)

    def curvature(self, score: np.ndarray, target: np.ndarray) -> np.ndarray:
        return self.BEND / np.maximum(np.abs(target - score)[:, 0], self.BEND)


class Tweedie(_Loss, frozen=True, tag="tweedie"):
    """Poisson at power 1 and Gamma at power 2, with a log link."""

    has_squared_error: ClassVar[bool] = False
    power: float
    per_exposure: bool = False  # if so, predictions are rates

    def __post_init__(self) -> None:
        if not 1 <= self.power <= 2:
            raise ValueError(f"tweedie_power must be from 1 to 2, not {self.power!r}.")

    @property
    def link(self) -> Link:
        return "log"

    @property
    def error_name(self) -> str:
        return {1.0: "Poisson", 2.0: "Gamma"}.get(self.power, "Tweedie") + " deviance"

    def error(self, prediction: np.ndarray, target: np.ndarray) -> np.ndarray:
        return self._deviance(np, np.log(np.maximum(prediction, 1e-100)), target)

    def scaling(self, target: np.ndarray, weight: np.ndarray) -> Scaling:
        mean = np.average(target, axis=0, weights=weight)
        if not mean > 0:
            raise ValueError("y is zero in every row, so there is no rate to fit.")
        dispersion = np.average((target[:, 0] / mean - 1) ** 2, weights=weight)
        return Scaling(np.log(mean), 1.0, np.zeros(1), float(np.clip(dispersion, 1e-6, 1e3)))

    def working_target(self, target: np.ndarray, scaling: Scaling) -> np.ndarray:
        return target / np.exp(scaling.center)

    def value(self, xp: Any, score: Array, target: Array) -> Array:
        return self._deviance(xp, xp.clip(score, -30, 30), target)

    def descent(self, xp: Any, score: Array, target: Array) -> Array:
        mean = xp.exp(xp.clip(score, -30, 30))
        return target - mean if self.power == 1 else (target - mean) * mean ** (1 - self.power)

    def curvature(self, score: np.ndarray, target: np.ndarray) -> np.ndarray:
        return np.maximum(np.exp((2 - self.power) * score[:, 0].clip(-30, 30)), MIN_CURVATURE)

    def _deviance(self, xp: Any, score: Array, target: Array) -> Array:
        a, b = 1 - self.power, 2 - self.power
        if a == 0:
            half = target * (xp.log(xp.where(target > 0, target, 1.0)) - score - 1) + xp.exp(score)
        elif b == 0:
            half = score - xp.log(target) + target * xp.exp(-score) - 1
        else:
            half = target**b / (a * b) - target * xp.exp(a * score) / a + xp.exp(b * score) / b
        return 2 * xp.sum(xp.abs(half), axis=-1)


class _Classes(_Loss, frozen=True):
    """Two classes have one output, the second class's probability. More have an output each."""

    has_squared_error: ClassVar[bool] = False
    classes: tuple[Label, ...]
    threshold: float = 0.5

    def __post_init__(self) -> None:
        if len(self.classes) < 2 or not 0 < self.threshold < 1:
            raise ValueError("a classifier needs two classes, and a threshold between 0 and 1")

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def n_outputs(self) -> int:
        return 1 if self.is_binary else len(self.classes)

    @property
    def error_name(self) -> str:
        return "log loss"

    def error(self, prediction: np.ndarray, target: np.ndarray) -> np.ndarray:
        likelihood = np.sum(self.probabilities(prediction) * self.probabilities(target), axis=-1)
        return -np.log(np.maximum(likelihood, 1e-15))

    def probabilities(self, prediction: Array, xp: Any = np) -> Array:
        """A column for each class."""
        return xp.concat([1 - prediction, prediction], axis=-1) if self.is_binary else prediction

    def decide(self, prediction: Array, xp: Any = np) -> Array:
        """Each row's class, by position: the second if it is above the threshold, or the likeliest."""
        return (
            xp.astype(prediction[:, 0] > self.threshold, xp.int64)
            if self.is_binary
            else xp.argmax(prediction, axis=1)
        )


class Gini(_Classes, frozen=True, tag="gini"):
    """Squared error on the classes' indicators, whose sum over a node is its Gini impurity."""

    is_quadratic: ClassVar[bool] = True

    @property
    def link(self) -> Link:
        return "share"


class LogLoss(_Classes, frozen=True, tag="log_loss"):
    @property
    def link(self) -> Link:
        return "logit" if self.is_binary else "softmax"

    def scaling(self, target: np.ndarray, weight: np.ndarray) -> Scaling:
        start = self.apply_link(np.average(target, axis=0, weights=weight).clip(1e-9, 1 - 1e-9))
        return Scaling(np.zeros(len(start)), 1.0, start if self.is_binary else start - start.mean())

    def working_target(self, target: np.ndarray, scaling: Scaling) -> np.ndarray:
        return target

    def value(self, xp: Any, score: Array, target: Array) -> Array:
        if self.is_binary:
            wrong, size = (score * (1 - 2 * target))[..., 0], xp.abs(score[..., 0])
            return wrong + size + 2 * xp.log1p(xp.exp(-size))
        score = score - xp.amax(score, axis=-1, keepdims=True)
        return 2 * (xp.log(xp.sum(xp.exp(score), axis=-1)) - xp.sum(score * target, axis=-1))

    def descent(self, xp: Any, score: Array, target: Array) -> Array:
        return target - ((1 + xp.tanh(score / 2)) / 2 if self.is_binary else _softmax(xp, score))

    def curvature(self, score: np.ndarray, target: np.ndarray) -> np.ndarray:
        """With many classes, this is the curvature along the likeliest one, where the loss bends most."""
        prediction = self.inverse_link(np, score).max(axis=1)
        return np.maximum(prediction * (1 - prediction), MIN_CURVATURE)


def _softmax(xp: Any, score: Array) -> Array:
    largest = xp.amax if hasattr(xp, "amax") else xp.max
    odds = xp.exp(score - largest(score, axis=-1, keepdims=True))
    return odds / xp.sum(odds, axis=-1, keepdims=True)


def _usable(spread: Any, center: np.ndarray) -> float:
    """A scale to divide by, even if the target is constant."""
    size = float(np.abs(center).max())
    return float(spread) if spread > 1e-14 * size else size or 1.0


Loss = Squared | Huber | Tweedie | Gini | LogLoss
ClassLoss = Gini | LogLoss
LOSS_BY_TAG: dict[str, type[Loss]] = {kind.__struct_config__.tag: kind for kind in get_args(Loss)}


def has_exposure(loss: Loss) -> bool:
    return isinstance(loss, Tweedie) and loss.per_exposure
