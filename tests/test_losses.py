"""The losses, and the regressors that use them, against calculus and scikit-learn."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics

import nidt
from nidt.losses import Gini, Huber, LogLoss, Squared, Tweedie

CLASSES = [kind(labels) for kind in (Gini, LogLoss) for labels in ((0, 1), (0, 1, 2))]
LOSSES = [Squared(), Huber(), Tweedie(1.0), Tweedie(1.3), Tweedie(2.0), *CLASSES]


def scores_and_targets(loss):
    rng = np.random.default_rng(0)
    score = rng.normal(0, 2, (50, loss.n_outputs))
    if loss in CLASSES:
        return score, np.eye(len(loss.classes))[rng.integers(len(loss.classes), size=50), -loss.n_outputs :]
    return score, rng.poisson(1.0, (50, 1)) + 0.5 * (loss == Tweedie(2.0))


@pytest.fixture(scope="module")
def claims():
    rng = np.random.default_rng(0)
    X, exposure = rng.uniform(-1, 1, (500, 3)), rng.uniform(0.2, 2, 500)
    return X, rng.poisson(exposure * np.exp(0.5 + X @ [0.8, -0.5, 0])), exposure


def one_leaf(**settings):
    return nidt.TreeRegressor(algorithm="published", max_depth=0, **settings)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_descent_is_the_slope_of_the_value(loss):
    score, target = scores_and_targets(loss)
    slopes = [
        (loss.value(np, score + step, target) - loss.value(np, score - step, target)) / 2e-6
        for step in 1e-6 * np.eye(loss.n_outputs)
    ]
    assert_allclose(-2 * loss.descent(np, score, target), np.transpose(slopes), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_curvature_is_the_slope_of_the_descent_where_the_fit_is_right(loss):
    score, _ = scores_and_targets(loss)
    target = score if loss.is_quadratic else loss.inverse_link(np, score)
    change = (loss.descent(np, score - step, target) / 1e-7 for step in 1e-7 * np.eye(loss.n_outputs))
    diagonal = np.column_stack([each[:, k] for k, each in enumerate(change)])
    assert_allclose(loss.curvature(score, target), diagonal.max(axis=1), rtol=1e-4)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_torch_agrees_with_numpy(loss):
    score, target = scores_and_targets(loss)
    score[:5] = 0  # where a network starts, and where abs has a corner
    tensor = torch.tensor(score, requires_grad=True)
    value = loss.value(torch, tensor, torch.tensor(target))
    value.sum().backward()
    assert_allclose(value.detach(), loss.value(np, score, target), atol=1e-12)
    assert_allclose(tensor.grad, -2 * loss.descent(np, score, target), atol=1e-10)


@pytest.mark.parametrize("loss", [Squared(), Squared("log"), Squared("sqrt"), LogLoss((0, 1))], ids=str)
def test_a_link_has_its_inverse_and_its_slope(loss):
    prediction = np.linspace(0.05, 0.95, 10)[:, None]
    score = loss.apply_link(prediction)
    assert_allclose(loss.inverse_link(np, score), prediction)
    slope = (loss.inverse_link(np, score + 1e-7) - prediction) / 1e-7
    assert_allclose(loss.link_slope(prediction), slope, rtol=1e-5)


@pytest.mark.parametrize("power", [1.0, 1.3, 2.0])
def test_the_error_is_scikit_learns_deviance(power):
    score, target = scores_and_targets(Tweedie(power))
    expected = metrics.mean_tweedie_deviance(target, np.exp(score), power=power)
    assert Tweedie(power).error(np.exp(score), target).mean() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("loss", "peer"),
    [
        ("poisson", linear_model.PoissonRegressor()),
        ("tweedie", linear_model.TweedieRegressor(power=1.5)),
        ("gamma", linear_model.GammaRegressor()),
    ],
)
def test_one_leaf_is_a_generalised_linear_model(claims, loss, peer):
    X, counts, weight = claims
    y = counts + 0.3 * (loss == "gamma")
    expected = peer.set_params(alpha=0, tol=1e-8).fit(X, y, weight).predict(X)
    assert_allclose(one_leaf(loss=loss, alpha=0).fit(X, y, weight).predict(X), expected, rtol=3e-3)


@pytest.mark.parametrize("l1_ratio", [0.3, 1.0])
def test_one_leaf_is_an_elastic_net(claims, l1_ratio):
    X, y = ((each - each.mean(axis=0)) / each.std(axis=0) for each in claims[:2])
    peer = linear_model.ElasticNet(alpha=100 / len(X), l1_ratio=l1_ratio, tol=1e-10).fit(X, y)
    model = one_leaf(alpha=100, l1_ratio=l1_ratio).fit(X, y)
    assert_allclose(model.predict(X), peer.predict(X), atol=1e-5)
    assert peer.coef_[2] == model.feature_importances_[2] == 0


@pytest.mark.parametrize(("name", "there", "back"), [("log", np.log, np.exp), ("sqrt", np.sqrt, np.square)])
def test_a_transform_is_a_fit_to_the_transformed_target(claims, name, there, back):
    X, y = claims[0], claims[1] + 1
    expected = back(nidt.TreeRegressor().fit(X, there(y)).predict(X))
    assert_allclose(nidt.TreeRegressor(target_transform=name).fit(X, y).predict(X), expected)


def test_exposure_is_a_weight_on_rates(make, claims, tmp_path):
    X, counts, exposure = claims
    make(loss="poisson").fit(X, counts, exposure=exposure).save(tmp_path / "model.nidt")
    model, rates = (
        nidt.load(tmp_path / "model.nidt"),
        make(loss="poisson").fit(X, counts / exposure, exposure),
    )
    assert_allclose(model.predict(X), rates.predict(X))
    assert_array_equal(model.predict(X, exposure=exposure), model.predict(X) * exposure)
    assert model.predict_formula(X) @ exposure == pytest.approx(counts.sum(), rel=0.01)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_a_region_without_counts_gets_a_small_positive_rate(make, claims, loss):
    X, counts, _ = claims
    rate = make(loss=loss).fit(X, counts * (X[:, 2] > 0)).predict(X)
    assert 0 < rate.min() <= rate[X[:, 2] < -0.2].max() < 0.2
    assert rate[X[:, 2] > 0].mean() == pytest.approx(counts[X[:, 2] > 0].mean(), rel=0.15)


def test_huber_ignores_gross_outliers(make, numbers):
    X, y = numbers
    models = [make(loss="huber", random_state=seed) for seed in range(3)]

    def error(target):
        return np.mean([abs(model.fit(X, target).predict(X) - y) for model in models])

    clean = error(y)
    for size in (1e3, 1e12):
        assert error(np.where(np.arange(len(y)) % 25 == 0, size, y)) < clean + 0.1 * y.std(), size


def test_huber_follows_a_far_group_that_a_column_explains(make, numbers):
    X, y = numbers
    far = X[:, 3] > 0.7
    assert np.median(make(loss="huber").fit(X, y + 200 * far).predict(X)[far]) == pytest.approx(200, rel=0.1)


@pytest.mark.parametrize(
    ("settings", "y", "arguments", "message"),
    [
        ({"loss": "absolute"}, 1, {}, "loss must be one of"),
        ({"target_transform": "exp"}, 1, {}, "target_transform must be one of"),
        ({"l1_ratio": 1.5}, 1, {}, "l1_ratio"),
        ({"loss": "tweedie", "tweedie_power": 3}, 1, {}, "tweedie_power must be from 1 to 2"),
        ({"loss": "poisson", "target_transform": "log"}, 1, {}, "already has a log link"),
        ({"loss": "poisson"}, -1, {}, "y is -1 in row 0"),
        ({"loss": "poisson"}, 0, {}, "zero in every row"),
        ({"loss": "gamma"}, 0, {}, "above zero"),
        ({"target_transform": "log"}, 0, {}, "above zero"),
        ({"target_transform": "sqrt"}, -1, {}, "at least zero"),
        ({}, 1, {"exposure": 1}, "exposure needs loss"),
        ({"loss": "poisson"}, 1, {"exposure": -1}, "exposure is negative in row 0"),
        ({"loss": "poisson"}, 1, {"exposure": [1, 0, 1]}, "exposure is zero in row 1"),
        ({"loss": "poisson"}, 0, {"exposure": 0}, "exposure is zero in every row"),
        ({"loss": "poisson"}, 1, {"exposure": np.nan}, "exposure contains NaN"),
        ({"loss": "poisson"}, 1, {"exposure": [1, 2]}, "exposure has 2 rows"),
        ({"loss": "poisson"}, 1, {"exposure": 1, "X_val": np.eye(3), "y_val": [1] * 3}, "needs exposure_val"),
    ],
)
def test_refusals(settings, y, arguments, message):
    with pytest.raises(ValueError, match=message):
        nidt.TreeRegressor(**settings).fit(np.eye(3), [y] * 3, **arguments)


def test_exposure_is_used_throughout_or_not_at_all(claims):
    X, counts, exposure = claims
    with pytest.raises(ValueError, match="fitted without exposure"):
        one_leaf(loss="poisson").fit(X, counts).predict(X, exposure=exposure)
    model = one_leaf(loss="poisson").fit(X, counts, exposure=exposure)
    with pytest.raises(ValueError, match="needs exposure"):
        model.certify(X, counts)
    with pytest.raises(ValueError, match="no intervals"):
        model.predict_interval(X)
