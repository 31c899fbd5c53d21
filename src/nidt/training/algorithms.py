"""The ways to fit a model: a page, or one of three plain trees. One is chosen at the start of a fit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from nidt.training.constraints.group_gaps import group_gaps_of
from nidt.training.constraints.programs import leaf_programs
from nidt.training.constraints.shaping import with_every_program, with_needed_programs, with_useful_programs
from nidt.training.context import FitContext
from nidt.training.leaves.fitting import Choice, LeafFitter
from nidt.training.leaves.penalties import Penalty, Ridge, Shrinkage
from nidt.training.leaves.posing import PosedFit
from nidt.training.leaves.tuning import choose_formulas
from nidt.training.settings import Settings
from nidt.training.tree.growth import Grower
from nidt.training.tree.limits import greedy_search, search_space, size_limits, usual_min_leaf
from nidt.training.tree.lookahead import LookaheadSearch
from nidt.training.tree.responses import (
    Responses,
    formula_residuals,
    whole_target,
)
from nidt.training.tree.search import BinnedSearch, ExactSearch, Search

MOST_ROWS = 1_000_000  # a few leaves of a few terms gain nothing from more
ONLY_PUBLISHED = "is the penalty of algorithm='published', and has no effect here"


class GrownTree(NamedTuple):
    fitter: LeafFitter
    choice: Choice


class Trial(NamedTuple):
    """A tree that has not seen `validation`, so that its errors there can size the model's intervals."""

    tree: GrownTree
    validation: np.ndarray
    has_same_leaves: bool = True  # as the final model


@dataclass(frozen=True)
class Algorithm:
    settings: Settings

    ignored_settings: ClassVar[Mapping[str, str]]  # by name, why they are refused
    fills_rare_missing: ClassVar[bool] = False


class Paged(Algorithm):
    """Curves, composites and a tree that the network teaches. `training/page` has its stages."""

    ignored_settings: ClassVar[Mapping[str, str]] = {"alpha": ONLY_PUBLISHED}
    fills_rare_missing = True


class TreeAlgorithm(Algorithm, ABC):
    """Picks a plain tree's penalty, search and finish, so that no later step asks which it is."""

    most_levels: ClassVar[int] = 16  # of a category in a formula; a longer table is hard to read

    @property
    def most_rows(self) -> float:
        """The most training rows that are used; a larger table is sampled."""
        return math.inf

    @abstractmethod
    def penalty(self, context: FitContext) -> Penalty: ...

    @abstractmethod
    def grow(self, posed: PosedFit) -> GrownTree: ...

    @abstractmethod
    def trial(self, posed: PosedFit, tree: GrownTree) -> Trial: ...

    def with_all_rows(self, posed: PosedFit, tree: GrownTree) -> GrownTree:
        """The tree whose leaves the final model gets."""
        return tree

    @abstractmethod
    def _default_min_leaf(self, context: FitContext, total: float) -> float:
        """The least weight of a leaf, given the total weight of the rows that the tree grows on."""

    def _grower(self, posed: PosedFit, rows: np.ndarray, search: Search, responses: Responses) -> Grower:
        context, total = posed.context, float(posed.context.data.weight[rows].sum())
        space = search_space(context, context.data.values, total, self._default_min_leaf(context, total))
        return Grower(posed.problem, space, size_limits(self.settings, total), search, responses)

    def _unscreened_search(self, context: FitContext) -> Search:
        max_bins = self.settings.max_bins
        return ExactSearch() if max_bins is None else BinnedSearch(max_bins, len(context.roles.splits))


