"""Two models' predictions for the same rows, in the same terms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nidt.data.labels import LevelFinder, label_of
from nidt.data.tables import Table
from nidt.losses import ClassLoss, Loss, Squared, Tweedie, has_exposure
from nidt.model.fitted import Model


def common_loss(old: Model, new: Model) -> Loss:
    """The loss by which both are scored. Models that predict different things are refused."""
    first, second = old.loss, new.loss
    if isinstance(first, ClassLoss) != isinstance(second, ClassLoss):
        raise ValueError("A classifier cannot be compared with a regressor.")
    if isinstance(first, ClassLoss) and isinstance(second, ClassLoss):
        _class_positions(first, second)
        return first
    if has_exposure(first) != has_exposure(second):
        raise ValueError(
            "Only one of the models was fitted with exposure, so it predicts rates and the other totals. "
            "They cannot be compared."
        )
    # A deviance has no value for the negative predictions that another loss can give.
    return first if isinstance(first, Tweedie) and isinstance(second, Tweedie) else Squared()


def _class_positions(wanted: ClassLoss, own: ClassLoss) -> np.ndarray:
    """For each of the `wanted` classes, its position among a model's `own`."""
    finder = LevelFinder(tuple(map(label_of, own.classes)))
    positions = [finder.find(label_of(label)) for label in wanted.classes]
    if len(positions) != len(own.classes) or set(positions) != set(range(len(positions))):
        raise ValueError(
            f"The models have different classes, {list(wanted.classes)} and {list(own.classes)}, "
            "so they cannot be compared."
        )
    return np.array(positions)


@dataclass(frozen=True)
class Pair:
    """Each tuple has the old model's and then the new one's. Classes are in the old one's order."""

    models: tuple[Model, Model]
    values: tuple[np.ndarray, np.ndarray]
    table: Table
    weight: np.ndarray  # with any exposure
    target: np.ndarray | None

    @cached_property
    def loss(self) -> Loss:
        return common_loss(*self.models)

    @cached_property
    def own_predictions(self) -> list[np.ndarray]:
        return [model.predict_encoded(values) for model, values in zip(self.models, self.values, strict=True)]

    @cached_property
    def predictions(self) -> list[np.ndarray]:
        if not isinstance(self.loss, ClassLoss):
            return self.own_predictions
        return [
            own.probabilities(prediction)[:, _class_positions(self.loss, own)[-own.n_outputs :]]
            for own, prediction in zip(self.class_losses, self.own_predictions, strict=True)
        ]

    @cached_property
    def decisions(self) -> list[np.ndarray]:
        """Each model decides by its own threshold."""
        return [
            np.argsort(_class_positions(self.class_losses[0], own))[own.decide(prediction)]
            for own, prediction in zip(self.class_losses, self.own_predictions, strict=True)
        ]

    @property
    def class_losses(self) -> list[ClassLoss]:
        return [model.loss for model in self.models if isinstance(model.loss, ClassLoss)]
