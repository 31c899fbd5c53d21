"""The classifiers."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import type_of_target

from nidt.data.labels import merge_spellings
from nidt.estimators.base import BaseTree, Objective
from nidt.estimators.informed import InformedTree, PlainTree
from nidt.estimators.outcomes import class_codes, read_labels, read_weights
from nidt.estimators.settings import require_number
from nidt.losses import ClassLoss, Gini, LogLoss
from nidt.training.data import Data
from nidt.training.settings import Settings

MAX_CLASSES = 200


class _Classifier(ClassifierMixin, BaseTree):
    threshold: float
    class_weight: Any
    classes_: np.ndarray

    def predict_proba(self, X: Any, *, formula_only: bool = False) -> np.ndarray:
        """Each class's probability, ordered as `classes_`; optionally without the neural correction."""
        return self._class_loss().probabilities(self._model().predict(X, formula_only=formula_only))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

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
        return Objective((Gini if constant else LogLoss)(names, threshold), classes)

    def _class_factor(self, data: Data, settings: Settings) -> np.ndarray | None:
        if self.class_weight is None:
            return None
        assert isinstance(settings.loss, ClassLoss)
        indicators = settings.loss.probabilities(data.target)
        if isinstance(self.class_weight, dict):
            by_class = _class_weights(self.class_weight, settings.loss)
        elif self.class_weight == "balanced":
            by_class = 1 / (data.weight[data.fit_rows] @ indicators[data.fit_rows])
        else:
            raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {self.class_weight!r}.")
        if not (np.isfinite(by_class) & (by_class > 0)).all():
            raise ValueError(f"class_weight must be positive for every class, not {self.class_weight!r}.")
        class_factor = indicators @ by_class
        return class_factor / np.average(class_factor, weights=data.weight)

    def _class_loss(self) -> ClassLoss:
        loss = self._model().loss
        assert isinstance(loss, ClassLoss)
        return loss

    def _decide(self, prediction: np.ndarray) -> np.ndarray:
        return self.classes_[self._class_loss().decide(prediction)]


def _class_weights(given: dict[Any, float], loss: ClassLoss) -> np.ndarray:
    """A fold may lack a class, so a spare label is a mistake only if a class is left without a weight."""
    labels, n_classes = pd.Series([*given], dtype=object).to_numpy(), len(loss.classes)
    codes = class_codes(labels, loss)
    by_code: dict[int, float] = {}
    for label, code in zip(labels[codes < n_classes], codes[codes < n_classes].tolist(), strict=True):
        if by_code.setdefault(code, given[label]) != given[label]:
            raise ValueError(f"class_weight gives two weights to spellings of {loss.classes[code]!r}.")
    if len(spare := labels[codes == n_classes]) and len(by_code) < n_classes:
        raise ValueError(
            f"class_weight names {spare[0]!r}, which is not one of the classes {list(loss.classes)}."
        )
    return np.array([by_code.get(code, 1.0) for code in range(n_classes)], float)


class NIDTClassifier(_Classifier, InformedTree):
    """A printed page that gives log-odds or class scores, which a neural network teaches and may correct.

    Parameters
    ----------
    threshold : float, default=0.5
        With two classes, `predict` gives the second where its probability is above this.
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
        threshold: float = 0.5,
        class_weight: Any = None,
        max_numbers: int = 150,
        max_composites: int = 10,
        max_leaves: int | None = 8,
        max_terms: int | None = 6,
        max_correction: float | str | None = "auto",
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

    def predict_proba_network(self, X: Any) -> np.ndarray:
        """Each class's probability from the informing network alone."""
        return self._class_loss().probabilities(self._predict_network(X))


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
