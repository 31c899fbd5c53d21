"""The stages of fitting a page, in order."""

import math
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace as with_fields

from nidt.losses import ClassLoss, has_exposure
from nidt.model.fitted import Model
from nidt.model.intervals import Intervals
from nidt.model.network import Network
from nidt.model.summaries import CorrectionSummary
from nidt.training.constraints.group_gaps import group_gaps_of
from nidt.training.context import FitContext
from nidt.training.intervals import fit_intervals
from nidt.training.leaves.unseen import with_average_for_unseen
from nidt.training.page.correction import Corrector, earns_its_place
from nidt.training.page.draft import Draft
from nidt.training.page.finishing import finished_page, rounding_step
from nidt.training.page.inputs import Inputs
from nidt.training.page.lessons import Lessons, Teacher
from nidt.training.page.refit import Fit
from nidt.training.page.sampling import Sample, draw, in_content_order
from nidt.training.page.search import PageSearch
from nidt.training.page.summary import summarized
from nidt.training.page.unseen import with_unseen_amounts
from nidt.training.page.writing import Writer, with_printed_shapes

MOST_ROWS, SEARCH_ROWS = 100_000, 30_000  # for a page's final numbers, and for its structure
OUTGROWN = 0.8  # a page whose validation loss is below this share of the network's does better alone
UNTAUGHT_SEARCHES = 3
FINAL_STEPS = 12

LessonsFor = Callable[[Sample, type], Lessons]


def fit_page(whole: FitContext, network: Network) -> Model:
    settings = whole.settings
    # A GroupGap is promised on all training rows, so none may be dropped.
    context = in_content_order(whole, math.inf if group_gaps_of(settings) else MOST_ROWS)
    holdout, teacher = context.holdout, Teacher(context, Inputs.of_context(context), network)
    draft, lessons_for = _search(teacher)
    draft = with_printed_shapes(draft, teacher.inputs)
    writer = Writer(context, teacher.inputs, network, draft)

    def fitted(rows: np.ndarray) -> Fit:
        return Fit(lessons_for(Sample(rows, np.ones(len(rows))), np.float64), draft).stepped(FINAL_STEPS)

    # A trial has not seen the validation rows, so they can judge its correction and size its intervals.
    trial_page = finished_page(fitted(holdout.train), writer, holdout.train, context.data.take(holdout.train))
    trial = Corrector(teacher, trial_page, draft, holdout.train)
    trial_model, summary, tuning = trial_page, CorrectionSummary(0.0, 0.0, 0, 0.0, 0.0), None
    if settings.max_correction != 0 and (len(holdout.validation) or settings.validation_fraction == 0):
        corrected = trial.corrected(*(tuning := trial.tuned()))
        summary = trial.gain_of(corrected) if len(holdout.validation) else summary
        if settings.always_corrects or earns_its_place(summary):
            trial_model = corrected

    rows = np.arange(context.data.fit_rows.stop)
    fit = fitted(rows)
    model = finished_page(fit, writer, rows, whole.data)
    model = summarized(with_unseen_amounts(model, writer, rounding_step(fit, writer)), context.data)
    model = with_fields(model, correction=summary)
    if tuning and trial_model.has_correction:
        final = Corrector(teacher, model, draft, rows)
        model = final.with_sizes(final.corrected(*tuning, totals=context.data), summary)
        model = with_average_for_unseen(model, context.data)
    return with_fields(model, intervals=_intervals(trial, trial_model))


def _search(teacher: Teacher) -> tuple[Draft, LessonsFor]:
    """The page's structure, and what its numbers are to be fitted to."""
    context = teacher.context
    validation, sample = (
        context.holdout.validation,
        draw(context, teacher.ordinary(context.holdout.train), SEARCH_ROWS),
    )
    draft = Draft.constant(context.scaling.start)
    if len(validation) or context.settings.validation_fraction == 0:  # or the network cannot be trusted
        draft = PageSearch(context, teacher.taught(sample, np.float32)).run(draft)
        if not len(validation):
            return draft, teacher.taught
        alone = (
            Fit(teacher.untaught(sample, np.float32, _noise(teacher, sample, draft)), draft).stepped(2).draft
        )
        if not _has_outgrown_network(teacher, draft, alone):
            return draft, teacher.taught
        draft = alone
    # What counts as noise shrinks as the page improves, so the search is repeated while it does.
    noise = _noise(teacher, sample, draft)
    for _ in range(UNTAUGHT_SEARCHES):
        draft = PageSearch(context, teacher.untaught(sample, np.float32, noise)).run(draft)
        before, noise = noise, _noise(teacher, sample, draft)
        if noise > before / 2:
            break
    return draft, lambda sample, dtype: teacher.untaught(sample, dtype, noise)


def _has_outgrown_network(teacher: Teacher, taught: Draft, alone: Draft) -> bool:
    """Whether a page clearly does better on the validation rows when it is fitted to the outcomes alone."""
    context, rows = teacher.context, teacher.ordinary(teacher.context.holdout.validation)
    inputs = teacher.inputs.of(context.data.values[rows])
    own, when_taught, network = (
        teacher.weight[rows] * context.settings.loss.comparison_value(np, scores, teacher.outcomes[rows])
        for scores in (alone.scores(inputs), taught.scores(inputs), teacher.scores[rows])
    )

    def is_negative(change: np.ndarray, errors: float) -> bool:
        return bool(change.sum() + errors * change.std() * np.sqrt(len(change)) < 0)

    return is_negative(own - OUTGROWN * network, 1.0) or (
        is_negative(own - network, 2.0) and is_negative(own - when_taught, 2.0)
    )


def _noise(teacher: Teacher, sample: Sample, draft: Draft) -> float:
    """As a draft's own errors show it, allowing for the numbers that it has fitted."""
    rows = sample.rows
    scores = draft.scores(teacher.inputs.of(teacher.context.data.values[rows]))
    return teacher.noise(rows, scores) * len(rows) / max(len(rows) - draft.n_numbers, 1)


def _intervals(trial: Corrector, model: Model) -> Intervals | None:
    context = trial.teacher.context
    if isinstance(model.loss, ClassLoss) or has_exposure(model.loss):
        return None
    return fit_intervals(trial.posed, model, context.holdout.train, context.holdout.validation, by_leaf=True)
