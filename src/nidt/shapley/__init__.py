"""Shapley values of a model's score, against the training rows.

A coalition of columns is worth the mean score when those columns have the row's values and all others are
taken together from a training row. Shapley values add up over the parts of a score, so each part has the
method that suits it: `nodes` for the tree and its curves, `composites`, and `paths` for what is left.
"""

from nidt.shapley.explainer import Explainer, explainer_of, with_background

__all__ = ["Explainer", "explainer_of", "with_background"]
