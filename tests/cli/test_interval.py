import io

import pandas as pd
from numpy.testing import assert_allclose

import nidt


def test_predict_adds_an_interval(run, customers, tmp_path):
    X, y = customers
    model = nidt.TreeRegressor().fit(X, y)
    model.save(tmp_path / "model.nidt")
    X.to_csv(tmp_path / "new.csv", index=False)
    outcome = run("predict", tmp_path / "model.nidt", tmp_path / "new.csv", "--interval", 0.8)
    assert_allclose(pd.read_csv(io.StringIO(outcome.out))[["lower", "upper"]], model.predict_interval(X, 0.8))
    refused = run("predict", tmp_path / "model.nidt", tmp_path / "new.csv", "--interval", 90)
    assert (refused.code, refused.out) == (1, "")
    assert "between 0 and 1" in refused.err
