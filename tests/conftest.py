from functools import partial

import numpy as np
import pandas as pd
import pytest

import nidt


def _customers(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n_rows),
            "bmi": rng.normal(28, 5, n_rows).round(1),
            "region": rng.choice(["north", "south", "east", "west"], n_rows),
            "smoker": rng.random(n_rows) < 0.4,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1000, n_rows), unit="D"),
        }
    )
    days = (X["joined"] - pd.Timestamp("2020-01-01")).dt.days
    y = (
        np.where(X["smoker"], 300 * X["bmi"], 2000 + 60 * X["age"])
        + X["region"].map({"north": 0, "south": 900, "east": -700, "west": 300})
        + 3 * np.maximum(days - 500, 0)
        + 400 * np.sin(X["age"] / 6)
        + rng.normal(0, 150, n_rows)
    )
    for name in ("bmi", "region", "joined"):
        X[name] = X[name].mask(rng.random(n_rows) < 0.06)
    return X, y.rename("charges")


@pytest.fixture(scope="session")
def customers():
    """Whole numbers, measurements, text, booleans and dates, with gaps. Shared: do not change it."""
    return _customers(600, seed=0)


@pytest.fixture(scope="session")
def new_customers():
    return _customers(200, seed=1)


@pytest.fixture(scope="session")
def numbers():
    """A target that is linear on each side of x0 = 0.5, apart from a wave in x2."""
    rng = np.random.default_rng(0)
    X = rng.random((300, 4))
    y = np.where(X[:, 0] > 0.5, 2 + 4 * X[:, 1], -3 * X[:, 1]) + 0.5 * np.sin(6 * X[:, 2])
    return X, y + rng.normal(0, 0.1, len(X))


@pytest.fixture(scope="session")
def quick():
    """Makes a NIDTRegressor whose network trains briefly."""
    return lambda **settings: nidt.NIDTRegressor(**{"network": nidt.Ensemble(effort=0.1), **settings})


@pytest.fixture(scope="session", params=["page", "corrected", "linear", "constant"])
def make(request, quick):
    """Makes each kind of regressor in turn."""
    if request.param == "page":
        return quick
    if request.param == "corrected":
        return partial(quick, max_correction=None)
    return lambda **settings: nidt.TreeRegressor(leaf_model=request.param, **settings)


@pytest.fixture(scope="session")
def fitted(make, customers):
    return make().fit(*customers)


@pytest.fixture(scope="session", params=["corrected", "linear", "constant"])
def fitted_in_full(request, quick, customers):
    """For tests that fit many clones. The corrected model holds a page, so a page alone would repeat it."""
    if request.param == "corrected":
        return quick(max_correction=None).fit(*customers)
    return nidt.TreeRegressor(leaf_model=request.param).fit(*customers)


@pytest.fixture(scope="session")
def informed(quick, customers):
    """A page with a correction."""
    return quick(network=nidt.Ensemble(effort=0.5), max_correction=None).fit(*customers)


@pytest.fixture
def cap_rows(monkeypatch):
    """Makes every fit sample a table that has more than the given number of rows."""

    def cap(n_rows):
        monkeypatch.setattr("nidt.training.algorithms.MOST_ROWS", n_rows)
        monkeypatch.setattr("nidt.training.page.pipeline.MOST_ROWS", n_rows)
        monkeypatch.setattr("nidt.training.page.structure.SEARCH_ROWS", n_rows // 2)

    return cap
