"""The network's correction to a page: in each leaf, a linear function of the page and the embeddings."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as with_fields

from nidt.data.sampling import subsample
from nidt.model.fitted import Model, in_chunks
from nidt.model.summaries import CorrectionSummary
from nidt.training.constraints.group_gaps import close_full_gaps
from nidt.training.constraints.programs import leaf_programs
from nidt.training.constraints.shaping import beats, with_every_program
from nidt.training.leaves.balance import balance_leaves
from nidt.training.leaves.fitting import Choice, FittedLeaves, LeafFitter
from nidt.training.leaves.posing import PosedFit, dense_problem
from nidt.training.leaves.tuning import choose_full_leaves
from nidt.training.leaves.units import Units
from nidt.training.nodes import Node
from nidt.training.page.draft import Draft
from nidt.training.page.finishing import Totalled
from nidt.training.page.lessons import Teacher

LEAST_GAIN, LEAST_ERRORS = 0.01, 2.0  # in R2 or D2, and in standard errors: what earns a correction its place
TUNED_NUMBERS = 4  # about what stopping, weighting and mixing the networks fit to the validation rows
SUMMARY_ROWS = 4096


class Tuning(NamedTuple):
    choice: Choice  # how far the full leaves may leave the network
    is_shaped: bool  # by the constraints' programs


@dataclass(frozen=True)
class _PageScore:
    """A page's standardised scores, as the columns of a design."""

    model: Model
    center: np.ndarray

    def __len__(self) -> int:
        return self.model.n_outputs

    def expand(self, values: np.ndarray) -> np.ndarray:
        return (self.model.formula_score(values) - self.center) / self.model.scale


