"""The report's measurements and sentences, each against a slow or independent version."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import binomtest, ks_2samp
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import r2_score, roc_auc_score

import nidt
from nidt.data.tables import read_table
from nidt.estimators.outcomes import Outcomes
from nidt.evaluation.metrics import measure, measure_fully
from nidt.explain.sentences import limit_sentence
from nidt.explain.typeset import exact, measured, percentage
from nidt.report import baseline
from nidt.report.baseline import linear_baseline
from nidt.report.periods import read_periods
from nidt.report.summary import summarize

MINUS = "\N{MINUS SIGN}"


def rows_of(model, X, y, weight=None, exposure=None):
    return model._audit_rows(X, Outcomes(y, weight, exposure))


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1200, 2)), columns=["debt", "income"])
    X["area"] = rng.permutation(["city"] * 800 + ["town"] * 382 + ["isle"] * 18)
    y = pd.Series(np.where(rng.random(1200) < expit(2 * X["debt"] - X["income"] - 1), "bad", "alright"))
    return nidt.TreeClassifier(max_leaves=2).fit(X[:300], y[:300]), X, y


@pytest.fixture(scope="module")
def amounts(loans):
    X = loans[1][["debt", "income"]]
    y = 2 * X["debt"] + np.abs(X["income"]) + np.random.default_rng(1).normal(size=len(X))
    return nidt.TreeRegressor(max_leaves=1).fit(X, y), X, y


def test_ks_and_the_calibration_slope(loans):
    model, X, y = loans
    repeats = np.random.default_rng(0).integers(1, 4, len(y))
    rows = rows_of(model, X, y, repeats)
    scores = measure_fully(rows, rows.predictions["predict"])
    probability, is_bad = (np.repeat(each, repeats) for each in (model.predict_proba(X)[:, 1], y == "bad"))
    assert scores["KS"] == pytest.approx(ks_2samp(probability[is_bad], probability[~is_bad]).statistic)
    signs, log_odds = np.where(is_bad, 1, -1), logit(probability)
    best = minimize(lambda line: np.logaddexp(0, -signs * (line[0] + line[1] * log_odds)).mean(), [0, 1])
    assert scores["Calibration slope"] == pytest.approx(best.x[1], abs=1e-3)
    for no_overlap in (rows.target, np.full_like(rows.target, 0.3)):
        assert np.isnan(measure_fully(rows, no_overlap)["Calibration slope"])


def test_error_rates_by_group_and_scores_by_period(loans):
    model, X, y = loans
    year, weight = np.resize([2024, 2023], len(y)), np.arange(len(y)) >= 7
    options = {"estimator": "", "settings": {}, "level": 0.9, "include_rows": False}
    periods = read_periods(year, read_table(X))
    summary = summarize(rows_of(model, X, y, weight), sensitive="area", periods=periods, **options)
    is_wrong, texts = model.predict(X) != y, []
    for group in summary.sensitive[0].groups.slices:
        assert (group.figures["Accuracy"] == "withheld") == (group.name == "isle")
        assert group.is_small == (group.name == "isle")
        for heading, truth in (("False positive rate", "alright"), ("False negative rate", "bad")):
            rate, wrong = group.figures[heading], is_wrong[weight & (X["area"] == group.name) & (y == truth)]
            texts.append(rate.text)
            if len(wrong) >= 10:
                low, high = binomtest(int(wrong.sum()), len(wrong)).proportion_ci()
                assert (rate.text, rate.interval) == (f"{wrong.mean():.1%}", f"{low:.1%} to {high:.1%}")
                assert bool(rate.warning) == (len(wrong) < 30)
    assert (len(texts), texts.count("withheld")) == (6, 1)
    assert [each.name for each in summary.periods.slices] == ["2023", "2024"]
    for each in summary.periods.slices:
        chosen = weight & (year == int(each.name))
        auc = roc_auc_score(y[chosen], model.predict_proba(X[chosen])[:, 1])
        assert (each.rows, each.figures["AUC"]) == (chosen.sum(), f"{auc:.3f}")


def test_the_linear_model_is_near_one_fitted_to_all_rows(loans, amounts):
    model, X, y = loans
    design = pd.get_dummies(X)
    expected = LogisticRegression().fit(design, y).predict_proba(design)[:, 1]
    assert np.abs(linear_baseline(rows_of(model, X, y)).prediction[:, 0] - expected).mean() < 0.015

    model, X, y = amounts
    weight = np.where(X["income"] > 0, 20, 1)
    expected = LinearRegression().fit(X, y, weight).predict(X)
    assert np.abs(linear_baseline(rows_of(model, X, y, weight)).prediction[:, 0] - expected).mean() < 0.06

    exposure = np.where(X["debt"] > 0, 0.2, 3)
    claims = np.random.default_rng(0).poisson(exposure * np.exp(0.5 * X["debt"]))
    model = nidt.TreeRegressor(max_leaves=1, loss="poisson").fit(X, claims, exposure=exposure)
    expected = PoissonRegressor(alpha=0).fit(X, claims / exposure, exposure).predict(X)
    found = linear_baseline(rows_of(model, X, claims, exposure=exposure)).prediction[:, 0]
    assert np.abs(found / expected - 1).mean() < 0.03


def test_the_linear_model_neither_memorises_nor_blows_up_on_wide_noise():
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.normal(size=(60, 50)), 3, axis=0), np.repeat(rng.normal(size=60), 3)
    rows = rows_of(nidt.TreeRegressor(max_leaves=1, leaf_model="constant").fit(X, y), X, y)
    assert -0.2 < measure(rows, linear_baseline(rows).prediction)["R2"] < 0.15


def test_the_linear_model_samples_a_large_table_and_skips_a_tiny_one(amounts, monkeypatch):
    model, X, y = amounts
    monkeypatch.setattr(baseline, "ROWS_FITTED", (100, 300))
    found = linear_baseline(rows_of(model, X, y))
    assert found.rows_fitted == 300
    assert r2_score(y, found.prediction) == pytest.approx(LinearRegression().fit(X, y).score(X, y), abs=0.01)
    assert linear_baseline(rows_of(model, X[:29], y[:29])) is None
    assert linear_baseline(rows_of(model, X, np.where(X.index < 9, 1, 0))) is None


@pytest.mark.parametrize(
    ("values", "first", "count"),
    [
        (pd.date_range("2023-01-01", periods=365), "2023-01", 12),
        (pd.date_range("2023-01-01", periods=700).astype(str), "2023 Q1", 8),
        (pd.date_range("2023-01-01", periods=24, freq="MS"), "2023-01", 24),
        (pd.date_range("2023-01-01", periods=96, freq="h", tz="Asia/Tokyo"), "2023-01-01", 2 * 2),
        (pd.period_range("2023-01", periods=14, freq="M"), "2023-01", 14),
        (["Q4 2023", "Q1 2024", "Q2 2024"], "Q4 2023", 3),
        (["Nov-23", "Dec-23", "Feb-24"], "Nov-23", 3),
        (["Q3-23", "Q4-23", "Q1-24"], "Q3-23", 3),
        (["4Q23", "1Q24", "2Q24"], "4Q23", 3),
        (["23Q4", "24Q1", "24Q2"], "23Q4", 3),
        (["W51/23", "W52/23", "W1/24"], "W51/23", 3),
        (pd.to_datetime(["2023-12-01", "2024-01-01"]), "2023-12", 2),
        (["Q3 23", "Q1 24"], "Q3 23", 2),
        (["wave 9", "wave 10"], "wave 9", 2),
        (pd.Categorical(["before", "after"], ["before", "after"], ordered=True), "before", 2),
    ],
)
def test_periods_come_in_order_of_time(values, first, count):
    latest_first = pd.Series(values).repeat(2)[::-1].reset_index(drop=True)
    periods = read_periods(
        "when", read_table(pd.DataFrame({"when": latest_first.mask(lambda s: s.index == 0)}))
    )
    assert (periods.labels[0], len(periods.labels)) == (first, count)
    assert periods.codes[0] == -1 and (np.diff(periods.codes[1:]) <= 0).all()


@pytest.mark.parametrize(
    ("constraint", "words"),
    [
        (nidt.Monotone("debt", increasing=False), 'probability of "bad" must not rise as debt rises'),
        (
            nidt.FlipGap("area", 0.01),
            'area must move the probability of "bad" by at most 1 percentage point.',
        ),
        (
            nidt.GroupGap("area", 0.07, on="decisions", among="positives"),
            'that are truly "bad", the share of rows decided as "bad" must differ by at most 7 percentage',
        ),
        (
            nidt.Bounds(lower=0.1, when="area != 'isle' and (debt >= 2500 or income is None)"),
            "Where area is not isle and (debt is at least 2,500 or income is missing), the probability",
        ),
        (
            nidt.Bounds(upper=0.29, when="not (1 < debt < (income + 1) / 2)"),
            "it is not true that (debt is above 1 and debt is below (income + 1) / 2), the probability of "
            '"bad" must be at most 29%.',
        ),
    ],
)
def test_limits_read_as_sentences(loans, constraint, words):
    assert words in limit_sentence(loans[0].model_, constraint)


def test_the_number_format():
    assert list(map(exact, [1400, -0.00002, 12345.678])) == ["1,400", f"{MINUS}0.00002", "12,345.678"]
    assert list(map(measured, [1234.5, 0.09996, -2, np.nan])) == [
        "1,234",
        "0.100",
        f"{MINUS}2.00",
        "undefined",
    ]
    assert measured(1013.256, spread=5) == "1,013.26"
    assert list(map(percentage, [0, 0.0004, 0.5, 0.9999, 1])) == [
        "0.0%",
        "0.040%",
        "50.0%",
        "over 99.9%",
        "100.0%",
    ]
