"""The terms that the user has asked for. A search starts with them, and may not drop them."""

import numpy as np

from nidt.training.page.draft import ROOT, Draft, Groups, Ramps, Steps, Term
from nidt.training.page.inputs import Inputs


def first_draft(inputs: Inputs, base: np.ndarray) -> Draft:
    draft, included = Draft.constant(base), inputs.included

    def zeros(count: int) -> np.ndarray:
        return np.zeros((count, len(base)))

    for at, (axis, points) in enumerate(zip(inputs.axes, inputs.points, strict=True)):
        if not (len(points) and (axis.is_fixed or axis.column in included)):
            continue
        if axis.is_banded:
            middle = max(int(np.median(inputs.band(at))), 1)
            edges = np.arange(1, len(points)) if axis.is_fixed else np.array([middle])
            draft = draft.with_term((ROOT, "bands", at), Steps(ROOT, zeros(len(edges)), at, edges, axis.sign))
        else:
            knots, ends = points if axis.is_fixed else points[[0, -1]], (points[0], points[-1])
            line = Ramps(ROOT, zeros(len(knots) - 1), (at,), np.ones(1), knots, ends, axis.sign)
            draft = draft.with_term((ROOT, "line", at), line)
    for at, factor in enumerate(inputs.factors):
        if factor.is_fixed or (factor.number is None and factor.column in included):
            # Of a long table, only the commonest level is set apart to begin with.
            codes = np.arange(factor.n_codes)
            is_apart = np.isin(codes, inputs.codes_of(at)) & (codes > 0) if factor.is_fixed else codes == 0
            group = is_apart * is_apart.cumsum()
            if group.any():
                draft = draft.with_term((ROOT, "table", at), Groups(ROOT, zeros(group.max()), at, group))
    return draft


def is_fixed(term: Term, inputs: Inputs) -> bool:
    """Whether only its amounts may change."""
    if isinstance(term, Groups):
        return term.place is ROOT and inputs.factors[term.factor].is_fixed
    axis = _axis_of(term)
    return term.place is ROOT and axis is not None and inputs.axes[axis].is_fixed


def is_required(term: Term, inputs: Inputs) -> bool:
    """Whether it must stay on the page in some form."""
    if isinstance(term, Groups):
        factor = inputs.factors[term.factor]
        is_included = factor.number is None and factor.column in inputs.included
    else:
        is_included = (axis := _axis_of(term)) is not None and inputs.axes[axis].column in inputs.included
    return is_fixed(term, inputs) or (term.place is ROOT and is_included)


def _axis_of(term: Term) -> int | None:
    if isinstance(term, Steps):
        return term.axis
    return term.axes[0] if isinstance(term, Ramps) and not term.is_composite else None
