"""Growing and pruning a draft until no exchange of numbers improves it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from nidt.data.schema import FEW_LEVELS
from nidt.training.context import FitContext
from nidt.training.page.column_moves import column_moves
from nidt.training.page.composite_moves import MOST_INPUTS, composite_moves, new_composite_moves, slope_moves
from nidt.training.page.draft import Draft, Size
from nidt.training.page.lessons import Lessons
from nidt.training.page.moves import Move, grown
from nidt.training.page.prices import COMPOSITE_NUMBERS, Prices, burden
from nidt.training.page.pruning import pruned
from nidt.training.page.refit import Fit
from nidt.training.page.required import first_draft
from nidt.training.page.split_moves import split_moves
from nidt.training.page.tidying import tidied
from nidt.training.tree.cuts import SearchSpace
from nidt.training.tree.growth import SizeLimits
from nidt.training.tree.limits import greedy_search, search_space, size_limits, usual_min_leaf
from nidt.training.tree.lookahead import LookaheadSearch

# A page of this many numbers has this many lines for them. A larger budget gets more in proportion.
USUAL_NUMBERS, MOST_LINES = 150, 52

SHORTLIST = 48  # moves on single columns that are scored exactly in a round
GROWTH, LEAST_GROWTH = 0.5, 12  # of a round: as a share of the draft's numbers, and in numbers
OPENING_NUMBERS, CURVE_ROUNDS, OPENING_ROUNDS = 60, 2, 4  # curves get the first rounds to themselves
DEARER = 3.0  # the factor between the prices at which smaller pages are offered
PATCH_NUMBERS = 30  # at most
GROWING_ROUNDS, EXCHANGE_ROUNDS = 6, 9  # after the opening: until the draft is full, and from then on
SLOWING = 1.3  # in prices: a round whose last move gains less has begun the exchanges
EXTRA_INPUTS = 2
STEPS, LAST_STEPS = 4, 15
KEPT_ABOVE = 0.8  # of the price: below 1, so that a number is not added and dropped in turn
PRUNED_BELOW = 0.5  # of the gain per number of the last move that was made


class _Plan(NamedTuple):
    """One stretch of the search."""

    budget: int
    rounds: int
    has_composites: bool = False  # whether it may start any
    has_splits: bool = False
    is_last: bool = False


@dataclass(frozen=True)
class PageSearch:
    context: FitContext
    lessons: Lessons

    def run(self) -> Draft:
        """Composites can mimic a tree badly and leave it no room. So an opening without them competes."""
        first, most = (
            first_draft(self.lessons.inputs, self.context.scaling.start),
            self.context.settings.max_numbers,
        )
        if first.n_numbers > most:
            raise ValueError(
                f"bands, special and include need {first.n_numbers} numbers, but max_numbers is {most}."
            )
        budget = min(most, OPENING_NUMBERS + first.n_numbers - 1)
        curves = self._grown(Fit(self.lessons, first), _Plan(budget, CURVE_ROUNDS))
        plan = _Plan(budget, OPENING_ROUNDS, has_splits=True)
        opening = self._grown(curves, plan)
        if self._most.composites:
            rival = self._grown(curves, plan._replace(has_composites=True))
            if self._cost(rival, budget) + self._prices.composite(opening) < self._cost(opening, budget):
                opening = rival
        return self._finished(opening).draft

    def patch(self) -> Draft:
        """A few curves, to add to the network's scores. They include those that the user has asked for."""
        first = first_draft(self.lessons.inputs, 0 * self.context.scaling.start)
        plan = _Plan(PATCH_NUMBERS + first.n_numbers - 1, CURVE_ROUNDS + 1)
        return self._grown(Fit(self.lessons, first), plan).draft

    def resumed(self, draft: Draft) -> Draft:
        return self._finished(Fit(self.lessons, draft)).draft

    def smaller(self, draft: Draft) -> Iterator[Draft]:
        """What is left of a draft as the price of a number rises, down to a constant."""
        fit, price = Fit(self.lessons, draft), self._prices.number
        while fit.draft.n_numbers > 1 and price < self._prices.constant_loss:
            before, price = fit, DEARER * price
            while (
                draft := pruned(fit, fit.draft.n_numbers, MOST_INPUTS, price, COMPOSITE_NUMBERS * price)
            ) is not fit.draft:
                fit = fit.of(draft).stepped(STEPS)
            if fit is not before:
                yield fit.draft

    def _finished(self, fit: Fit) -> Fit:
        rounds = round(GROWING_ROUNDS * math.sqrt(self._pages)) + EXCHANGE_ROUNDS
        plan = _Plan(
            self.context.settings.max_numbers, rounds, has_composites=True, has_splits=True, is_last=True
        )
        return self._grown(fit, plan).stepped(LAST_STEPS)

    def _grown(self, start: Fit, plan: _Plan) -> Fit:
        """The best draft within the limits that some rounds of growing and pruning meet."""
        fit = best = start.stepped(STEPS)
        n_exchanged, was_stuck = 0, False  # once growth ends, a few rounds exchange weak numbers for better
        for round_ in range(plan.rounds):
            n_left = min(EXCHANGE_ROUNDS - n_exchanged, plan.rounds - round_)
            most_inputs = _most_inputs(n_left)
            is_full = fit.draft.n_numbers >= plan.budget - LEAST_GROWTH / 3
            room = LEAST_GROWTH if is_full else max(LEAST_GROWTH, int(GROWTH * fit.draft.n_numbers))
            moves = self._moves(fit, plan, most_inputs, looks_ahead=was_stuck)
            larger, rate = grown(fit, moves, self._most, min(room, plan.budget), self._prices.number)
            is_stuck = larger is fit.draft
            before, fit = fit, tidied(fit.of(larger).stepped(STEPS)).stepped()
            # Under a curved link, a move for a few rows can promise far more than it then gains.
            rate = min(rate, (before.loss - fit.loss) / max(larger.n_numbers - before.draft.n_numbers, 1))
            fit = self._pruned(fit, plan.budget, most_inputs, rate)
            best = min(best, fit, key=lambda each: self._cost(each, plan.budget))
            if n_exchanged or is_full or rate < SLOWING * self._prices.number:
                n_exchanged += 1
            if n_exchanged >= EXCHANGE_ROUNDS or (is_stuck and (was_stuck or not plan.is_last)):
                break
            was_stuck = is_stuck
        if plan.is_last or not self._fits(fit.draft, plan.budget, MOST_INPUTS):
            fit = self._pruned(fit, plan.budget, MOST_INPUTS, 0.0)
        return min(best, fit, key=lambda each: self._cost(each, plan.budget))

    def _moves(self, fit: Fit, plan: _Plan, most_inputs: int, *, looks_ahead: bool) -> list[Move]:
        settings, most = self.context.settings, self._most
        moves = [*column_moves(fit, most, SHORTLIST), *slope_moves(fit), *composite_moves(fit, most_inputs)]
        if plan.has_composites and len(fit.draft.composites) < most.composites:
            moves += new_composite_moves(fit)
        if plan.has_splits:
            # Looking ahead is slow, so it waits until no plainer move gains. Constant leaves depend on it.
            looks_ahead = looks_ahead or not most.leaf_curves
            greedy = greedy_search(settings)
            search = LookaheadSearch(greedy, settings.lookahead if looks_ahead else 0)
            moves += split_moves(fit, self._space, search, self._limits, most)
        return moves

    def _pruned(self, fit: Fit, budget: int, most_inputs: int, rate: float) -> Fit:
        """`rate` is the gain per number of the last move that was made."""
        least_rate = max(KEPT_ABOVE * self._prices.number, PRUNED_BELOW * rate)
        composite_price = self._prices.composite(fit)
        while (draft := pruned(fit, budget, most_inputs, least_rate, composite_price)) is not fit.draft:
            smaller = fit.of(draft).stepped()
            allowed = (least_rate + self._prices.number) * (
                fit.draft.n_numbers - draft.n_numbers
            ) + 2 * self._prices.number
            allowed += 2 * composite_price * (burden(fit.draft) - burden(draft))
            if self._fits(fit.draft, budget, most_inputs) and smaller.loss - fit.loss > allowed:
                break  # the loss was misjudged, as it can be for a composite or under a curved link
            fit = smaller
            if self._fits(fit.draft, budget, most_inputs):
                break
        return fit

    @staticmethod
    def _fits(draft: Draft, budget: int, most_inputs: int) -> bool:
        return draft.n_numbers <= budget and all(
            len(line.axes) <= most_inputs for line in draft.composites.values()
        )

    def _cost(self, fit: Fit, budget: int) -> float:
        if not self._fits(fit.draft, budget, MOST_INPUTS):
            return math.inf
        return self._prices.cost(fit)

    @cached_property
    def _prices(self) -> Prices:
        return Prices.of(self.lessons, self.context.scaling.start)

    @property
    def _pages(self) -> float:
        return max(self.context.settings.max_numbers / USUAL_NUMBERS, 1.0)

    @cached_property
    def _most(self) -> Size:
        settings = self.context.settings
        return Size(
            # A composite's weights would have to suit every class at once.
            composites=settings.max_composites if settings.loss.n_outputs == 1 else 0,
            leaves=self._limits.max_leaves,
            leaf_curves=math.inf if settings.max_terms is None else settings.max_terms,
            lines=self._pages * MOST_LINES,
        )

    @cached_property
    def _limits(self) -> SizeLimits:
        return size_limits(self.context.settings, float(self.lessons.count.sum()))

    @cached_property
    def _space(self) -> SearchSpace:
        total = float(self.lessons.count.sum())
        context, columns = self.context, self.context.data.schema.columns
        # A split on a long list of levels would fill the page.
        splits = [j for j in context.roles.splits if len(columns[j].levels) <= FEW_LEVELS]
        splits = [j for j in splits if j not in context.roles.flipped]
        context = replace(context, roles=replace(context.roles, splits=splits))
        return search_space(context, self.lessons.inputs.values, total, usual_min_leaf(context, total))


def _most_inputs(rounds_left: int) -> int:
    """A composite first gets more columns than it may keep, to find better ones, and then sheds them."""
    return MOST_INPUTS + min(max((rounds_left - 2) // 3, 0), EXTRA_INPUTS)