@dataclass(frozen=True)
class Corrector:
    """Fits the full leaves of a page that was fitted to `rows`."""

    teacher: Teacher
    page: Model
    draft: Draft
    rows: np.ndarray

    @cached_property
    def posed(self) -> PosedFit:
        context, n_outputs = self.teacher.context, self.page.n_outputs
        units = Units(
            self.page.loss,
            context.scaling,
            _PageScore(self.page, context.scaling.center),
            self.teacher.network,
        )
        design = units.design(context.data.values, self.teacher.neural)
        as_it_is = np.eye(design.shape[1], n_outputs, -1)
        signs = np.r_[0, np.full(n_outputs, bool(context.roles.directions))]
        problem = dense_problem(context, units, design, self.teacher.outcomes, as_it_is, signs)
        return PosedFit(context, units, problem, lambda leaves: self._model_of(units, leaves))

    def tuned(self) -> Tuning:
        context = self.teacher.context
        validation, choice = context.holdout.validation, Choice(len(self.draft.leaves) - 1)
        is_shaped = not context.settings.guard
        if not len(validation):
            return Tuning(choice, is_shaped)

        def choose(is_shaped: bool) -> Choice:
            return choose_full_leaves(
                self._fitter(is_shaped), self._formulas, choice, context.holdout.n_held_out
            )

        plain = choose(is_shaped)
        if is_shaped or not (context.guard.bounds or context.guard.flips):
            return Tuning(plain, is_shaped)
        # A program bends a whole leaf to spare a few rows, so it is used only if it beats the guard alone.
        shaped = choose(is_shaped=True)
        models = (
            self.posed.model_of(self._fitter(flag).complete(self._formulas, each, exact=False))
            for each, flag in ((shaped, True), (plain, False))
        )
        return Tuning(shaped, True) if beats(self.posed, *models) else Tuning(plain, False)

    def corrected(self, tuning: Tuning, totals: Totalled, *, exact: bool) -> Model:
        """Unless `exact`, a loss that is not quadratic is only approximated."""
        fitter = self._fitter(tuning.is_shaped)
        leaves = fitter.complete(self._formulas, tuning.choice, exact=exact)
        leaves = balance_leaves(self.posed, leaves, *totals, formula_only=False)
        return self.posed.model_of(close_full_gaps(self.posed, fitter, leaves))

    def gain_of(self, corrected: Model) -> CorrectionSummary:
        """On the validation rows, as a share of a constant's error."""
        data, loss, rows = self.teacher.context.data, self.page.loss, self.teacher.context.holdout.validation
        target, weight = data.target[rows], data.loss_weight[rows] / data.loss_weight[rows].sum()
        mean = np.average(data.target, axis=0, weights=data.loss_weight)
        page, whole = self.predictions(corrected, rows)
        constant = weight @ loss.error(np.broadcast_to(mean, target.shape), target)
        errors = loss.error(whole, target)
        gains = (loss.error(page, target) - errors) / (constant or np.inf)
        gain, holdout = float(weight @ gains), self.teacher.context.holdout
        # Rows of one group are no independent evidence, but few groups cannot show their own scatter.
        by_row = weight * (gains - gain)
        error = max(map(_standard_error, (by_row, np.bincount(holdout.validation_groups, by_row))))
        optimism = TUNED_NUMBERS / len(rows) * (weight @ errors) / (constant or np.inf)
        return CorrectionSummary(gain - float(optimism), error, len(rows), 0.0, 0.0)

    def with_sizes(self, corrected: Model, summary: CorrectionSummary) -> Model:
        rows = subsample(self.rows, SUMMARY_ROWS)
        parts = corrected.parts(
            self.teacher.context.data.values[rows], neural=self.posed.neural(corrected, rows)
        )
        squares, n_leaves = (
            (((parts.score - parts.formula) / corrected.scale) ** 2).mean(axis=1),
            corrected.tree.n_leaves,
        )
        by_leaf = np.bincount(parts.leaf, squares, n_leaves) / np.bincount(
            parts.leaf, minlength=n_leaves
        ).clip(1)
        page, whole = self.predictions(corrected, self.rows)
        sizes = np.abs(whole - page).max(axis=1)
        typical = np.quantile(
            sizes, 0.5, weights=self.teacher.context.data.weight[self.rows], method="inverted_cdf"
        )
        return with_fields(
            corrected,
            summary=with_fields(corrected.summary, typical_correction=corrected.scale * np.sqrt(by_leaf)),
            correction=with_fields(summary, typical=float(typical), largest=float(sizes.max())),
        )

    def predictions(self, corrected: Model, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the page alone, and of the whole model."""
        values = self.teacher.context.data.values

        def whole(rows: np.ndarray) -> np.ndarray:
            return corrected.parts(values[rows], neural=self.posed.neural(corrected, rows)).prediction

        return in_chunks(lambda rows: self.page.parts(values[rows]).prediction, rows), in_chunks(whole, rows)

    @property
    def _formulas(self) -> list[np.ndarray]:
        return [self.posed.problem.formula_prior] * len(self.draft.places)

    @cached_property
    def _plain_fitter(self) -> LeafFitter:
        context, problem, places, nodes = self.teacher.context, self.posed.problem, self.draft.places, []
        held_out = np.setdiff1d(context.holdout.validation, self.rows)
        for place, parent, split in zip(places, self.draft.parents, self.draft.splits, strict=True):
            holds = place.holds(context.data.values)
            rows = self.rows[holds[self.rows]]
            quadratic = problem.quadratic(rows, problem.formula_prior)
            nodes.append(Node(parent, len(place.path), rows, held_out[holds[held_out]], quadratic, split))
        return LeafFitter.of(problem, nodes)

    def _fitter(self, is_shaped: bool) -> LeafFitter:
        return self._shaped_fitter if is_shaped else self._plain_fitter

    @cached_property
    def _shaped_fitter(self) -> LeafFitter:
        return with_every_program(self._plain_fitter, leaf_programs(self.posed))

    def _model_of(self, units: Units, leaves: FittedLeaves) -> Model:
        assert leaves.full_leaves is not None
        full, of_page = units.for_model(leaves.full_leaves), slice(1, units.n_formula)
        page_weights = leaves.full_leaves[:, of_page]
        full[:, 0] -= units.scaling.center @ page_weights
        return with_fields(self.page, full_leaves=np.delete(full, of_page, axis=1), page_weights=page_weights)


def earns_its_place(summary: CorrectionSummary) -> bool:
    return summary.gain >= max(LEAST_GAIN, LEAST_ERRORS * summary.standard_error)


def _standard_error(deviations: np.ndarray) -> float:
    """Of the sum of independent parts, given each one's distance from its expected value."""
    return float(np.sqrt(deviations @ deviations * len(deviations) / max(len(deviations) - 1, 1)))
