"""What all estimators share: their parameters, and the steps of `fit`."""

import dataclasses
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.utils import Tags

from nidt.data.schema import Schema
from nidt.data.tables import Table
from nidt.estimators.arguments import require_table, training_data
from nidt.estimators.attributes import set_fitted_attributes
from nidt.estimators.class_weights import with_class_weights
from nidt.estimators.fitted import FittedTree
from nidt.estimators.outcomes import Outcomes, require_rows, vector
from nidt.estimators.page_settings import offset_name, with_offset
from nidt.estimators.progress import progress_bar
from nidt.estimators.settings import refuse_ignored_settings, shared_settings
from nidt.losses import Loss
from nidt.training.settings import Settings

Self = TypeVar("Self", bound="BaseTree")


class Objective(NamedTuple):
    """The loss that suits y, and a classifier's labels in the type that y gave them."""

    loss: Loss
    classes: np.ndarray | None = None


class BaseTree(FittedTree):
    max_leaves: int | None
    max_terms: int | None
    max_depth: int | None
    max_bins: int | None
    lookahead: int
    min_samples_split: float | None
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
        offset: Any = None,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        exposure_val: Any = None,
        offset_val: Any = None,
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
        offset : array of shape (rows,), or the name of a column of X, optional
            For a page: a known part of each row's score, on the link's scale. Later calls need it too.
        groups : array of shape (rows,), optional
            Rows of one group, such as a patient, stay on one side of the validation split.
        X_val, y_val, sample_weight_val, exposure_val, offset_val : optional
            Validation rows, in place of a random share of X. Nothing is fitted to them.
        """
        from nidt.training import algorithms, pipeline  # loading and predicting do without numba

        table, settings = require_table(X), self._settings()
        n_rows = table.n_rows
        require_rows("y", vector(y, "y", quiet=True), n_rows)
        loss, classes = self._objective(
            y, sample_weight, constant=settings.has_constant_leaves, has_exposure=exposure is not None
        )
        offset_column = None if offset is None else offset_name(table, offset)
        if offset_column is not None:
            table = with_offset(table, offset, offset_column)
            if X_val is not None and offset_val is None and not isinstance(offset, str):
                raise ValueError("X_val needs its own offsets: pass offset_val.")
            X_val = X_val if offset_val is None else with_offset(X_val, offset_val, offset_column)
        elif offset_val is not None:
            raise ValueError("offset_val needs offset.")
        settings = self._for_table(
            dataclasses.replace(settings, loss=loss), table, has_offset=offset is not None
        )
        algorithm = algorithms.choose_algorithm(settings)
        refuse_ignored_settings(self, algorithm.ignored_settings, settings)
        schema, embedder = self._given_encoding(settings, X)
        data = training_data(
            X if embedder else table,
            Outcomes(y, sample_weight, exposure),
            groups,
            X_val,
            Outcomes(y_val, sample_weight_val, exposure_val),
            loss=loss,
            categorical=self.categorical,
            exact_labels=bool(self.exact_labels),
            constraints=settings.constraints,
            schema=schema,
            embedder=embedder,
            special=self._special_codes(table),
            offset=offset_column,
        )
        data = with_class_weights(data, loss, getattr(self, "class_weight", None))
        with progress_bar(self.verbose) as progress:
            model = pipeline.fit(data, algorithm, progress)
        set_fitted_attributes(self, model, classes)
        self._after_fit(settings)
        return self

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments unchanged, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _settings(self) -> Settings:
        return shared_settings(self)

    def _for_table(self, settings: Settings, table: Table, *, has_offset: bool) -> Settings:
        """With the settings that name columns."""
        if has_offset:
            raise ValueError("offset needs a page: fit a NIDTRegressor or a NIDTClassifier.")
        return settings

    def _special_codes(self, table: Table) -> dict[str, list[Any]]:
        return {}

    def _given_encoding(self, settings: Settings, X: Any) -> tuple[Schema | None, Any]:
        """The schema and the source of embeddings, where the settings already fix them."""
        return None, None

    def _after_fit(self, settings: Settings) -> None:
        pass

    def _objective(self, y: Any, sample_weight: Any, *, constant: bool, has_exposure: bool) -> Objective:
        raise NotImplementedError
