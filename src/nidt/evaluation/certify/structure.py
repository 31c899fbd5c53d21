"""Proving Monotone from the fitted arrays, without trusting the training that made them.

If the column changes neither the leaf nor the network's hidden units, a leaf's score is a constant
plus ramps and curves of the column, each times a factor of known sign. The cap, the link and the guard
all preserve order, provided that no bound switches on or off in the wrong direction.
"""

import numpy as np

from nidt.constraints import Monotone
from nidt.constraints.proofs import only_grows
from nidt.evaluation.certify.results import Flaw
from nidt.evaluation.rows import Predictor
from nidt.model.basis import Basis
from nidt.model.curves import curves_of
from nidt.model.fitted import Model
from nidt.model.terms import Missing, Slope


def monotone_flaws(model: Model, constraint: Monotone, predictor: Predictor) -> tuple[Flaw, ...]:
    """What stands in the way of a proof; nothing if the constraint holds for every input."""
    flaws = (
        flaw for name in constraint.columns for flaw in _flaws(model, name, constraint.increasing, predictor)
    )
    return tuple(dict.fromkeys(flaws))


def _flaws(model: Model, name: str, increasing: bool, predictor: Predictor) -> list[Flaw]:
    j, sign = model.schema.position(name), 1 if increasing else -1
    found: dict[Flaw, object] = {
        "split": j in model.tree.column[~model.tree.is_leaf],
        "term_sign": _goes_against(model.basis, model.formulas[:, 1:], j, sign),
        "curve_direction": any(curve.direction(j) not in (0, sign) for curve in curves_of(model.page, j)),
        "codes": _has_undeclared_codes(model, j),
        "condition": any(
            not only_grows(condition, model.schema.columns[j], upward=increasing == is_lower)
            for bound, condition in model.guard.bounds
            for is_lower, end in ((True, bound.lower), (False, bound.upper))
            if condition is not None and end is not None
        ),
    }
    if predictor == "predict" and model.has_correction:
        assert model.network is not None and model.full_leaves is not None
        read_freely, slopes = model.network.columns_read_freely(), model.network.slopes
        found["term_sign"] = found["term_sign"] or _goes_against(
            model.basis, model.full_leaves[:, 1:], j, sign
        )
        if model.page_weights is not None:
            found["page_weight"] = (model.page_weights[_leaves_moved_by(model, j)] < 0).any()
        found["undeclared"] = read_freely is None
        found["network_input"] = read_freely is not None and j in read_freely
        if slopes is not None and j in slopes.ramps.columns_that_matter():
            found["slope_sign"] = (
                _goes_against(slopes.ramps, slopes.mix, j, sign) or (model.full_leaves[:, -1] < 0).any()
            )
    return [flaw for flaw, is_present in found.items() if is_present]


def _has_undeclared_codes(model: Model, j: int) -> bool:
    """A code breaks the order of the column's values. Only those that the user declared are exempt."""
    terms, network = model.basis.terms, model.network
    if network is not None and network.inputs is not None and model.has_correction:
        terms += network.inputs.basis.terms + (network.slopes.ramps.terms if network.slopes else ())
    coded = (term for term in terms if isinstance(term, Slope | Missing) and term.column == j)
    codes = {code for term in coded for code in term.codes}
    codes.update(model.page.missing_codes.get(j, ()) if model.page else ())
    return not codes <= set(model.schema.columns[j].special)


def _leaves_moved_by(model: Model, j: int) -> np.ndarray:
    """For each leaf, whether the column can move its formula or one of its curves."""
    coefficients = model.formulas[:, 1:][:, model.basis.directions(j) != 0]
    is_moved = np.count_nonzero(coefficients, axis=(1, 2)) > 0
    for curve in curves_of(model.page, j):
        if curve.direction(j) != 0:
            is_moved = is_moved | model.tree.leaves_under(curve.node)
    return is_moved


def _goes_against(basis: Basis, coefficients: np.ndarray, j: int, sign: int) -> bool:
    """Whether a term may move the wrong way. The terms lie along the second axis of `coefficients`."""
    directions, by_term = sign * basis.directions(j), np.moveaxis(coefficients[:, : len(basis)], 1, -1)
    return bool(((by_term != 0) & ~(by_term * directions >= 0)).any())  # an unknown direction is NaN
