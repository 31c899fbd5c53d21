"""Deciding which of the paper's programs shape the leaves, given that a guard follows them."""

from dataclasses import replace

import numpy as np

from nidt.data.sampling import subsample
from nidt.training.constraints.programs import Programs
from nidt.training.leaves.assembly import build_model
from nidt.training.leaves.fitting import Choice, LeafFitter
from nidt.training.leaves.posing import PosedFit
from nidt.training.leaves.tuning import choose_full_leaves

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
) -> tuple[LeafFitter, Choice]:
    """A program bends a whole leaf to spare a few rows, so it is added only if it beats the guard alone."""
    context, every = posed.context, programs.bounds + programs.flips
    if not (every and context.settings.guard):
        return fitter, choice
    rows = subsample(context.holdout.validation, COMPARED_ROWS)
    values, target, weight = (
        context.data.values[rows],
        context.data.target[rows],
        context.data.loss_weight[rows],
    )
    plain = build_model(posed, fitter.fit(choice))
    neural = posed.neural(plain, rows)

    def beats_guard_alone(fitter: LeafFitter, choice: Choice, *, formula_only: bool) -> bool:
        losses = []
        for model in (plain, build_model(posed, fitter.fit(choice))):
            prediction = model.parts(values, formula_only=formula_only, neural=neural).prediction
            losses.append(weight * model.loss.error(prediction, target))
        change = losses[1] - losses[0]
        return bool(change.sum() + CLEARLY * change.std() * np.sqrt(len(change)) < 0)

    shaped = replace(fitter, formula_programs=every)
    if programs.bounds and beats_guard_alone(shaped, choice, formula_only=True):
        fitter = shaped
    if plain.has_correction:
        shaped = replace(fitter, full_programs=every)
        retuned = choose_full_leaves(shaped, choice, context.holdout.n_held_out)
        if beats_guard_alone(shaped, retuned, formula_only=False):
            return shaped, retuned
    return fitter, choice
