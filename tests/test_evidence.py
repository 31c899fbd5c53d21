"""Which rows count as evidence: copies, weights, exposure, and balance on the training rows."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, r2_score

import nidt
from nidt.data.copies import find_copies, hidden_copies
from nidt.data.sampling import subsample
from nidt.data.schema import Column, Schema

BRIEF = nidt.Ensemble(effort=0.3)
RATES = np.array([0.04, 0.06, 0.1, 0.16, 0.3])


def noisy(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 6)), columns=list("abcdef"))
    X["shop"] = rng.choice([f"s{k}" for k in range(20)], n_rows)
    return X, X["a"] - X["b"] + 1.5 * rng.normal(size=n_rows)


def policies(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    band, years = rng.choice(5, n_rows, p=[0.5, 0.2, 0.15, 0.1, 0.05]), rng.uniform(0.1, 1, n_rows).round(1)
    X = pd.DataFrame({"band": np.array(list("ABCDE"))[band], "age": rng.uniform(18, 80, n_rows)})
    return X, rng.poisson(RATES[band] * years), years


def observations(X, y, repeats=None):
    repeats = np.ones(len(y)) if repeats is None else repeats
    schema = Schema((Column("x", "number"),) * X.shape[1], named=False)
    return find_copies(
        schema, np.asarray(X, float), np.asarray(y, float)[:, None], repeats
    ).observations.sum()


def test_copies_are_told_from_people_who_look_alike():
    rng = np.random.default_rng(0)
    fine, coarse = rng.normal(size=(1000, 3)), rng.integers(0, 2, (1000, 5))
    flags, amounts, drawn = rng.random(1000) < 0.4, rng.normal(size=1000), rng.integers(0, 1000, 1000)
    assert observations(coarse, flags) > 990
    assert observations(np.tile(coarse, (3, 1)), np.tile(flags, 3)) == observations(coarse, flags)
    assert observations(fine[drawn], flags[drawn]) == len(set(drawn))
    assert observations(coarse[drawn], amounts[drawn]) == len(set(drawn))
    assert observations(fine, flags, rng.integers(500, 1500, 1000).astype(float)) == 1000
    assert observations(coarse[:, :3], coarse[:, :3].sum(axis=1)) == 1000


@pytest.mark.parametrize(
    "make",
    [
        nidt.TreeRegressor,
        *(partial(nidt.NIDTRegressor, network=BRIEF, max_correction=cap) for cap in (0, None)),
    ],
    ids=["tree", "page", "corrected"],
)
def test_a_table_entered_three_times_gives_the_same_model(make):
    X, y = noisy(300)
    once, thrice = make().fit(X, y), make().fit(pd.concat([X] * 3), pd.concat([y] * 3))
    assert_allclose(thrice.predict_interval(X), once.predict_interval(X), atol=1e-3)


@pytest.mark.parametrize("cap", ["auto", None])
def test_a_resampled_table_does_not_make_a_classifier_overconfident(cap):
    (X, y), (new, new_y) = noisy(500), noisy(2000, seed=1)
    drawn = np.random.default_rng(0).integers(0, 500, 2000)
    model = nidt.NIDTClassifier(max_correction=cap).fit(X.iloc[drawn], y.iloc[drawn] > 0)
    assert log_loss(new_y > 0, model.predict_proba(new)) < 0.63


@pytest.mark.parametrize("form", ["resampled", "weighted", "validated on itself"])
def test_copies_in_a_coarse_table_do_not_make_a_classifier_overconfident(form):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (4400, 8))
    y, drawn = rng.random(4400) < 0.3 + 0.3 * X[:, 0], rng.integers(0, 400, 2000)
    model = nidt.NIDTClassifier(network=BRIEF)
    if form == "resampled":
        model.fit(X[drawn], y[drawn])
    elif form == "weighted":
        model.fit(X[:400], y[:400], rng.integers(500, 1500, 400))
    else:
        with pytest.warns(UserWarning, match="X_val"):
            model.fit(X[:400], y[:400], X_val=X[:400], y_val=y[:400])
    assert log_loss(y[400:], model.predict_proba(X[400:])) < 0.68


@pytest.mark.parametrize(
    "marker", [np.arange(1000), np.repeat(["first", "second"], 500)], ids=["id", "batch"]
)
def test_a_column_that_marks_copies_does_not_hide_them(marker):
    (X, y), (new, new_y) = noisy(500), noisy(2000, seed=1)
    X, y, new = pd.concat([X, X]).assign(marker=marker), np.tile(y > 0, 2), new.assign(marker=marker[500])
    models = [nidt.NIDTClassifier(random_state=seed).fit(X, y) for seed in range(3)]
    assert np.mean([log_loss(new_y > 0, model.predict_proba(new)) for model in models]) < 0.63


def test_the_means_of_many_cells_are_not_taken_as_exact():
    rng = np.random.default_rng(0)
    X = pd.MultiIndex.from_product([list("abcdef")] * 3).to_frame(index=False)
    model = nidt.TreeRegressor().fit(X, rng.normal(size=len(X)), sample_weight=rng.integers(5, 50, len(X)))
    assert model.predict(X).std() < 0.3
    assert np.ptp(model.predict_interval(X), axis=1).min() > 2


@pytest.mark.parametrize("settings", [{"constraints": [nidt.FlipGap("big", 0.5)]}, {"max_correction": 0.2}])
def test_a_flip_gap_or_a_cap_keeps_the_balance(settings):
    X, signal = noisy(1000)
    X["big"] = X["d"] > 0.8
    y = np.random.default_rng(0).gamma(2, np.exp(0.2 * signal + 1.5 * X["big"]))
    model = nidt.NIDTRegressor(loss="gamma", network=BRIEF, **settings).fit(X, y)
    assert_allclose([model.predict(X).sum(), model.predict_formula(X).sum()], y.sum(), rtol=1e-3)


def test_copies_of_training_rows_do_not_validate():
    (X, y), (new, new_y) = noisy(400), noisy(60, seed=1)
    alone = nidt.TreeRegressor().fit(X, y, X_val=new, y_val=new_y)
    mixed = nidt.TreeRegressor().fit(X, y, X_val=pd.concat([X, new]), y_val=pd.concat([y, new_y]))
    assert_allclose(mixed.predict_interval(X), alone.predict_interval(X))
    with pytest.warns(UserWarning, match="X_val is mostly copies"):
        same = nidt.TreeRegressor().fit(X, y, X_val=X, y_val=y)
    assert_allclose(same.predict_interval(X), nidt.TreeRegressor().fit(X, y).predict_interval(X))


def test_large_whole_weights_add_no_evidence_to_a_few_people():
    (X, y), (new, new_y) = noisy(45), noisy(1000, seed=1)
    weight = np.random.default_rng(0).integers(800, 1200, 45)
    model = nidt.NIDTRegressor(network=BRIEF).fit(X, y, sample_weight=weight)
    assert r2_score(new_y, model.predict(new)) > 0.1


@pytest.mark.parametrize("cap", ["auto", None])
def test_a_table_too_small_to_check_a_network_on_gets_no_correction(cap):
    X, y = noisy(12)
    model = nidt.NIDTRegressor(network=BRIEF, max_correction=cap).fit(X.iloc[:, :3], y)
    assert_allclose(model.predict(X), model.predict_formula(X))


@pytest.mark.parametrize("form", ["policies", "cells", "rates", "counted rows"])
def test_a_tariff_of_one_column_keeps_its_effect_in_every_form(form):
    X, claims, years = policies(30_000)
    table = X[["band"]].assign(claims=claims, years=years)
    cells = table.groupby("band", as_index=False).sum()
    model = nidt.TreeRegressor(loss="poisson")
    if form == "rates":
        model.fit(cells[["band"]], cells["claims"] / cells["years"], sample_weight=cells["years"])
    else:
        rows = {"policies": table, "cells": cells, "counted rows": table.value_counts().reset_index()}[form]
        model.fit(rows[["band"]], rows["claims"], rows.get("count"), exposure=rows["years"])
    assert_allclose(model.predict(cells), cells["claims"] / cells["years"], rtol=0.07)


@pytest.mark.parametrize("form", ["by year", "with an attribute", "validated", "in thousands", "squared"])
def test_a_summed_up_tariff_keeps_its_effect(form):
    rng, years = np.random.default_rng(0), np.array([5000.5, 2000, 1500, 1000, 500])
    X, model, given = pd.DataFrame({"band": list("ABCDE")}), nidt.TreeRegressor(loss="poisson"), {}
    if form == "by year":
        X, years = pd.concat([X, X]), np.tile(years, 2)
    claims = rng.poisson(np.resize(RATES, len(X)) * years)
    if form == "with an attribute":
        X["mean age"] = [51.2, 38.9, 44.0, 31.5, 35.1]
    if form == "validated":
        given = {"X_val": X, "y_val": rng.poisson(RATES * years), "exposure_val": years}
    if form == "squared":
        model.set_params(loss="squared_error").fit(X, claims / years, years)
    elif form == "in thousands":
        model.set_params(loss="tweedie").fit(X, claims / 1000, exposure=years / 1000)
    else:
        model.fit(X, claims, exposure=years, **given)
    assert_allclose(model.predict(X[:5]), RATES, rtol=0.25)


def test_a_frequency_table_gives_its_shares():
    X = pd.DataFrame({"sex": list("ffmmffmm"), "deck": list("abababab")})
    survived, people = [1, 1, 1, 1, 0, 0, 0, 0], np.array([900, 450, 300, 100, 100, 550, 700, 900])
    model = nidt.TreeClassifier().fit(X, survived, sample_weight=people)
    assert_allclose(model.predict_proba(X[:4])[:, 1], [0.9, 0.45, 0.3, 0.1], atol=0.02)


@pytest.mark.parametrize("kind", ["tree", "page", "corrected"])
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma", "two classes", "three classes"])
def test_predictions_add_up_to_the_outcomes(loss, kind, cap_rows):
    cap_rows(2500)
    X, signal = noisy(3000)
    rng, informed = np.random.default_rng(1), kind != "tree"
    settings = {"network": BRIEF, "max_correction": 0 if kind == "page" else None} if informed else {}
    mean, weight = np.exp(0.5 * signal * np.sign(X["c"])), rng.uniform(0.5, 2, len(X))
    if loss.endswith("classes"):
        y = np.digitize(mean, [2] if loss == "two classes" else [0.5, 2])
        model = (nidt.NIDTClassifier if informed else nidt.TreeClassifier)(**settings).fit(X, y, weight)
        observed, found = np.eye(y.max() + 1)[y], [model.predict_proba(X, formula_only=f) for f in (0, 1)]
    else:
        y = rng.gamma(1, mean) if loss == "gamma" else rng.poisson(0.3 * mean)
        model = (nidt.NIDTRegressor if informed else nidt.TreeRegressor)(loss=loss, **settings)
        observed, found = y, [model.fit(X, y, weight).predict(X), model.predict_formula(X)]
    leaf = model.apply(X)
    largest = weight * (leaf == np.bincount(leaf).argmax())
    for predicted in found:
        assert_allclose(weight @ predicted, weight @ observed, rtol=1e-4)
        assert_allclose(largest @ predicted, largest @ observed, rtol=0.05)


def test_weighted_intervals_count_effective_rows():
    covered = []
    for seed in range(40):
        (X, y), (new, new_y) = noisy(600, seed), noisy(300, 100 + seed)
        weight = np.random.default_rng(seed).lognormal(0, 2, 600)
        model = nidt.TreeRegressor(max_leaves=1).fit(X[["a", "b"]], y, weight)
        low, high = model.predict_interval(new, 0.95).T
        covered.append(np.mean((low <= new_y) & (new_y <= high)))
    assert np.mean(covered) >= 0.945


@pytest.mark.parametrize("settings", [{"loss": "gamma"}, {"loss": "poisson"}, {"target_transform": "sqrt"}])
def test_intervals_stay_where_outcomes_can_be(settings):
    X, y = noisy(400)
    assert nidt.TreeRegressor(**settings).fit(X, np.exp(y)).predict_interval(X).min() == 0


def test_a_sample_is_blind_to_a_repeating_layout():
    rows = subsample(120_000, 1000)
    assert (np.diff(rows) > 0).all()
    assert all(abs(np.mean(rows % period == 0) - 1 / period) < 0.05 for period in (2, 3, 4, 120))


def test_the_order_of_columns_and_rows_does_not_matter(make, fitted, customers):
    X, y = customers
    expected = fitted.predict(X)
    assert_allclose(make().fit(X.iloc[:, ::-1], y).predict(X), expected)
    if not isinstance(make(), nidt.NIDTRegressor):  # a network's batches follow the rows
        assert_allclose(make().fit(X[::-1], y[::-1]).predict(X), expected)


def test_a_row_is_no_copy_of_one_with_its_feature_and_outcome_swapped():
    values, outcomes = np.array([[0.0, 1.0], [1.0, 0.0]])[:, :, None]
    copies = find_copies(Schema((Column("x", "number"),), True), values, outcomes, np.ones(2))
    assert len(copies.first) == 2


def test_one_measurement_beside_a_grid_of_factors_is_no_row_number():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=1500), *(rng.integers(size, size=1500) for size in (13, 2, 3))])
    score = values[:, 0] + 4 * (values[:, 1] == 0) + values[:, 2] + rng.normal(0, 0.5, 1500)
    schema = Schema(tuple(Column(name, "number") for name in "abcd"), True)
    assert hidden_copies(schema, values, np.eye(3)[pd.qcut(score, 3, labels=False)]) is None
