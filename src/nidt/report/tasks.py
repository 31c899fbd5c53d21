"""All that depends on the kind of target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from matplotlib.figure import Figure
from typing_extensions import assert_never

from nidt.evaluation.rows import Rows
from nidt.explain.sentences import class_name, listed
from nidt.explain.typeset import measured, percentage
from nidt.losses import ClassLoss, Huber, Squared, Tweedie, has_exposure
from nidt.model.fitted import in_chunks
from nidt.report import charts
from nidt.report.readable import decision_words
from nidt.report.slices import Figures
from nidt.wording import printable

FEWEST_PER_POINT = 20
MOST_CLASSES_NAMED = 10


@dataclass(frozen=True)
class Chart:
    figure: Figure
    caption: str


class Task(Protocol):
    purpose: str  # what is predicted
    diagnostics_title: str
    notes: list[str]  # shown under the scores

    def means(self, chosen: np.ndarray) -> Figures:
        """What happened in the rows at these positions, and what was predicted, by heading."""

    def describe(self, chosen: np.ndarray) -> Figures:
        """`means`, and the errors."""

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
    diagnostics_title = "Residuals"

    def __init__(self, rows: Rows, level: float) -> None:
        self.rows, self.level = rows, f"{100 * level:.10g}%"
        self.target, self.prediction = rows.target[:, 0], rows.predictions["predict"][:, 0]
        self.residual = self.target - self.prediction
        self.spread = float(self.target.std())
        self.purpose = f"This model predicts {printable(rows.model.target)}."
        if rows.model.loss.link == "log" and isinstance(rows.model.loss, Squared | Huber):
            self.purpose += " It works in ratios, so it gives a typical value and not the average."
        self.half_width: np.ndarray | None = None
        self.notes = self._measure_intervals(level)

    def outcome_and_prediction(self, row: int) -> tuple[str, str]:
        return measured(self.target[row], self.spread), measured(self.prediction[row], self.spread)

    def means(self, chosen: np.ndarray) -> Figures:
        return {
            "Mean outcome": measured(_mean(self.rows, chosen, self.target), self.spread),
            "Mean prediction": measured(_mean(self.rows, chosen, self.prediction), self.spread),
        }

    def describe(self, chosen: np.ndarray) -> Figures:
        mean, figures = partial(_mean, self.rows, chosen), self.means(chosen) | self._errors(chosen)
        if self.half_width is not None:
            figures[f"{self.level} interval"] = f"±{measured(mean(self.half_width))}"
            figures["Outcomes inside it"] = percentage(mean(np.abs(self.residual) <= self.half_width))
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

    def _errors(self, chosen: np.ndarray) -> Figures:
        return _errors(self.rows, chosen, "MAE", lambda prediction, target: np.abs(prediction - target)[:, 0])

    def _measure_intervals(self, level: float) -> list[str]:
        model = self.rows.model
        if (intervals := model.intervals) is None:
            return []
        try:
            width = in_chunks(lambda part: intervals.half_width(model.parts(part), level), self.rows.values)
        except ValueError:
            return [
                f"No intervals are shown: {intervals.n_rows:,} rows were too few to size {self.level} ones."
            ]
        self.half_width = width
        covered, mean_width = np.average([np.abs(self.residual) <= width, width], 1, self.rows.weight)
        source = (
            "fresh rows, which guarantees the level on average over new rows from the same source"
            if intervals.exact
            else "rows that also had a part in fitting, so the level is approximate"
        )
        return [
            f"The {self.level} intervals hold {percentage(covered)} of these outcomes, and reach "
            f"{measured(mean_width)} to either side on average. "
            f"They were sized on {intervals.n_rows:,} {source}."
        ]


class Rates(Regression):
    """Counts and costs, whose residuals are too skewed to read."""

    diagnostics_title = "Calibration"

    def __init__(self, rows: Rows, level: float) -> None:
        super().__init__(rows, level)
        if has_exposure(rows.model.loss):
            self.purpose = f"This model predicts {printable(rows.model.target)} per unit of exposure."
            self.notes.append(
                "Outcomes and predictions are rates per unit of exposure, and are weighted by it."
            )

    def diagnostics(self, fewest: int) -> list[Chart]:
        what = "rate" if has_exposure(self.rows.model.loss) else "mean"
        labels = f"Predicted {what}", f"Observed {what}"
        return _calibration(self.rows, fewest, labels, lambda prediction: (prediction[:, 0], self.target))

    def _errors(self, chosen: np.ndarray) -> Figures:
        return _errors(self.rows, chosen, "Deviance", self.rows.model.loss.error)


class Classification:
    diagnostics_title = "Calibration"

    def __init__(self, rows: Rows, loss: ClassLoss) -> None:
        self.rows, self.loss, self.prediction = rows, loss, rows.predictions["predict"]
        self.truth, self.decision = loss.decide(rows.target), loss.decide(self.prediction)
        self.labels = [printable(str(label)) for label in loss.classes]
        target = printable(rows.model.target)
        self.notes = []
        if loss.is_binary:
            what = f'the probability that {target} is {class_name(rows.model, 0)} and not "{self.labels[0]}"'
        else:
            named = f": {listed(self.labels)}" if len(self.labels) <= MOST_CLASSES_NAMED else ""
            what = f"the probability of each of the {len(self.labels):,} classes of {target}{named}"
            self.notes = ["AUC, KS and the slope are averages over the classes, each against the rest."]
        self.purpose = f"This model predicts {what}. {decision_words(rows.model)}"

    def outcome_and_prediction(self, row: int) -> tuple[str, str]:
        probability = self.loss.probabilities(self.prediction[row])[self.decision[row]]
        return self.labels[self.truth[row]], f"{self.labels[self.decision[row]]} ({percentage(probability)})"

    def means(self, chosen: np.ndarray) -> Figures:
        if not self.loss.is_binary:
            return {}
        return {
            f"Truly {class_name(self.rows.model, 0)}": percentage(_mean(self.rows, chosen, self.truth)),
            "Mean probability": percentage(_mean(self.rows, chosen, self.prediction[:, 0])),
        }

    def describe(self, chosen: np.ndarray) -> Figures:
        mean, figures = partial(_mean, self.rows, chosen), self.means(chosen)
        if self.loss.is_binary:
            figures[f"Decided {class_name(self.rows.model, 0)}"] = percentage(mean(self.decision))
        figures["Accuracy"] = percentage(mean(self.truth == self.decision))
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
) -> Figures:
    target, weight = rows.target[chosen], rows.weight[chosen]
    return {
        name + suffix: measured(float(np.average(error(prediction[chosen], target), weights=weight)))
        for suffix, prediction in _predictors(rows, "", f", {_readable_name(rows)} alone").items()
    }


def _readable_name(rows: Rows) -> str:
    return "formulas" if rows.model.page is None else "page"


def _calibration(
    rows: Rows,
    fewest: int,
    labels: tuple[str, str],
    pair: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> list[Chart]:
    """`pair` turns predictions into what is claimed for each row and what happened."""
    captions = (
        "Rows in equal bins by prediction. On the line they match outcomes; above it they are too low.",
        f"The same for the {_readable_name(rows)} alone.",
    )
    per_point, of_shares = max(fewest, FEWEST_PER_POINT), isinstance(rows.model.loss, ClassLoss)
    return [
        Chart(charts.calibration(*pair(prediction), rows.weight, per_point, labels, of_shares), caption)
        for caption, prediction in _predictors(rows, *captions).items()
    ]


def _predictors(rows: Rows, model_name: str, formula_name: str) -> dict[str, np.ndarray]:
    """The model's predictions, and the formulas' if they differ."""
    formulas = {formula_name: rows.predictions["predict_formula"]} if rows.model.has_correction else {}
    return {model_name: rows.predictions["predict"], **formulas}
