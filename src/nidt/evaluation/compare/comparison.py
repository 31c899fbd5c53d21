"""Putting a comparison together."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nidt.evaluation.compare.movers import by_columns, largest_moves
from nidt.evaluation.compare.moves import Moves, dislocation, moves_of, swaps
from nidt.evaluation.compare.pair import Pair
from nidt.evaluation.compare.results import Differences
from nidt.evaluation.compare.scores import paired_scores
from nidt.evaluation.compare.text import describe
from nidt.losses import ClassLoss, has_exposure
from nidt.model.moments import ratio

TABLES = ("scores", "totals", "dislocation", "swaps", "segments", "by")


class Comparison(Differences):
    """Print it, or take its tables: `scores`, `totals`, `dislocation`, `swaps`, `segments` and `by`."""

    def to_frame(self) -> pd.DataFrame:
        """All those tables, one below the other, with the name of each in `table`."""
        tables = ((name, getattr(self, name)) for name in TABLES)
        filled = {name: each for name, each in tables if each is not None and len(each)}
        return pd.concat(filled, names=["table"]).reset_index("table").reset_index(drop=True)

    def __repr__(self) -> str:
        return describe(self)


def compare_pair(pair: Pair, by: Sequence[str], index: Any = None) -> Comparison:
    moves, loss = moves_of(pair), pair.loss
    changes = pd.DataFrame({"old": moves.old, "new": moves.new, "change": moves.change}, index=index)
    if isinstance(loss, ClassLoss):
        old, new = (pd.Series(loss.classes).array.take(each) for each in pair.decisions)
        changes = changes.assign(old_decision=old, new_decision=new)
    return Comparison(
        rows=int(np.count_nonzero(pair.weight)),
        subject=moves.subject,
        unit=moves.unit,
        scores=None if pair.target is None else paired_scores(pair),
        totals=_totals(pair),
        dislocation=dislocation(moves, pair.weight),
        swaps=swaps(pair) if isinstance(loss, ClassLoss) else None,
        segments=largest_moves(pair, moves),
        by=by_columns(pair, moves, by),
        changes=changes,
        notes=tuple(_notes(pair, moves)),
    )


def _totals(pair: Pair) -> pd.DataFrame:
    """Weighted sums, so a rate counts times its exposure. A classifier's are expected counts."""
    loss, (old, new) = pair.loss, (pair.weight @ each for each in pair.predictions)
    labels = loss.classes[-loss.n_outputs :] if isinstance(loss, ClassLoss) else [pair.models[0].target]
    actual = np.nan if pair.target is None else pair.weight @ pair.target
    relative = np.where(old > 0, ratio(new - old, old), np.nan)
    figures = {"old": old, "new": new, "change": new - old, "relative": relative, "actual": actual}
    return pd.DataFrame({"name": list(map(str, labels)), **figures})


def _notes(pair: Pair, moves: Moves) -> Iterator[str]:
    old, new = pair.models
    if old.target != new.target and "y" not in (old.target, new.target):
        yield f"The old model was fitted to {old.target!r}, and the new one to {new.target!r}."
    if old.points and new.points and old.points != new.points:
        yield "The scorecards have different scales, so all points are on the old one's."
    if has_exposure(pair.loss) and (pair.weight == 1).all():
        yield "The models predict rates, and the totals count one unit of exposure for each row."
    if moves.unit == "amount" and "log" in (old.loss.link, new.loss.link):
        yield "Changes are differences, not ratios, since the old model predicts zero or less for some rows."
    if pair.target is not None:
        for name, model, values in zip(("old", "new"), pair.models, pair.values, strict=True):
            if seen := model.sketch.share_seen(model.schema, values):
                yield f"About {seen:.0%} of these rows trained the {name} model, which flatters its scores."
