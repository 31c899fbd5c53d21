"""Each leaf as a rule: its conditions, and its terms in the columns' own units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nidt.explain.branches import Branch, conditions_text, paths
from nidt.explain.formulas import Formula, WeightedTerm, linear_terms, printed_formula
from nidt.model.fitted import Model


@dataclass(frozen=True, repr=False)
class Rule:
    model: Model
    leaf: int
    conditions: tuple[Branch, ...]
    intercept: np.ndarray
    terms: tuple[WeightedTerm, ...]
    share: float  # of the training rows
    typical_correction: float
    observed: np.ndarray  # the mean target of those rows, for each output

    def __repr__(self) -> str:
        return f"Leaf {self.leaf}: {self.conditions_text()}"

    @property
    def formula_terms(self) -> tuple[WeightedTerm, ...]:
        return tuple(each for each in self.terms if each.term.in_formula)

    @cached_property
    def formulas(self) -> list[Formula]:
        """As printed, one for each output."""
        intercepts = enumerate(self.intercept.tolist())
        return [printed_formula(self.model, each, self.formula_terms, k) for k, each in intercepts]

    def conditions_text(self) -> str:
        return conditions_text(self.conditions)


def leaf_rules(model: Model) -> tuple[Rule, ...]:
    summary = model.summary
    shares = (summary.weight / summary.weight.sum()).tolist()
    return tuple(
        Rule(
            model,
            leaf,
            conditions,
            *linear_terms(model, model.formulas[leaf]),
            shares[leaf],
            float(summary.typical_correction[leaf]),
            summary.mean_target[leaf],
        )
        for leaf, conditions in enumerate(paths(model))
    )
