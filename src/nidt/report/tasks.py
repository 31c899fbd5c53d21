"""All that depends on the kind of target. A new kind needs one class and one line in `TASKS`."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from matplotlib.figure import Figure

from nidt.certify.rows import Rows
from nidt.model.fitted import in_chunks
from nidt.report import charts
from nidt.report.metrics import measure
from nidt.wording import rough

FEWEST_PER_POINT = 20


@dataclass(frozen=True)
class Chart:
    figure: Figure
    caption: str


class Task(Protocol):
    legend: str  # what the scores mean
    diagnostics_title: str
    notes: list[str]  # shown under the scores

    def __init__(self, rows: Rows, level: float) -> None: ...

    def scores(self, prediction: np.ndarray) -> dict[str, float]:
        """Measures of one predictor. The first is compared with the network's, and larger is better."""

    def describe(self, chosen: np.ndarray) -> dict[str, str]:
        """Figures for the rows of a leaf or a group, by heading."""

    def diagnostics(self, fewest: int) -> list[Chart]:
        """Charts in which no mark stands for fewer rows than `fewest`."""


class Regression:
    legend = (
        "R2 is the share of the outcome's variance that is explained: 1 is perfect, and 0 is no better than "
        "the mean. MAE is the mean size of an error; RMSE counts large errors more."
    )
    diagnostics_title = "Residuals"

    def __init__(self, rows: Rows, level: float) -> None:
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
        self.rows, self.level = rows, f"{100 * level:.10g}%"
        self.target, self.prediction = rows.target[:, 0], rows.predictions["predict"][:, 0]
        self.residual = self.target - self.prediction
        self.half_width: np.ndarray | None = None
        self.notes = [self._measure_intervals(level)]

    def scores(self, prediction: np.ndarray) -> dict[str, float]:
        return measure(("R2", "MAE", "RMSE"), self.target, prediction[:, 0], self.rows.weight)

    def describe(self, chosen: np.ndarray) -> dict[str, str]:
        def mean(values: np.ndarray) -> float:
            return float(np.average(values[chosen], weights=self.rows.weight[chosen]))

        figures = {
            "Mean outcome": rough(mean(self.target)),
            "Mean prediction": rough(mean(self.prediction)),
            "MAE": rough(mean(np.abs(self.residual))),
        }
        if self.rows.model.has_correction:
            formula = self.rows.predictions["predict_formula"][:, 0]
            figures["MAE, formula alone"] = rough(mean(np.abs(self.target - formula)))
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

    def _measure_intervals(self, level: float) -> str:
        model = self.rows.model
        if (intervals := model.intervals) is None:
            return "This model has no prediction intervals."
        try:
            width = in_chunks(lambda part: intervals.half_width(model.parts(part), level), self.rows.values)
        except ValueError as too_few_rows:
            return f"No intervals are shown. {too_few_rows}"
        self.half_width = width
        covered, mean_width = np.average([np.abs(self.residual) <= width, width], 1, self.rows.weight)
        source = (
            "fresh rows, which guarantees the level on average over new rows from the same source"
            if intervals.exact
            else "rows that also had a part in fitting, so the level is approximate"
        )
        return (
            f"The {self.level} intervals hold {covered:.1%} of these outcomes, and reach {rough(mean_width)} "
            f"to either side on average. They were sized on {intervals.n_rows:,} {source}."
        )


TASKS: dict[str, type[Task]] = {"squared": Regression}
