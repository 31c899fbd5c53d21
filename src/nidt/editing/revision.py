"""Bringing all else that a model holds into line with a change to its page."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from nidt.constraints import GroupGap
from nidt.editing.norms import moved_norms
from nidt.model.fitted import Model, in_chunks
from nidt.model.groups import gap_measure
from nidt.model.outlines import GroupOutline
from nidt.shapley import with_background

MADE_UP_ROWS = 4096


def page_alone(model: Model, purpose: str, *, formula_only: bool) -> Model:
    """The model without its correction. One that has a correction is refused unless `formula_only`."""
    if model.page is None:
        raise ValueError(f"{purpose} needs a page. Fit a NIDTRegressor or a NIDTClassifier.")
    if model.constraints and not model.guarded:
        raise ValueError(f"{purpose} needs the guard, without which no constraint could be kept.")
    if not model.has_correction:
        return model if model.embedder is None else replace(model, network=None, embedder=None)
    if not formula_only:
        raise ValueError(
            f"{purpose} cannot hold this model's neural correction. To take its page alone, pass "
            "formula_only=True (--formula on the command line), or fit with max_correction=0."
        )
    alone = replace(
        model,
        basis=model.basis.select(np.arange(0)),
        formulas=model.formulas[:, :1],
        full_leaves=None,
        page_weights=None,
        network=None if model.embedder else model.network,
        embedder=None,
        intervals=model.intervals and model.intervals.uncalibrated(),
        summary=replace(model.summary, typical_correction=0 * model.summary.typical_correction),
        history=(*model.history, "The neural correction was left out."),
    )
    rows = made_up_rows(model)
    return with_background(replace(alone, norms=moved_norms(model, alone, rows)), rows, np.ones(len(rows)))


def revised(before: Model, after: Model, changes: Sequence[str]) -> Model:
    """`after` has another page or tree than `before`. What was measured is dropped or estimated anew."""
    rows = _rows_across_thresholds(before, after)
    after = replace(
        after,
        summary=before.summary.rerouted(before.tree.route(rows), after.tree.route(rows)),
        intervals=before.intervals and before.intervals.uncalibrated(),
        correction=None,
        covariance=None,
        experience=(),
        groups=tuple(_moved_groups(before, after)),
        norms=moved_norms(before, after, rows),
        history=(*before.history, *changes),
    )
    return with_background(after, rows, np.ones(len(rows)))


def widened_gaps(before: Model, after: Model) -> Iterator[tuple[GroupGap, float]]:
    """Each GroupGap that the change would take past its limit in training, with the estimated gap."""
    moved = list(_moved_groups(before, after))
    for constraint in before.constraints:
        if isinstance(constraint, GroupGap):
            old, new = (
                float(np.ptp([each.mean for each in groups if each.constraint == constraint] or [0.0]))
                for groups in (before.groups, moved)
            )
            if new > max(constraint.at_most, old) + before.guard.tolerance:
                yield constraint, new


def made_up_rows(model: Model) -> np.ndarray:
    assert model.population is not None
    return model.population.made_up_rows(MADE_UP_ROWS)


def _rows_across_thresholds(before: Model, after: Model) -> np.ndarray:
    """Made-up rows take one value for each bin, so a threshold that moved within a bin would pass none."""
    assert before.population is not None
    rows, rng, old = made_up_rows(before), np.random.default_rng(0), before.tree
    is_moved = ~old.is_leaf & ~np.isclose(old.threshold, after.tree.threshold, 0, 0, equal_nan=True)
    for j in np.unique(old.column[is_moved]).tolist():
        rows[:, j] = before.population.histogram(j).spread(rows[:, j], rng)
    return rows


def _moved_groups(before: Model, after: Model) -> Iterator[GroupOutline]:
    """Each group's mean moves as that of made-up rows like its own does."""
    for group in before.groups:
        constraint, rows = group.constraint, group.population.made_up_rows(MADE_UP_ROWS)
        old, new = (
            gap_measure(constraint, before.loss, _predictions(each, rows)).mean() for each in (before, after)
        )
        yield replace(group, mean=float(group.mean + new - old))


def _predictions(model: Model, rows: np.ndarray) -> np.ndarray:
    return in_chunks(lambda chunk: model.parts(chunk).prediction, rows, model.chunk_rows())