class Default(TreeAlgorithm):
    """Short formulas, each shrunk toward its parent's. Validation rows choose shrinkage and pruning."""

    ignored_settings: ClassVar[Mapping[str, str]] = {"alpha": ONLY_PUBLISHED}
    fills_rare_missing = True

    @property
    def most_rows(self) -> float:
        if group_gaps_of(self.settings):
            return math.inf  # a GroupGap is promised on all training rows, so none may be dropped
        return MOST_ROWS

    def penalty(self, context: FitContext) -> Penalty:
        return Shrinkage.of(context)

    def grow(self, posed: PosedFit) -> GrownTree:
        holdout, problem, settings = posed.context.holdout, posed.problem, self.settings
        greedy = greedy_search(settings)
        grower = self._grower(
            posed, holdout.train, LookaheadSearch(greedy, settings.lookahead), formula_residuals
        )
        programs = leaf_programs(posed)
        fitter = LeafFitter.of(problem, grower.grow(holdout.train, holdout.validation))
        fitter = with_needed_programs(posed, fitter, programs)
        if not len(holdout.validation):
            return GrownTree(fitter, Choice(fitter.n_splits))

        quick = replace(grower, search=greedy)
        folds = [
            LeafFitter.of(problem, quick.grow(np.setdiff1d(holdout.train, fold, assume_unique=True), fold))
            for fold in holdout.folds
        ]
        choice = choose_formulas([fitter, *folds], holdout.n_held_out + holdout.n_in_folds)
        return GrownTree(with_useful_programs(posed, fitter, choice, programs), choice)

    def trial(self, posed: PosedFit, tree: GrownTree) -> Trial:
        return Trial(tree, posed.context.holdout.validation)

    def with_all_rows(self, posed: PosedFit, tree: GrownTree) -> GrownTree:
        if not len(posed.context.holdout.refit):
            return tree
        return tree._replace(fitter=tree.fitter.pruned(tree.choice.n_splits).with_held_out_rows())

    def _default_min_leaf(self, context: FitContext, total: float) -> float:
        return usual_min_leaf(context, total)


class Published(TreeAlgorithm):
    """Algorithm 1 of the paper: every column and embedding in each leaf, plain ridge, and no pruning."""

    ignored_settings: ClassVar[Mapping[str, str]] = {
        "lookahead": "has no effect under algorithm='published', which is greedy",
        **dict.fromkeys(
            ("max_numbers", "max_composites"), "has no effect under algorithm='published', which has no page"
        ),
    }
    most_levels = 256
    MIN_LEAF, MIN_SPLIT = 0.04, 0.05  # shares of the rows, from the grid in the paper's Table 2

    @classmethod
    def of(cls, settings: Settings) -> "Published":
        min_split = settings.min_samples_split or cls.MIN_SPLIT
        return cls(replace(settings, max_leaves=None, min_samples_split=min_split))

    def penalty(self, context: FitContext) -> Penalty:
        return Ridge(self.settings.alpha, self.settings.l1_ratio)

    def grow(self, posed: PosedFit) -> GrownTree:
        context, rows = posed.context, np.arange(posed.context.data.fit_rows.stop)
        responses = partial(whole_target, uses_network=self.settings.has_correction)
        nodes = self._grower(posed, rows, self._unscreened_search(context), responses).grow(
            rows, context.holdout.validation
        )
        fitter = with_every_program(LeafFitter.of(posed.problem, nodes), leaf_programs(posed))
        return GrownTree(fitter, Choice(fitter.n_splits))

    def trial(self, posed: PosedFit, tree: GrownTree) -> Trial:
        """The tree has seen all rows but supplied ones, and a second search would double a slow fit."""
        holdout = posed.context.holdout
        return Trial(tree, holdout.validation[:0] if len(holdout.refit) else holdout.validation)

    def _default_min_leaf(self, context: FitContext, total: float) -> float:
        return math.ceil(self.MIN_LEAF * total)


class Cart(TreeAlgorithm):
    """A constant in each leaf, with no shrinkage and no pruning."""

    ignored_settings: ClassVar[Mapping[str, str]] = {
        "alpha": ONLY_PUBLISHED,
        "lookahead": "has no effect on CART, which is greedy",
    }

    def penalty(self, context: FitContext) -> Penalty:
        return Ridge(0.0)

    def grow(self, posed: PosedFit) -> GrownTree:
        return self._grow_on(posed, np.arange(posed.context.data.fit_rows.stop))

    def trial(self, posed: PosedFit, tree: GrownTree) -> Trial:
        holdout = posed.context.holdout
        if len(holdout.refit):  # the tree has seen the validation rows, so another is grown without them
            return Trial(self._grow_on(posed, holdout.train), holdout.validation, has_same_leaves=False)
        return Trial(tree, holdout.validation)

    def _grow_on(self, posed: PosedFit, rows: np.ndarray) -> GrownTree:
        grower = self._grower(posed, rows, self._unscreened_search(posed.context), formula_residuals)
        fitter = LeafFitter.of(posed.problem, grower.grow(rows, posed.context.holdout.validation))
        return GrownTree(with_needed_programs(posed, fitter, leaf_programs(posed)), Choice(fitter.n_splits))

    def _default_min_leaf(self, context: FitContext, total: float) -> float:
        return float(context.data.weight.min())


def choose_algorithm(settings: Settings) -> Algorithm:
    if settings.algorithm == "published":
        return Published.of(settings)
    if settings.network is not None:
        return Paged(settings)
    return (
        Cart(settings) if settings.has_constant_leaves and settings.loss.is_quadratic else Default(settings)
    )
