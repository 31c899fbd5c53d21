"""What holds a leaf's coefficients back."""

from dataclasses import dataclass
from typing import ClassVar

from nidt.losses import LogLoss, Tweedie
from nidt.training.context import FitContext

LEAST_STRENGTH = 0.05  # for losses under which a leaf's best coefficients can be infinite


@dataclass(frozen=True)
class Shrinkage:
    """A pull toward a prior, such as the parent's fit, which counts as `strength` observations."""

    toward_prior: ClassVar[bool] = True
    per_observation: float
    least_strength: float
    l1_ratio: float

    @classmethod
    def of(cls, context: FitContext) -> "Shrinkage":
        least = LEAST_STRENGTH if isinstance(context.settings.loss, Tweedie | LogLoss) else 0.0
        return cls(
            context.holdout.observation_weight * context.scaling.dispersion, least, context.settings.l1_ratio
        )

    def size(self, strength: float) -> float:
        return max(strength, self.least_strength) * self.per_observation

    def lasso_share(self, *, is_full_leaf: bool) -> float:
        """Lasso pulls toward zero, which is no place for the coefficient of the network's prediction."""
        return 0.0 if is_full_leaf else self.l1_ratio


@dataclass(frozen=True)
class Ridge:
    """A pull toward zero, of one size in every leaf."""

    toward_prior: ClassVar[bool] = False
    alpha: float
    l1_ratio: float = 0.0

    def size(self, strength: float) -> float:
        return self.alpha

    def lasso_share(self, *, is_full_leaf: bool) -> float:
        return self.l1_ratio


Penalty = Shrinkage | Ridge
