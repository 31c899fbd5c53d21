"""The stages of a fit, in order."""

import math
from dataclasses import replace

import numpy as np

from nidt.model.fitted import Model
from nidt.model.guard import Guard
from nidt.model.intervals import Intervals
from nidt.training.assembly import Assembly, FittedLeaves
from nidt.training.bases import formula_basis, summarize_columns
from nidt.training.calibration import fit_intervals
from nidt.training.conflicts import refuse_conflicts
from nidt.training.data import Data, Progress, Settings
from nidt.training.group_gaps import close_group_gaps
from nidt.training.growth import Grower, SizeLimits
from nidt.training.holdout import Holdout, hold_out
from nidt.training.informing import informing_network
from nidt.training.roles import assign_roles
from nidt.training.search import SearchSpace, bin_columns
from nidt.training.shaping import choose_programs, fit_leaves
from nidt.training.threads import one_blas_thread
from nidt.training.tuning import Choice, Tuner


def fit(data: Data, settings: Settings, progress: Progress = lambda stage, done: None) -> Model:
    with one_blas_thread():
        schema, values, weight = data.schema, data.values[data.own], data.weight[data.own]
        center, scale = settings.loss.standardize(data.target[data.own], weight)
        columns = summarize_columns(data)
        roles = assign_roles(schema, settings.constraints, guarded=settings.guard)
        guard = Guard(schema, settings.constraints, columns)
        refuse_conflicts(guard, data)
        guard.require_decided(data.values, data.row_numbers)

        codes = bin_columns(schema, data.values, np.array(roles.splits, np.int64))
        holdout = hold_out(
            data, settings, [*codes, *(data.values[:, j] for j in roles.terms if j not in roles.splits)]
        )
        network = informing_network(data, holdout, settings, roles, columns, center, scale, progress)

        progress("Growing the tree", 0.0)
        basis = formula_basis(schema, values, weight, columns, roles, settings)
        assembly = Assembly(
            data, settings, roles, guard, columns, basis, network, center, scale, holdout.unit
        )
        everything = np.arange(data.own.stop)
        tuner, choice = _grow_and_tune(
            assembly, codes, holdout, holdout.train if settings.is_tuned else everything
        )
        intervals = _intervals(assembly, codes, holdout, tuner, choice)
        if settings.is_tuned and len(holdout.refit):
            for node in tuner.nodes[: 2 * choice.n_splits + 1]:
                node.rows = np.concatenate([node.rows, node.held_out])
                node.quadratic += assembly.problem.quadratic(node.held_out)
        model = assembly.model(_finish(assembly, tuner, choice), intervals, final=True)
        progress("Growing the tree", 1.0)
        return model


def _finish(assembly: Assembly, tuner: Tuner, choice: Choice) -> FittedLeaves:
    return close_group_gaps(assembly, tuner, fit_leaves(tuner, choice))


def _intervals(
    assembly: Assembly, codes: np.ndarray, holdout: Holdout, tuner: Tuner, choice: Choice
) -> Intervals:
    settings, validation = assembly.settings, holdout.validation
    regrown = not settings.is_tuned and len(holdout.refit) > 0  # this tree grew on the validation rows too
    if regrown and settings.published:  # a second search would double a slow fit
        validation = validation[:0]
    elif regrown:
        tuner, choice = _grow_and_tune(assembly, codes, holdout, holdout.train)
    trial = assembly.model(_finish(assembly, tuner, choice))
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
    grower = Grower(assembly.problem, space, limits, formula_prior, full_prior if informed else None)
    nodes = grower.grow(rows, holdout.validation)
    return choose_programs(assembly, Tuner(assembly.problem, nodes, *assembly.priors), holdout)
