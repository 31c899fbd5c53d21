"""The Monotone proof on pages: a sound one is proved, and a tampered one is not."""

import numpy as np
import pytest
from msgspec.structs import replace
from random_pages import CODE, with_curves, with_model, with_page

from nidt import FlipGap, Monotone
from nidt.evaluation.certify.structure import monotone_flaws
from nidt.model.curves import Line, curves_of
from nidt.model.terms import Log, Slope

AGE, BMI = Slope(0, 18.0, 79.0, 50.0), Slope(1, 10.0, 50.0, 28.0)
RISING, FALLING = Monotone("age"), Monotone("bmi", increasing=False)


@pytest.fixture(scope="module")
def page(quick, customers):
    limits = [RISING, FALLING, FlipGap("region", at_most=200)]
    return with_page(
        quick(max_leaves=3, max_correction=None, constraints=limits).fit(*customers), corrected=True
    )


def line(knots, heights, inputs=(AGE,), weights=(1,), node=0):
    return Line(
        node, inputs, np.array(weights, float), np.array(knots, float), np.array(heights, float)[:, None]
    )


def checks(estimator, rows):
    X, y = rows
    return estimator.certify(X[:40], y[:40]).findings[0].checks


def test_a_sound_page_is_proved(page, new_customers):
    assert any(curve.is_composite for curve in curves_of(page.model_.page, 0))
    bare = with_model(page, full_leaves=None, page_weights=None)
    for estimator in (page, bare):
        X, y = new_customers
        assert [each.verdict for each in estimator.certify(X[:40], y[:40]).findings] == ["proved"] * 3


TAMPERED = {
    "a falling line": (line([20, 70], [0, -1]), "curve_direction"),
    "a falling line in one leaf": (line([20, 70], [0, -1], node=1), "curve_direction"),
    "a wrong weight": (line([-90, 0], [0, 1], (AGE, BMI), (-1, -1)), "curve_direction"),
    "a composite that turns": (line([0, 20, 60], [0, 2, 1], (AGE, BMI), (1, -1)), "curve_direction"),
    "a falling logarithm": (
        line([-60, 0], [0, 1], (Log(0, 18.0, 79.0, 50.0), BMI), (-1, -1)),
        "curve_direction",
    ),
    "a code": (line([20, 70], [0, 1], (replace(AGE, codes=(CODE,)),)), "codes"),
    "a code in a composite": (line([0, 9], [0, 1], (replace(AGE, codes=(30.0,)), BMI), (1, -1)), "codes"),
}


@pytest.mark.parametrize("name", TAMPERED)
@pytest.mark.parametrize("predictor", ["predict", "predict_formula"])
def test_a_tampered_curve_is_not_proved(name, predictor, page):
    curve, flaw = TAMPERED[name]
    tampered = with_curves(page, *page.model_.page.curves, curve)
    assert monotone_flaws(tampered.model_, RISING, predictor) == (flaw,)


def test_a_rising_line_does_not_prove_a_fall(page):
    tampered = with_curves(page, line([20, 30], [0, 1], (BMI,))).model_
    assert monotone_flaws(tampered, FALLING, "predict") == ("curve_direction",)
    assert monotone_flaws(tampered, RISING, "predict") == ()


def test_a_narrow_dip_is_found(page, new_customers):
    tampered = with_curves(page, line([40.1, 40.11, 40.12], [0, -500, 0]))
    assert {check.verdict for check in checks(tampered, new_customers).values()} == {"violated"}


def test_a_negative_weight_on_the_page_spoils_only_the_corrected_prediction(page, new_customers):
    tampered = with_model(page, page_weights=-page.model_.page_weights)
    found = checks(tampered, new_customers)
    assert (found["predict"].verdict, found["predict"].flaws) == ("violated", ("page_weight",))
    assert found["predict_formula"].verdict == "proved"


def test_a_negative_weight_is_harmless_where_the_column_moves_no_curve(page):
    tree = page.model_.tree
    signs = np.where(tree.leaves_under(1), 1, -1)[:, None, None]
    changed = with_model(page, page_weights=signs * page.model_.page_weights)
    for node, flaws in [(1, ()), (int(tree.right[0]), ("page_weight",))]:
        model = with_curves(changed, line([20, 70], [0, 1], node=node)).model_
        assert monotone_flaws(model, RISING, "predict") == flaws


def test_the_text_names_the_flaw(page, new_customers):
    X, y = new_customers
    text = str(with_curves(page, TAMPERED["a code"][0]).certify(X[:40], y[:40]))
    assert "counts some values of the column as missing" in " ".join(text.split())
