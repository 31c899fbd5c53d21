"""The classifiers."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import type_of_target

from nidt.constraints import Bounds, Monotone
from nidt.data.errors import warn
from nidt.data.labels import label_key, merge_spellings
from nidt.estimators.attributes import class_order, set_fitted_attributes
from nidt.estimators.base import BaseTree, Objective
from nidt.estimators.informed import InformedTree, PlainTree
from nidt.estimators.outcomes import class_codes, read_labels, read_weights
from nidt.estimators.settings import constraints_of, require_number
from nidt.losses import ClassLoss, Gini, Label, LogLoss
from nidt.model.points import PointScale

MAX_CLASSES = 200


class _Classifier(ClassifierMixin, BaseTree):
    positive_class: Any
    threshold: float
    class_weight: Any
    classes_: np.ndarray

    def predict_proba(self, X: Any, *, formula_only: bool = False, offset: Any = None) -> np.ndarray:
        """Each class's probability, ordered as `classes_`; optionally without the neural correction."""
        return self._probabilities(self._model().predict(self._table(X, offset), formula_only=formula_only))

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset=offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of right decisions. Labels are matched to the classes as `fit` matches them."""
        loss = self._class_loss()
        decisions = loss.decide(self._model().predict(X))
        return float(
            accuracy_score(class_codes(read_labels(y), loss), decisions, sample_weight=sample_weight)
        )

    def _objective(self, y: Any, sample_weight: Any, *, constant: bool, has_exposure: bool) -> Objective:
        if has_exposure:
            raise ValueError("exposure is for regressors with loss='poisson', 'tweedie' or 'gamma'.")
        labels = read_labels(y) if self.exact_labels else merge_spellings(read_labels(y), "y")
        if labels.dtype.kind == "f" and type_of_target(labels) == "continuous":
            raise ValueError(
                "Unknown label type: continuous. A classifier needs classes; use a regressor for amounts."
            )
        found = pd.unique(labels[read_weights(sample_weight, len(labels)) > 0])
        try:
            classes = np.sort(found)
        except TypeError:
            raise ValueError(f"The labels in y are of mixed types, such as {found[:5].tolist()}.") from None
        if not 2 <= len(classes) <= MAX_CLASSES:
            count = "1 class" if len(classes) == 1 else f"{len(classes):,} classes"
            raise ValueError(
                f"y has {count} (n_samples={len(labels)}); a classifier needs from 2 to {MAX_CLASSES}."
            )
        threshold = require_number("threshold", self.threshold, max_val=1, include_boundaries="neither")
        if threshold != 0.5 and len(classes) > 2:
            raise ValueError("threshold needs two classes. With more, the likeliest is chosen.")
        plain = (
            label.item() if isinstance(label, np.generic) and label.dtype.kind not in "Mm" else label
            for label in classes
        )
        names = tuple(label if isinstance(label, bool | int | float | str) else str(label) for label in plain)
        loss = (Gini if constant else LogLoss)(names, threshold)
        return Objective(self._with_positive_second(loss), classes)

    def _with_positive_second(self, loss: ClassLoss) -> ClassLoss:
        if self.positive_class is None:
            directed = [
                each for each in constraints_of(self.constraints) if isinstance(each, Monotone | Bounds)
            ]
            if directed and loss.is_binary and not _is_plainly_positive(loss.classes[1]):
                warn(
                    f"{directed[0]} acts on the probability of {loss.classes[1]!r}, only because that label "
                    "sorts last. Name the class that you mean with positive_class=."
                )
            return loss
        if not loss.is_binary:
            raise ValueError("positive_class needs two classes.")
        (code,) = class_codes(pd.Series([self.positive_class], dtype=object).to_numpy(), loss)
        if code > 1:
            raise ValueError(
                f"positive_class is {self.positive_class!r}, but the classes are {list(loss.classes)}."
            )
        return loss if code else replace(loss, classes=loss.classes[::-1])

    def _class_loss(self) -> ClassLoss:
        loss = self._model().loss
        assert isinstance(loss, ClassLoss)
        return loss

    def _decide(self, prediction: np.ndarray) -> np.ndarray:
        loss = self._class_loss()
        return self.classes_[class_order(loss)][loss.decide(prediction)]

    def _probabilities(self, prediction: np.ndarray) -> np.ndarray:
        loss = self._class_loss()
        return loss.probabilities(prediction)[:, class_order(loss)]


def _is_plainly_positive(label: Label) -> bool:
    return not isinstance(label, str) or label_key(label) == label_key("yes")


class NIDTClassifier(_Classifier, InformedTree):
    """A printed page that gives log-odds or class scores, which a neural network teaches and may correct.

    Parameters
    ----------
    positive_class : label, optional
        Of two classes, the one whose probability the page, `threshold` and constraints are about.
        By default it is the one that sorts last.
    threshold : float, default=0.5
        With two classes, `predict` gives the positive one where its probability is above this.
    class_weight : dict or "balanced", optional
        Weights the classes in the loss, which moves probabilities toward the heavier ones.
    max_numbers : int, default=150
        With more than two classes, the budget is for each class, and there are no composites.
    max_correction : "auto", float or None, default="auto"
        A number is in log-odds.

    The other parameters are those of `NIDTRegressor`. Constraints act on probabilities.

    Attributes
    ----------
    classes_ : array of the labels, sorted
    """

    def __init__(
        self,
        *,
        positive_class: Any = None,
        threshold: float = 0.5,
        class_weight: Any = None,
        max_numbers: int = 150,
        max_composites: int = 10,
        max_leaves: int | None = 8,
        max_terms: int | None = 6,
        max_correction: float | str | None = "auto",
        shape: str = "lines",
        bands: Any = None,
        special: Any = None,
        include: Any = None,
        base_levels: Any = None,
        constraints: Any = None,
        guard: bool = True,
        max_depth: int | None = None,
        min_samples_split: float | None = None,
        min_samples_leaf: float | None = None,
        max_bins: int | None = None,
        lookahead: int = 2,
        network: Any = None,
        algorithm: str = "default",
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        categorical: Any = None,
        exact_labels: bool = False,
        validation_fraction: float | None = None,
        memory: Any = None,
        device: str = "cpu",
        verbose: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def predict_proba_network(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Each class's probability from the informing network alone."""
        return self._probabilities(self._predict_network(self._table(X, offset)))

    def scorecard(
        self,
        base_points: float = 600,
        base_odds: float = 50,
        points_to_double: float = 20,
        *,
        formula_only: bool = False,
    ) -> "NIDTClassifier":
        """A copy of this page of bands in whole points, from which it predicts. Its printout gives the cost.

        Parameters
        ----------
        base_points, base_odds : float, default=600 and 50
            At this many points, the odds are `base_odds` to 1 against the positive class.
        points_to_double : float, default=20
            This many more points double those odds.
        formula_only : bool, default=False
            Leave out any neural correction. Without this, a model that has one is refused.
        """
        from nidt.editing.revision import page_alone
        from nidt.editing.scorecard import scorecard

        loss = self._class_loss()
        if loss.is_binary and self.positive_class is None and not _is_plainly_positive(loss.classes[1]):
            raise ValueError(
                f"More points must mean lower risk, so say which of {list(loss.classes)} is the bad outcome: "
                "fit with positive_class=."
            )
        if self.class_weight is not None:
            raise ValueError(
                "class_weight shifts the odds, so points would not mean what they say. Fit without it, and "
                "set threshold to move the decisions."
            )
        positive = {"max_val": np.inf, "include_boundaries": "neither"}
        scale = PointScale(
            require_number("base_points", base_points, max_val=1e6),
            require_number("base_odds", base_odds, **positive),
            require_number("points_to_double", points_to_double, **positive),
        )
        card = copy.copy(self)
        model = scorecard(page_alone(self._model(), "A scorecard", formula_only=formula_only), scale)
        set_fitted_attributes(card, model, self.classes_)
        return card

    def points(self, X: Any) -> np.ndarray:
        """Each row's whole points under a scorecard. More points mean lower odds of the positive class."""
        if (scale := self._model().points) is None:
            raise ValueError(
                "Only a scorecard has points. Call scorecard(), and use the model that it returns."
            )
        return scale.of_probability(self._model().predict(X)[:, 0])


class TreeClassifier(_Classifier, PlainTree):
    """A classification tree with a short logistic formula, or class shares, in each leaf. It has no network.

    Parameters
    ----------
    leaf_model : {"linear", "constant"}, default="linear"
        "constant" is CART with Gini impurity: every threshold is tried on all rows, with no
        shrinkage or pruning, and `min_samples_leaf=None` means one row.
    max_terms : int or None, default=6
        Columns in one leaf's formula; None for all.

    The other parameters are those of `NIDTClassifier`.
    """

    def __init__(
        self,
        *,
        positive_class: Any = None,
        threshold: float = 0.5,
        class_weight: Any = None,
        leaf_model: str = "linear",
        max_leaves: int | None = 8,
        max_terms: int | None = 6,
        constraints: Any = None,
        guard: bool = True,
        max_depth: int | None = None,
        min_samples_split: float | None = None,
        min_samples_leaf: float | None = None,
        max_bins: int | None = None,
        lookahead: int = 0,
        algorithm: str = "default",
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        categorical: Any = None,
        exact_labels: bool = False,
        validation_fraction: float | None = None,
        verbose: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())
