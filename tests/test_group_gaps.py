"""A GroupGap is met whenever the bounds allow it, at a small cost in accuracy and balance."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import nidt
from nidt import Bounds, FlipGap, GroupGap, Monotone
from nidt.evaluation.certify.structure import monotone_flaws
from nidt.training.constraints import gap_prices

NUMBERS = [f"x{j}" for j in range(7)]


def applicants(seed, n_rows=400):
    """Every number is a proxy for the group, and one group is small."""
    rng = np.random.default_rng(seed)
    group = rng.choice(4, n_rows, p=[0.5, 0.3, 0.15, 0.05])
    X = pd.DataFrame(rng.normal(size=(n_rows, 7)) + 0.4 * group[:, None], columns=NUMBERS)
    X["group"], X["owner"] = np.array(list("abcd"))[group], rng.random(n_rows) < 0.2 + 0.2 * group
    X["tenure"] = rng.normal(size=n_rows) + 0.5 * group
    score = X[NUMBERS].mean(axis=1) + 0.5 * X["owner"] + 0.3 * X["tenure"] + rng.normal(0, 0.4, n_rows)
    return X, score.to_numpy()


def gap(values, groups, weight=1.0):
    sums = pd.DataFrame({"total": values * weight, "weight": weight}).groupby(np.asarray(groups)).sum()
    return np.ptp(sums["total"] / sums["weight"])


def probability(model, X):
    return model.predict_proba(X)[:, 1]


def harsh_mix(rng, classifies):
    """The bounds overlap from 0.5 to 0.6, so a constant can always meet the gaps."""

    def one_of(*options):
        return options[rng.integers(len(options))]

    gaps = [
        GroupGap(
            column,
            at_most=one_of(0, 0.001, 0.02, 0.08),
            on=one_of("predictions", "decisions") if classifies else "predictions",
            among=one_of("all", "positives") if classifies else "all",
        )
        for column in one_of(["group"], ["group"], ["group", "owner"])
    ]
    others = [
        Monotone(NUMBERS),
        Bounds(when="owner", lower=one_of(0.2, 0.5)),
        Bounds(when="tenure < 0", upper=one_of(0.6, 0.8)),
        Bounds(when="group == 'd'", lower=0.45),
        FlipGap("group", at_most=one_of(0, 0.05)),
    ]
    return gaps, [limit for limit in others if rng.random() < 0.5]


@pytest.mark.parametrize("seed", [*range(16), 22, 23])
def test_harsh_mixes_are_met(seed):
    (X, score), rng = applicants(seed), np.random.default_rng(seed)
    classifies, kind = seed % 2 == 0, ["linear", "constant", "linear", "informed"][seed // 2 % 4]
    gaps, others = harsh_mix(rng, classifies)
    settings = {"constraints": gaps + others, "max_leaves": 4, "random_state": 0}
    if not classifies:
        settings["loss"] = ["squared_error", "poisson", "gamma"][seed % 3]
    if kind == "informed":
        estimator = nidt.NIDTClassifier if classifies else nidt.NIDTRegressor
        model = estimator(
            network=nidt.Ensemble(effort=0.1), max_correction=[None, 0.3, 0][seed // 8], **settings
        )
    else:
        model = (nidt.TreeClassifier if classifies else nidt.TreeRegressor)(leaf_model=kind, **settings)
    y, weight = score > 0.7 if classifies else np.exp(score) / 3, rng.uniform(0.5, 2, len(X))
    fitted = model.fit(X, y, sample_weight=weight).model_
    for formula_only in (False, True):
        prediction = fitted.parts(fitted.encode(X), formula_only=formula_only).prediction[:, 0]
        for limit in gaps:
            rows = y if limit.among == "positives" else np.ones(len(y), bool)
            measured = prediction > 0.5 if limit.on == "decisions" else prediction
            assert gap(measured[rows], X[limit.column][rows], weight[rows]) <= max(limit.at_most, 1e-5)
    for limit in (each for each in others if isinstance(each, Monotone)):
        assert not monotone_flaws(fitted, limit, "predict")


@pytest.mark.parametrize("on", ["predictions", "decisions"])
def test_shrinking_alone_meets_a_gap_and_keeps_the_ranking(on, monkeypatch):
    monkeypatch.setattr(gap_prices, "MAX_ROUNDS", 0)
    X, score = applicants(0)
    y, limits = score > 0.3, [Monotone(NUMBERS), GroupGap("group", at_most=0.15, on=on)]
    free, model = (nidt.TreeClassifier(constraints=each).fit(X, y) for each in (limits[:1], limits))
    before, after = probability(free, X), probability(model, X)
    assert 0.1 < gap(after > 0.5 if on == "decisions" else after, X["group"]) <= 0.15
    assert roc_auc_score(y, after) == pytest.approx(roc_auc_score(y, before))


def test_shrinking_finds_the_constant_that_the_bounds_allow(monkeypatch):
    monkeypatch.setattr(gap_prices, "MAX_ROUNDS", 0)
    X, y = applicants(0)
    limits = [Bounds(when="owner", lower=3), GroupGap("owner", at_most=0)]
    assert nidt.TreeRegressor(constraints=limits).fit(X, y).predict(X) == pytest.approx(3, abs=1e-3)


def test_bounds_exactly_a_gap_apart_are_accepted():
    X, y = applicants(0)
    limits = [Bounds(when="owner", lower=0.9), Bounds(when="not owner", upper=0.6), GroupGap("owner", 0.3)]
    assert gap(nidt.TreeRegressor(constraints=limits).fit(X, y).predict(X), X["owner"]) == pytest.approx(0.3)


def test_bounds_that_force_decisions_apart_are_refused():
    X, score = applicants(0)
    limits = [Bounds(when="owner", lower=0.7), Bounds(when="not owner", upper=0.3)]
    model = nidt.TreeClassifier(constraints=[*limits, GroupGap("owner", at_most=0.5, on="decisions")])
    with pytest.raises(ValueError, match=r"GroupGap.*Bounds.*smallest gap found was 1\."):
        model.fit(X, score > 0.7)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "log_loss"])
def test_closing_a_gap_keeps_the_mean_prediction(loss):
    X, score = applicants(1)
    means = []
    for at_most in (100, 0.02):
        limits = [GroupGap("group", at_most=at_most)]
        if loss == "log_loss":
            prediction = probability(nidt.TreeClassifier(constraints=limits).fit(X, score > 1.2), X)
        else:
            prediction = nidt.TreeRegressor(loss=loss, constraints=limits).fit(X, np.exp(score)).predict(X)
        assert gap(prediction, X["group"]) <= at_most
        means.append(prediction.mean())
    assert means[1] == pytest.approx(means[0], rel=0.005)
