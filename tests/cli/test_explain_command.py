import io

import numpy as np
import pandas as pd
import pytest

import nidt


@pytest.fixture(scope="module")
def files(tmp_path_factory, customers, new_customers):
    folder = tmp_path_factory.mktemp("explain")
    nidt.TreeRegressor().fit(*customers).save(folder / "model.nidt")
    new_customers[0].to_csv(folder / "new.csv", index=False)
    return folder / "model.nidt", folder / "new.csv"


def test_text_is_the_librarys_for_the_chosen_rows(run, files, new_customers):
    expected = nidt.load(files[0]).explain(new_customers[0])[[3, 150]].to_text()
    assert run("explain", *files, "--row", 150, "--row", 3) == (0, expected + "\n", "")


def test_the_first_rows_are_the_default(run, files):
    outcome = run("explain", *files)
    assert outcome.out.count("Formula:") == 5
    assert "5 of 200 rows" in outcome.err


def test_the_table_sums_to_the_predictions(run, files, tmp_path):
    printed = run("explain", *files, "--table").out
    predictions = pd.read_csv(io.StringIO(run("predict", *files).out))["prediction"]
    np.testing.assert_allclose(pd.read_csv(io.StringIO(printed)).groupby("row")["amount"].sum(), predictions)
    assert run("explain", *files, "--out", tmp_path / "parts.csv").code == 0
    assert (tmp_path / "parts.csv").read_text() == printed


def test_a_row_beyond_the_file_is_refused_and_nothing_is_written(run, files, tmp_path):
    outcome = run("explain", *files, "--row", 0, "--row", 200, "--out", tmp_path / "parts.csv")
    assert outcome.code == 1
    assert "has 200 rows" in outcome.err
    assert not list(tmp_path.iterdir())


def test_predict_writes_the_librarys_reasons_with_own_codes(run, files, new_customers, tmp_path):
    (tmp_path / "codes.csv").write_text("Column,When,Code,Wording\nage,,007,\nage,high,008,=Older\n")
    outcome = run("predict", *files, "--reasons", 2, "--reason-codes", tmp_path / "codes.csv")
    written = pd.read_csv(io.StringIO(outcome.out), dtype=str, keep_default_na=False)
    assert list(written) == ["prediction", "code_1", "reason_1", "code_2", "reason_2"]
    found = nidt.load(files[0]).explain(new_customers[0])
    first = found.reasons(
        1, codes={"age": "007", ("age", "high"): "008"}, wording={("age", "high"): "'=Older"}
    )
    assert {"007", "008"} <= set(first["code"])
    assert (
        written.loc[first["row"], ["code_1", "reason_1"]].values.tolist()
        == first[["code", "reason"]].values.tolist()
    )
    assert "needs --reasons" in run("predict", *files, "--reason-codes", tmp_path / "codes.csv").err
