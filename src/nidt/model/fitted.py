"""A fitted model, and the one path by which it predicts."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from nidt.constraints import Constraint
from nidt.data.schema import Schema
from nidt.data.tables import read_table
from nidt.losses import Loss
from nidt.model.arrays import Array, Fitted, namespace, pick_per_row, require, require_array
from nidt.model.background import Background
from nidt.model.basis import Basis
from nidt.model.curves import Page, PageSum
from nidt.model.drift import Drift, Ranges
from nidt.model.guard import Guard
from nidt.model.intervals import Intervals
from nidt.model.network import Network
from nidt.model.norms import Norms
from nidt.model.outlines import GroupOutline
from nidt.model.parts import Parts
from nidt.model.points import PointScale
from nidt.model.population import Population
from nidt.model.sketch import RowSketch
from nidt.model.summaries import ColumnSummary, CorrectionSummary, LeafSummary
from nidt.model.tree import Tree

CHUNK_ROWS = 512  # the network's layers for this many rows stay in the processor's cache
PAGE_ROWS = 4096  # at once, where no network runs
ENCODE_ROWS = 65_536


class Model(Fitted, frozen=True):
    """prediction = guard(inverse_link(formula + clip(full - formula, -max_correction, max_correction)))

    `formula` is the leaf's formula plus, if the model has a page, the page's base and curves.
    """

    schema: Schema
    target: str
    loss: Loss
    scale: float  # the spread of the scores, which sets what counts as negligible
    tree: Tree
    basis: Basis
    formulas: np.ndarray  # (leaves, 1 + terms, outputs)
    full_leaves: np.ndarray | None  # (leaves, 1 + terms + network columns, outputs)
    network: Network | None
    max_correction: float | None
    constraints: tuple[Constraint, ...]
    guarded: bool
    summary: LeafSummary
    columns: ColumnSummary
    sketch: RowSketch
    seed: int
    intervals: Intervals | None = None
    page: Page | None = None  # None for a plain tree
    page_weights: np.ndarray | None = None  # (leaves, outputs, outputs): of `formula` in the full leaves
    correction: CorrectionSummary | None = None  # of a page, whether or not the correction was kept
    population: Population | None = None  # None only while the model is being fitted
    background: Background | None = None  # if None, explanations measure one on made-up rows
    covariance: np.ndarray | None = None  # (outputs, parameters, parameters) of its `LinearForm`, if known
    experience: tuple[np.ndarray, ...] = ()  # of a page, if known: see `model.experience`
    groups: tuple[GroupOutline, ...] = ()
    norms: tuple[Norms, ...] = ()  # if known: by weight, and then by rows if that differs
    points: PointScale | None = None  # of a scorecard
    locked: np.ndarray | None = None  # (amounts of its `LinearForm`,): those that `refit` keeps
    history: tuple[str, ...] = ()  # a sentence for each change since the fit
    embedder: Any = None  # the user's own code, from X to embeddings; never saved

    def _check(self) -> None:
        n_leaves = self.tree.n_leaves
        self.tree.check_against(self.schema)
        self.basis.check_against(self.schema)
        require_array("formulas", self.formulas, "f", n_leaves, 1 + len(self.basis), None)
        require(self.n_outputs == self.loss.n_outputs, "the formulas do not fit the loss")
        require(0 < self.scale < np.inf, "the model has no scale")
        require(self.max_correction is None or self.max_correction >= 0, "max_correction is negative")
        self.summary.check(n_leaves, self.n_outputs, len(self.schema.columns))
        self.columns.check(self.schema)
        require(self.embedder is None or callable(self.embedder), "the embedder cannot be called")
        if self.page is not None:
            self.page.check_against(self.schema, self.tree, self.n_outputs)
            require(not self.formulas[:, 1:].any(), "a page's leaves hold more than offsets")
        self._check_network()
        self._check_summaries()
        if self.intervals is not None:
            spread, neural = (
                self.intervals.spread,
                self.network.width + 1 if self.network and self.has_correction else 0,
            )
            fits = len(spread.by_leaf) in (0, n_leaves) and len(spread.center) == 1 + neural
            require(fits and self.n_outputs == 1, "the intervals do not fit the model")
        if self.constraints:
            split_on = self.tree.column[~self.tree.is_leaf]
            require(not np.isin(self.guard.columns, split_on).any(), "the tree splits on a FlipGap column")
            require(self.guard.tolerance < np.inf, "the constraints do not fit the columns")

    def _check_summaries(self) -> None:
        if self.population is not None:
            self.population.check_against(self.schema)
        if self.background is not None:
            self.background.check(len(self.schema.columns), self.n_outputs)
        if self.covariance is not None:
            size = self.covariance.shape[-1] if self.covariance.ndim else 0
            require_array("covariance", self.covariance, "f", self.n_outputs, size, size)
        for figures in self.experience:
            require_array("experience", figures, "f", None, 4)
        for group in self.groups:
            group.population.check_against(self.schema)
        for norms in self.norms:
            norms.check(len(self.schema.columns), self.tree.n_leaves, self.n_outputs)
            has_same_edges = all(map(np.array_equal, norms.edges, self.norms[0].edges))
            require(has_same_edges and self.population and self.population.n_rows, "the norms do not match")
        if self.locked is not None:
            require_array("locked", self.locked, "b", None)
        is_card = self.page is not None and self.loss.link == "logit" and not self.has_correction
        require(self.points is None or is_card, "only a page for two classes can have points")
        can_offset = self.page is not None and self.n_outputs == 1 and not self.has_correction
        require(self.schema.offset is None or can_offset, "only a page of one output can have an offset")

    def _check_network(self) -> None:
        n_leaves = self.tree.n_leaves
        if self.network is not None:
            self.network.check_against(self.schema, self.n_outputs)
            require((self.network.inputs is None) == callable(self.embedder), "the network lacks inputs")
        is_weighted = self.page is not None and self.full_leaves is not None
        require(is_weighted == (self.page_weights is not None), "the page and its weights do not match")
        if self.page_weights is not None:
            require_array("page_weights", self.page_weights, "f", n_leaves, self.n_outputs, self.n_outputs)
        if self.full_leaves is None:
            require(self.network is None or self.page is not None, "network and full leaves do not match")
        else:
            require(self.network is not None, "network and full leaves do not match")
            assert self.network is not None
            require_array(
                "full_leaves",
                self.full_leaves,
                "f",
                n_leaves,
                1 + len(self.basis) + self.network.width,
                self.n_outputs,
            )

    @cached_property
    def guard(self) -> Guard:
        constraints = self.constraints if self.guarded else ()
        if self.points is not None:
            constraints = tuple(map(self.points.in_whole_points, constraints))
        return Guard(self.schema, constraints, self.columns)

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.schema, self.columns, self.page)

    @cached_property
    def _page_sum(self) -> PageSum | None:
        return None if self.page is None else PageSum(self.page, self.tree)

    @property
    def n_outputs(self) -> int:
        return int(self.formulas.shape[2])

    @property
    def outcome_scale(self) -> tuple[np.ndarray, float]:
        """Training's mean outcome and its spread. Sums of outcomes on this scale keep their digits."""
        leaves, unit = self.summary, self.columns.target_scale or 1.0
        if self.norms:
            return self.norms[0].center, unit
        return np.average(leaves.mean_target, axis=0, weights=leaves.weight), unit

    @property
    def printed_columns(self) -> set[int]:
        """Those that a split, a curve or a formula reads, and any offset."""
        terms = self.basis.select(np.flatnonzero(self.formulas[:, 1:].any(axis=(0, 2)))).terms
        read = {j for each in (*terms, *(self.page.curves if self.page else ())) for j in each.columns}
        read |= {j for j, column in enumerate(self.schema.columns) if column.offset}
        return read | set(self.tree.column[~self.tree.is_leaf].tolist())

    @property
    def has_correction(self) -> bool:
        return self.full_leaves is not None and self.max_correction != 0

    def predict(self, X: Any, *, formula_only: bool = False, drift: Drift | None = None) -> np.ndarray:
        """The guarded outputs for a table, shape (rows, outputs)."""

        def predict(values: np.ndarray) -> np.ndarray:
            return self.parts(values, formula_only=formula_only).prediction

        return self.evaluate(X, predict, drift=drift, chunk_rows=self.chunk_rows(formula_only=formula_only))

    def predict_encoded(self, values: np.ndarray) -> np.ndarray:
        return in_chunks(lambda chunk: self.parts(chunk).prediction, values, self.chunk_rows())

    def chunk_rows(self, *, formula_only: bool = False) -> int:
        """How many rows to give `parts` at once. Each is held once for each FlipGap state."""
        runs_network = self.has_correction and not formula_only
        return CHUNK_ROWS if runs_network or self.page is None or self.guard.flips else PAGE_ROWS

    def parts(self, values: Array, *, formula_only: bool = False, neural: Array | None = None) -> Parts:
        """`neural` is `self.neural(values)`, for a caller that already has it."""
        xp, guard = namespace(values), self.guard
        leaf = self.tree.route(values)
        corrected = self.has_correction and not formula_only
        if corrected and neural is None:
            neural = self.neural(values)
        variants = [
            self._unguarded(variant, leaf, neural[:, index, :] if corrected else None)  # type: ignore[index]
            for index, variant in enumerate(guard.in_variants(values))
        ]
        # Intervals read the first variant's network columns, so a flip cannot change their width that way.
        first_neural = neural[:, 0, :] if corrected and neural is not None else None
        if not (guard.flips or guard.bounds):
            design, formula, score, prediction = variants[0]
            return Parts(leaf, design, formula, score, prediction, prediction, prediction, first_neural)
        stacked = [xp.stack(part, axis=1) for part in zip(*variants, strict=True)]
        actual_variant = xp.take(xp.asarray(guard.variants[1]), guard.state_of(values))
        design, formula, score, unguarded = (pick_per_row(part, actual_variant) for part in stacked)
        return Parts(leaf, design, formula, score, unguarded, *guard.apply(values, stacked[-1]), first_neural)

    def neural(self, values: Array) -> Array:
        """The network's columns under each of the guard's variants, shape (rows, variants, columns)."""
        assert self.network is not None
        variants = self.guard.in_variants(values)
        return namespace(values).stack(list(map(self.network.forward, variants)), axis=1)

    def network_prediction(self, values: Array) -> Array:
        """What the network predicts by itself, with no leaf and no guard."""
        assert self.network is not None
        scores = self.network.forward(values) @ self.network.to_scores(self.n_outputs)
        return self.loss.inverse_link(np, self.plus_offset(scores, values))

    def embeddings(self, values: np.ndarray) -> np.ndarray:
        """The network's columns without its scores and its monotone part."""
        assert self.network is not None
        return self.network.forward(values)[:, self.n_outputs : len(self.network.bias)]

    def formula_score(self, values: Array) -> Array:
        """The score of the printed model, before the link and the guard."""
        return self._formula(values, self.tree.route(values))[1]

    def unguarded_scores(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`formula_score`, and the score with any correction, for rows that `as_read` has returned."""
        neural = self.network.forward(values) if self.network and self.has_correction else None
        return self._unguarded(values, self.tree.route(values), neural)[1:3]

    def as_read(self, values: np.ndarray) -> np.ndarray:
        """Encoded rows as the curves meet them: the guard replaces FlipGap values unseen in training."""
        guard = self.guard
        if not guard.flips:
            return values
        variants, variant_of_state = guard.variants
        read = values.copy()
        read[:, guard.columns] = variants[variant_of_state[guard.state_of(values)]]
        return read

    def _formula(self, values: Array, leaf: Array) -> tuple[Array, Array]:
        xp = namespace(values)
        design = xp.concat([xp.ones_like(values[:, :1]), self.basis.expand(values)], axis=1)
        formula = _per_leaf(xp, design, self.formulas, leaf)
        return design, formula if self._page_sum is None else self.plus_offset(
            formula + self._page_sum(values, leaf), values
        )

    def plus_offset(self, scores: Array, values: Array) -> Array:
        return scores if (j := self._offset) is None else scores + values[:, j : j + 1]

    @cached_property
    def _offset(self) -> int | None:
        return self.schema.offset

    def _unguarded(
        self, values: Array, leaf: Array, neural: Array | None
    ) -> tuple[Array, Array, Array, Array]:
        xp = namespace(values)
        design, formula = self._formula(values, leaf)
        score = formula
        if neural is not None:
            score = _per_leaf(xp, xp.concat([design, neural], axis=1), self.full_leaves, leaf)
            if self.page_weights is not None:
                score = score + _per_leaf(xp, formula, self.page_weights, leaf)
            if (cap := self.max_correction) is not None:
                score = xp.minimum(xp.maximum(score, formula - cap), formula + cap)
        if xp is np and not np.isfinite(score).all():  # NaN would pass through the guard's clipping
            raise ValueError(
                "The model gave a score that is not finite, so no constraint on it can be promised."
            )
        return design, formula, score, self.loss.inverse_link(xp, score)

    def encode(
        self, X: Any, *, audit: bool = False, guarded: bool = True, drift: Drift | None = None
    ) -> np.ndarray:
        """With `guarded`, refuse rows for which the guard cannot tell whether a bound applies.

        Odd columns get a warning, unless the caller passes a `drift` in which to count them instead.
        """
        table = read_table(X)
        values = encode(self.schema, self.embedder, X if self.embedder else table, audit=audit)
        if guarded:
            self.guard.require_decided(values, table.row_numbers)
        tally = drift or Drift(self.ranges)
        tally.add(table, values)
        if drift is None:
            tally.warn()
        return values

    def evaluate(
        self,
        X: Any,
        function: Callable[[np.ndarray], np.ndarray],
        *,
        guarded: bool = True,
        drift: Drift | None = None,
        chunk_rows: int = CHUNK_ROWS,
    ) -> np.ndarray:
        """Apply `function` to the encoded rows of X, in working memory that does not grow with them."""
        table = X if self.embedder else read_table(X)
        blocks: Iterable[Any] = [table]
        if not self.embedder and table.n_rows > ENCODE_ROWS:
            blocks = (
                table.take(slice(start, start + ENCODE_ROWS)) for start in range(0, table.n_rows, ENCODE_ROWS)
            )
        tally = drift or Drift(self.ranges)
        results = [
            in_chunks(function, self.encode(block, guarded=guarded, drift=tally), chunk_rows)
            for block in blocks
        ]
        if drift is None:
            tally.warn()
        return np.concatenate(results)


def encode(
    schema: Schema, embedder: Callable[[Any], np.ndarray] | None, X: Any, *, audit: bool
) -> np.ndarray:
    values = schema.encode(read_table(X), audit=audit)
    return values if embedder is None else np.hstack([values, embedder(X)])


def in_chunks(
    function: Callable[[np.ndarray], np.ndarray], values: np.ndarray, size: int = CHUNK_ROWS
) -> np.ndarray:
    starts = range(0, max(len(values), 1), size)
    return np.concatenate([function(values[start : start + size]) for start in starts])


def _per_leaf(xp: Any, design: Array, coefficients: Array, leaf: Array) -> Array:
    scores = design[:, None, :] @ xp.take(xp.asarray(coefficients), leaf, axis=0)
    return xp.reshape(scores, (-1, coefficients.shape[2]))  # tracing forgets the shape of a product
