"""Deciding which of the paper's programs shape the leaves, given that a guard follows them."""

from dataclasses import replace

import numpy as np

from nidt.data.sampling import subsample
from nidt.training.constraints.programs import bound_limits, flip_limits
from nidt.training.flatten import flatten
from nidt.training.holdout import Holdout
from nidt.training.leaves.assembly import Assembly, FittedLeaves
from nidt.training.leaves.tuning import Choice, Tuner

COMPARED_ROWS = 4096
CLEARLY = 1.5  # standard errors by which a program must win


def fit_leaves(tuner: Tuner, choice: Choice) -> FittedLeaves:
    tree, leaves = flatten(tuner.nodes, choice.n_splits)
    formulas, full_leaves = tuner.fit(choice)
    nodes = [tuner.nodes[leaf] for leaf in leaves]
    return FittedLeaves(
        tree,
        nodes,
        np.array(formulas)[leaves],
        None if full_leaves is None else np.array(full_leaves)[leaves],
    )


def choose_programs(
    assembly: Assembly, tuner: Tuner, folds: list[Tuner], holdout: Holdout
) -> tuple[Tuner, Choice]:
    """A program bends a whole leaf to spare a few rows, so it is kept only if it beats the guard alone.

    Formulas always keep their FlipGap program: they must not show an effect that is ruled out.
    """
    settings, guard, values = assembly.settings, assembly.guard, assembly.data.values
    own = values[assembly.data.fit_rows]
    bounds = bound_limits(guard, own, tuner.problem.design, assembly.to_score, sample=settings.guard)
    flips = None
    if settings.loss.n_outputs == 1:
        flips = flip_limits(guard, own, assembly.design, assembly.to_score_gap, sample=settings.guard)
    every = tuple(each for each in (bounds, flips) if each)
    as_published = settings.published or not settings.guard
    least = every if as_published else (flips,) if flips else ()
    tuner = replace(tuner, formula_limits=least, full_limits=every if as_published else ())
    if not (settings.is_tuned and len(holdout.validation)):
        too_small = settings.is_tuned and settings.validation_fraction != 0
        return tuner, Choice(len(tuner.nodes) // 2, trusts_network=not too_small)
    choice = tuner.choose(holdout.n_held_out, folds, holdout.n_in_folds)
    if as_published or not every:
        return tuner, choice

    rows = subsample(holdout.validation, COMPARED_ROWS)
    target, weight = assembly.data.target[rows], assembly.data.loss_weight[rows]
    plain = assembly.model(fit_leaves(tuner, choice))
    neural = assembly.neural(plain, rows)

    def beats_guard_alone(tuner: Tuner, choice: Choice, *, formula_only: bool) -> bool:
        losses = []
        for model in (plain, assembly.model(fit_leaves(tuner, choice))):
            prediction = model.parts(values[rows], formula_only=formula_only, neural=neural).prediction
            losses.append(weight * settings.loss.error(prediction, target))
        change = losses[1] - losses[0]
        return bool(change.sum() + CLEARLY * change.std() * np.sqrt(len(change)) < 0)

    if bounds and beats_guard_alone(
        shaped := replace(tuner, formula_limits=every), choice, formula_only=True
    ):
        tuner = shaped
    if plain.has_correction:
        shaped = replace(tuner, full_limits=every)
        retuned = shaped.choose_full(choice, holdout.n_held_out)
        if beats_guard_alone(shaped, retuned, formula_only=False):
            return shaped, retuned
    return tuner, choice
