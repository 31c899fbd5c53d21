"""The stages of a fit, in order."""

from dataclasses import replace

import numpy as np

from nidt.losses import ClassLoss, has_exposure
from nidt.model.fitted import Model
from nidt.model.intervals import Intervals
from nidt.model.network import Network
from nidt.training.algorithms import Algorithm, GrownTree
from nidt.training.compiling import is_ready
from nidt.training.constraints.group_gaps import close_group_gaps
from nidt.training.context import FitContext
from nidt.training.data import Data
from nidt.training.holdout import thin
from nidt.training.intervals import fit_intervals
from nidt.training.leaves.assembly import build_model
from nidt.training.leaves.balance import balance_leaves
from nidt.training.leaves.candidates import formula_basis
from nidt.training.leaves.posing import PosedFit, pose_problem
from nidt.training.leaves.summary import summarize_leaves
from nidt.training.leaves.units import Units
from nidt.training.leaves.unseen import with_average_for_unseen
from nidt.training.network.informing import informing_network
from nidt.training.preparation import prepare
from nidt.training.settings import Progress
from nidt.training.threads import one_blas_thread
from nidt.training.tree import kernels


@one_blas_thread()
def fit(data: Data, algorithm: Algorithm, progress: Progress) -> Model:
    context = prepare(data, algorithm.settings, fills_rare_missing=algorithm.fills_rare_missing)
    network = informing_network(context, progress)

    progress("Growing the tree" if is_ready(kernels.best_cut) else "Compiling the tree's kernels, once", 0.0)
    posed = _pose(context, algorithm, network)
    tree = algorithm.grow(posed)
    intervals = _size_intervals(posed, algorithm, tree)

    fitter, choice = algorithm.with_all_rows(posed, tree)
    leaves = fitter.fit_exactly(choice)
    leaves = balance_leaves(posed, leaves, context.data, np.arange(context.data.fit_rows.stop))
    leaves = close_group_gaps(posed, fitter, leaves)

    model = build_model(posed, leaves, summarize_leaves(posed, leaves), intervals)
    model = with_average_for_unseen(model, context.data)
    progress("Growing the tree", 1.0)
    return model


def _pose(context: FitContext, algorithm: Algorithm, network: Network | None) -> PosedFit:
    """Set up the leaves' problem, on a sample of the rows if they are more than the algorithm needs."""
    if len(context.holdout.train) > algorithm.most_rows:
        data, holdout = thin(context.data, context.holdout, int(algorithm.most_rows), context.settings.seed)
        context = replace(context, data=data, holdout=holdout)
    units = Units(
        context.settings.loss, context.scaling, formula_basis(context, algorithm.most_levels), network
    )
    penalty = algorithm.penalty(context)
    problem = pose_problem(context, units, penalty, uses_network_outputs=algorithm.uses_network_outputs)
    return PosedFit(context, units, problem)


def _size_intervals(posed: PosedFit, algorithm: Algorithm, tree: GrownTree) -> Intervals | None:
    """Measure the errors of a trial model, which is finished as the final one is but on the training rows."""
    context = posed.context
    if isinstance(context.settings.loss, ClassLoss) or has_exposure(context.settings.loss):
        return None
    (fitter, choice), validation, has_same_leaves = algorithm.trial(posed, tree)
    leaves = balance_leaves(posed, fitter.fit(choice), context.data, context.holdout.train)
    trial = build_model(posed, close_group_gaps(posed, fitter, leaves))
    if not (context.data.shows_noise or context.data.n_supplied):
        validation = validation[:0]
    return fit_intervals(posed, trial, context.holdout.train, validation, by_leaf=has_same_leaves)
