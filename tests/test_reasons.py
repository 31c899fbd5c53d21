import numpy as np
import pandas as pd
import pytest
from random_pages import with_page

import nidt

pytestmark = pytest.mark.filterwarnings("ignore::nidt.model.drift.DriftWarning")


@pytest.fixture(scope="module")
def loans():
    """Risk falls with income and with savings, which most lack. It is least at a middling term."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": rng.integers(20, 200, 1500).astype(float),
            "savings": rng.choice([0, 0, 0, 5, 10], 1500),
            "term": rng.integers(6, 60, 1500),
            "housing": rng.choice(["rent", "rent", "own"], 1500),
        }
    )
    risk = (110 - X["income"]) / 40 - 0.3 * X["savings"] + abs(X["term"] - 30) / 10 + (X["housing"] == "rent")
    X.loc[::25, "income"] = np.nan
    return X, pd.Series(np.where(risk - 1 + rng.logistic(size=1500) > 0, "decline", "accept"))


@pytest.fixture(scope="module")
def lender(loans):
    return nidt.TreeClassifier().fit(*loans)


@pytest.fixture(scope="module", params=["tree", "random page", "classes", "corrected", "flip gap"])
def model(request, loans, lender):
    X, y = loans
    match request.param:
        case "tree":
            return lender
        case "random page":
            return with_page(lender)
        case "classes":
            return nidt.TreeClassifier().fit(X, y.where(X["term"] < 50, "refer"))
        case "corrected":
            return nidt.NIDTClassifier(network=nidt.Ensemble(effort=0.1), max_correction=None).fit(X, y)
    return nidt.TreeClassifier(constraints=[nidt.FlipGap("housing", at_most=0.02)]).fit(X, y)


def test_moving_a_reason_to_its_reference_helps_the_row(model, loans):
    X, classes = loans[0][:100], model.classes_.tolist()
    found = model.explain(X)
    reasons = found.reasons(3)
    assert reasons["rank"].max() == 3
    assert reasons.groupby("row")["push"].is_monotonic_decreasing.all()
    assert (reasons["decision"] == model.predict(X)[reasons["row"]]).all()
    terms = reasons[reasons["part"] == "term"]
    assert not terms.duplicated(["row", "column"]).any()
    for name, lines in terms.groupby("column"):
        rows = X.iloc[lines["row"]]
        reference = lines["reference"].to_numpy(str if name == "housing" else float)
        change = model.predict_log_proba(rows.assign(**{name: reference})) - model.predict_log_proba(rows)
        decision, against = (lines[side].map(classes.index) for side in ("decision", "against"))
        assert (change[range(len(rows)), decision] < change[range(len(rows)), against]).all()
        if name != "housing":
            value, middle = rows[name].to_numpy(), loans[0][name].median()
            is_low, is_high = ((lines["direction"] == each).to_numpy() for each in ("low", "high"))
            assert ((value < reference) & (value <= middle))[is_low].all()
            assert ((value > reference) & (value >= middle))[is_high].all()
            assert np.isnan(value[~is_low & ~is_high]).all()
    assert found[:0].reasons().empty


APPLICANT = pd.DataFrame({"income": [25], "savings": 0, "term": 58, "housing": "rent"})


def test_the_usual_value_is_a_reason_where_it_is_the_bad_one(lender):
    found = lender.explain(APPLICANT)
    texts = ["income is low: 25", "term is high: 58", "savings is low: 0", "housing is rent"]
    assert set(found.reasons(4)["reason"]) == set(texts)
    assert f"Main reasons for decline: {found.reasons(1)['reason'][0]}; " in repr(found)


def test_own_codes_and_wording_go_by_column_direction_or_level(lender):
    codes = {"income": "R1", ("term", "low"): "R2", ("term", "high"): "R3", "term": "R0"}
    wording = {("housing", "Rent"): "No home of your own", ("housing", "own"): "Unused"}
    reasons = lender.explain(APPLICANT).reasons(codes=codes, wording=wording).set_index("column")
    assert reasons["code"].to_dict() == {"income": "R1", "term": "R3", "savings": "", "housing": ""}
    assert reasons["reason"]["housing"] == "No home of your own"


@pytest.mark.parametrize(
    ("codes", "message"),
    [({"incom": "R1"}, "'incom'.*income"), ({("income", "small"): "R1"}, "'low', 'high'")],
)
def test_a_mistyped_key_is_refused(lender, codes, message):
    with pytest.raises(ValueError, match=message):
        lender.explain(APPLICANT).reasons(codes=codes)


def test_a_row_that_a_bound_holds_back_keeps_its_reasons(loans):
    capped = nidt.TreeClassifier(constraints=[nidt.Bounds(upper=0.6)]).fit(*loans)
    assert "income" in set(capped.explain(APPLICANT).reasons()["column"])


def test_a_regressor_gives_reasons_for_its_side_of_the_baseline(customers):
    X, y = customers
    found = nidt.TreeRegressor().fit(X, y).explain(X[:50])
    reasons = found.reasons(1)
    is_above = (found.prediction > found.baseline)[reasons["row"], 0]
    assert ((reasons["decision"] == "above the baseline") == is_above).all()


def test_a_bound_that_settles_the_decision_comes_first_with_its_columns_code(loans):
    X, y = loans
    X = X.assign(bankrupt=["yes", "no", "no"] * 500)
    model = nidt.TreeClassifier(constraints=[nidt.Bounds(when="bankrupt == 'yes'", lower=0.7)]).fit(X, y)
    first = model.explain(X[::3]).reasons(1, codes={("bankrupt", "yes"): "B"})
    assert first[["part", "column", "code"]].values.tolist() == [["bound", "bankrupt", "B"]] * 500
    assert model.importances().query("in_bounds")["column"].tolist() == ["bankrupt"]
    assert "bankrupt" in [axes.get_title("left") for axes in model.plot_effects().axes]


def test_a_row_that_beats_the_baseline_but_not_the_threshold_has_a_reason(loans):
    X, y = loans[0][["income"]].dropna(), loans[1][loans[0]["income"].notna()]
    model = nidt.TreeClassifier(max_leaves=1, threshold=0.02).fit(X, y)
    reasons = model.explain(pd.DataFrame({"income": [150]})).reasons()
    assert reasons[["decision", "reason"]].values.tolist() == [["decline", "income is low: 150"]]
    assert float(reasons["reference"][0]) > 150
