"""Choosing the shrinkage and the number of leaves on validation rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nidt.training.leaves.fitting import BLENDS, Choice, LeafFitter, Strength
from nidt.training.nodes import leaf_indices

FORMULA_STRENGTHS = (0.0, 0.7, 7.0, 50.0)
# Without shrinkage a column that barely varies in a leaf can get a wild slope, which few validation
# rows would expose. So no shrinkage must win clearly, as it does when the data has no noise.
UNSHRUNK_HANDICAP = 1.25
FULL_STRENGTHS = (np.inf, 3000.0, 300.0, 30.0, 3.0, 0.0)  # infinity keeps the network's prediction
# One more leaf must remove this share of the validation loss, and this many observations' worth.
LEAF_COST, LEAF_LUCK = 0.001, 0.3

# Formulas and network err differently, so on noisy tables a mix beats both. Few validation rows
# cannot place it well, so it has a normal prior.
BLEND_PRIOR, BLEND_SPREAD = 0.3, 0.2


def choose_formulas(fitters: Sequence[LeafFitter], n_observations: int) -> Choice:
    """Choose for the first tree. Any others were grown on folds, and add their own held-out rows.

    Pruning undoes the last splits, so it has a single number to choose from few rows.
    """
    main, handicap = fitters[0], np.where(FORMULA_STRENGTHS, 1.0, UNSHRUNK_HANDICAP)
    roots = [Strength(strength, strength) for strength in FORMULA_STRENGTHS]
    root = FORMULA_STRENGTHS[(sum(_pruning_path(each, roots, 0)[0] for each in fitters) * handicap).argmin()]
    strengths = [Strength(root, strength) for strength in FORMULA_STRENGTHS]
    path = sum(_pruning_path(each, strengths, main.n_splits) for each in fitters) * handicap
    negligible = 1e-10 * main.problem.weight[main.nodes[0].held_out].sum() * len(fitters)
    leaf_cost = (LEAF_COST + LEAF_LUCK / n_observations) * path + negligible
    n_splits, best = np.unravel_index((path + leaf_cost * np.arange(len(path))[:, None]).argmin(), path.shape)
    return Choice(int(n_splits), strengths[best])


def choose_full_leaves(
    fitter: LeafFitter, formulas: list[np.ndarray], choice: Choice, n_observations: int
) -> Choice:
    """Add to a choice how far the full leaves may leave the network. `formulas` are those of all nodes."""
    root = _most_shrunk(fitter.pruned(0), formulas, [Strength(each, np.inf) for each in FULL_STRENGTHS]).root
    full = _most_shrunk(fitter, formulas, [Strength(root, each) for each in FULL_STRENGTHS])
    loss = fitter.blend_losses(formulas, fitter.full_leaves(formulas, full), lambda node: node.held_out)
    surprise = n_observations * np.log(loss + 1e-300) + ((BLENDS - BLEND_PRIOR) / BLEND_SPREAD) ** 2
    return replace(choice, full=full, blend=float(BLENDS[surprise.argmin()]))


def _pruning_path(fitter: LeafFitter, strengths: list[Strength], n_splits: int) -> np.ndarray:
    """The formulas' held-out loss after 0 to `n_splits` splits, shape (n_splits + 1, strengths)."""
    kept = fitter.pruned(n_splits)
    fits = np.array([kept.formulas(strength) for strength in strengths])
    loss = np.array(
        [kept.problem.losses(node.held_out, fits[:, i]).sum(axis=1) for i, node in enumerate(kept.nodes)]
    )
    steps = np.zeros((n_splits + 1, len(strengths)))
    steps[0] = loss[0]
    steps[1 : kept.n_splits + 1] = (
        loss[1::2] + loss[2::2] - loss[[node.parent or 0 for node in kept.nodes[1::2]]]
    )
    return steps.cumsum(axis=0)


def _most_shrunk(fitter: LeafFitter, formulas: list[np.ndarray], strengths: list[Strength]) -> Strength:
    """Leave the first, most shrunk choice only for a gain that exceeds its standard error."""
    fits = np.array([fitter.full_leaves(formulas, strength) for strength in strengths])
    losses = np.hstack(
        [fitter.problem.losses(fitter.nodes[i].held_out, fits[:, i]) for i in leaf_indices(fitter.nodes)]
    )
    change = losses * np.where(np.min(strengths, axis=1), 1.0, UNSHRUNK_HANDICAP)[:, None]
    change -= change[0]
    return strengths[int((change.sum(axis=1) + change.std(axis=1) * np.sqrt(change.shape[1])).argmin())]
