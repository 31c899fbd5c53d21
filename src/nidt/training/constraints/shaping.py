"""Deciding which of the paper's programs shape the leaves, given that a guard follows them."""

from dataclasses import replace

from nidt.data.sampling import subsample
from nidt.model.fitted import Model
from nidt.training.constraints.programs import Programs
from nidt.training.holdout import is_clear_gain
from nidt.training.leaves.fitting import Choice, LeafFitter
from nidt.training.leaves.posing import PosedFit

COMPARED_ROWS = 4096
CLEARLY = 1.5  # standard errors by which a program must win


def with_every_program(fitter: LeafFitter, programs: Programs) -> LeafFitter:
    every = programs.bounds + programs.flips
    return replace(fitter, formula_programs=every, full_programs=every)


def with_needed_programs(posed: PosedFit, fitter: LeafFitter, programs: Programs) -> LeafFitter:
    """Behind a guard only the formulas' FlipGap program is needed: they must not show a ruled-out effect."""
    if posed.context.settings.guard:
        return replace(fitter, formula_programs=programs.flips)
    return with_every_program(fitter, programs)


def with_useful_programs(
    posed: PosedFit, fitter: LeafFitter, choice: Choice, programs: Programs
) -> LeafFitter:
    """A program bends a whole leaf to spare a few rows, so it is added only if it beats the guard alone."""
    if not (programs.bounds and posed.context.settings.guard):
        return fitter
    shaped = replace(fitter, formula_programs=programs.bounds + programs.flips)
    return (
        shaped if beats(posed, *(posed.model_of(each.fit(choice)) for each in (shaped, fitter))) else fitter
    )


def beats(posed: PosedFit, model: Model, rival: Model) -> bool:
    """Whether a model is clearly better on the validation rows than one with other leaves."""
    data, rows = posed.context.data, subsample(posed.context.holdout.validation, COMPARED_ROWS)
    neural = posed.neural(model, rows)
    own, other = (
        model.loss.error(each.parts(data.values[rows], neural=neural).prediction, data.target[rows])
        for each in (model, rival)
    )
    return is_clear_gain(data.loss_weight[rows] * (own - other), CLEARLY)
