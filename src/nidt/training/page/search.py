"""Growing and pruning a draft until no exchange of numbers improves it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from nidt.data.schema import FEW_LEVELS
from nidt.training.context import FitContext
from nidt.training.page.column_moves import column_moves
from nidt.training.page.composite_moves import MOST_INPUTS, composite_moves, new_composite_moves, slope_moves
from nidt.training.page.draft import Draft, Size
from nidt.training.page.lessons import Lessons
from nidt.training.page.moves import Move, grown
from nidt.training.page.pruning import SPLIT_SHARE, pruned
from nidt.training.page.refit import Fit
from nidt.training.page.split_moves import split_moves
from nidt.training.page.tidying import tidied
from nidt.training.tree.cuts import SearchSpace
from nidt.training.tree.growth import SizeLimits
from nidt.training.tree.limits import search_space, size_limits, usual_min_leaf
from nidt.training.tree.lookahead import LookaheadSearch
from nidt.training.tree.search import BinnedSearch

# What fits on a page of 150 numbers, besides them. A larger budget gets more in proportion.
USUAL_NUMBERS, MOST_CURVES, MOST_LINES = 150, 30, 52

# What must be gained, as a share of a constant's loss, to be worth reading.
NUMBER_SHARE, COMPOSITE_SHARE = 2e-5, 5e-4
# A composite is hard to read, and its weights can fit noise. So it must also gain the price of this many
# numbers, but need not gain more than this share of the loss that is left.
COMPOSITE_NUMBERS, COMPOSITE_REMAINDER = 10, 0.02
SMALL_PAGE, SMALL_PAGE_MARGIN = 60, 2  # in numbers, and in prices of a composite

SHORTLIST = 48  # moves on single columns that are scored exactly in a round
GROWTH, LEAST_GROWTH = 0.5, 12  # of a round: as a share of the draft's numbers, and in numbers
FIRST_COMPOSITE, FIRST_SPLIT = 2, 3  # rounds; curves get the first turn
GROWING_ROUNDS, EXCHANGE_ROUNDS = 12, 9  # at most, until the draft is full and after that
EXTRA_INPUTS = 2  # a composite first gets more columns than it may keep, and so can find better ones
STEPS, LAST_STEPS = 4, 15
PRUNED_BELOW = 0.5  # of the gain per number of the last move that was made


@dataclass(frozen=True)
class PageSearch:
    context: FitContext
    lessons: Lessons
    has_composites: bool = True

    def run(self, start: Draft) -> Draft:
        """A small page with composites is sought again without, and they stay only if they clearly gain."""
        best = self.search(start)
        if best.draft.composites and best.draft.n_numbers <= SMALL_PAGE and not start.composites:
            plain = replace(self, has_composites=False).search(start)
            if self._cost(plain) <= self._cost(best) + SMALL_PAGE_MARGIN * self._composite_price(best):
                return plain.draft
        return best.draft

    def search(self, start: Draft) -> Fit:
        budget = self.context.settings.max_numbers
        fit = best = Fit(self.lessons, start).stepped(4)
        n_growing, n_exchanged, was_stuck = GROWING_ROUNDS * math.sqrt(self._pages), 0, False
        for round_ in range(math.ceil(n_growing) + EXCHANGE_ROUNDS + 1):
            most_inputs = MOST_INPUTS + max(EXTRA_INPUTS - (n_exchanged + 1) // 3, 0)
            is_full = fit.draft.n_numbers >= budget - 4
            room = LEAST_GROWTH if is_full else max(LEAST_GROWTH, int(GROWTH * fit.draft.n_numbers))
            moves = self._moves(fit, round_, most_inputs, looks_ahead=was_stuck)
            larger, rate = grown(fit, moves, self._most, min(room, budget), self._price)
            is_stuck = larger is fit.draft
            fit = tidied(fit.of(larger).stepped(STEPS)).stepped()
            fit = self._pruned(fit, most_inputs, rate)
            if self._cost(fit) < self._cost(best):
                best = fit
            if round_ >= FIRST_SPLIT and is_stuck and was_stuck:
                break
            was_stuck = is_stuck and round_ >= FIRST_SPLIT
            is_slowing = round_ > FIRST_SPLIT and rate < 1.3 * self._price
            n_exchanged += bool(n_exchanged or is_full or is_slowing or round_ >= n_growing)
            if n_exchanged >= EXCHANGE_ROUNDS:
                break
        best = min(best, self._pruned(fit, MOST_INPUTS, 0.0), key=self._cost)
        return best.stepped(LAST_STEPS)

    def _moves(self, fit: Fit, round_: int, most_inputs: int, *, looks_ahead: bool) -> list[Move]:
        settings, most = self.context.settings, self._most
        moves = [*column_moves(fit, most, SHORTLIST), *slope_moves(fit), *composite_moves(fit, most_inputs)]
        if round_ >= FIRST_COMPOSITE and len(fit.draft.composites) < most.composites:
            moves += new_composite_moves(fit)
        if round_ >= FIRST_SPLIT:
            # Looking ahead is slow, so it waits until no plainer move gains.
            greedy = BinnedSearch(settings.max_bins) if settings.max_bins else BinnedSearch()
            search = LookaheadSearch(greedy, settings.lookahead if looks_ahead else 0)
            moves += split_moves(fit, self._space, search, self._limits, most)
        return moves

    def _pruned(self, fit: Fit, most_inputs: int, rate: float) -> Fit:
        budget, least_rate = self.context.settings.max_numbers, max(0.8 * self._price, PRUNED_BELOW * rate)
        while (
            draft := pruned(fit, budget, most_inputs, least_rate, self._composite_price(fit))
        ) is not fit.draft:
            smaller = fit.of(draft).stepped()
            allowed = 2 * max(self._price, rate) * (fit.draft.n_numbers - draft.n_numbers + 2)
            allowed += self._composite_price(fit) * (
                len(fit.draft.composites) - len(draft.composites) + len(fit.draft.leaves) - len(draft.leaves)
            )
            if self._fits(fit.draft, most_inputs) and smaller.loss - fit.loss > allowed:
                break  # what a composite loses was misjudged
            fit = smaller
            if self._fits(fit.draft, most_inputs):
                break
        return fit

    def _fits(self, draft: Draft, most_inputs: int) -> bool:
        is_narrow = all(len(line.axes) <= most_inputs for line in draft.composites.values())
        return is_narrow and draft.n_numbers <= self.context.settings.max_numbers

    def _cost(self, fit: Fit) -> float:
        if not self._fits(fit.draft, MOST_INPUTS):
            return math.inf
        return (
            fit.loss
            + self._price * fit.draft.n_numbers
            + self._composite_price(fit)
            * (len(fit.draft.composites) + SPLIT_SHARE * (len(fit.draft.leaves) - 1))
        )

    def _composite_price(self, fit: Fit) -> float:
        """What a composite must gain beyond the price of its numbers, since it is harder to read."""
        return max(
            COMPOSITE_NUMBERS * self._price,
            min(COMPOSITE_SHARE * self._constant_loss, COMPOSITE_REMAINDER * fit.loss),
        )

    @cached_property
    def _price(self) -> float:
        return max(self.lessons.price, NUMBER_SHARE * self._constant_loss)

    @cached_property
    def _constant_loss(self) -> float:
        return Fit(self.lessons, Draft.constant(self.context.scaling.start)).loss

    @property
    def _pages(self) -> float:
        return max(self.context.settings.max_numbers / USUAL_NUMBERS, 1.0)

    @cached_property
    def _most(self) -> Size:
        settings = self.context.settings
        return Size(
            curves=self._pages * MOST_CURVES,
            # A composite's weights would have to suit every class at once.
            composites=settings.max_composites if self.has_composites and settings.loss.n_outputs == 1 else 0,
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
        context = replace(context, roles=replace(context.roles, splits=splits))
        return search_space(context, self.lessons.inputs.values, total, usual_min_leaf(context, total))
