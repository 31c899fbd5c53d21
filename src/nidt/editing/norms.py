"""Carrying a model's `Norms` over to a changed page, without the training rows.

Made-up rows miss some of how the columns move together. So they are first reweighted until the old
model's predictions for them match those in training, and only then given to the new model.
"""

import numpy as np
from msgspec.structs import replace

from nidt.model.fitted import Model
from nidt.model.moments import Moments, ratio
from nidt.model.norms import Norms, band_edges, band_shares, stability_index

SLACK_OF_NEW_PAGE = 0.1  # added where an edit moves predictions by as much as they vary


def moved_norms(before: Model, after: Model, rows: np.ndarray) -> tuple[Norms, ...]:
    if not before.norms:
        return ()
    # A user's own embeddings cannot be made up, so the page stands in for such a model.
    old, new = (each.predict_encoded(rows) for each in (after if before.embedder else before, after))
    old_leaf, new_leaf = before.tree.route(rows), after.tree.route(rows)
    is_rerouted = (old_leaf != new_leaf).any()
    if not (is_rerouted or before.embedder or (old != new).any()):
        return before.norms
    spread = old.var(axis=0).sum() or 1.0
    change = 1.0 if before.embedder else min(float(np.sqrt((new - old).var(axis=0).sum() / spread)), 1.0)
    lost_skill = 1.0 if before.embedder else 4 * float(((new - old) ** 2).mean(axis=0).sum() / spread)
    edges = band_edges(new, _matched(before.norms[0], old)[0], after.guard.tolerance)

    def moved(norms: Norms) -> Norms:
        weight, miss = _matched(norms, old)
        leaves, slack = norms.leaves, miss * (0.25 + change) + SLACK_OF_NEW_PAGE * change
        if is_rerouted:
            made_up = np.bincount(old_leaf, minlength=len(leaves)) / len(rows)
            slack += stability_index(leaves, made_up, (norms.effective_rows, len(rows))) + SLACK_OF_NEW_PAGE
            leaves = np.bincount(new_leaf, _factors(leaves, made_up)[old_leaf], after.tree.n_leaves)
        rise = np.average(new - old, axis=0, weights=weight) / before.outcome_scale[1]
        return replace(
            norms,
            edges=edges,
            bands=band_shares(edges, new, weight),
            leaves=leaves / leaves.sum(),
            slack=norms.slack + slack,
            residual=_lowered(norms.residual, rise),
            least_skill=norms.least_skill * max(1 - lost_skill, 0.0),
        )

    return tuple(map(moved, before.norms))


def _matched(norms: Norms, predictions: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights that give the first output its shares in training, and the stability index without them."""
    made_up = band_shares(norms.edges, predictions, np.ones(len(predictions)))
    rows = (norms.effective_rows, len(predictions))
    miss = max(stability_index(*pair, rows) for pair in zip(norms.bands, made_up, strict=True))
    return _factors(norms.bands[0], made_up[0])[np.searchsorted(norms.edges[0], predictions[:, 0])], miss


def _factors(trained: np.ndarray, made_up: np.ndarray) -> np.ndarray:
    return np.maximum(ratio(trained, made_up), 1e-9)


def _lowered(moments: Moments, by: np.ndarray) -> Moments:
    count, first, second = moments.sums.transpose(1, 0, 2)
    return Moments(np.stack([count, first - by * count, second - 2 * by * first + by**2 * count], axis=1))
