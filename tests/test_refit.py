import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import roc_auc_score

import nidt
from nidt import FlipGap, GroupGap, Monotone
from nidt.model.linear import LinearForm
from nidt.training.refit import pipeline

BRIEF = nidt.Ensemble(effort=0.1)


def drivers(seed, shift=0.0, n_rows=4000):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(18, 80, n_rows), "area": rng.choice(["a", "a", "b", "c"], n_rows)})
    X["sex"] = np.where(rng.random(n_rows) < X["age"] / 100, "f", "m")
    score = -0.02 * (X["age"] - 50) + X["area"].map({"a": 0, "b": 0.5, "c": -0.4 + shift})
    return X, score + shift + 0.3 * (X["sex"] == "m"), rng


@pytest.fixture(scope="module")
def tariff():
    X, score, rng = drivers(0)
    model = nidt.NIDTRegressor(network=BRIEF, loss="poisson", shape="bands", max_correction=0)
    return model.set_params(constraints=[Monotone("age", increasing=False)]).fit(
        X, rng.poisson(np.exp(score))
    )


@pytest.mark.parametrize("task", ["poisson", "classes"])
def test_a_refit_is_a_glm_on_the_pages_structure(task):
    (X, score, rng), (new, new_score, _) = drivers(0), drivers(1, 0.6)
    if task == "poisson":
        model = nidt.NIDTRegressor(network=BRIEF, loss="poisson", max_correction=0)
        y, new_y, peer = (
            rng.poisson(np.exp(score)),
            rng.poisson(np.exp(new_score)),
            PoissonRegressor(alpha=1e-8),
        )
    else:
        model, peer = nidt.NIDTClassifier(network=BRIEF, max_correction=0), LogisticRegression(C=1e6)
        y, new_y = (each + rng.logistic(size=len(X)) > 0 for each in (score, new_score))
    before = model.fit(X, y).rules().to_frame()
    design = LinearForm(model.model_).design(model.model_.encode(new))
    peer.set_params(solver="lbfgs", max_iter=2000, tol=1e-9).fit(design, new_y)
    assert model.refit(new, new_y) is model
    found = model.explain(new)
    assert np.abs(found.score[:, 0] - design @ peer.coef_.ravel() - peer.intercept_).mean() < 0.02
    assert found.prediction.mean() == pytest.approx(new_y.mean(), rel=2e-3)
    assert model.rules().to_frame()["label"].equals(before["label"])
    assert model.history_ == ["Refitted to 4,000 rows."]


def test_locks_base_levels_and_order_are_kept_and_intervals_are_not(tariff):
    X, score, rng = drivers(1, 0.6)
    y = rng.poisson(np.exp(score + 0.04 * X["age"] * (X["age"] > 60) / 3))  # against the constraint
    model = copy.copy(tariff).refit(X, y, lock="area")
    before, after = (each.rules().to_frame().set_index(["column", "label"]) for each in (tariff, model))
    assert_array_equal(after["factor"].loc["area"], before["factor"].loc["area"])
    assert (after["factor"].loc["age"][before["factor"].loc["age"] == 1] == 1).all()
    assert model.certify(X, y).findings[0].verdict == "proved"
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=2e-3)
    with pytest.raises(ValueError, match="after any edit or refit"):
        model.predict_interval(X)
    new, new_score, _ = drivers(2, 0.6)
    assert model.calibrate(new, rng.poisson(np.exp(new_score))).predict_interval(X).shape == (len(X), 2)


def test_the_amounts_do_not_depend_on_how_the_rows_are_cut_into_blocks(tariff, monkeypatch):
    X, score, rng = drivers(1, 0.6)
    y = rng.poisson(np.exp(score))
    whole = copy.copy(tariff).refit(X, y).predict(X)
    monkeypatch.setattr(pipeline, "BLOCK_ROWS", 900)
    assert_allclose(copy.copy(tariff).refit(X, y).predict(X), whole, rtol=1e-12)


@pytest.mark.parametrize("on", ["predictions", "decisions"])
def test_gaps_hold_on_the_new_rows(on):
    (X, score, rng), (new, new_score, _) = drivers(0, n_rows=1500), drivers(1, 0.3)
    limits = [GroupGap("sex", 0.03, on=on), FlipGap("area", 0.1)]
    model = nidt.NIDTClassifier(network=BRIEF, max_correction=0, constraints=limits)
    model.fit(X, 2 * score + rng.logistic(size=len(X)) > 0)
    y = 3 * new_score + rng.logistic(size=len(new)) > 0
    found = model.refit(new, y).explain(new)
    measured = pd.Series(found.prediction[:, 0] if on == "predictions" else found.decision)
    assert 0.01 < np.ptp(measured.groupby(new["sex"]).mean()) <= 0.03
    assert np.abs(found.flip_adjustment).max() < 0.005
    assert roc_auc_score(y, found.prediction[:, 0]) > 0.7


def test_a_correction_is_dropped_with_a_warning(informed, customers, new_customers):
    with pytest.warns(UserWarning, match="dropped the neural correction"):
        model = copy.copy(informed).refit(customers[0], 2 * customers[1])
    assert not model.has_correction_ and informed.has_correction_
    assert model.score(new_customers[0], 2 * new_customers[1]) > 0.9


def test_many_classes_follow_their_new_shares():
    X, score, rng = drivers(0, n_rows=900)
    model = nidt.NIDTClassifier(network=BRIEF, max_correction=0)
    model.fit(X, np.digitize(score + rng.normal(0, 0.5, 900), [0, 0.5]))
    y = np.digitize(score + rng.normal(0, 0.5, 900), [-0.5, 0])
    assert_allclose(model.refit(X, y).predict_proba(X).mean(axis=0), np.bincount(y) / 900, atol=3e-3)


def test_a_refit_follows_new_units_and_ranges_and_takes_empty_entries_along(quick):
    X, score, rng = drivers(0, n_rows=900)
    X = X.assign(age=X["age"].mask(X.index % 10 == 0))
    y = score + 2 * X["age"].isna() + rng.normal(0, 0.1, 900)
    model = quick(special={"age": [-8]}, max_correction=0).fit(X[~(X["age"] > 70)], y[~(X["age"] > 70)])
    model.refit(X, 100 * y)
    assert model.score(X, 100 * y) > 0.9
    assert not model.explain(X).clamped.any()
    code, blank = model.predict(X[:2].assign(age=[-8, np.nan], area="a", sex="f"))
    assert code == blank
    with pytest.warns(nidt.DriftWarning):
        unseen = model.predict(X.assign(area="new")).mean()
    assert unseen == pytest.approx(100 * y.mean(), abs=3)
