"""Tables as spreadsheets save them give the clean file's model and predictions."""

import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from nidt.cli.options import FileFormat
from nidt.cli.reading import read_sheet


def patients():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(5, 1, 80).round(2), "sex": rng.choice(["male", "female"], 80)})
    days = rng.integers(0, 999, 80)
    frame["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    risk = frame["dose"] + 2 * (frame["sex"] == "male") + days / 300
    return frame.assign(ill=np.where(risk > 7.5, "yes", "no"))


@pytest.fixture(scope="module")
def results(run, tmp_path_factory):
    """Fit on a file and predict it."""
    model = tmp_path_factory.mktemp("spreadsheets") / "model.nidt"

    def call(path, *options, fit_options=()):
        settings = "--target", "ill", "--model", "cart", "--holdout", 0, "--out", model
        fitted = run("fit", path, *settings, *options, *fit_options)
        assert fitted.code == 0, fitted.err
        return fitted.out, run("predict", model, path, *options).out

    return call


@pytest.fixture(scope="module")
def clean(results, tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "clean.csv"
    patients().to_csv(path, index=False)
    rules, predictions = results(path)
    assert "sex" in rules and "seen" in rules and predictions.count("\n") == 81
    return rules, predictions


def test_a_later_sheet_with_a_margin_a_title_and_a_total(run, results, clean, tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="Notes", index=False)
        patients().to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["B1"] = "Patients"
        book.sheets["Data"].append([None, "Total", 80])
    options = "--sheet", "Data", "--skip-lines", 2, "--skip-footer", 1
    assert results(path, *options) == results(path, *options, "--decimal", ",") == clean
    fit = "fit", path, "--target", "ill", "--out", tmp_path / "m.nidt"
    assert "For 'Data', pass --sheet" in run(*fit).err
    assert "Did you mean 'Data'" in run(*fit, "--sheet", "Dta").err
    assert results(path, "--sheet", "Data", "--skip-footer", 1) == clean
    assert "looks like a total" in run(*fit, "--sheet", "Data").err


def test_padded_ids_keep_their_zeros_and_uncalculated_formulas_are_refused(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["id", "dose"])
    book.active.append([42, 1.5])
    book.active["A2"].number_format = "00000"
    book.save(path)
    assert read_sheet(path, FileFormat()).cells.loc[2].tolist() == ["00042", "1.5"]
    book.active["B2"] = "=1+1"
    book.save(path)
    with pytest.raises(ValueError, match="cell B2 has a formula with no result"):
        read_sheet(path, FileFormat())


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("t.xlsx", "openpyxl", "excel"), ("t.parquet", "pyarrow.parquet", "parquet")],
)
def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "nidt.cli.workbooks", raising=False)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        read_sheet(tmp_path / name, FileFormat())


def test_other_spellings_of_labels_are_merged_unless_refused(results, clean, tmp_path):
    frame, path = patients(), tmp_path / "t.csv"
    for name in ("sex", "ill"):
        frame.loc[::5, name] = frame[name].str.upper() + " "
    frame.loc[1::9, "sex"] = frame["sex"].str.replace("a", "\uff41")
    frame.to_csv(path, index=False)
    assert results(path) == clean
    assert "probability_YES" in results(path, fit_options=["--exact-labels"])[1]


def test_serial_dates(run, results, clean, tmp_path):
    frame, path = patients(), tmp_path / "t.csv"
    frame["seen"] = (frame["seen"] - pd.Timestamp("2020-01-01")).dt.days + 43831
    frame.to_csv(path, index=False)
    assert results(path, "--date-format", "serial", fit_options=["--date", "seen"]) == clean
    fit = "fit", path, "--target", "ill", "--model", "cart", "--holdout", 0, "--out", tmp_path / "m.nidt"
    assert "--date 'seen' --date-format serial" in run(*fit).err
    assert "pass --date-format serial" in run(*fit, "--date", "seen").err


def test_conventions_can_be_set_once(results, clean, tmp_path, monkeypatch):
    patients().to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    monkeypatch.setenv("NIDT_DECIMAL", ",")
    monkeypatch.setenv("NIDT_DATE_FORMAT", "%d.%m.%Y")
    assert results(tmp_path / "t.csv") == clean
