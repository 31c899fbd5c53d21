"""Explanations of pages."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from random_pages import CODE, odd_customers, with_curves, with_page

import nidt
from nidt.model.curves import Line, Table
from nidt.model.terms import Level, Slope

pytestmark = pytest.mark.filterwarnings("ignore::nidt.model.drift.DriftWarning")

AGE, BMI = Slope(0, 18.0, 79.0, 50.0, (CODE,)), Slope(1, 10.0, 50.0, 28.0)
LIMITS = [nidt.FlipGap("region", at_most=200), nidt.Bounds(upper=8000)]


@pytest.fixture(scope="module")
def plain(customers):
    return with_page(nidt.TreeRegressor(max_leaves=4).fit(*customers))


@pytest.fixture(scope="module", params=["plain", "guarded", "corrected", "log", "binary", "classes"])
def paged(request, plain, quick, customers):
    X, y = customers
    match request.param:
        case "plain":
            return plain
        case "guarded":
            return with_page(nidt.TreeRegressor(max_leaves=3, constraints=LIMITS).fit(X, y))
        case "corrected":
            return with_page(quick(max_leaves=3, max_correction=300).fit(X, y), corrected=True)
        case "log":
            return with_page(nidt.TreeRegressor(max_leaves=3, loss="gamma").fit(X, y))
    classes = pd.qcut(y, 2 if request.param == "binary" else 3, labels=False)
    return with_page(nidt.TreeClassifier(max_leaves=3).fit(X, classes))


def test_the_amounts_add_up(paged, new_customers):
    found, model = paged.explain(odd_customers(new_customers[0])), paged.model_
    close = {"rtol": 1e-10, "atol": 1e-10 * model.scale}
    assert_allclose(found.baseline + found.contributions.sum(axis=1), found.score, **close)
    frame = found.to_frame()
    totals = frame.groupby(["row", "class"] if model.n_outputs > 1 else "row").amount.sum()
    assert_allclose(totals, found.prediction.ravel(), **close)
    assert len(paged.explain(new_customers[0][:0]).to_frame()) == 0


def test_the_page_line_gives_the_pages_result(paged, new_customers):
    found, is_log = paged.explain(odd_customers(new_customers[0])[::9]), paged.model_.loss.link == "log"
    for row, account in enumerate(found.accounts()):
        assert account.formula[0] == "Page:"
        figures = [float(re.sub(r"\(.*|[ ,*]", "", phrase)) for phrase in account.formula[2:]]
        total = np.log(figures).sum() if is_log else sum(figures)
        expected = found.formula[row, found.prediction[row].argmax()]
        assert total == pytest.approx(expected, abs=0.01 if is_log else 0.05 * paged.model_.scale)
    assert "The baseline is the" in found.to_text()
    assert "Page:" in found._repr_html_()


def test_the_waterfall_reaches_the_score(paged, new_customers):
    found = paged.explain(new_customers[0][:1])
    bars, k = sum(bar.get_width() for bar in found.plot().axes[0].patches), found.prediction[0].argmax()
    end = found.prediction if paged.model_.loss.link == "identity" else found.score
    assert found.baseline[0, k] + bars == pytest.approx(end[0, k])


def test_notes_say_what_the_curves_do_with_odd_values(plain, new_customers):
    knots, heights, one = np.array([20.0, 60.0]), np.array([[0.0], [9.0]]), np.ones(1)
    estimator = with_curves(
        plain,
        Line(0, (AGE,), one, knots, heights, one),
        Line(0, (BMI, Level(3, 1, 1)), np.ones(2), knots, heights),
        Table(0, 2, np.array([0, 1, 0, 0, 2, 1]), np.arange(3.0)[:, None]),
    )
    row, second = new_customers[0].dropna()[:1], plain.model_.schema.columns[2].levels[1]
    for change, note in [
        ({"age": CODE}, "age is -999, a code that counts as missing; its curve has an entry for that."),
        ({"age": 200}, "age is 200, outside the training range of 18 to 79; its curve counts it as 60."),
        ({"bmi": np.nan}, "bmi is missing; a composite counts it as 28."),
        ({"region": None}, f"region is missing; its table counts it as {second}."),
        ({"region": "atlantis"}, "absent in training; its table has an entry for that."),
        ({"smoker": None}, "never was in training; a composite does not count it as yes."),
        ({"joined": pd.NaT}, "joined is missing; no curve reads it here."),
    ]:
        (found,) = estimator.explain(row.assign(**change)).account(0).notes
        assert found.endswith(note)
    coded = estimator.explain(row.assign(age=CODE))
    assert coded.missing[0, 0] and not coded.clamped[0, 0]
