"""The fast split search against slow, obvious versions."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

import nidt
from nidt.training.leaves.kernels import forward_select
from nidt.training.tree import kernels


def ridge(Z, y, alpha):
    """Column 0 is the intercept, which is not penalised."""
    penalty = np.sqrt(alpha) * np.eye(Z.shape[1])[1:]
    return np.linalg.lstsq(np.vstack([Z, penalty]), np.concatenate([y, np.zeros(len(penalty))]))[0]


def squared_error(Z, y, alpha):
    return np.sum((y - Z @ ridge(Z, y, alpha)) ** 2)


def design(X, *more):
    return np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / X.std(axis=0), *more])


def algorithm_1(X, Z, y, rows, depth, *, alpha, min_leaf, min_split=2):
    """Refit both sides of every threshold of every column; return the rows of each leaf."""
    best, best_error = None, squared_error(Z[rows], y[rows], alpha)
    for cells in X[rows].T if depth and len(rows) >= min_split else ():
        for threshold in np.unique(cells)[:-1]:
            sides = rows[cells <= threshold], rows[cells > threshold]
            if min(map(len, sides)) >= min_leaf:
                error = sum(squared_error(Z[side], y[side], alpha) for side in sides)
                if error < best_error:
                    best, best_error = sides, error
    if best is None:
        return [rows]
    limits = {"alpha": alpha, "min_leaf": min_leaf, "min_split": min_split}
    return [leaf for side in best for leaf in algorithm_1(X, Z, y, side, depth - 1, **limits)]


def assert_follows_algorithm_1(model, X, Z, y):
    limits = {"min_leaf": model.min_samples_leaf, "min_split": model.min_samples_split or 0.05 * len(X)}
    leaves = algorithm_1(X, Z, y, np.arange(len(y)), model.max_depth, alpha=model.alpha, **limits)
    assert model.get_n_leaves() == len(leaves) > 1
    for leaf, rows in enumerate(leaves):
        assert_array_equal(np.flatnonzero(model.apply(X) == leaf), rows)
        assert_allclose(model.predict(X[rows]), Z[rows] @ ridge(Z[rows], y[rows], model.alpha), atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_cut_gains_equal_ridge_refits(seed):
    rng = np.random.default_rng(seed)
    size, alpha = 2 + seed, 0.7
    Z, responses = design(rng.normal(size=(200, size - 1))), rng.normal(size=(200, 2))
    groups, order, cuts = rng.integers(0, 8, 200).astype(np.int32), rng.permutation(8), np.arange(1, 8)
    sizes = np.array([size // 2, size])
    grams = kernels.group_grams(np.hstack([Z, responses]), groups, 8, size)

    def error(rows):
        return sum(
            squared_error(Z[rows, :n], r[rows], alpha) for n, r in zip(sizes, responses.T, strict=True)
        )

    lefts = [np.isin(groups, order[:cut]) for cut in cuts]
    expected = [error(slice(None)) - error(left) - error(~left) for left in lefts]
    assert_allclose(kernels.cut_gains(grams, order, cuts, sizes, alpha), expected, atol=1e-8)


@pytest.mark.parametrize("size", [1, 4])
def test_group_grams_equal_matrix_products(size):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(5, dtype=np.int32), [700, 0, 1, 256, 40]))
    block = rng.normal(size=(len(groups), 6))
    expected = [block[groups == group, :size].T @ block[groups == group] for group in range(5)]
    assert_allclose(kernels.group_grams(block, groups, 5, size), expected, atol=1e-9)


def test_binning_equals_searchsorted():
    rng = np.random.default_rng(0)
    edges = np.concatenate([np.sort(rng.normal(size=200)), np.full(56, np.inf)])
    values, codes = np.concatenate([rng.normal(size=300), edges[:200], [np.nan]]), np.empty(501, np.int32)
    kernels.bin_values(values, edges, codes)
    assert_array_equal(codes, [*np.searchsorted(edges, values[:-1]), -1])


@pytest.mark.parametrize("seed", range(5))
def test_forward_selection_equals_greedy_refits(seed):
    rng = np.random.default_rng(seed)
    Z = design(rng.normal(size=(80, 9)) @ rng.normal(size=(9, 9)))
    y, starts = Z @ rng.normal(size=10) + rng.normal(size=80), np.array([0, 1, 2, 5, 6, 8, 9, 10])
    term, chosen = np.repeat(np.arange(7), np.diff(starts)), [0]
    for _ in range(3):
        errors = {t: squared_error(Z[:, np.isin(term, [*chosen, t])], y, 0) for t in range(7)}
        chosen.append(min(errors, key=errors.get))
    selected = forward_select(Z.T @ np.column_stack([Z, y]), starts, 3, y @ y, 0.0)
    assert np.flatnonzero(selected).tolist() == sorted(chosen)


@pytest.mark.parametrize(("seed", "alpha"), [(0, 0.01), (1, 1.0), (2, 10.0)])
def test_published_without_a_network_is_algorithm_1(seed, alpha):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 40, (200, 3)) * [1.0, 0.01, 500.0]
    y = np.sin(X[:, 0] / 6) * X[:, 1] * 10 + np.abs(X[:, 2] / 1e4 - 1) + rng.normal(0, 0.2, 200)
    limits = {"max_depth": 3, "min_samples_leaf": 12, "min_samples_split": 40}
    model = nidt.TreeRegressor(algorithm="published", alpha=alpha, **limits).fit(X, y)
    assert_follows_algorithm_1(model, X, design(X), y)


@pytest.mark.parametrize("seed", range(6))
def test_published_tries_every_threshold_of_a_continuous_column(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((400, 2))
    y = np.sin(5 * X[:, 0]) * X[:, 1] + rng.normal(0, 0.3, 400)
    model = nidt.TreeRegressor(algorithm="published", max_depth=2, min_samples_leaf=20).fit(X, y)
    assert_follows_algorithm_1(model, X, design(X), y)


@pytest.fixture(scope="module")
def published(numbers):
    X, y = numbers[0].round(1), numbers[1]
    network = nidt.MLP(width=16, activation="tanh", max_epochs=30, learning_rate=0.01)
    model = nidt.NIDTRegressor(algorithm="published", network=network, max_depth=2, min_samples_leaf=30)
    return model.fit(X, y), X, y


def test_published_with_a_network_is_algorithm_1(published):
    model, X, y = published
    assert_follows_algorithm_1(model, X, design(X, model.embed(X)), y)


def test_leaf_coefficients_give_the_prediction(published):
    model, X, _ = published
    columns = {"(intercept)": 1.0, "network": model.predict_network(X)}
    columns |= {f"x{j}": cells for j, cells in enumerate(X.T)}
    columns |= {f"embedding {j}": cells for j, cells in enumerate(model.embed(X).T)}
    coefficients = model.leaf_coefficients().loc[model.apply(X)].reset_index(drop=True)
    assert_allclose((coefficients * pd.DataFrame(columns)).sum(axis=1), model.predict(X), atol=1e-9)


@pytest.mark.parametrize("depth", [0, 1, 3])
def test_theorem_3_1_training_loss_is_no_worse_than_the_networks(published, depth):
    source, X, y = published
    model = nidt.NIDTRegressor(algorithm="published", network=source.network_, alpha=0, max_depth=depth)
    model.fit(X, y)
    assert unexplained_by(design(X, model.embed(X)), model.predict_network(X)) < 1e-12  # its premise
    assert np.mean((y - model.predict(X)) ** 2) <= np.mean((y - model.predict_network(X)) ** 2)


def unexplained_by(Z, y):
    return squared_error(Z, y, 0) / len(y)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("max_leaves", "limits"),
    [
        (8, {}),
        (40, {}),
        (None, {"max_depth": 4}),
        (None, {"min_samples_leaf": 7}),
        (None, {"min_samples_leaf": 0.05}),
        (None, {"min_samples_split": 30}),
        (None, {}),
    ],
    ids=str,
)
def test_constant_leaves_are_cart(numbers, max_leaves, limits, weighted):
    X, y = numbers
    X = X.astype(np.float32)
    # scikit-learn's row limits ignore weights, so its tree gets the rows repeated.
    weight = np.random.default_rng(0).integers(1, 4 if weighted else 2, len(y))
    theirs = DecisionTreeRegressor(max_leaf_nodes=max_leaves, random_state=0, **limits)
    theirs.fit(np.repeat(X, weight, axis=0), np.repeat(y, weight))
    ours = nidt.TreeRegressor(leaf_model="constant", max_leaves=max_leaves, **limits).fit(X, y, weight)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())


def test_constant_leaves_route_new_rows_and_gaps_as_cart_does(numbers):
    rng = np.random.default_rng(1)
    X, new = (np.where(rng.random((300, 4)) < 0.15, np.nan, x) for x in (numbers[0], rng.random((300, 4))))
    ours = nidt.TreeRegressor(leaf_model="constant", max_leaves=None, max_depth=3).fit(X, numbers[1])
    theirs = DecisionTreeRegressor(max_depth=3, random_state=0).fit(X, numbers[1])
    assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_a_categorical_split_is_the_best_of_all_sets(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 7, 200)
    y, ones = rng.normal(size=7)[codes] + rng.normal(size=200), np.ones((200, 1))
    X = np.array([*"abcdef", None])[codes, None]
    sides = (np.isin(codes, levels) for n in (1, 2, 3) for levels in itertools.combinations(range(7), n))
    best = min(sum(squared_error(ones[rows], y[rows], 0) for rows in (left, ~left)) for left in sides)
    model = nidt.TreeRegressor(leaf_model="constant", max_leaves=2).fit(X, y)
    assert np.sum((y - model.predict(X)) ** 2) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_search_finds_a_planted_split_exactly(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((2000, 12))
    right = X[:, 7] > rng.uniform(0.2, 0.8)
    y = np.where(right, 2 + X[:, 1], -X[:, 1]) + rng.normal(0, 0.01, 2000)
    model = nidt.TreeRegressor(max_leaves=2, validation_fraction=0).fit(X, y)
    assert_array_equal(model.apply(X), right)


def test_limits_hold(make, customers):
    X, y = customers
    model = make(max_leaves=5, max_depth=3, max_terms=2, min_samples_leaf=50).fit(X, y)
    assert 1 < model.get_n_leaves() <= 5
    assert model.get_depth() <= 3
    assert np.bincount(model.apply(X)).min() >= 50
    assert model.rules().to_frame().groupby("leaf")["column"].nunique().max() <= 2


def test_lookahead_finds_a_split_that_pays_only_below_it():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, 4))
    # The step in x3 is the best single split, but the slope's sign needs both x0 and x1.
    slope = np.sign(X[:, 0]) * np.sign(X[:, 1]) + 0.1 * np.sign(X[:, 0])
    y = 3 * slope * X[:, 2] + 0.7 * np.sign(X[:, 3]) + rng.normal(0, 0.1, len(X))
    greedy, ahead = (nidt.TreeRegressor(max_depth=2, lookahead=n).fit(X, y).score(X, y) for n in (0, 1))
    assert greedy < 0.5 < 0.75 < ahead


def test_the_network_is_shown_where_a_mostly_constant_column_jumps(quick):
    rng = np.random.default_rng(0)
    amount = np.where(rng.random(3000) < 0.9, 0, rng.integers(25, 50, 3000))
    y = 5.0 * (amount == 37) + (amount > 0) + rng.normal(0, 0.05, 3000)
    steps = quick().fit(np.column_stack([amount, rng.random(3000)]), y).model_.network.inputs.steps
    assert {(36, 37), (37, 38)} <= {(step.low, step.high) for step in steps.terms}


def test_published_ignores_max_terms_but_not_the_leaf_model(numbers):
    X, y = numbers

    def predictions(**settings):
        return nidt.TreeRegressor(algorithm="published", max_depth=2, **settings).fit(X, y).predict(X)

    assert_array_equal(predictions(max_terms=0), predictions())
    assert len(np.unique(predictions(leaf_model="constant"))) == 4


def test_two_light_rows_can_be_split(numbers):
    X, y = (each[:100] for each in numbers)
    weight = np.random.default_rng(0).uniform(0.01, 3, len(y))
    model = nidt.TreeRegressor(leaf_model="constant", max_leaves=None, min_samples_split=2).fit(X, y, weight)
    assert model.get_n_leaves() == len(y)


def test_ranks_are_those_of_the_distinct_values():
    cells = np.random.default_rng(0).choice([-2.5, -0.0, 0.0, 1.0, 7.0, np.nan], 200)
    expected = np.where(np.isnan(cells), -1, np.unique(cells, return_inverse=True)[1])
    assert_array_equal(kernels.rank_values(cells, cells.argsort()), expected)


def test_the_largest_drift_is_the_gain_of_the_best_allowed_step():
    rng = np.random.default_rng(0)
    counts, gradients = np.c_[rng.integers(1, 9, (1, 6)), 0.0], np.r_[rng.normal(size=(6, 2)), [[0, 0]]]

    def explained(groups):
        return (gradients[groups].sum(axis=0) ** 2).sum() / counts[0, groups].sum()

    sides = [(slice(at), slice(at, 6)) for at in range(1, 6)]
    allowed = [pair for pair in sides if min(counts[0, side].sum() for side in pair) >= 9]
    best = max(explained(left) + explained(right) for left, right in allowed) - explained(slice(6))
    found = kernels.largest_drifts(counts.cumsum(axis=1), gradients.cumsum(axis=0)[None], 9.0, 1e-9)
    assert_allclose(found, best * counts.sum())
