"""The stages of fitting a page, in order."""

import math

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
from nidt.training.page.finishing import finished_page, rounding_step
from nidt.training.page.inputs import Inputs
from nidt.training.page.lessons import Teacher
from nidt.training.page.refit import Fit
from nidt.training.page.sampling import in_content_order
from nidt.training.page.structure import find_structure
from nidt.training.page.summary import summarized
from nidt.training.page.unseen import with_unseen_amounts
from nidt.training.page.writing import Writer, with_printed_shapes

MOST_ROWS = 100_000  # for a page's final numbers
FINAL_STEPS = 12


def fit_page(whole: FitContext, network: Network) -> Model:
    settings = whole.settings
    # A GroupGap is promised on all training rows, so none may be dropped.
    context = in_content_order(whole, math.inf if group_gaps_of(settings) else MOST_ROWS)
    holdout, teacher = context.holdout, Teacher(context, Inputs.of_context(context), network)
    structure = find_structure(teacher)
    draft = with_printed_shapes(structure.draft, teacher.inputs)
    writer = Writer(context, teacher.inputs, network, draft)

    def fitted(rows: np.ndarray) -> Fit:
        return Fit(structure.lessons(teacher, rows), draft).stepped(FINAL_STEPS)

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
    # Totals are of the whole table. Where no row was left out, the ordered copy has the network's columns.
    totals = context.data if len(context.data.values) == len(whole.data.values) else whole.data
    model = finished_page(fit, writer, rows, totals)
    model = summarized(with_unseen_amounts(model, writer, rounding_step(fit, writer)), totals)
    model = with_fields(model, correction=summary)
    if tuning and trial_model.has_correction:
        final = Corrector(teacher, model, draft, rows)
        model = final.with_sizes(final.corrected(*tuning, totals=totals), summary)
        model = with_average_for_unseen(model, context.data)
    return with_fields(model, intervals=_intervals(trial, trial_model))


def _intervals(trial: Corrector, model: Model) -> Intervals | None:
    context = trial.teacher.context
    if isinstance(model.loss, ClassLoss) or has_exposure(model.loss):
        return None
    return fit_intervals(trial.posed, model, context.holdout.train, context.holdout.validation, by_leaf=True)
