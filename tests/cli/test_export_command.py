import numpy as np
import pandas as pd
import pytest
from spreadsheets import Book

import nidt


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.nidt"
    X = pd.DataFrame({"体重": np.arange(60.0)})
    nidt.TreeRegressor(max_leaves=2).fit(X, abs(X["体重"] - 30)).save(path)
    return path


def test_the_file_holds_the_methods_query(run, saved, tmp_path):
    out = tmp_path / "model.sql"
    flags = ["--dialect", "sqlite", "--table", "main.people", "--keep", "id"]
    assert run("export", saved, "--to", "sql", "--out", out, *flags).code == 0
    assert out.read_text(encoding="utf-8") == nidt.load(saved).to_sql("main.people", "sqlite", keep=["id"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--to", "sql", "--dialect", "oracle"], "'postgres'"),
        (["--to", "onnx", "--table", "people"], "--table goes only with --to sql"),
        (["--to", "pmml"], "onnx"),
        (["--to", "sql", "--formula"], "--formula goes only with --to xlsx"),
        (["--to", "xlsx", "--weight", "w"], "--weight goes only with --data"),
        (["--to", "xlsx"], "is a plain tree"),
    ],
)
def test_a_bad_option_is_one_line_and_leaves_no_file(run, saved, tmp_path, flags, message):
    outcome = run("export", saved, "--out", tmp_path / "out", *flags)
    assert outcome.code and message in outcome.err and outcome.err.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_the_model_is_never_overwritten(run, saved):
    assert "would overwrite an input" in run("export", saved, "--to", "sql", "--out", saved).err


def test_commands_read_an_edited_workbook(run, informed, customers, tmp_path):
    (X, y), table, path = customers, tmp_path / "rows.csv", tmp_path / "page.xlsx"
    X.assign(charges=y)[:100].to_csv(table, index=False)
    informed.save(tmp_path / "model.nidt")
    export = ["export", tmp_path / "model.nidt", "--to", "xlsx", "--out", path]
    assert "--formula" in run(*export).err
    assert run(*export, "--formula", "--data", table).code == 0
    book = Book(path)
    row = book.row("Base") + 1
    assert book.get("E", row) == 100
    book.set("C", row, book.get("C", row) + 50)
    assert run("predict", book.save(path), table, "--out", tmp_path / "out.csv").code == 0
    predictions = pd.read_csv(tmp_path / "out.csv")["prediction"]
    np.testing.assert_allclose(predictions, informed.predict_formula(X[:100]) + 50)
    assert "Changed the amount of the base" in run("show", path).out
    cell = book.set("C", row, "lots")
    outcome = run("predict", book.save(path), table)
    assert outcome.code and cell in outcome.err
