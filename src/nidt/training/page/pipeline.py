"""The stages of fitting a page, in order."""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as with_fields

from nidt.model.fitted import Model
from nidt.model.intervals import Intervals
from nidt.model.network import Network
from nidt.model.summaries import CorrectionSummary
from nidt.training.constraints.group_gaps import group_gaps_of
from nidt.training.context import FitContext
from nidt.training.intervals import fit_intervals, has_intervals
from nidt.training.leaves.unseen import with_average_for_unseen
from nidt.training.page.correction import Corrector, Tuning, earns_its_place
from nidt.training.page.finishing import Totalled, finished_page, rounding_step
from nidt.training.page.lessons import Teacher
from nidt.training.page.refit import Fit
from nidt.training.page.sampling import in_content_order
from nidt.training.page.structure import find_structure, patched
from nidt.training.page.summary import summarized
from nidt.training.page.unseen import with_unseen_amounts
from nidt.training.page.writing import Writer, with_printed_shapes

MOST_ROWS = 100_000  # that the network labels
FINAL_STEPS = 12


class _Verdict(NamedTuple):
    """What the validation rows say of a trial model, which has not seen them."""

    correction: CorrectionSummary
    tuning: Tuning | None  # None if the page is to be the whole model
    intervals: Intervals | None


def fit_page(whole: FitContext, network: Network) -> Model:
    # A GroupGap is promised on all training rows, so none may be dropped.
    context = in_content_order(whole, math.inf if group_gaps_of(whole.settings) else MOST_ROWS)
    teacher = patched(Teacher.of(context, network))
    structure = find_structure(teacher)
    draft = with_printed_shapes(structure.draft, teacher.inputs)
    writer = Writer(context, teacher.inputs, network, draft)

    def fitted(rows: np.ndarray) -> Fit:
        return Fit(structure.lessons(teacher, rows), draft).stepped(FINAL_STEPS)

    verdict = _try_out(teacher, writer, fitted(context.holdout.train))

    rows = np.arange(context.data.fit_rows.stop)
    # Totals are of the whole table. The ordered copy, if it is whole, spares a run of the network.
    data = context.data if len(context.data.values) == len(whole.data.values) else whole.data
    fit, totals = fitted(rows), Totalled(data, np.arange(data.fit_rows.stop))
    model = with_unseen_amounts(finished_page(fit, writer, rows, totals), writer, rounding_step(fit, writer))
    model = with_fields(summarized(model, data), correction=verdict.correction)
    if verdict.tuning is not None:
        corrector = Corrector(teacher, model, draft, rows)
        model = corrector.with_sizes(
            corrector.corrected(verdict.tuning, totals, exact=True), verdict.correction
        )
        model = with_average_for_unseen(model, context.data)
    return with_fields(model, intervals=verdict.intervals)


def _try_out(teacher: Teacher, writer: Writer, fit: Fit) -> _Verdict:
    """Finish a page on the training rows alone, judge its correction, and size its intervals."""
    context, settings = teacher.context, teacher.context.settings
    train, validation = context.holdout.train, context.holdout.validation
    model = finished_page(fit, writer, train, Totalled(context.data, train))
    corrector = Corrector(teacher, model, fit.draft, train)
    summary, kept, intervals = CorrectionSummary(0.0, 0.0, 0, 0.0, 0.0), None, None
    if settings.max_correction != 0 and teacher.is_checked:
        tuning = corrector.tuned()
        corrected = corrector.corrected(tuning, Totalled(context.data, train), exact=False)
        if len(validation):
            summary = corrector.gain_of(corrected)
        if settings.always_corrects or earns_its_place(summary):
            model, kept = corrected, tuning
    if has_intervals(model.loss):
        intervals = fit_intervals(corrector.posed, model, train, validation, by_leaf=True)
    return _Verdict(summary, kept, intervals)
