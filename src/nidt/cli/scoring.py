"""Fitting a model, scoring it on rows that it has not seen, and printing both."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

from nidt.cli import console
from nidt.cli.console import count
from nidt.cli.inputs import Examples, located
from nidt.data.copies import find_copies, hidden_copies
from nidt.data.schema import infer_schema
from nidt.data.tables import read_table
from nidt.estimators.outcomes import Outcomes, encode_outcomes
from nidt.evaluation.metrics import figure, measure, predictions_by_name
from nidt.evaluation.rows import Rows
from nidt.model.fitted import Model

_FEWEST_SCORED_ROWS = 2
_MODEL, _PAGE_ALONE, _NETWORK_ALONE = "model", "page alone", "network alone"


@dataclass(frozen=True)
class Scores:
    """Figures by predictor and then by measure, with a sentence that says which rows they come from."""

    source: str
    figures: dict[str, dict[str, float]]

    def matched_to(self, final: Model) -> "Scores":
        """A trial fit and the final one each decide whether to keep a correction, and can differ."""
        if final.page is None or final.has_correction == (_PAGE_ALONE in self.figures):
            return self
        network = {_NETWORK_ALONE: self.figures[_NETWORK_ALONE]}
        if final.has_correction:
            remark = "The trial fit kept no correction, so the scores leave out what this model's adds."
            return Scores(f"{self.source}\n{remark}", {_PAGE_ALONE: self.figures[_MODEL]} | network)
        remark = "Unlike this model, the trial fit kept a correction, so it is scored without it."
        return Scores(f"{self.source}\n{remark}", {_MODEL: self.figures[_PAGE_ALONE]} | network)

    def print(self) -> None:
        first = next(iter(self.figures.values()))
        measures = [name for name in first if name != "RMSE"]  # RMSE adds nothing to R2
        rows = [[name, *(figure(row[each]) for each in measures)] for name, row in self.figures.items()]
        console.say(self.source)
        console.table(["", *measures], rows, figures=measures)


def fitted(estimator: Any, rows: Examples) -> Any:
    with located(rows.path, rows.features):
        return clone(estimator).fit(
            rows.features,
            rows.target,
            sample_weight=rows.weights,
            exposure=rows.exposure,
            offset=rows.offset,
            groups=rows.groups,
        )


def score(model: Model, rows: Examples, source: str) -> Scores:
    if len(rows) < _FEWEST_SCORED_ROWS:
        raise ValueError(f"A score needs at least {_FEWEST_SCORED_ROWS} rows with a target.")
    with located(rows.path, rows.features):
        given = Outcomes(rows.target, rows.weights, rows.exposure)
        target, weight = encode_outcomes(model.loss, given, len(rows))
        encoded = Rows(model, model.encode(rows.features), target, weight)
        figures = {
            name.lower(): measure(encoded, each) for name, each in predictions_by_name(encoded).items()
        }
    return Scores(source if rows.weights is None else f"{source} Scores are weighted.", figures)


def score_trial(estimator: Any, rows: Examples, share: float, seed: int) -> Scores:
    """Fit a throwaway copy without a random share of the rows (or of the groups), and score it on them."""
    kept, held = holdout_split(rows, share, seed, stratify=is_classifier(estimator))
    whole = "" if rows.groups is None else f" ({count(len(set(rows.groups[held])), 'whole group')})"
    source = (
        f"Scored on {len(held):,} random rows{whole} held out of a trial fit; "
        f"the model above was then fitted on all {len(rows):,}."
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the final fit gives these warnings, with true counts
        return score(fitted(estimator, rows.take(kept)).model_, rows.take(held), source)


def holdout_split(
    rows: Examples, share: float, seed: int, *, stratify: bool
) -> tuple[np.ndarray, np.ndarray]:
    split_groups = _copies_together(rows) if rows.groups is None else rows.groups
    _, eligible, group_of_row = np.unique(split_groups, return_index=True, return_inverse=True)
    splitter: Any = ShuffleSplit
    if stratify and rows.groups is None:  # a class of one row stays with the trial fit
        splitter = StratifiedShuffleSplit
        eligible = eligible[rows.target.iloc[eligible].duplicated(keep=False).to_numpy()]
    too_few = ValueError(
        f"There are too few {'rows' if rows.groups is None else 'groups'} to hold out {share:.0%} of them. "
        "Pass --holdout 0 to fit without a score."
    )
    try:
        splits = splitter(1, test_size=share, random_state=seed)
        chosen = eligible[next(splits.split(eligible, rows.target.iloc[eligible]))[1]]
    except ValueError:
        raise too_few from None
    is_held = np.isin(group_of_row, group_of_row[chosen])
    if is_held.sum() < _FEWEST_SCORED_ROWS:
        raise too_few
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _copies_together(rows: Examples) -> np.ndarray:
    """A number for each row, which its copies share."""
    table, repeats = read_table(rows.features), np.ones(len(rows))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the fit gives the same warnings
        schema = infer_schema(table, repeats, (), {})
    outcomes = pd.factorize(rows.target)[0].astype(float)[:, None]
    values = schema.encode(table)
    if (split_groups := hidden_copies(schema, values, outcomes)) is not None:
        return split_groups
    return find_copies(schema, values, outcomes, repeats).split_groups(np.arange(len(rows)))
