"""What all estimators share."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nidt import storage
from nidt.data.errors import RowError
from nidt.data.tables import read_table
from nidt.estimators.arguments import (
    Outcomes,
    read_exposure,
    read_weights,
    require_rows,
    require_table,
    training_data,
    vector,
)
from nidt.estimators.progress import progress_bar
from nidt.estimators.saved_parameters import from_data, to_data
from nidt.estimators.settings import refuse_ignored, shared_settings
from nidt.evaluation.certify import Certificate, certify
from nidt.evaluation.rows import AuditRows, audit_rows
from nidt.explain.rules import Rules
from nidt.losses import Loss, has_exposure
from nidt.model.fitted import Model
from nidt.training.data import Data, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from nidt.data.schema import Schema
    from nidt.explain.explanation import Explanation

Self = TypeVar("Self", bound="BaseTree")


class BaseTree(BaseEstimator):
    _classes: ClassVar[dict[str, type["BaseTree"]]] = {}

    max_leaves: int | None
    max_terms: int | None
    max_depth: int | None
    max_bins: int | None
    lookahead: int
    min_samples_split: float
    min_samples_leaf: float | None
    constraints: Any
    guard: bool
    algorithm: str
    alpha: float
    l1_ratio: float
    categorical: Any
    exact_labels: bool
    validation_fraction: float | None
    verbose: bool
    random_state: Any
    n_jobs: int | None
    model_: Model

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("nidt.") and "__init__" in vars(cls):
            BaseTree._classes[cls.__name__] = cls

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self: Self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        exposure_val: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : pandas, polars or Arrow table, or array of shape (rows, columns)
            Numbers, text, booleans and dates, with or without missing values.
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            Whole numbers count as repeats of a row; other weights are relative.
        exposure : array of shape (rows,), optional
            For losses with a log link: the time or size over which each y accrued.
        groups : array of shape (rows,), optional
            Rows of one group, such as a patient, stay on one side of the validation split.
        X_val, y_val, sample_weight_val, exposure_val : optional
            Validation rows, in place of a random share of X. Nothing is fitted to them.
        """
        from nidt.training import pipeline  # loading and predicting do without numba

        table, settings = require_table(X), self._settings()
        n_rows = table.n_rows
        require_rows("y", vector(y, "y", quiet=True), n_rows)
        constant = settings.max_terms == 0 and settings.network is None
        loss = self._loss(y, sample_weight, constant=constant, has_exposure=exposure is not None)
        settings = dataclasses.replace(settings, loss=loss)
        if settings.is_cart:
            refuse_ignored(self, "lookahead", "has no effect on CART, which is greedy")
        if constant:
            refuse_ignored(self, "l1_ratio", "has no effect on constant leaves")
        schema, embedder = self._given_encoding(settings, X)
        data = training_data(
            X if embedder else table,
            Outcomes(y, sample_weight, exposure),
            groups,
            X_val,
            Outcomes(y_val, sample_weight_val, exposure_val),
            encode_outcomes=functools.partial(self._outcomes, loss),
            categorical=self.categorical,
            exact_labels=bool(self.exact_labels),
            constraints=settings.constraints,
            schema=schema,
            embedder=embedder,
        )
        data = dataclasses.replace(data, class_factor=self._class_factor(data, settings))
        with progress_bar(self.verbose) as progress:
            self._adopt(pipeline.fit(data, settings, progress))
        self._after_fit(settings)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row of X. Columns are matched by name, and extra ones are ignored."""
        return self._decide(self._predict(X, formula_only=False))

    def predict_formula(self, X: Any) -> np.ndarray:
        """Predict with the printed formulas alone."""
        return self._decide(self._predict(X, formula_only=True))

    def apply(self, X: Any) -> np.ndarray:
        """The leaf of each row, numbered as in `rules()`."""
        return self._evaluate(X, lambda model, values: model.tree.route(values), guarded=False)

    def rules(self) -> Rules:
        """Each leaf's conditions and formula. Print the result, or call its `to_frame()`."""
        return Rules(self._model())

    def explain(self, X: Any) -> "Explanation":
        """Each row's path and the parts of its prediction. Print it, or call `to_frame()` or `plot()`."""
        from nidt.explain.explanation import explain

        return explain(self._model(), X)

    def plot(self, row: Any = None) -> "Figure":
        """A matplotlib figure of the tree, of up to 64 leaves. Show it in a notebook, or call its `savefig`.

        Parameters
        ----------
        row : table of one row, such as `X[:1]`, optional
            Highlight this row's path.
        """
        from nidt.explain.plot import plot_tree  # predicting does without matplotlib

        model = self._model()
        return plot_tree(model, None if row is None else model.encode(row, guarded=False))

    def certify(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
        confidence: float = 0.95,
        sensitive: Any = None,
    ) -> Certificate:
        """A verdict on each constraint, and its price. Print the result, or call its `to_json()`.

        Parameters
        ----------
        X, y
            Rows that the model did not train on, with any `GroupGap(feature=False)` columns.
        sample_weight : array of shape (rows,), optional
            Weights for means and errors. They never count as extra evidence.
        exposure : array of shape (rows,), optional
            Needed if the model was fitted with it.
        confidence : float, default=0.95
            For the verdicts that rest on these rows.
        sensitive : name or list of names, optional
            More columns of X whose flip gap and group gap to show. They need not be features.
        """
        rows = self._audit_rows(X, Outcomes(y, sample_weight, exposure))
        return certify(rows, confidence=confidence, sensitive=sensitive)

    def report(
        self,
        path: str | os.PathLike[str],
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
        sensitive: Any = None,
        level: float = 0.9,
        include_rows: bool = False,
    ) -> None:
        """Write one HTML file with the tree, its accuracy on X and y, the certificate and errors by group.

        Parameters
        ----------
        X, y, sample_weight, exposure, sensitive
            As for `certify`.
        level : float, default=0.9
            Of the prediction intervals whose coverage is shown.
        include_rows : bool, default=False
            Also show figures for tiny groups, and list the rows with the largest errors.
        """
        from nidt.report.page import write_page  # only a report needs Jinja2
        from nidt.report.summary import summarize

        summary = summarize(
            self._audit_rows(X, Outcomes(y, sample_weight, exposure)),
            estimator=type(self).__name__,
            settings=self.get_params(deep=False),
            sensitive=sensitive,
            level=level,
            include_rows=include_rows,
        )
        write_page(summary, path)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the formulas' variance on the training rows; the shares sum to one.

        A column counts for the step between the two sides of each split on it, and for how much its
        terms vary within leaves. The neural correction is not attributed to columns.
        """
        return self._model().summary.importance.copy()

    def get_n_leaves(self) -> int:
        return self._model().tree.n_leaves

    def get_depth(self) -> int:
        return self._model().tree.depth

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one data-only file, which `nidt.load` reads."""
        name = next(cls.__name__ for cls in type(self).__mro__ if cls in self._classes.values())
        known = self._classes[name]().get_params()
        parameters = {
            key: to_data(value) for key, value in self.get_params(deep=False).items() if key in known
        }
        parameters.pop("memory", None)  # a path on this machine
        parameters.pop("constraints")  # the model has them
        storage.save(storage.Saved(name, parameters, self._model()), path)

    def to_sql(self, table: str = "input", dialect: str = "duckdb", *, keep: Sequence[str] = ()) -> str:
        """A query that gives `predict_formula`, guard included, and a classifier's probabilities.

        Parameters
        ----------
        table : str, default="input"
            The table or view to read, optionally as "schema.table".
        dialect : {"duckdb", "postgres", "sqlite"}, default="duckdb"
        keep : list of str, optional
            Columns to pass on to the result, such as an id.
        """
        from nidt.export.sql import to_sql

        return to_sql(self._model(), table, dialect, keep)

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model, with its neural correction and guard, as an ONNX file."""
        from nidt.export.onnx import write_onnx

        write_onnx(self._model(), path)

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments unchanged, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _model(self) -> Model:
        check_is_fitted(self, "model_")
        return self.model_

    def _predict(self, X: Any, *, formula_only: bool) -> np.ndarray:
        return self._evaluate(
            X, lambda model, values: model.parts(values, formula_only=formula_only).prediction
        )

    def _audit_rows(self, X: Any, given: Outcomes) -> AuditRows:
        model, n_rows = self._model(), read_table(X).n_rows
        if not n_rows:
            raise ValueError("X has no rows to check the model on.")
        target, weight = self._outcomes(model.loss, given, n_rows)
        return audit_rows(model, X, target, weight, read_weights(given.sample_weight, n_rows))

    def _outcomes(
        self, loss: Loss, given: Outcomes, n_rows: int, suffix: str = ""
    ) -> tuple[np.ndarray, np.ndarray]:
        """The encoded target and the weights. Under exposure, these are a rate and its exposure."""
        weight = read_weights(given.sample_weight, n_rows, f"sample_weight{suffix}")
        target = self._encode_target(given.y, loss, weight)
        if has_exposure(loss) != (given.exposure is not None):
            fitted = (
                "with exposure, so it needs" if has_exposure(loss) else "without exposure, so it takes no"
            )
            raise ValueError(f"The model is fitted {fitted} exposure{suffix}.")
        if given.exposure is None:
            return target, weight
        exposure = read_exposure(given.exposure, n_rows)
        if not (weight * exposure).any():
            raise ValueError(f"exposure{suffix} is zero in every row.")
        if (impossible := (exposure == 0) & (target[:, 0] > 0) & (weight > 0)).any():
            raise RowError("exposure is zero", impossible.argmax(), ", where y is not.")
        return target / np.where(exposure > 0, exposure, 1.0)[:, None], read_weights(
            weight * exposure, n_rows
        )

    def _evaluate(
        self, X: Any, function: Callable[[Model, np.ndarray], np.ndarray], *, guarded: bool = True
    ) -> np.ndarray:
        model = self._model()
        return model.evaluate(X, lambda values: function(model, values), guarded=guarded)

    def _adopt(self, model: Model) -> None:
        self.model_ = model
        self.n_features_in_ = len(model.schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array(model.schema.names, dtype=object)

    def _settings(self) -> Settings:
        return shared_settings(self)

    def _given_encoding(self, settings: Settings, X: Any) -> tuple["Schema | None", Any]:
        """The schema and the source of embeddings, where the settings already fix them."""
        return None, None

    def _after_fit(self, settings: Settings) -> None:
        pass

    def _class_factor(self, data: Data, settings: Settings) -> np.ndarray | None:
        """What the loss multiplies each row's weight by."""
        return None

    def _loss(self, y: Any, sample_weight: Any, *, constant: bool, has_exposure: bool) -> Loss:
        raise NotImplementedError

    def _encode_target(self, y: Any, loss: Loss, weight: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _decide(self, prediction: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. The file is checked, and no code in it is run."""
    saved = storage.load(path)
    try:
        parameters = {name: from_data(value) for name, value in saved.parameters.items()}
        estimator = BaseTree._classes[saved.estimator](**parameters)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: its estimator or settings are unknown ({error}).") from None
    estimator.constraints = list(saved.model.constraints) or None
    estimator._adopt(saved.model)
    return estimator
