"""The Score sheet, as LibreOffice calculates it, against `predict`; and loading what LibreOffice saved."""

import datetime
import re
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_pages import odd_customers, with_model, with_page
from spellings import SPELLINGS
from spreadsheets import Book, saved_by_libreoffice, scored

import nidt
from nidt import Bounds, FlipGap, Monotone
from nidt.model.outputs import output_table

pytestmark = pytest.mark.filterwarnings("ignore::nidt.DriftWarning")

ODD_LEVELS = ["a*", "ab", "a?", "~", "=1+1", 'say "hi"', "missing", "any other", "<r>x</r>", "from", "Leaves"]
CONDITIONS = [
    Bounds(when="age >= 60 and not (bmi < 25 or region == 'north')", lower=9000, if_missing="apply"),
    Bounds(when="bmi / (age - 30) * 2 > 3 or (age - 40) ** 0.5 < 2", upper=9500, if_missing="skip"),
    Bounds(when="joined < '2021-01-01' and abs(age - 50) < bmi", upper=12_000),
]


def random_page(quick, X, y, estimator=nidt.TreeRegressor, **settings):
    """A random page on a plain tree, which is much quicker to fit than a page."""
    tree = with_page(estimator(max_leaves=4, **settings).fit(X, y))
    page = quick() if estimator is nidt.TreeRegressor else nidt.NIDTClassifier()
    vars(page).update({name: value for name, value in vars(tree).items() if name.endswith("_")})
    return with_model(page, experience=())


def odd_rows(X):
    rows = odd_customers(X)
    rows = rows[~np.isinf(rows[["age", "bmi"]]).any(axis=1) & ~(rows[["age", "bmi"]] > 1e200).any(axis=1)]
    return pd.concat([rows[:20], rows[60::4], X[:3].assign(age=30)], ignore_index=True).dropna(how="all")


