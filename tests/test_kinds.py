"""Quantities and dates never pass for labels, and codes stay codes."""

import numpy as np
import pandas as pd
import pytest

from nidt import TreeRegressor
from nidt.data.kinds import kind_of
from nidt.data.numbers import to_numbers
from nidt.model.drift import DriftWarning

STEPS = np.arange(40).repeat(4)
AMOUNTS = 10.25 + STEPS


def fit(cells):
    return TreeRegressor(max_leaves=2).fit(pd.DataFrame({"x": cells}), STEPS)


@pytest.mark.parametrize("form", ["{} kg", "{}mg/dL", "{} EUR", "USD {}", "R$ {}", "kr {}", "{}*", "~{}"])
def test_quantities_with_a_unit_are_refused(form):
    with pytest.raises(ValueError, match=r"'x'.*row 0.*categorical"):
        fit(list(map(form.format, AMOUNTS)))


@pytest.mark.parametrize("form", ["R{}", "{}A", "{}th", "E{}.0", "SKU {}", "{0}-{0}"])
def test_codes_with_digits_are_labels(form):
    assert kind_of(pd.Series(map(form.format, STEPS)), "x") == "category"


def test_a_few_terms_are_labels():
    assert kind_of(pd.Series(["36 months", "60 months"] * 20), "x") == "category"


def test_one_leading_zero_makes_codes_of_whole_numbers_but_not_of_fractions():
    assert kind_of(pd.Series(["007", *map(str, AMOUNTS)]), "x", typed=False) == "number"
    assert kind_of(pd.Series(["02134", *map(str, STEPS + 10_000)]), "x", typed=False) == "category"


@pytest.mark.parametrize(("other", "kind"), [("1; 2", "category"), ("3+", "category"), ("unknown", "number")])
def test_a_file_may_hold_levels_beside_a_few_numbers(other, kind):
    assert kind_of(pd.Series(["1", "2", other] * 20), "x", typed=False) == kind


def test_numpy_strings_of_any_length_are_untyped():
    assert kind_of(STEPS.astype(np.dtypes.StringDType()), "x") == "number"


def test_months_as_text_are_read_as_periods_are():
    months = pd.period_range("2020-01", periods=41, freq="M")
    model = fit(months[STEPS].astype(str))
    expected = fit(months[STEPS]).predict(pd.DataFrame({"x": months}))
    np.testing.assert_allclose(model.predict(pd.DataFrame({"x": months.astype(str)})), expected)


def test_seasons_are_labels():
    assert kind_of(pd.Series([f"20{year:02}-{year + 1:02}" for year in range(20)]), "x") == "category"


@pytest.mark.parametrize("layout", ["%d%b%Y", "%a, %d %b %Y", "%d. %B %Y", "%Y-%b-%d", "%Y-%m-%d+01:00"])
def test_dates_in_other_layouts_are_refused(layout):
    with pytest.raises(ValueError, match="is not a date"):
        fit(pd.date_range("2024-01-01", periods=40)[STEPS].strftime(layout))


@pytest.mark.parametrize("dtype", ["category", "Sparse[float32]"])
def test_a_wrapped_float32_is_the_decimal_that_it_prints_as(dtype):
    cells = pd.Series([27.9, None], dtype="float32").astype(dtype)
    np.testing.assert_array_equal(to_numbers(cells, "x"), [27.9, np.nan])


def test_a_point_is_in_doubt_where_only_some_cells_keep_three_decimals():
    with pytest.raises(ValueError, match=r"may mean 2\.02 or 2020"):
        to_numbers(pd.Series(["950", "2.020", "7.804"]), "x")
    assert to_numbers(pd.Series(["0", "2.020", "7.804"]), "x").tolist() == [0, 2.02, 7.804]
    assert to_numbers(pd.Series(["950", "7.804"]), "x").tolist() == [950, 7.804]


@pytest.mark.parametrize("cell", ["7.804", 7.804])
def test_one_value_that_would_fit_as_thousands_gets_a_warning(cell):
    model = fit(500 + 200 * STEPS)
    with pytest.warns(DriftWarning, match=r"'x'.*7\.804 may be a thousands separator"):
        model.predict(pd.DataFrame({"x": [cell, 600, 700]}))
