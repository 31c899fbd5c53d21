"""Numbers, labels and times in a file mean what they mean in the clean one."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nidt
from nidt.cli import reading


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Predicts its column `pay`, to within rounding."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("notations") / "pay.nidt"
    X = pd.DataFrame({"pay": np.linspace(0, 9000, 60), "team": rng.choice(["red", "other"], 60)})
    nidt.TreeRegressor(max_leaves=1).fit(X, X.pay).save(path)
    return path


@pytest.fixture
def predict(run, model, tmp_path):
    def call(text, *options):
        (tmp_path / "new.csv").write_text(text, encoding="utf-8")
        return run("predict", model, tmp_path / "new.csv", *options)

    return call


def numbers(outcome):
    assert outcome.code == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))["prediction"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("pay;team\n1.234,5;red\n7.804;red\n", [], [1234.5, 7804]),
        ('pay,team\n"$1,200",red\n$950,red\n', [], [1200, 950]),
        ("pay,team\n1200%,red\n", [], [12]),
        ("pay,team\n7.804,red\n", [], [7.804]),
        ("pay;team;age\n7.804;red;31.5\n", [], [7.804]),
        ("pay;team;age\n1,200;red;31,5\n", [], [1.2]),
        ('pay,team,age\n"1,200",red,31.5\n', [], [1200]),
        ("pay;team\n7.804;red\n", ["--decimal", "."], [7.804]),
        ("pay;team\n7.804;red\n", ["--thousands", "."], [7804]),
    ],
)
def test_a_notation_is_read_from_its_evidence(predict, text, options, expected):
    assert_allclose(numbers(predict(text, *options)), expected, atol=0.1)


@pytest.mark.parametrize(
    "text",
    [
        "pay;team\n7.804;red\n",
        "pay\tteam\tage\n7.804\tred\t31,5\n",
        'pay,team\n"7,804",red\n',
        "pay\tteam\tage\n7,804\tred\t1.200\n",
    ],
)
def test_a_number_with_two_meanings_is_refused(predict, text):
    outcome = predict(text)
    assert outcome.code == 1
    assert (
        "line 2" in outcome.err and "may mean 7.804 or 7804" in outcome.err and "--thousands" in outcome.err
    )


def test_batches_share_one_notation_and_one_warning(predict, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_CELLS", 4)
    outcome = predict("pay\tteam\n1,5\tred\n2\tblue\n" + "7.804\tgreen\n" * 4)
    assert_allclose(numbers(outcome), [1.5, 2, *[7804] * 4], atol=0.1)
    (warning,) = outcome.err.splitlines()
    assert "5 of 6 rows" in warning and "'blue'" in warning and "line 3" in warning and "other" not in warning
    assert "line 4" in predict("pay\tteam\n7.804\tred\n2\tred\n1,5\tred\n").err


def test_one_explained_row_is_read_as_its_column_is(run, model, tmp_path):
    (tmp_path / "new.csv").write_text("pay\tteam\n7.804\tred\n1,5\tred\n")
    assert "7804" in run("explain", model, tmp_path / "new.csv", "--row", 0).out.replace(",", "")


def test_true_numbers_in_a_workbook_are_never_in_doubt(run, model, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "new.xlsx"
    for row in (["pay", "team", "age"], [7.804, "red", "31,5"]):
        book.active.append(row)
    book.save(path)
    assert_allclose(numbers(run("predict", model, path)), [7.804], atol=0.1)
    book.active.append(["1,5", "red", "40"])
    book.save(path)
    assert run("predict", model, path).code == 1
    assert_allclose(numbers(run("predict", model, path, "--decimal", ",")), [7.804, 1.5], atol=0.1)


def test_a_file_and_a_frame_give_the_same_model(run, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=90, freq="h", tz="Asia/Tokyo")})
    X = X.assign(job=rng.choice(["cook", "Cook", "nurse", "?"], 90), share=rng.integers(1, 99, 90) / 100)
    y = X.index / 9 + 5 * (X.job == "nurse") + X.share
    X.assign(share=X.share.map("{:.0%}".format), y=y).to_csv(tmp_path / "t.csv", index=False)
    options = "--target", "y", "--model", "linear", "--holdout", 0, "--out", tmp_path / "m.nidt"
    assert "merged" in run("fit", tmp_path / "t.csv", *options).err
    with pytest.warns(UserWarning, match="merged"):
        expected = nidt.TreeRegressor(random_state=0).fit(X, y).predict(X)
    assert_allclose(nidt.load(tmp_path / "m.nidt").predict(X), expected)
    X.assign(at=X["at"].dt.tz_localize(None)).to_csv(tmp_path / "local.csv", index=False)
    assert_allclose(numbers(run("predict", tmp_path / "m.nidt", tmp_path / "local.csv")), expected)