def spelt_cases(quick):
    columns = {
        name: SPELLINGS[name] for name in ("words", "compass", "spacing", "alphabets", "numbers", "days")
    }
    columns["odd"] = ODD_LEVELS, ["A*", "a", "abc", "*", "?", "MISSING", 7, True]
    X = pd.DataFrame(
        {name: np.resize(np.array([*levels, None], object), 240) for name, (levels, _) in columns.items()}
    )
    model = random_page(quick, X, np.arange(240.0) % 17, categorical=list(X))
    extras = {
        "words": [True, False, 1, 0],
        "numbers": [7, 2.5, 1.1],
        "days": [datetime.datetime(2024, 1, 31)],
    }
    cells = {
        name: [*levels, *others, *extras.get(name, ()), None] for name, (levels, others) in columns.items()
    }
    yield (
        "spellings",
        model,
        pd.DataFrame({name: np.resize(np.array(each, object), 24) for name, each in cells.items()}),
    )
    X = pd.DataFrame({"c": np.resize(SPELLINGS["exact"][0], 80), "flag": np.arange(80) % 3 // 2})
    model = random_page(quick, X, np.arange(80.0) % 7, exact_labels=True)
    cells = np.concatenate(SPELLINGS["exact"])
    yield "exact", model, pd.DataFrame({"c": cells, "flag": np.resize(["yes", "No", "1", " "], len(cells))})


def plain_cases(quick, X, y):
    rows = odd_rows(X)
    yield "adding", random_page(quick, X, y, constraints=[Monotone("age")]), rows
    yield "factors", random_page(quick, X, y, loss="gamma"), rows
    yield "roots", random_page(quick, X, y, target_transform="sqrt"), rows[:12]
    yield "classes", random_page(quick, X, np.where(y > 6000, 'a "b"', "=c"), nidt.TreeClassifier), rows[:12]
    yield "bounds", with_model(random_page(quick, X, y), constraints=tuple(CONDITIONS)), rows
    flips = [FlipGap("region", 300), FlipGap("age", 200, bins=[40.5])]
    flips.append(Bounds(when="region == 'east' and bmi > 28", lower=8000, if_missing="skip"))
    yield "flips", random_page(quick, X, y, constraints=flips), rows[::2]
    joint = [FlipGap(["region", "smoker"], 400), Bounds(upper=7000)]
    yield "joint", random_page(quick, X, y, constraints=joint), rows[::3]
    zoned = X.assign(joined=X["joined"].dt.tz_localize("Europe/Berlin"))
    times = [
        "2020-03-29 01:59",
        "2020-03-29T03:00:00",
        "2021-10-31 02:30",
        "2021-07-01",
        "2021-02-30",
        "soon",
    ]
    texts = X[:12].assign(
        joined=times * 2, bmi=["27.5", " 31 ", "-2", "nan", "28", "30", "1/2", "tall", *"1234"]
    )
    yield "texts", random_page(quick, zoned, y), texts


def edited_cases(quick, X, y, folder):
    """Each is a workbook with edits, and the rows to score."""
    X = X.assign(age=X["age"].mask(X.index % 11 == 0, -9))
    controls = {
        "special": {"age": [-9]},
        "bands": {"age": [25, 40, 60]},
        "include": ["region"],
        "max_correction": 0,
    }
    tariff = quick(loss="gamma", **controls).fit(X, y, offset=X.index % 3 / 10)
    tariff.to_workbook(folder / "tariff.xlsx")
    book = Book(folder / "tariff.xlsx")
    book.cut("C", book.row("Base") + 1)
    book.set("C", book.row("Base") + 1, "=2000*1.5")
    book.set("C", book.row("age", "code -9"), 0.5)
    book.insert(book.row("age") + 1, None, 5, 3.0)
    book.insert(book.row("age", "missing"), "at", 120, 0.25)
    book.delete(book.row("age", "at", 1))
    rows = X[:30].assign(age=[*X["age"][:26], 3, 9, 100, 130], offset=[0.2] * 29 + [None])
    yield "tariff", book, rows

    card = nidt.NIDTClassifier(network=nidt.Ensemble(effort=0.1), shape="bands", **controls)
    card.set_params(constraints=[Bounds(when="age > 70", upper=0.4)]).fit(X, y > 6000)
    card.scorecard().to_workbook(folder / "card.xlsx")
    book = Book(folder / "card.xlsx")
    book.insert(book.row("age", "from"), "from", 20, 17)
    book.insert(book.row("age", "code"))
    book.set("B", book.row("age", "from", 2), 41)
    first, second = book.row("region") + 1, book.row("region") + 3
    for column in "ABCDEFGH":
        one, other = book.get(column, first), book.get(column, second)
        book.set(column, first, other), book.set(column, second, one)
    book.set("C", first, -30)
    yield "card", book, X[:30].assign(age=[*X["age"][:24], 19, 20, 40, 41, None, 80])

    random_page(quick, X, y + 100 * X["age"]).to_workbook(folder / "lines.xlsx")
    book = Book(folder / "lines.xlsx")
    book.cut("C", book.row("Composite A") + 1)
    book.set("C", book.row("Composite A") + 1, 0.02)
    split = next(row for row in range(book.row("Splits") + 1, book.row("Leaves")) if book.get("B", row))
    book.cut("B", split)
    book.set("B", split, book.get("N", split) + 2)
    book.set("C", book.row("Leaves", "Leaf 1"), -750)
    yield "lines", book, X[:30]


@pytest.fixture(scope="module")
def calculated(quick, customers, tmp_path_factory):
    """By name: the model that was exported unless it was edited, the rows, and LibreOffice's file."""
    folder, cases = tmp_path_factory.mktemp("books"), {}
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        patch.setattr("nidt.editing.workbook.score_sheet.MOST_ROWS", 70)
        for name, model, rows in (*plain_cases(quick, *customers), *spelt_cases(quick)):
            patch.setattr("nidt.editing.workbook.score_sheet.MOST_ROWS", len(rows) + 1)
            model.to_workbook(folder / f"{name}.xlsx")
            cases[name] = model, rows, Book(folder / f"{name}.xlsx")
        patch.setattr("nidt.editing.workbook.score_sheet.MOST_ROWS", 31)
        cases |= {name: (None, rows, book) for name, book, rows in edited_cases(quick, *customers, folder)}
    for name, (column, label, value) in FAULTS.items():
        book = Book(folder / "adding.xlsx")
        book.set(column, book.row("age", label, 1), value)
        cases[name] = None, customers[0][:1], book
    book = Book(folder / "adding.xlsx")
    check = book.page[f"L{book.row('age')}"]  # as if one cell of amounts had been inserted
    check.value = re.sub(r"(?<=:\$C\$)\d+", lambda end: str(int(end[0]) + 1), check.value)
    cases["shifted"] = None, customers[0][:1], book
    paths = []
    for name, (_, rows, book) in cases.items():
        book.type_rows(rows)
        paths.append(book.save(folder / f"{name}.xlsx"))
    saved = saved_by_libreoffice(paths, tmp_path_factory.mktemp("saved"))
    return {name: (*case[:2], path) for (name, case), path in zip(cases.items(), saved, strict=True)}


FAULTS = {
    "text": ("C", "at", "5"),
    "order": ("B", "at", -50),
    "falls": ("C", "at", -1e6),
    "gone": ("C", "at", None),
}
UNEDITED = [
    "adding",
    "factors",
    "roots",
    "classes",
    "bounds",
    "flips",
    "joint",
    "texts",
    "spellings",
    "exact",
]
EDITED = ["tariff", "card", "lines"]


@pytest.mark.parametrize("name", UNEDITED + EDITED)
def test_formulas_give_what_predict_does(calculated, name):
    model, rows, path = calculated[name]
    model, results, n_refused = (model or nidt.load(path)).model_, scored(path, len(rows)), 0
    for at in range(len(rows)):
        row, result = rows[at : at + 1], results.iloc[at]
        try:
            expected = output_table(model, model.predict(row))
        except ValueError:
            assert result["prediction"] == "#N/A" and result["note"], row
            n_refused += 1
            continue
        for heading, (value,) in expected.items():
            wanted = pytest.approx(value, rel=1e-9, abs=1e-9) if isinstance(value, float) else value
            assert result[heading] == wanted, (heading, row.T, result["note"])
    assert bool(n_refused) == (name in ("bounds", "texts", "tariff", "card"))
    if model.guard.bounds:
        guarded = results["probability_True" if name == "card" else "prediction"]
        assert (guarded != results["before constraints"]).sum() > n_refused


@pytest.mark.parametrize("name", UNEDITED)
def test_saving_changes_nothing(calculated, name):
    model, _, path = calculated[name]
    loaded, rows = nidt.load(path), model.model_.population.made_up_rows(64)
    assert loaded.history_ == [] and loaded.model_.locked is None
    assert_array_equal(loaded.model_.parts(rows).prediction, model.model_.parts(rows).prediction)


def test_a_users_formula_is_read_by_its_result(calculated):
    assert_allclose(np.exp(nidt.load(calculated["tariff"][2]).model_.page.base), 3000)


def test_cells_that_are_out_of_line_are_pointed_out(calculated):
    book = openpyxl.load_workbook(calculated["shifted"][2], data_only=True)
    assert book["Page"]["A2"].value.startswith("age: cells were inserted or deleted")


def test_a_mistyped_level_is_pointed_out(calculated):
    _, rows, path = calculated["adding"]
    notes = scored(path, len(rows))["note"].fillna("")
    assert_array_equal(notes == "region is not a known level.", rows["region"] == "atlantis")


@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_table_gives_no_prediction(calculated, name):
    result = scored(calculated[name][2], 1).iloc[0]
    assert result["prediction"] == "#N/A" and "needs mending" in result["note"]
