"""Charts of binned rows. No mark stands for one person."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nidt.explain.typeset import exact
from nidt.report.privacy import equal_bins, pooled_edges

BLUE, GREY = "#2b6a9b", "#a9b3bd"
RESIDUAL = "Outcome minus prediction"


def residuals_by_prediction(
    prediction: np.ndarray, residual: np.ndarray, weight: np.ndarray, fewest: int
) -> Figure:
    points = []
    for rows in equal_bins(prediction, fewest):
        center, mean = np.average([prediction[rows], residual[rows]], axis=1, weights=weight[rows])
        points.append((center, mean, np.average((residual[rows] - mean) ** 2, weights=weight[rows]) ** 0.5))
    figure, axes = _canvas("Prediction", RESIDUAL)
    centers, means, deviations = np.transpose(points)
    axes.axhline(0, color="black", linewidth=0.7)
    axes.errorbar(centers, means, deviations, fmt="o", color=BLUE, ecolor=GREY, elinewidth=2)
    return figure


def residual_histogram(residual: np.ndarray, weight: np.ndarray, fewest: int) -> Figure:
    inner = pooled_edges(residual, fewest)
    figure, axes = _canvas(RESIDUAL, "Share of rows (area)")
    shares = np.bincount(np.searchsorted(inner, residual, side="right"), weight) / weight.sum()
    if len(inner) < 2:
        axes.text(0.5, 0.5, "Too few different residuals to bin", ha="center", transform=axes.transAxes)
    else:
        tail = 2 * np.median(np.diff(inner))
        edges = np.r_[inner[0] - tail, inner, inner[-1] + tail]
        widths, colors = np.diff(edges), [GREY, *[BLUE] * (len(inner) - 1), GREY]
        axes.bar(edges[:-1], shares / widths, widths, align="edge", color=colors, ec="#1c2530", lw=0.4)
        axes.axvline(0, color="black", linewidth=0.7)
    axes.set_yticks([])
    return figure


def calibration(
    prediction: np.ndarray,
    outcome: np.ndarray,
    weight: np.ndarray,
    fewest: int,
    labels: tuple[str, str],
    of_shares: bool,
) -> Figure:
    bins = equal_bins(prediction, fewest)
    points = np.array([np.average([prediction[rows], outcome[rows]], 1, weight[rows]) for rows in bins])
    figure, axes = _canvas(*labels, of_shares=of_shares)
    ends = [points.min(), points.max()]
    axes.plot(ends, ends, color=GREY, linewidth=1)
    axes.plot(*points.T, "o", color=BLUE)
    return figure


def _canvas(x_label: str, y_label: str, *, of_shares: bool = False) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(3.9, 2.9), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=5 if of_shares else 4)

    def tick_text(value: float, _: float) -> str:
        return f"{exact(float(f'{100 * value:.10g}'))}%" if of_shares else exact(float(f"{value:.10g}"))

    axes.xaxis.set_major_formatter(tick_text)
    axes.yaxis.set_major_formatter(tick_text)
    return figure, axes
