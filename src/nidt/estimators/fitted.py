"""What every estimator can do once it is fitted."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nidt import storage
from nidt.data.tables import read_table
from nidt.estimators.monitoring import require_same_order, tally_rows
from nidt.estimators.outcomes import Outcomes, encode_outcomes, read_weights
from nidt.estimators.page_settings import with_model_offset
from nidt.estimators.saved_parameters import to_data
from nidt.evaluation.certify import Certificate, certify
from nidt.evaluation.monitor import Monitoring, Watch, judge
from nidt.evaluation.rows import AuditRows, audit_rows
from nidt.evaluation.segments import listed_names
from nidt.explain.rules import Rules
from nidt.model.fitted import Model

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from nidt.explain.explanation import Explanation


class FittedTree(BaseEstimator):
    model_: Model

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict each row of X. Columns are matched by name, and extra ones are ignored."""
        return self._decide(self._model().predict(self._table(X, offset)))

    def predict_formula(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict with the printed page or formulas alone."""
        return self._decide(self._model().predict(self._table(X, offset), formula_only=True))

    def apply(self, X: Any) -> np.ndarray:
        """The leaf of each row, numbered as in `rules()`."""
        model = self._model()
        return model.evaluate(self._without_offset(X), model.tree.route, guarded=False)

    def rules(self) -> Rules:
        """The page, or each leaf's conditions and formula. Print the result, or call its `to_frame()`."""
        return Rules(self._model())

    def explain(self, X: Any, *, offset: Any = None) -> "Explanation":
        """What each column adds to each row's prediction. Print it, or call `to_frame()` or `plot()`."""
        from nidt.explain.explanation import explain

        return explain(self._model(), self._table(X, offset))

    def importances(self) -> "pd.DataFrame":
        """Every column's share in `feature_importances_`, with marks for the correction's and the bounds'."""
        from nidt.explain.importances import importance_frame

        return importance_frame(self._model())

    def effects(self, columns: Any = None, *, level: float = 0.95) -> "pd.DataFrame":
        """How the average prediction moves as one column takes each value, in the prediction's units.

        The frame has `column`, `value`, `effect`, the band's `low` and `high`, and the training `rows` at or
        near the value. With more than two classes it has `class` too.

        Parameters
        ----------
        columns : name or list of names, optional
            By default all, the most important first.
        level : float, default=0.95
            Of the band. It covers the sampling error of the printed numbers, but not the choice of columns,
            curves and splits, nor any correction.
        """
        from nidt.explain.effects import effect_frame

        return effect_frame(self._model(), columns, level)

    def plot_effects(self, columns: Any = None, *, level: float = 0.95) -> "Figure":
        """A matplotlib figure of `effects`, by default for the twelve most important columns."""
        from nidt.explain.effect_plot import plot_effects

        return plot_effects(self._model(), columns, level)

    def plot(self, row: Any = None) -> "Figure":
        """A matplotlib figure of any curves and the tree, of up to 64 leaves. Show it, or call `savefig`.

        Parameters
        ----------
        row : table of one row, such as `X[:1]`, optional
            Highlight this row's path, and its places on the curves.
        """
        from nidt.explain.plot import plot_tree  # predicting does without matplotlib

        model = self._model()
        return plot_tree(
            model, None if row is None else model.encode(self._without_offset(row), guarded=False)
        )

    def certify(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
        offset: Any = None,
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
        exposure, offset : array of shape (rows,), optional
            Needed if the model was fitted with them.
        confidence : float, default=0.95
            For the verdicts that rest on these rows.
        sensitive : name or list of names, optional
            More columns of X whose flip gap and group gap to show. They need not be features.
        """
        rows = self._audit_rows(self._table(X, offset), Outcomes(y, sample_weight, exposure))
        return certify(rows, confidence=confidence, sensitive=sensitive)

    def monitor(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
        offset: Any = None,
        sensitive: Any = None,
    ) -> Monitoring:
        """How new rows differ from those of training. Print the result, or test its `passed`.

        Parameters
        ----------
        y : array of shape (rows,), optional
            Adds accuracy and calibration. It may be missing where an outcome is not yet known.
        sample_weight, exposure, offset : array of shape (rows,), optional
            As in `fit`. Weights never count as extra evidence. Exposure is needed only with `y`.
        sensitive : name or list of names, optional
            More columns of X whose group gaps to show. They need not be features.
        """
        require_same_order(X, given := Outcomes(y, sample_weight, exposure), offset)
        X = self._table(X, offset)
        if not (table := read_table(X)).n_rows:
            raise ValueError("X has no rows to monitor.")
        is_weighted = sample_weight is not None or exposure is not None
        watch = Watch.over(self._model(), table, listed_names(sensitive), is_weighted=is_weighted)
        return judge(watch, tally_rows(watch, X, given))

    def report(
        self,
        path: str | os.PathLike[str],
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
        offset: Any = None,
        sensitive: Any = None,
        period: Any = None,
        level: float = 0.9,
        include_rows: bool = False,
    ) -> None:
        """Write one HTML file with the model, its accuracy on X and y, its certificate and errors by group.

        Parameters
        ----------
        X, y, sample_weight, exposure, offset, sensitive
            As for `certify`.
        period : name of a column of X, or array of shape (rows,), optional
            Dates or labels by which to break the scores down. The column need not be a feature.
        level : float, default=0.9
            Of the prediction intervals whose coverage is shown.
        include_rows : bool, default=False
            Also show figures for tiny groups, and list the rows with the largest errors.
        """
        from nidt.report.page import write_page  # only a report needs Jinja2
        from nidt.report.periods import read_periods
        from nidt.report.summary import summarize

        summary = summarize(
            self._audit_rows(self._table(X, offset), Outcomes(y, sample_weight, exposure)),
            estimator=type(self).__name__,
            settings=self.get_params(deep=False),
            sensitive=sensitive,
            periods=None if period is None else read_periods(period, read_table(X)),
            level=level,
            include_rows=include_rows,
        )
        write_page(summary, path)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's mean absolute amount in `explain` over the training rows, as a share of all."""
        return self._model().summary.importance.copy()

    def get_n_leaves(self) -> int:
        return self._model().tree.n_leaves

    def get_depth(self) -> int:
        return self._model().tree.depth

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one data-only file, which `nidt.load` reads."""
        storage.save(self._saved(self._model()), path)

    def _saved(self, model: Model) -> storage.Saved:
        saved_class = _library_class(type(self))
        known = saved_class().get_params(deep=False)
        parameters = {
            key: to_data(value) for key, value in self.get_params(deep=False).items() if key in known
        }
        parameters.pop("memory", None)  # the cache's path means nothing on another machine
        parameters.pop("constraints")  # the constraints are saved with the model
        return storage.Saved(saved_class.__name__, parameters, model)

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
        """Write the whole model, with its guard and any neural correction, as an ONNX file."""
        from nidt.export.onnx import write_onnx

        write_onnx(self._model(), path)

    def _model(self) -> Model:
        check_is_fitted(self, "model_")
        return self.model_

    def _table(self, X: Any, offset: Any) -> Any:
        """X with any offset as one more column. Without one here, the model looks for that column in X."""
        return with_model_offset(self._model().schema, X, offset)

    def _without_offset(self, X: Any) -> Any:
        """For a result that does not depend on the offset."""
        return X if self._model().schema.offset is None else self._table(X, 0.0)

    def _audit_rows(self, X: Any, given: Outcomes) -> AuditRows:
        model, n_rows = self._model(), read_table(X).n_rows
        if not n_rows:
            raise ValueError("X has no rows to check the model on.")
        target, weight = encode_outcomes(model.loss, given, n_rows)
        return audit_rows(model, X, target, weight, read_weights(given.sample_weight, n_rows))

    def _decide(self, prediction: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def _library_class(cls: type) -> Any:
    """The estimator of nidt that `cls` is or derives from. A file can name only such a class."""
    return next(base for base in cls.__mro__ if base.__module__.startswith("nidt."))
