"""The stages of a fit, in order."""

from dataclasses import replace

import numpy as np
from msgspec.structs import replace as with_fields

from nidt.model.fitted import Model
from nidt.model.intervals import Intervals
from nidt.model.network import Network
from nidt.training.algorithms import Algorithm, GrownTree, TreeAlgorithm
from nidt.training.compiling import is_ready
from nidt.training.constraints.group_gaps import close_formula_gaps, close_full_gaps
from nidt.training.context import FitContext
from nidt.training.data import Data
from nidt.training.erased import warn_of_erased_effects
from nidt.training.holdout import thin
from nidt.training.intervals import fit_intervals, has_intervals
from nidt.training.leaves.balance import balance_leaves
from nidt.training.leaves.candidates import formula_basis
from nidt.training.leaves.fitting import FittedLeaves, LeafFitter
from nidt.training.leaves.posing import PosedFit, pose_formulas
from nidt.training.leaves.summary import summarize_leaves
from nidt.training.leaves.unseen import with_average_for_unseen
from nidt.training.network.informing import informing_network
from nidt.training.page.pipeline import fit_page
from nidt.training.preparation import prepare
from nidt.training.settings import Progress
from nidt.training.summaries import with_summaries
from nidt.training.threads import one_blas_thread
from nidt.training.tree import kernels


@one_blas_thread()
def fit(data: Data, algorithm: Algorithm, progress: Progress) -> Model:
    context = prepare(data, algorithm.settings, fills_rare_missing=algorithm.fills_rare_missing)
    network = informing_network(context, progress)

    stage = "Growing the tree" if isinstance(algorithm, TreeAlgorithm) else "Fitting the page"
    progress(stage if is_ready(kernels.best_cut) else "Compiling the search, once", 0.0)
    if isinstance(algorithm, TreeAlgorithm):
        model = _fit_tree(context, algorithm, network)
    else:
        assert network is not None
        model = fit_page(context, network)
    model = with_summaries(model, data, context.data)
    warn_of_erased_effects(model, context)
    progress(stage, 1.0)
    return model


def _fit_tree(context: FitContext, algorithm: TreeAlgorithm, network: Network | None) -> Model:
    posed = _pose(context, algorithm, network)
    tree = algorithm.grow(posed)
    intervals = _size_intervals(posed, algorithm, tree)

    fitter, choice = algorithm.with_all_rows(posed, tree)
    rows = np.arange(context.data.fit_rows.stop)
    leaves = _finished(posed, fitter, fitter.fit_exactly(choice), context.data, rows)
    model = with_fields(posed.model_of(leaves), summary=summarize_leaves(posed, leaves), intervals=intervals)
    return with_average_for_unseen(model, context.data)


def _finished(
    posed: PosedFit, fitter: LeafFitter, leaves: FittedLeaves, data: Data, rows: np.ndarray
) -> FittedLeaves:
    """Balance the leaves on some rows, and close the gaps between groups."""
    has_correction = posed.context.settings.has_correction
    leaves = balance_leaves(posed, leaves, data, rows, formula_only=True)
    if has_correction:
        leaves = balance_leaves(posed, leaves, data, rows, formula_only=False)
    leaves = close_formula_gaps(posed, fitter, leaves)
    return close_full_gaps(posed, fitter, leaves) if has_correction else leaves


def _pose(context: FitContext, algorithm: TreeAlgorithm, network: Network | None) -> PosedFit:
    """Set up the leaves' problem, on a sample of the rows if they are more than the algorithm needs."""
    if len(context.holdout.train) > algorithm.most_rows:
        data, holdout = thin(context.data, context.holdout, int(algorithm.most_rows), context.settings.seed)
        context = replace(context, data=data, holdout=holdout)
    basis, penalty = formula_basis(context, algorithm.most_levels), algorithm.penalty(context)
    return pose_formulas(context, basis, network, penalty)


def _size_intervals(posed: PosedFit, algorithm: TreeAlgorithm, tree: GrownTree) -> Intervals | None:
    """Measure the errors of a trial model, which is finished as the final one is but on the training rows."""
    context = posed.context
    if not has_intervals(context.settings.loss):
        return None
    (fitter, choice), validation, has_same_leaves = algorithm.trial(posed, tree)
    trial = posed.model_of(_finished(posed, fitter, fitter.fit(choice), context.data, context.holdout.train))
    return fit_intervals(posed, trial, context.holdout.train, validation, by_leaf=has_same_leaves)
