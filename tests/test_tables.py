import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import nidt

FORMS = {
    "polars": pl.from_pandas,
    "polars with dates and categoricals": lambda X: pl.from_pandas(X).cast(
        {"joined": pl.Date, "region": pl.Categorical}
    ),
    "arrow": pa.Table.from_pandas,
    "arrow with a dictionary": lambda X: pa.Table.from_pandas(X.astype({"region": "category"})),
    "pandas nullable": lambda X: X.convert_dtypes(),
    "pandas on arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "pandas categorical": lambda X: X.astype({"region": "category", "smoker": "category"}),
    "pandas with a time zone": lambda X: X.assign(joined=X["joined"].dt.tz_localize("UTC")),
    "pandas with another index": lambda X: X.set_axis(X.index[::-1] * 3),
    "numpy": lambda X: X.to_numpy(),
    "lists": lambda X: X.to_numpy().tolist(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_gives_the_same_model(form, fitted_in_full, customers, new_customers):
    X, y = customers
    new = new_customers[0].replace({"region": {"west": "overseas"}})
    model = clone(fitted_in_full).fit(form(X), y)
    assert_allclose(model.predict(form(new)), fitted_in_full.predict(new), rtol=1e-9)
    assert_allclose(model.predict_formula(form(new)), fitted_in_full.predict_formula(new), rtol=1e-9)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_gets_the_same_predictions(form, fitted, new_customers):
    new = new_customers[0].replace({"region": {"west": "overseas"}})
    assert_allclose(fitted.predict(form(new)), fitted.predict(new), rtol=1e-9)


@pytest.mark.parametrize("series", [pl.Series, pa.array, list, lambda y: pa.chunked_array([y])])
def test_every_form_of_a_target_gives_the_same_model(series, numbers):
    X, y = numbers
    assert_allclose(
        nidt.TreeRegressor().fit(X, series(y)).predict(X), nidt.TreeRegressor().fit(X, y).predict(X)
    )


def test_mixed_columns_are_learnt(fitted, new_customers):
    assert fitted.score(*new_customers) > 0.75


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table])
def test_booleans_with_gaps_have_three_states(form):
    X, y = form({"flag": [True, False, None] * 30}), [1.0, 5.0, 9.0] * 30
    assert_allclose(nidt.TreeRegressor().fit(X, y).predict(X), y, atol=1e-3)


def test_columns_are_matched_by_name(fitted, new_customers):
    X, _ = new_customers
    assert_array_equal(fitted.predict(X.iloc[:, ::-1].assign(note="extra")), fitted.predict(X))
    with pytest.raises(ValueError, match=r"lacks: \['bmi'\].*'BMI'"):
        fitted.predict(X.rename(columns={"bmi": "BMI"}))
    with pytest.raises(ValueError, match="4 features"):
        fitted.predict(X.to_numpy()[:, :4])


def test_an_unseen_category_leaves_other_rows_alone(fitted, new_customers):
    X, _ = new_customers
    changed = X.copy()
    changed.loc[0, "region"] = "antarctica"
    predicted = fitted.predict(changed)
    assert np.isfinite(predicted[0])
    assert_array_equal(predicted[1:], fitted.predict(X)[1:])


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (["1", "2", "3"], [1, 2, 3]),
        (["1", "2", "3"], [1.0, 2.0, 3.0]),
        (pd.Categorical([1, 2, 3]), ["1", "2", "3"]),
        (pd.Categorical(list("abc")), pd.Categorical(list("abc"), categories=list("zcba"))),
        ([False, True], [0, 1]),
        ([False, True], [0.0, 1.0]),
        ([False, True], ["false", "TRUE"]),
    ],
)
def test_equal_values_match_whatever_their_type(trained, later):
    y = 10.0 * np.arange(len(trained))
    rows = np.tile(np.arange(len(y)), 30)
    model = nidt.TreeRegressor(leaf_model="constant").fit(pd.DataFrame({"code": trained}).iloc[rows], y[rows])
    assert_allclose(model.predict(pd.DataFrame({"code": later})), y, atol=1e-9)


def test_numbers_can_be_declared_categorical():
    codes = np.tile(np.arange(6), 30)
    model = nidt.TreeRegressor(categorical=[0], max_leaves=1).fit(codes[:, None], codes % 2)
    assert_allclose(model.predict(codes[:, None]), codes % 2, atol=1e-3)


def test_dates_may_come_as_text_later(fitted, new_customers):
    X, _ = new_customers
    assert_array_equal(
        fitted.predict(X.assign(joined=X["joined"].dt.strftime("%Y-%m-%d"))), fitted.predict(X)
    )


def test_no_rows_give_no_predictions(fitted, new_customers):
    assert fitted.predict(new_customers[0][:0]).shape == (0,)


def test_a_long_table_is_predicted_in_order_and_its_faults_are_located(numbers):
    X, y = numbers
    model = nidt.TreeRegressor().fit(X, y)
    long = pd.DataFrame(np.tile(X, (230, 1))).astype({1: object})
    assert_allclose(model.predict(long), np.tile(model.predict(X), 230))
    long.loc[68_000, 1] = "oops"
    with pytest.raises(ValueError, match=r"'x1'.*'oops' in row 68000"):
        model.predict(long)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X.assign(bmi=X["bmi"].mask(X.index == 7, np.inf)), y), r"'bmi'.*infinity.*row 7"),
        (lambda X, y: (X.assign(bmi=X["bmi"].astype(object).mask(X.index == 7, "?")), y), r"'bmi'.*row 7"),
        (lambda X, y: (X, y.mask(y.index == 3)), r"y contains NaN.*row 3"),
        (lambda X, y: (X, y[:-1]), "y has 599 rows"),
        (lambda X, y: (X.rename(columns={"bmi": "age"}), y), "more than one column named 'age'"),
        (lambda X, y: (X.assign(tags=[[1]] * len(X)), y), "'tags'"),
        (lambda X, y: (pl.from_pandas(X).lazy(), y), "lazy"),
    ],
)
def test_bad_input_is_located(customers, spoil, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nidt.TreeRegressor().fit(*spoil(*customers))


def test_periods_count_as_their_first_day():
    months = pd.period_range("2020-01", periods=60, freq="M")
    model = nidt.TreeRegressor().fit(pd.DataFrame({"month": months}), np.arange(60))
    assert_allclose(model.predict(pd.DataFrame({"month": months.start_time})), np.arange(60), atol=0.2)


def test_a_column_that_was_empty_may_hold_text_later(make, customers):
    X, y = customers
    model = make().fit(X.assign(remark=np.nan), y)
    assert_array_equal(model.predict(X.assign(remark="late")), model.predict(X.assign(remark=np.nan)))
