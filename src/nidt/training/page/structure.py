"""Finding a page's structure with the network's help, or without it if the page does better alone."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nidt.training.holdout import is_clear_gain
from nidt.training.page.draft import Draft
from nidt.training.page.lessons import Lessons, Teacher
from nidt.training.page.refit import Fit
from nidt.training.page.sampling import Sample, draw
from nidt.training.page.search import PageSearch

SEARCH_ROWS, FINAL_ROWS = 30_000, 200_000
BANDS_SEARCH_ROWS = 100_000  # their search is quicker, and their small leaves need the rows
OUTGROWN = 0.8  # a page whose validation loss is below this share of the network's does better alone
FAR_BETTER = 0.5  # likewise, of their errors on the training rows
UNTAUGHT_SEARCHES, SETTLED = 5, 0.8  # at most, and until one leaves this share of the noise


class Structure(NamedTuple):
    draft: Draft
    own_noise: float | None = None  # for a page that learns from the outcomes alone

    def lessons(self, teacher: Teacher, rows: np.ndarray) -> Lessons:
        """What the page's final numbers are fitted to."""
        sample = draw(teacher.context, rows, FINAL_ROWS)
        if self.own_noise is None:
            return teacher.taught(sample, for_search=False)
        return teacher.untaught(sample, self.own_noise, for_search=False)


def patched(teacher: Teacher) -> Teacher:
    """A network can miss what few rows show beyond doubt, such as a rare flag or a long tail."""
    patch = PageSearch(teacher.context, teacher.left_over(_search_rows(teacher))).patch()
    return replace(teacher, patch=patch) if len(patch.terms) > 1 else teacher


def find_structure(teacher: Teacher) -> Structure:
    context, sample = teacher.context, _search_rows(teacher)
    draft = Draft.constant(context.scaling.start)
    if teacher.is_checked and not teacher.far_rows.is_in_group.any():  # or the network has missed a group
        search = PageSearch(context, teacher.taught(sample, for_search=True))
        taught = search.run()
        outcomes = teacher.untaught(sample, _noise(teacher, sample, taught), for_search=True)
        draft = Fit(outcomes, taught).stepped(2).draft
        if not _has_outgrown_network(teacher, sample, taught, draft):
            return Structure(_sized(teacher, search, taught))

    # What counts as noise shrinks as the page improves, so the search is resumed while it does.
    noise = _noise(teacher, sample, draft)
    for turn in range(UNTAUGHT_SEARCHES):
        search = PageSearch(context, teacher.untaught(sample, noise, for_search=True))
        draft = search.resumed(draft) if turn else search.run()
        before, noise = noise, _noise(teacher, sample, draft)
        if noise > SETTLED * before:
            break
    return Structure(_sized(teacher, search, draft), noise)


def _search_rows(teacher: Teacher) -> Sample:
    size = BANDS_SEARCH_ROWS if teacher.context.settings.is_banded else SEARCH_ROWS
    return draw(teacher.context, teacher.ordinary(teacher.context.holdout.train), size)


def _sized(teacher: Teacher, search: PageSearch, draft: Draft) -> Draft:
    """A number's price assumes independent rows. Under groups or X_val, validation sets the size."""
    data = teacher.context.data
    if not len(teacher.context.holdout.validation) or (data.groups is None and not data.n_supplied):
        return draft
    return min([draft, *search.smaller(draft)], key=lambda each: _validation_losses(teacher, each).sum())


def _validation_losses(teacher: Teacher, draft: Draft | None) -> np.ndarray:
    """Each row's, under a draft or else under the network."""
    context, rows = teacher.context, teacher.ordinary(teacher.context.holdout.validation)
    scores = teacher.network_scores[rows] if draft is None else _scores(teacher, draft, rows)
    return teacher.weight[rows] * context.settings.loss.comparison_value(np, scores, teacher.outcomes[rows])


def _has_outgrown_network(teacher: Teacher, sample: Sample, taught: Draft, alone: Draft) -> bool:
    """Whether a page clearly does better when it is fitted to the outcomes alone."""
    # The network's errors on its own training rows flatter it, so a page far below them needs no other check.
    if _noise(teacher, sample, alone) < FAR_BETTER * teacher.noise(
        sample.rows, teacher.network_scores[sample.rows]
    ):
        return True
    if not len(teacher.context.holdout.validation):
        return False
    own, when_taught, network = (_validation_losses(teacher, each) for each in (alone, taught, None))
    return is_clear_gain(own - OUTGROWN * network, 1.0) or (
        is_clear_gain(own - network, 2.0) and is_clear_gain(own - when_taught, 2.0)
    )


def _noise(teacher: Teacher, sample: Sample, draft: Draft) -> float:
    """As a draft's own errors show it, allowing for the numbers that it has fitted."""
    rows = sample.rows
    scores = _scores(teacher, draft, rows)
    return teacher.noise(rows, scores) * len(rows) / max(len(rows) - draft.n_numbers, 1)


def _scores(teacher: Teacher, draft: Draft, rows: np.ndarray) -> np.ndarray:
    inputs = teacher.inputs.of(teacher.context.data.values[rows])
    return draft.scores(inputs) + inputs.offset
