"""The stages of a fit, in order."""

import math
from dataclasses import replace

import numpy as np

from nidt.constraints import GroupGap, Monotone
from nidt.data.schema import Schema
from nidt.losses import ClassLoss, has_exposure
from nidt.model.fitted import Model
from nidt.model.guard import Guard
from nidt.model.intervals import Intervals
from nidt.model.sketch import sketch_rows
from nidt.training.columns import summarize_columns
from nidt.training.constraints.conflicts import refuse_conflicts, refuse_unsupported
from nidt.training.constraints.group_gaps import close_group_gaps
from nidt.training.constraints.shaping import choose_programs, fit_leaves
from nidt.training.data import Data, Progress, Settings
from nidt.training.holdout import Holdout, hold_out, thin
from nidt.training.intervals import fit_intervals
from nidt.training.leaves.assembly import Assembly, FittedLeaves
from nidt.training.leaves.balance import balance_leaves
from nidt.training.leaves.candidates import formula_basis
from nidt.training.leaves.tuning import Choice, Tuner
from nidt.training.leaves.unseen import with_average_for_unseen
from nidt.training.network.informing import informing_network
from nidt.training.observations import as_observations, fill_rare_blanks
from nidt.training.ordering import content_ordering
from nidt.training.roles import assign_roles, columns_named
from nidt.training.threads import one_blas_thread
from nidt.training.tree import kernels
from nidt.training.tree.growth import Grower, SizeLimits
from nidt.training.tree.search import SearchSpace, bin_columns

# A few leaves of a few terms gain nothing from more rows, and each costs a pass through the network.
MOST_ROWS = {"with a network": 100_000, "without": 1_000_000}


def fit(data: Data, settings: Settings, progress: Progress = lambda stage, done: None) -> Model:
    with one_blas_thread():
        schema = data.schema
        refuse_unsupported(settings.constraints, settings.loss)
        given_values = data.values[data.fit_rows]
        data = as_observations(data, settings.loss, settings.seed)
        sketch = sketch_rows(schema, given_values, data.values[data.fit_rows])
        scaling = settings.loss.scaling(data.target[data.fit_rows], data.loss_weight[data.fit_rows])
        columns = summarize_columns(data)
        if settings.is_tuned:
            filled = fill_rare_blanks(data, _untested_columns(schema, settings), columns)
            data, columns = filled, columns if filled is data else summarize_columns(filled)
        all_rows = data
        roles = assign_roles(schema, settings.constraints, guarded=settings.guard)
        guard = Guard(schema, settings.constraints, columns)
        refuse_conflicts(guard, data)
        guard.require_decided(data.values, data.row_numbers)

        terms, row_keys = content_ordering(
            data, settings.loss.working_target(data.target, scaling), roles.terms
        )
        splits = set(roles.splits)
        roles = replace(roles, terms=terms, splits=[j for j in terms if j in splits])
        holdout = hold_out(data, settings, row_keys)
        network = informing_network(data, holdout, settings, roles, columns, scaling, progress)

        progress("Growing the tree" if kernels.are_ready() else "Compiling the tree's kernels, once", 0.0)
        most_rows = MOST_ROWS["with a network" if network else "without"]
        # A GroupGap is promised on all training rows, so a sample of them will not do.
        may_thin = settings.is_tuned and not any(isinstance(each, GroupGap) for each in settings.constraints)
        if may_thin and len(holdout.train) > most_rows:
            data, holdout = thin(data, holdout, most_rows, settings.seed)
        barred = roles.flipped if settings.loss.n_outputs > 1 and settings.guard else []
        usable = [j for j in roles.terms if settings.max_terms != 0 and j not in barred]
        basis = formula_basis(data, columns, roles, usable, 256 if settings.published else 16)
        assembly = Assembly(
            data, settings, roles, guard, columns, sketch, basis, network, scaling, holdout.unit
        )
        codes = bin_columns(schema, data.values, np.array(roles.splits, np.int64))
        model = with_average_for_unseen(_fit_tree(assembly, codes, holdout, all_rows), all_rows)
        progress("Growing the tree", 1.0)
        return model


def _untested_columns(schema: Schema, settings: Settings) -> list[int]:
    """Those that no condition or group looks at. The others must keep their blanks."""
    tests = [each for each in settings.constraints if not isinstance(each, Monotone)]
    tested = {name for each in tests for name in columns_named(each)}
    return [j for j, name in enumerate(schema.names) if name not in tested]


