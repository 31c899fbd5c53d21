"""Meeting GroupGaps, first in the formulas and then in the full leaves."""

from collections.abc import Iterator, Sequence

from nidt.constraints import Bounds, FlipGap, GroupGap
from nidt.model.guard import ROUNDING
from nidt.training.constraints.gap_meter import GapMeter, Reading
from nidt.training.constraints.gap_prices import PriceSearch
from nidt.training.constraints.gap_shrinking import constant_anchors, shrink
from nidt.training.leaves.fitting import FittedLeaves, LeafFitter
from nidt.training.leaves.inequalities import RowInequalities
from nidt.training.leaves.posing import PosedFit
from nidt.training.settings import Settings

BALANCE_WORTH = 0.05  # the share of the training error that keeping the mean may add


def group_gaps_of(settings: Settings) -> list[GroupGap]:
    return [constraint for constraint in settings.constraints if isinstance(constraint, GroupGap)]


def close_formula_gaps(posed: PosedFit, fitter: LeafFitter, leaves: FittedLeaves) -> FittedLeaves:
    if not (constraints := group_gaps_of(posed.context.settings)):
        return leaves
    return _close(GapMeter(posed, constraints, leaves, formula_only=True), fitter.formula_programs)


def close_full_gaps(posed: PosedFit, fitter: LeafFitter, leaves: FittedLeaves) -> FittedLeaves:
    """The formulas must meet the constraints already."""
    if not (constraints := group_gaps_of(posed.context.settings)):
        return leaves
    return _close(GapMeter(posed, constraints, leaves, formula_only=False), fitter.full_programs)


def _close(meter: GapMeter, programs: Sequence[RowInequalities]) -> FittedLeaves:
    first = PriceSearch(meter, programs, keep_mean=meter.has_balance).run()
    if meter.meets(first) and meter.is_balanced(first) and (first is meter.start or meter.beats_mean(first)):
        return meter.leaves_with(first.coefficients)

    def cost(reading: Reading) -> tuple[float, float]:
        penalty = 1.0 if meter.is_balanced(reading) else 1 + BALANCE_WORTH
        return max(meter.excess(reading), 0.0), penalty * meter.error(reading)

    best = min(_alternatives(meter, programs, first), key=cost)
    if meter.excess(best) > ROUNDING:  # bounds may leave exactly the gap that is allowed
        raise _refusal(meter, best)
    return meter.leaves_with(best.coefficients)


def _alternatives(meter: GapMeter, programs: Sequence[RowInequalities], first: Reading) -> Iterator[Reading]:
    """Searches that ask for less than the first did, and then shrinking, which only bounds can defeat."""
    guarded, searched = meter.posed.context.settings.guard, [first]
    if meter.has_balance:
        searched.append(PriceSearch(meter, programs, keep_mean=False).run())
    if guarded and programs and not any(map(meter.meets, searched)):  # the guard enforces those anyway
        searched.append(PriceSearch(meter, (), keep_mean=False).run())
    yield from searched

    origins = [meter.start, *(each for each in searched if each is not meter.start and not meter.meets(each))]
    may_shift = meter.has_balance and (guarded or not meter.posed.context.guard.bounds)
    for anchor in constant_anchors(meter) if meter.formula_only else [meter.leaves.formulas]:
        for origin in origins:
            yield shrink(meter, origin.coefficients, anchor, keep_mean=False)
            if may_shift:
                yield shrink(meter, origin.coefficients, anchor, keep_mean=True)


def _refusal(meter: GapMeter, nearest: Reading) -> ValueError:
    unmet = nearest.gaps > meter.at_most
    constraints = " and ".join(
        str(constraint) for constraint, fails in zip(meter.constraints, unmet, strict=True) if fails
    )
    others = [each for each in meter.posed.context.settings.constraints if isinstance(each, Bounds | FlipGap)]
    return ValueError(
        f"{constraints} could not be met together with {' and '.join(map(str, others))}: the bounds hold the "
        "groups apart even under a constant prediction, and the smallest gap found was "
        f"{nearest.gaps[unmet].max() * meter.spread:.6g}."
    )
