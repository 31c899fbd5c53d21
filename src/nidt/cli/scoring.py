"""Fitting a model, scoring it on rows that it has not seen, and printing both."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

from nidt.cli import console
from nidt.cli.console import count
from nidt.cli.inputs import Examples, located
from nidt.report.metrics import figure, measure

_FEWEST_SCORED_ROWS = 2


@dataclass(frozen=True)
class Scores:
    """Figures by predictor and then by measure, with a sentence that says which rows they come from."""

    source: str
    figures: dict[str, dict[str, float]]

    def print(self) -> None:
        measures = list(self.figures["model"])
        rows = [[name, *map(figure, row.values())] for name, row in self.figures.items()]
        console.say(self.source)
        console.table(["", *measures], rows, figures=measures)


def fitted(estimator: Any, rows: Examples) -> Any:
    with located(rows.path, rows.features):
        return clone(estimator).fit(
            rows.features, rows.target, sample_weight=rows.weights, groups=rows.groups
        )


def score(model: Any, rows: Examples, source: str) -> Scores:
    if len(rows) < _FEWEST_SCORED_ROWS:
        raise ValueError(f"A score needs at least {_FEWEST_SCORED_ROWS} rows with a target.")
    predictors = {"model": model.predict}
    if hasattr(model, "predict_network"):
        predictors |= {"formulas alone": model.predict_formula, "network alone": model.predict_network}
    with located(rows.path, rows.features):
        figures = {name: _measures(rows, predict(rows.features)) for name, predict in predictors.items()}
    return Scores(source if rows.weights is None else f"{source} Scores are weighted.", figures)


def score_trial(estimator: Any, rows: Examples, share: float, seed: int) -> Scores:
    """Fit a throwaway copy without a random share of the rows (or of the groups), and score it on them."""
    kept, held = holdout_split(rows, share, seed)
    whole = "" if rows.groups is None else f" ({count(len(set(rows.groups[held])), 'whole group')})"
    source = (
        f"Scored on {len(held):,} random rows{whole} held out of a trial fit; "
        f"the tree above was then fitted on all {len(rows):,}."
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the final fit repeats them, with the right counts
        return score(fitted(estimator, rows.take(kept)), rows.take(held), source)


def holdout_split(rows: Examples, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    splitter = ShuffleSplit if rows.groups is None else GroupShuffleSplit
    too_few = ValueError(
        f"There are too few {'rows' if rows.groups is None else 'groups'} to hold out {share:.0%} of them. "
        "Pass --holdout 0 to fit without a score."
    )
    try:
        kept, held = next(
            splitter(1, test_size=share, random_state=seed).split(rows.target, None, rows.groups)
        )
    except ValueError:
        raise too_few from None
    if len(held) < _FEWEST_SCORED_ROWS:
        raise too_few
    return kept, held


def _measures(rows: Examples, predictions: np.ndarray) -> dict[str, float]:
    return measure(("R2", "MAE"), rows.target, predictions, rows.weights)
