import json

import numpy as np
import pandas as pd
import pytest

import nidt


@pytest.fixture(scope="module")
def models(customers, tmp_path_factory):
    (X, y), folder = customers, tmp_path_factory.mktemp("models")
    nidt.TreeRegressor().fit(X[["age", "bmi", "smoker"]], y).save(folder / "old.nidt")
    nidt.TreeRegressor().fit(X, y).save(folder / "new.nidt")
    return folder / "old.nidt", folder / "new.nidt"


def test_monitor_reads_in_batches_and_uses_the_outcomes_that_are_known(
    run, models, new_customers, tmp_path, monkeypatch
):
    monkeypatch.setattr("nidt.cli.reading.BATCH_CELLS", 300)
    (X, y), table = new_customers, tmp_path / "rows.csv"
    X.assign(charges=y.mask(y.index < 80)).to_csv(table, index=False)
    outcome = run("monitor", models[1], table, "--json", "--sensitive", "region")
    found, expected = json.loads(outcome.out), nidt.load(models[1]).monitor(X, y.mask(y.index < 80))
    assert (outcome.code, found["rows"], found["accuracy"]["rows"]) == (0, 200, 120)
    assert found["accuracy"]["scores"] == pytest.approx(expected.accuracy.scores)
    assert [each["psi"] for each in found["stability"]] == pytest.approx(expected.to_frame()["psi"].tolist())
    assert len(found["gaps"][0]["groups"]) == 4

    X.assign(age=12 * X["age"]).to_csv(table, index=False)
    outcome = run("monitor", models[1], table)
    assert outcome.code == 3 and "Column 'age' has values that are typically 12 times" in outcome.out
    assert "no column 'cost'" in run("monitor", models[1], table, "--target", "cost").err


def test_compare_prints_scores_and_writes_each_change(run, models, new_customers, tmp_path):
    (X, y), table, out = new_customers, tmp_path / "rows.csv", tmp_path / "changes.csv"
    X.assign(charges=y, id=np.arange(200)).to_csv(table, index=False)
    outcome = run("compare", *models, table, "--by", "Region", "--out", out, "--keep", "id")
    expected = nidt.compare(*map(nidt.load, models), X, y, by="region")
    assert (outcome.code, outcome.out.strip()) == (0, str(expected))
    pd.testing.assert_frame_equal(pd.read_csv(out).drop(columns="id"), expected.changes)
    X.to_csv(table, index=False)
    assert "no scores" in run("compare", *models, table).out
