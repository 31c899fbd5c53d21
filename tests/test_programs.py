"""Each program against SciPy on a problem written out in full, and the guard against its formula."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint, minimize

import nidt
from nidt import Bounds, FlipGap, GroupGap, Monotone
from nidt.training.leaves.inequalities import Inequalities, InfeasibleError, solve_within

PAPER = {"algorithm": "published", "guard": False, "alpha": 1e-9, "max_depth": 1, "min_samples_leaf": 60}


def least_squares(design, target, matrix, low, high):
    """Also proves that the limits bind."""
    free = np.linalg.lstsq(design, target)[0]
    assert np.maximum(low - matrix @ free, matrix @ free - high).max() > 0.05
    result = minimize(
        lambda b: np.mean((design @ b - target) ** 2),
        np.zeros(len(free)),
        jac=lambda b: 2 * design.T @ (design @ b - target) / len(target),
        constraints=LinearConstraint(matrix, low, high),
        method="SLSQP",
        options={"ftol": 1e-11, "maxiter": 500},
    )
    assert result.success, result.message
    return result.x


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"a": rng.random(240), "b": rng.random(240), "g": rng.choice(list("pqr"), 240), "dose": [0, 1] * 120}
    )
    X["b"] += 0.4 * (X["g"] == "q")
    y = np.where(X["a"] > 0.5, 6 + 3 * X["b"], -2 * X["b"]) + X["g"].map({"p": 0, "q": 1, "r": -0.5})
    y = y - X["dose"] + rng.normal(0, 0.1, 240)
    design = np.column_stack([np.ones(240), X["a"], X["b"], X["g"] == "q", X["g"] == "r", X["dose"]])
    return X, y.to_numpy(), design


def assert_leaves_solve(table, limit, limits_of):
    X, y, design = table
    model = nidt.TreeRegressor(constraints=[limit], **PAPER).fit(X, y)
    assert model.get_n_leaves() == 2
    for rows in (model.apply(X) == leaf for leaf in range(2)):
        expected = design[rows] @ least_squares(design[rows], y[rows], *limits_of(design[rows]))
        assert_allclose(model.predict(X[rows]), expected, atol=1e-4)


def test_bounds_solve_equation_4(table):
    limit = Bounds(when="b > 0.6", lower=-1, upper=8)
    assert_leaves_solve(table, limit, lambda design: (design[design[:, 2] > 0.6], -1, 8))


def test_a_flip_gap_solves_equation_5_for_all_pairs(table):
    pairs = np.array([[0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 1, 0], [0, 0, 0, 1, -1, 0]], float)
    assert_leaves_solve(table, FlipGap("g", at_most=0.3), lambda design: (pairs, -0.3, 0.3))


def test_monotone_solves_least_squares_with_a_sign(table):
    assert_leaves_solve(table, Monotone("dose"), lambda design: (np.eye(6)[5:], 0, np.inf))


def test_a_group_gap_solves_one_program_over_all_leaves(table):
    X, y, design = table
    model = nidt.TreeRegressor(constraints=[GroupGap("g", at_most=0.5)], **PAPER).fit(X, y)
    prediction = model.predict(X)
    joint = np.hstack([design * (model.apply(X) == leaf)[:, None] for leaf in range(2)])
    pairs = [
        (X["g"] == first) / (X["g"] == first).sum() - (X["g"] == second) / (X["g"] == second).sum()
        for first, second in itertools.combinations("pqr", 2)
    ]
    reached = np.abs(np.array(pairs) @ prediction).max()
    assert 0.2 < reached <= 0.5  # the aim is inside the limit, to leave room for new rows
    expected = joint @ least_squares(joint, y, np.array(pairs) @ joint, -reached, reached)
    assert_allclose(prediction, expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_adding_violated_rows_solves_the_whole_program(seed):
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(200), rng.normal(size=(200, 5)) @ rng.normal(size=(5, 5))])
    design[:, 1:] /= design[:, 1:].std(axis=0)
    target = design @ rng.normal(0, 0.5, 6) + rng.normal(0, 0.3, 200)
    limits = Inequalities(design, np.where(rng.random(200) < 0.5, -1, -np.inf), rng.uniform(1, 2, 200))
    found = solve_within(design.T @ design, np.linalg.lstsq(design, target)[0], limits)
    assert_allclose(design @ found, design @ least_squares(design, target, *limits), atol=1e-4)


def test_an_infeasible_program_is_reported():
    limits = Inequalities(np.ones((2, 2)), np.array([1, -np.inf]), np.array([np.inf, 0]))
    with pytest.raises(InfeasibleError):
        solve_within(np.eye(2), np.zeros(2), limits)


def test_the_guard_matches_its_formula(table):
    X, y, _ = table
    limits = [
        FlipGap("g", at_most=0.7),
        FlipGap("dose", at_most=0.4),
        Bounds(when="g == 'q' and a > 0.5", lower=1, if_missing="skip"),
        Bounds(when="dose == 1 and g != 'q' and b > 0.5", upper=0.5, if_missing="skip"),
    ]
    model = nidt.TreeRegressor(constraints=limits).fit(X, y).model_
    states = list(itertools.product(["p", "q", "r", "new", None], [0, 1, 7, None]))
    allowed = np.array([[0.7 * (s[0] != t[0]) + 0.4 * (s[1] != t[1]) for t in states] for s in states])
    rng, n_moved, n_kept = np.random.default_rng(0), 0, 0
    for a, b, spread in zip(rng.random(60), rng.random(60), [0.05, 3] * 30, strict=True):
        values = model.encode(pd.DataFrame(states, columns=["g", "dose"]).assign(a=a, b=b))
        by_variant = rng.normal(0, spread, len(model.guard.variants[0]))
        raw = by_variant[model.guard.variants[1][model.guard.state_of(values)]]
        low = np.array([1 if g == "q" and a > 0.5 else -np.inf for g, _ in states])
        high = np.array([0.5 if d == 1 and g in ("p", "r") and b > 0.5 else np.inf for g, d in states])
        middle = ((raw - allowed).max(axis=1) + (raw + allowed).min(axis=1)) / 2
        expected = np.clip(middle, (low - allowed).max(axis=1), (high + allowed).min(axis=1))
        found = model.guard.apply(values, np.tile(by_variant[:, None], (len(states), 1, 1))).prediction[:, 0]
        assert_allclose(found, expected, rtol=0, atol=1e-7)
        assert (np.abs(found[:, None] - found) <= allowed).all()
        if (np.abs(raw[:, None] - raw) <= allowed).all() and (low <= raw).all() and (raw <= high).all():
            assert_array_equal(found, raw)
            n_kept += 1
        n_moved += (found != raw).any()
    assert min(n_moved, n_kept) > 5
