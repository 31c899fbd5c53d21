"""Warnings of columns that are unlike the training rows'."""

import warnings

import numpy as np
import pandas as pd
import pytest

import nidt
from nidt.model import fitted
from nidt.model.drift import DriftWarning


def table(seed, rows=600):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "dose": rng.uniform(10, 20, rows),
            "ward": rng.choice(["east", "west"], rows),
            "doctor": [f"dr {number}" for number in rng.zipf(1.5, rows) % 300],
            "weight": np.where(rng.random(rows) < 0.05, np.nan, rng.normal(70, 9, rows)),
            "note": np.where(rng.random(rows) < 0.8, np.nan, rng.random(rows)),
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 365, rows), "D"),
        }
    )
    return X, X.dose + (X.ward == "east") + rng.normal(size=rows)


@pytest.fixture(scope="module")
def model():
    return nidt.TreeRegressor(max_leaves=2).fit(*table(0))


def said(call, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments)
    return [str(each.message) for each in caught if each.category is DriftWarning]


def test_ordinary_rows_get_no_warning(model):
    X, _ = table(1)
    assert model.model_.schema.columns[2].rare_share > 0
    assert said(model.predict, X.assign(day=X.day + pd.Timedelta(days=300))) == []
    assert [text for row in range(100) for text in said(model.predict, X[row : row + 1])] == []
    assert said(model.predict, X[:1].assign(dose=20.5, weight=np.nan)) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda X: X.assign(ward=X.ward.mask(X.index == 9, "north")),
            ["'ward'", "1 of 600", "'north'", "average"],
        ),
        (lambda X: X.assign(doctor="locum"), ["'doctor'", "rare or absent"]),
        (lambda X: X.assign(dose=X.dose * 1000), ["'dose'", "outside", "600 of 600"]),
        (lambda X: X[:1].assign(dose=0.015), ["'dose'", "outside"]),
        (lambda X: X.assign(day=pd.Timestamp(0)), ["'day'", "2023-01-01"]),
        (lambda X: X.assign(ward=None), ["'ward'", "missing", "never"]),
        (lambda X: X.assign(weight=np.nan), ["'weight'", "more often"]),
        (lambda X: X.to_numpy(), ["no column names"]),
    ],
)
def test_an_odd_column_gets_one_warning_however_many_blocks(model, monkeypatch, change, words):
    monkeypatch.setattr(fitted, "ENCODE_ROWS", 100)
    (message,) = said(model.predict, change(table(1)[0]))
    assert [word for word in words if word not in message] == []


def test_every_method_warns_once(model, tmp_path):
    X, y = table(1)
    X = X.assign(ward="north")
    calls = [
        lambda: model.apply(X),
        lambda: model.predict_interval(X),
        lambda: model.explain(X),
        lambda: model.certify(X, y),
        lambda: model.report(tmp_path / "report.html", X, y),
    ]
    assert [len(said(call)) for call in calls] == [1] * len(calls)