def _fit_tree(assembly: Assembly, codes: np.ndarray, holdout: Holdout, all_rows: Data) -> Model:
    settings, intervals = assembly.settings, None
    rows = holdout.train if settings.is_tuned else np.arange(assembly.data.fit_rows.stop)
    tuner, choice = _grow_and_tune(assembly, codes, holdout, rows)
    if not (isinstance(settings.loss, ClassLoss) or has_exposure(settings.loss)):
        intervals = _intervals(assembly, codes, holdout, tuner, choice)
    if settings.is_tuned and len(holdout.refit):
        tuner.absorb_held_out(choice)
    leaves = _finish(
        assembly, tuner, replace(choice, exact=True), all_rows, np.arange(all_rows.fit_rows.stop)
    )
    return assembly.model(leaves, intervals, final=True)


def _finish(assembly: Assembly, tuner: Tuner, choice: Choice, data: Data, rows: np.ndarray) -> FittedLeaves:
    """Fit the leaves, balance them on some `rows` of `data`, and bring the groups' means together."""
    leaves = fit_leaves(tuner, choice)
    if assembly.settings.guard or not (assembly.guard.bounds or assembly.guard.flips):
        leaves = balance_leaves(assembly, leaves, data, rows)  # without a guard, this could break a limit
    return close_group_gaps(assembly, tuner, leaves)


def _intervals(
    assembly: Assembly, codes: np.ndarray, holdout: Holdout, tuner: Tuner, choice: Choice
) -> Intervals:
    settings, validation = assembly.settings, holdout.validation
    regrown = not settings.is_tuned and len(holdout.refit) > 0  # this tree grew on the validation rows too
    if not (assembly.data.shows_noise or assembly.data.n_supplied) or (regrown and settings.published):
        validation = validation[:0]
    elif regrown:
        tuner, choice = _grow_and_tune(assembly, codes, holdout, holdout.train)
    trial = assembly.model(_finish(assembly, tuner, choice, assembly.data, holdout.train))
    return fit_intervals(
        assembly, trial, holdout.train, validation, by_leaf=settings.published or not regrown
    )


def _grow_and_tune(
    assembly: Assembly, codes: np.ndarray, holdout: Holdout, rows: np.ndarray
) -> tuple[Tuner, Choice]:
    data, settings = assembly.data, assembly.settings
    total = float(data.weight[rows].sum())

    def in_rows(limit: float) -> float:
        """As in scikit-learn, a float is a share of the rows."""
        return math.ceil(limit * total) if isinstance(limit, float) else limit

    if settings.min_samples_leaf is not None:
        min_leaf = in_rows(settings.min_samples_leaf)
    elif settings.is_cart:
        min_leaf = float(data.weight.min())
    else:
        share = min(0.015, 0.25 / (settings.max_leaves or 50))
        min_leaf = max(min(20 * holdout.unit, total / 8), share * total)
    columns = np.array(assembly.roles.splits, np.int64)
    space = SearchSpace(data.schema, data.values, assembly.columns, columns, codes, min_leaf, holdout.unit)
    if not settings.is_tuned:
        space = replace(space, n_groups=None, n_searched=None)
    if settings.max_bins:
        space = replace(space, n_groups=settings.max_bins)
    max_leaves, max_depth = (np.inf if n is None else n for n in (settings.max_leaves, settings.max_depth))
    min_split = in_rows(settings.min_samples_split)
    limits = SizeLimits(max_leaves, max_depth, min_split if min_split > 2 else 0)
    formula_prior, full_prior = assembly.priors
    informed = assembly.network is not None and settings.max_correction != 0
    grower = Grower(
        assembly.problem,
        space,
        limits,
        formula_prior,
        full_prior if informed else None,
        settings.lookahead * settings.is_tuned,
    )
    nodes = grower.grow(rows, holdout.validation)
    folds = [
        replace(grower, full_prior=None, lookahead=0).grow(np.setdiff1d(rows, fold, assume_unique=True), fold)
        for fold in (holdout.folds if settings.is_tuned else ())
    ]
    tuner, *others = (Tuner(assembly.problem, each, *assembly.priors) for each in (nodes, *folds))
    return choose_programs(assembly, tuner, others, holdout)
