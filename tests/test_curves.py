"""Adding up a page, against plain loops."""

import warnings

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose
from random_pages import CODE, odd_customers, slow_amount, slow_page, with_curves, with_page

import nidt
from nidt.model.curves import Line, Table
from nidt.model.drift import DriftWarning
from nidt.model.terms import Level, Slope

pytestmark = pytest.mark.filterwarnings("ignore::nidt.model.drift.DriftWarning")

AGE, BMI = Slope(0, 18.0, 79.0, 50.0), Slope(1, 10.0, 50.0, 28.0)


def line(knots, heights, inputs=(AGE,), weights=(1,), missing=None):
    heights = np.array(heights, float).reshape(len(knots), -1)
    return Line(0, inputs, np.array(weights, float), np.array(knots, float), heights, missing)


@pytest.fixture(scope="module")
def regressor(customers):
    return with_page(nidt.TreeRegressor(max_leaves=5).fit(*customers))


@pytest.fixture(scope="module")
def classifier(customers):
    return nidt.TreeClassifier(max_leaves=4).fit(customers[0], pd.qcut(customers[1], 4, labels=False))


def assert_adds_up(model, X):
    values = model.encode(odd_customers(X))
    parts = model.parts(values)
    expected = [slow_page(model, row, leaf) for row, leaf in zip(values, parts.leaf, strict=True)]
    assert_allclose(parts.formula, expected, rtol=0, atol=1e-10 * model.scale)
    for curve in model.page.curves:
        assert_allclose(
            curve.at(values), [slow_amount(curve, row) for row in values], atol=1e-10 * model.scale
        )
    assert model.parts(values[:0]).formula.shape == (0, model.n_outputs)


@pytest.mark.parametrize("seed", range(3))
def test_random_pages_add_up(seed, regressor, classifier, new_customers):
    for estimator in (regressor, classifier):
        assert estimator.model_.tree.n_leaves > 1
        assert_adds_up(with_page(estimator, seed).model_, new_customers[0])


SPARSE_PAGES = {
    "no curves": [],
    "a table alone": [Table(0, 3, np.array([0, 1, 0, 1]), np.array([[1.0], [5.0]]))],
    "one point": [line([30], [7], missing=np.array([-2.0]))],
    "a jump": [line([40, np.nextafter(40, 41)], [0, 900])],
    "a column twice": [line([0, 99], [0, 900], (AGE, AGE), (2, -0.5))],
    "two clamps on a column": [line([0, 99], [0, 900]), line([0, 99], [5, 0], (replace(AGE, high=60.0),))],
}


@pytest.mark.parametrize("name", SPARSE_PAGES)
def test_sparse_pages_add_up(name, regressor, new_customers):
    assert_adds_up(with_curves(regressor, *SPARSE_PAGES[name]).model_, new_customers[0])


def test_the_correction_weights_the_page(quick, customers):
    X, y = customers
    model = with_page(quick(max_leaves=3, max_correction=None).fit(X, y), corrected=True).model_
    values = model.encode(X[:30])
    parts, neural = model.parts(values), model.network.forward(values)
    for row, leaf in enumerate(parts.leaf):
        page = slow_page(model, values[row], leaf)
        full = np.r_[1, neural[row]] @ model.full_leaves[leaf] + page @ model.page_weights[leaf]
        assert_allclose(parts.score[row], full)


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        (line([20, 30, 40], [0, 0, 1]), 1),
        (line([20, 30, 40], [2, 1, 1]), -1),
        (line([20, 30, 40], [0, 2, 1]), None),
        (line([20, 30], [3, 3]), 0),
        (line([20, 30], [[0, 1], [1, 0]]), None),
        (line([20, 30], [0, 1], (BMI,)), 0),
        (line([20, 30], [0, 1], (replace(AGE, codes=(CODE,)),)), 1),
        (line([20, 30], [1, 0], (BMI, AGE), (1, -2)), 1),
        (line([20, 30], [0, 1e-200], (BMI, AGE), (1, -1e-200)), -1),
        (line([20, 30], [0, 1], (AGE, AGE), (1, -2)), None),
        (line([20, 30], [0, 1], (AGE, Level(3, 1, 1)), (1, -2)), 1),
    ],
)
def test_a_lines_direction(curve, expected):
    assert curve.direction(0) == expected


def test_a_code_is_not_reported_as_out_of_range(regressor, new_customers):
    X = new_customers[0]
    with warnings.catch_warnings():
        warnings.simplefilter("error", DriftWarning)
        regressor.predict(X.assign(age=CODE))
    with pytest.warns(DriftWarning, match="'age' is outside its training range"):
        regressor.predict(X.assign(age=CODE - 1))
