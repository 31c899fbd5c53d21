"""What a blank, and a level that training never met, count as."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nidt

pytestmark = pytest.mark.filterwarnings("ignore:.*(unseen|blank|missing|never|training)")


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.choice(list("aaabc"), 1500), "size": rng.lognormal(0, 0.5, 1500)})
    X["town"] = rng.choice([f"t{k}" for k in [0, *range(20)]], 1500)
    return X, np.where(X["shop"] == "a", 10 + 3 * X["size"], 1 + X["size"]) + rng.normal(0, 0.2, 1500)


def test_a_blank_counts_as_the_median_or_the_commonest_level(make, shops):
    X, y = shops
    model = make().fit(X, y)
    for name, typical in {"shop": "a", "town": "t0"}.items():
        assert_allclose(model.predict(X.assign(**{name: None})), model.predict(X.assign(**{name: typical})))
    median, blank = X["size"].quantile(0.5, "lower"), model.predict(X.assign(size=None))
    expected = model.predict(X.assign(size=median))
    rounding = 0 if model.model_.page is None else 0.01 * X["size"].std()  # of a page's stand-in
    nearby = [model.predict(X.assign(size=median + step)) for step in (-rounding, rounding)]
    assert (np.abs(blank - expected) <= np.abs(nearby - expected).max(axis=0) + 1e-7 * expected).all()


@pytest.mark.parametrize("n_blanks", [0, 1])
def test_one_wild_cell_does_not_move_a_blank(make, shops, n_blanks):
    X, y = shops
    spoilt = X["size"].mask(X.index == 7, 1e9).mask(X.index < n_blanks)
    row = X[X["shop"] == "a"][:1].assign(size=None)
    assert make().fit(X.assign(size=spoilt), y).predict(row)[0] == pytest.approx(13.2, abs=1.5)


@pytest.mark.parametrize("settings", [None, {}, {"max_correction": None}], ids=["tree", "page", "corrected"])
def test_one_blank_row_does_not_set_the_price_of_all_blanks(quick, settings, shops):
    (X, y), model = shops, nidt.TreeRegressor() if settings is None else quick(**settings)
    model.fit(X.assign(shop=X["shop"].mask(X.index == 0)), np.where(X.index == 0, 60, y))
    assert_allclose(model.predict(X.assign(shop=None)), model.predict(X.assign(shop="a")))


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_an_unseen_level_is_the_average(make, shops, loss):
    X, y = shops
    model = make(loss=loss).fit(X, y)
    for predict in (model.predict, model.predict_formula):
        assert predict(X.assign(shop="new")).mean() == pytest.approx(y.mean(), rel=0.02)


@pytest.mark.parametrize("leaf_model", ["linear", "constant"])
@pytest.mark.parametrize("edges", [[6], [2.2, 6]])
def test_an_unseen_level_gets_the_classes_shares(shops, leaf_model, edges):
    X, y = shops
    labels = np.digitize(y, edges)
    model = nidt.TreeClassifier(leaf_model=leaf_model).fit(X, labels)
    assert_allclose(
        model.predict_proba(X.assign(shop="new")).mean(axis=0), np.bincount(labels) / 1500, atol=0.02
    )
    assert_allclose(model.predict_proba(X.assign(shop="new", town="new")).sum(axis=1), 1)


def test_a_few_rare_levels_do_not_decide_for_unseen_ones():
    rng = np.random.default_rng(0)
    code = np.append(rng.integers(0, 40, 2000), [50, 51])
    X, y = (
        pd.DataFrame({"shop": [f"s{k}" for k in code]}),
        10.0 * (code % 2 + code // 50) + rng.normal(size=2002),
    )
    assert nidt.TreeRegressor().fit(X, y).predict(pd.DataFrame({"shop": ["new"]})) == pytest.approx(
        5, abs=0.5
    )


@pytest.mark.parametrize("when", ["shop == 'b'", "shop != 'a'", "shop in ['b', 'c'] and size > 0"])
def test_an_unseen_level_leaves_a_condition_undecided(shops, when):
    X, y = shops
    row = X[:1].assign(shop="bb")

    def predicted(if_missing):
        limit = nidt.Bounds(when=when, lower=30, if_missing=if_missing)
        return nidt.TreeRegressor(constraints=[limit]).fit(X, y).predict(row)[0]

    assert predicted("skip") < 30 <= predicted("apply")
    with pytest.raises(ValueError, match="'shop' has a level that training never met"):
        predicted("error")


def test_an_unseen_level_is_not_missing(shops):
    X, y = shops
    model = nidt.TreeRegressor(constraints=[nidt.Bounds(when="shop is None", lower=30)]).fit(X, y)
    assert model.predict(X[:1].assign(shop="new"))[0] < 30


def test_rare_levels_keep_a_bound_that_no_guard_enforces():
    rng = np.random.default_rng(0)
    code = np.append(rng.integers(0, 40, 3000), np.arange(100, 120))
    X = pd.DataFrame({"shop": [f"s{k}" for k in code], "vip": code >= 100})
    y = 20.0 * (code % 3 > 0) * (code < 100) + rng.normal(size=len(X))
    model = nidt.TreeRegressor(constraints=[nidt.Bounds(upper=3, when="vip")], guard=False).fit(X, y)
    assert model.predict(X[X["vip"]]).max() <= 3 + 1e-5
