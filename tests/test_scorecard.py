import copy
import sqlite3

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nidt
from nidt import Bounds, FlipGap, GroupGap, Monotone

LIMITS = [
    Monotone("income", increasing=False),
    Bounds(when="income < 25", lower=0.6),
    FlipGap("housing", 0.05),
    GroupGap("sex", 0.02, feature=False),
]


@pytest.fixture(scope="module")
def applicants():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.integers(20, 200, 2500), "term": rng.integers(6, 60, 2500)})
    X["housing"] = rng.choice(["rent", "own", "other"], 2500)
    X["sex"] = np.where(rng.random(2500) < X["term"] / 70, "f", "m")
    risk = (80 - X["income"]) / 50 + abs(X["term"] - 24) / 20 + 0.8 * (X["housing"] == "rent") - 1.5
    return X, pd.Series(np.where(risk + rng.logistic(size=2500) > 0, "bad", "good"), name="status")


@pytest.fixture(scope="module", params=[None, LIMITS], ids=["free", "limited"])
def banded(request, applicants):
    settings = {"shape": "bands", "positive_class": "bad", "max_correction": 0, "constraints": request.param}
    return nidt.NIDTClassifier(network=nidt.Ensemble(effort=0.1), **settings).fit(*applicants)


@pytest.fixture(scope="module")
def card(banded):
    return banded.scorecard(base_points=500, base_odds=4, points_to_double=15)


def test_it_predicts_from_whole_points(card, banded, applicants, tmp_path):
    X = applicants[0]
    points = card.points(X)
    assert points.dtype == np.int64
    assert_allclose(card.predict_proba(X)[:, 0], 1 / (1 + 4 * 2 ** ((points - 500) / 15)), rtol=1e-9)
    assert np.abs(card.predict_proba(X) - banded.predict_proba(X)).mean() < 0.01
    assert "Rounded to whole points" in str(card.rules()) and not banded.history_
    card.save(tmp_path / "card.nidt")
    assert_array_equal(nidt.load(tmp_path / "card.nidt").points(X), points)
    with sqlite3.connect(":memory:") as database:
        X.to_sql("input", database)
        assert_array_equal(pd.read_sql(card.to_sql(dialect="sqlite"), database)["points"], points)


def test_the_printed_points_add_up(card, applicants):
    X, frame = applicants[0].query("income >= 25")[:20], card.rules().to_frame()
    assert (frame["points"] == frame["points"].round()).all()
    for (_, row), leaf, points in zip(X.iterrows(), card.apply(X), card.points(X), strict=True):
        taken = [
            each.points
            for each in frame.itertuples()
            if each.kind == "base"
            or (each.kind == "offset" and each.leaf == leaf)
            or (each.kind == "band" and each.low <= row[each.column] < each.high)
            or (each.kind == "levels" and row[each.column] in each.levels)
        ]
        assert sum(taken) == points
    assert str(card.rules()).startswith(f"points = {frame['points'][0]:g} + one amount from each table")
    assert f"{card.points(X)[0]}.0" in str(card.explain(X[:1]))


def test_it_keeps_the_constraints(card, applicants):
    X, y = applicants
    assert card.certify(X, y).passed
    if card.constraints:
        bad = pd.Series(card.predict_proba(X)[:, 0])
        assert bad[X["income"] < 25].min() >= 0.6
        assert np.ptp(bad.groupby(X["sex"]).mean()) <= 0.02
        assert np.abs(card.explain(X).flip_adjustment).max() < 1e-12


def test_points_lost_are_what_the_best_value_would_gain(card, applicants):
    X = applicants[0].query("income >= 25")[:30]
    reasons = card.explain(X).reasons(3)
    assert reasons.groupby("row")["points_lost"].is_monotonic_decreasing.all()
    for name in ("income", "term"):
        best = np.max(
            [card.points(X.assign(**{name: value})) for value in range(25 * (name == "income"), 200)], axis=0
        )
        lines = reasons[reasons["column"] == name]
        assert_array_equal(lines["points_lost"], (best - card.points(X))[lines["row"]])
        assert len(lines) == np.count_nonzero(best > card.points(X))


def test_a_refitted_card_has_whole_points(card, applicants):
    X, y = applicants
    refitted = copy.copy(card).refit(X[:1500], y[:1500])
    frame = refitted.rules().to_frame()
    assert (frame["points"] == frame["points"].round()).all()
    assert refitted.certify(X[:1500], y[:1500]).passed
    assert not frame["points"].equals(card.rules().to_frame()["points"])


def test_what_has_no_whole_points_is_refused(applicants):
    X, y = applicants[0][:400], applicants[1][:400]
    model = nidt.NIDTClassifier(network=nidt.Ensemble(effort=0.1), max_correction=None).fit(X, y)
    with pytest.raises(ValueError, match="fit with positive_class="):
        model.scorecard()
    with pytest.raises(ValueError, match="no row of the class 'bad'"):
        model.refit(X[y == "good"], y[y == "good"])
    with pytest.raises(ValueError, match="class_weight shifts"):
        model.set_params(positive_class="good", class_weight="balanced").scorecard()
    model.set_params(class_weight=None)
    with pytest.raises(ValueError, match="formula_only=True"):
        model.scorecard()
    with pytest.raises(ValueError, match="shape='bands'"):
        model.scorecard(formula_only=True)
    with pytest.raises(ValueError, match="Only a scorecard"):
        model.points(X)
