"""All that depends on the kind of target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from matplotlib.figure import Figure
from typing_extensions import assert_never

from nidt.evaluation.rows import Rows
from nidt.losses import ClassLoss, Huber, Squared, Tweedie, has_exposure
from nidt.model.fitted import in_chunks
from nidt.report import charts
from nidt.wording import printable, rough

FEWEST_PER_POINT = 20


@dataclass(frozen=True)
class Chart:
    figure: Figure
    caption: str


class Task(Protocol):
    legend: str  # what the scores mean
    diagnostics_title: str
    notes: list[str]  # shown under the scores

    def describe(self, chosen: np.ndarray) -> dict[str, str]:
        """Figures for the rows of a leaf or a group, by heading."""

    def outcome_and_prediction(self, row: int) -> tuple[str, str]: ...

    def diagnostics(self, fewest: int) -> list[Chart]:
        """Charts in which no mark stands for fewer rows than `fewest`."""


def task_for(rows: Rows, level: float) -> Task:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
    if isinstance(loss := rows.model.loss, ClassLoss):
        return Classification(rows, loss)
    if isinstance(loss, Tweedie):
        return Rates(rows, level)
    if isinstance(loss, Squared | Huber):
        return Regression(rows, level)
    assert_never(loss)


class Regression:
    legend = (
        "R2 is the share of the outcome's variance that is explained: 1 is perfect, and 0 is no better than "
        "the mean. MAE is the mean size of an error; RMSE counts large errors more."
    )
    diagnostics_title = "Residuals"

    def __init__(self, rows: Rows, level: float) -> None:
        self.rows, self.level = rows, f"{100 * level:.10g}%"
        self.target, self.prediction = rows.target[:, 0], rows.predictions["predict"][:, 0]
        self.residual = self.target - self.prediction
        self.half_width: np.ndarray | None = None
        self.notes = self._measure_intervals(level)

    def outcome_and_prediction(self, row: int) -> tuple[str, str]:
        return rough(self.target[row], 5), rough(self.prediction[row], 5)

    def describe(self, chosen: np.ndarray) -> dict[str, str]:
        mean = partial(_mean, self.rows, chosen)
        figures = {
            "Mean outcome": rough(mean(self.target)),
            "Mean prediction": rough(mean(self.prediction)),
            **self._errors(chosen),
        }
        if self.half_width is not None:
            figures[f"{self.level} interval"] = f"± {rough(mean(self.half_width))}"
            figures["Outcomes inside it"] = f"{mean(np.abs(self.residual) <= self.half_width):.0%}"
        return figures

    def diagnostics(self, fewest: int) -> list[Chart]:
        weight, per_point = self.rows.weight, max(fewest, FEWEST_PER_POINT)
        return [
            Chart(
                charts.residuals_by_prediction(self.prediction, self.residual, weight, per_point),
                "Rows in equal bins by prediction: each bin's mean residual and one standard deviation to "
                "either side. Above zero, the model predicts too little.",
            ),
            Chart(
                charts.residual_histogram(self.residual, weight, fewest),
                "How the residuals are spread. Sparse bins are merged, and each grey bar pools a whole tail.",
            ),
        ]

    def _errors(self, chosen: np.ndarray) -> dict[str, str]:
        return _errors(self.rows, chosen, "MAE", lambda prediction, target: np.abs(prediction - target)[:, 0])

    def _measure_intervals(self, level: float) -> list[str]:
        model = self.rows.model
        if (intervals := model.intervals) is None:
            return []
        try:
            width = in_chunks(lambda part: intervals.half_width(model.parts(part), level), self.rows.values)
        except ValueError as too_few_rows:
            return [f"No intervals are shown. {too_few_rows}"]
        self.half_width = width
        covered, mean_width = np.average([np.abs(self.residual) <= width, width], 1, self.rows.weight)
        source = (
            "fresh rows, which guarantees the level on average over new rows from the same source"
            if intervals.exact
            else "rows that also had a part in fitting, so the level is approximate"
        )
        return [
            f"The {self.level} intervals hold {covered:.1%} of these outcomes, and reach {rough(mean_width)} "
            f"to either side on average. They were sized on {intervals.n_rows:,} {source}."
        ]


class Rates(Regression):
    """Counts and costs, whose residuals are too skewed to read."""

    legend = (
        "Deviance is the mean error in the model's own loss, and smaller is better. D2 is the share of it "
        "that is explained: 0 is no better than the mean. Rare events keep it low even for a good model."
    )
    diagnostics_title = "Calibration"

    def __init__(self, rows: Rows, level: float) -> None:
        super().__init__(rows, level)
        if has_exposure(rows.model.loss):
            self.notes.append(
                "Outcomes and predictions are rates per unit of exposure, and are weighted by it."
            )

    def diagnostics(self, fewest: int) -> list[Chart]:
        what = "rate" if has_exposure(self.rows.model.loss) else "mean"
        labels = f"Predicted {what}", f"Observed {what}"
        return _calibration(self.rows, fewest, labels, lambda prediction: (prediction[:, 0], self.target))

    def _errors(self, chosen: np.ndarray) -> dict[str, str]:
        return _errors(self.rows, chosen, "Deviance", self.rows.model.loss.error)


class Classification:
    diagnostics_title = "Calibration"

    def __init__(self, rows: Rows, loss: ClassLoss) -> None:
        self.rows, self.loss, self.prediction = rows, loss, rows.predictions["predict"]
        self.truth, self.decision = loss.decide(rows.target), loss.decide(self.prediction)
        self.labels = [printable(str(label)) for label in loss.classes]
        self.legend = (
            "AUC is the chance that a row of a class is given a higher probability of it than a row of "
            "another: 0.5 is guessing."
            + ("" if loss.is_binary else " It is averaged over the classes.")
            + " Accuracy is the share of right decisions. Log loss scores probabilities; smaller is better."
        )
        shares = np.bincount(self.truth, rows.weight) / rows.weight.sum()
        rule = f"{self.labels[1]} where its probability is above {loss.threshold:.10g}"
        self.notes = [
            f"The decision is {rule if loss.is_binary else 'the likeliest class'}. Always deciding "
            f"{self.labels[shares.argmax()]} would have an accuracy of {shares.max():.3f}."
        ]

    def outcome_and_prediction(self, row: int) -> tuple[str, str]:
        probability = self.loss.probabilities(self.prediction[row])[self.decision[row]]
        return self.labels[self.truth[row]], f"{self.labels[self.decision[row]]} ({probability:.1%})"

    def describe(self, chosen: np.ndarray) -> dict[str, str]:
        def share(values: np.ndarray) -> str:
            return f"{_mean(self.rows, chosen, values):.1%}"

        figures = {}
        if self.loss.is_binary:
            figures[f"Truly {self.labels[1]}"] = share(self.truth)
            figures["Mean probability"] = share(self.prediction[:, 0])
            figures[f"Decided {self.labels[1]}"] = share(self.decision)
        figures["Accuracy"] = share(self.truth == self.decision)
        return figures | _errors(self.rows, chosen, "Log loss", self.loss.error)

    def diagnostics(self, fewest: int) -> list[Chart]:
        if self.loss.is_binary:
            labels = "Predicted probability", "Observed share"
            return _calibration(self.rows, fewest, labels, lambda each: (each[:, 0], self.truth))
        labels = "Probability of the likeliest class", "Share of right decisions"
        return _calibration(
            self.rows, fewest, labels, lambda each: (each.max(axis=1), self.loss.decide(each) == self.truth)
        )


def _mean(rows: Rows, chosen: np.ndarray, values: np.ndarray) -> float:
    return float(np.average(values[chosen], weights=rows.weight[chosen]))


def _errors(
    rows: Rows, chosen: np.ndarray, name: str, error: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> dict[str, str]:
    return {
        name + suffix: rough(_mean(rows, chosen, error(prediction, rows.target)))
        for suffix, prediction in _predictors(rows, "", ", formula alone").items()
    }


def _calibration(
    rows: Rows,
    fewest: int,
    labels: tuple[str, str],
    pair: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> list[Chart]:
    """`pair` turns predictions into what is claimed for each row and what happened."""
    captions = (
        "Rows in equal bins by prediction. On the line they match outcomes; above it they are too low.",
        "The same for the formulas alone.",
    )
    per_point = max(fewest, FEWEST_PER_POINT)
    return [
        Chart(charts.calibration(*pair(prediction), rows.weight, per_point, labels), caption)
        for caption, prediction in _predictors(rows, *captions).items()
    ]


def _predictors(rows: Rows, model_name: str, formula_name: str) -> dict[str, np.ndarray]:
    """The model's predictions, and the formulas' if they differ."""
    formulas = {formula_name: rows.predictions["predict_formula"]} if rows.model.has_correction else {}
    return {model_name: rows.predictions["predict"], **formulas}
