"""What a workbook shows, and what loading makes of each kind of edit."""

import datetime
import re
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose, assert_array_equal
from spreadsheets import Book, scored

import nidt
from nidt import Bounds, FlipGap, GroupGap, Monotone
from nidt.model.curves import Table


@pytest.fixture(scope="module", autouse=True)
def few_score_rows():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nidt.editing.workbook.score_sheet.MOST_ROWS", 2)
        yield


@pytest.fixture(scope="module")
def policies():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, 2000), "power": rng.integers(40, 200, 2000)})
    X["region"] = rng.choice(["north", "south", "=city"], 2000, p=[0.5, 0.3, 0.2])
    X["sex"], X["fleet"] = rng.choice(["f", "m"], 2000), np.where(X["power"] > 120, "a", "b")
    is_city, exposure = X["region"] == "=city", rng.uniform(0.5, 1, 2000)
    rate = np.exp(
        1
        - X["age"] // 20 / 4
        + 0.5 * is_city
        + 0.3 * (X["region"] == "south")
        + (is_city & (X["power"] > 150))
    )
    return X, pd.Series(rng.poisson(rate * exposure), name="claims"), exposure


@pytest.fixture(scope="module")
def tariff(quick, policies):
    limits = [Monotone("age", increasing=False), FlipGap("sex", 0.1), GroupGap("fleet", 1.5, feature=False)]
    controls = {
        "shape": "bands",
        "bands": {"age": [20, 40, 60]},
        "include": ["sex", "region"],
        "max_correction": 0,
    }
    X, y, exposure = policies
    return quick(loss="poisson", constraints=[*limits, Bounds(upper=50)], **controls).fit(
        X, y, exposure=exposure
    )


@pytest.fixture(scope="module")
def lines(quick, customers):
    return quick(max_correction=0, max_leaves=1, max_composites=0).fit(*customers)


@pytest.fixture(scope="module")
def written(tariff, tmp_path_factory):
    tariff.to_workbook(path := tmp_path_factory.mktemp("written") / "tariff.xlsx")
    return path


@pytest.fixture
def book(written):
    return Book(written)


@pytest.fixture
def load(tmp_path):
    return lambda book: nidt.load(book.save(tmp_path / "edited.xlsx"))


def ratio(after, before, X):
    """Before the guard."""
    new, old = (each.model_.formula_score(each.model_.encode(X))[:, 0] for each in (after, before))
    return np.exp(new - old)


def test_an_untouched_workbook_is_the_same_model(tariff, written, policies):
    loaded, X = nidt.load(written), policies[0]
    assert_array_equal(loaded.predict(X), tariff.predict(X))
    assert str(loaded.rules()) == str(tariff.rules()) and loaded.history_ == []
    assert loaded.constraints == tariff.constraints and not hasattr(loaded, "network_")


def test_the_example_is_readable_before_any_calculation(tariff, written):
    example = scored(written, 1)
    assert example["prediction"][0] == pytest.approx(tariff.predict(example.iloc[:, :4])[0])


def test_experience_is_that_of_the_given_rows(tariff, policies, tmp_path):
    X, y, exposure = (each[:500] for each in policies)
    tariff.to_workbook(tmp_path / "t.xlsx", X, y, exposure=exposure)
    book, expected = Book(tmp_path / "t.xlsx"), tariff.predict(X) * exposure
    for row, chosen in [
        (book.row("region", "=city"), X["region"] == "=city"),
        (book.row("age", "from", 1), X["age"].between(40, 59)),
        (book.row("Leaves", "Leaf 1"), tariff.apply(X) == 1),
    ]:
        totals = [chosen.sum(), exposure[chosen].sum(), y[chosen].sum(), expected[chosen].sum()]
        assert_allclose([book.get(column, row) for column in "EFGHI"], [*totals, totals[2] / totals[3]])
    assert book.page[f"A{book.row('region', '=city')}"].data_type == "s"


def test_intervals_are_those_of_a_difference_of_means(quick, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": rng.choice(["a", "b"], 600, p=[0.7, 0.3])})
    y = 3 * (X["c"] == "b") + rng.normal(size=600)
    quick(max_correction=0, max_leaves=1).fit(X, y).to_workbook(tmp_path / "t.xlsx")
    book, groups = Book(tmp_path / "t.xlsx"), y.groupby(X["c"])
    low, high = (book.get(column, book.row("c", "b")) for column in "JK")
    assert (high - low) / 2 == pytest.approx(1.96 * np.sqrt((groups.var() / groups.size()).sum()), rel=0.05)
    assert book.get("J", book.row("c", "a")) == "reference" and book.get("J", book.row("c", "any")) is None


def test_a_changed_factor_is_applied_recorded_and_locked(tariff, book, load, policies, tmp_path):
    X, y, exposure = policies
    old = book.get("C", row := book.row("region", "south"))
    book.set("C", row, " 1.75")
    edited = load(book)
    assert_allclose(ratio(edited, tariff, X), np.where(X["region"] == "south", 1.75 / old, 1))
    assert edited.history_ == [f"Changed the factor of region (south) from {old} to 1.75."]
    edited.to_workbook(tmp_path / "again.xlsx")
    again = Book(tmp_path / "again.xlsx")
    assert [again.get(column, again.row("region", "south")) for column in "CDEJ"] == [1.75, "yes", None, None]
    assert load(again).history_ == edited.history_
    assert "south: x1.75" in str(load(again).refit(X, y, exposure=exposure).rules())
    book.set("D", row, "No")
    assert "south: x1.75" not in str(load(book).refit(X, y, exposure=exposure).rules())


def test_intervals_outlive_a_lock_but_not_an_edit(lines, customers, load, tmp_path):
    lines.to_workbook(tmp_path / "t.xlsx")
    book, X = Book(tmp_path / "t.xlsx"), customers[0]
    book.set("D", row := book.row("region", "south"), "yes")
    locked = load(book)
    assert locked.history_ == ["Locked region (south)."] and locked.model_.locked.sum() == 1
    assert_array_equal(locked.predict_interval(X), lines.predict_interval(X))
    book.set("C", row, 1234)
    with pytest.raises(ValueError, match="calibrate"):
        load(book).predict_interval(X)


def test_levels_with_one_number_are_refitted_as_one(book, load, policies):
    X, y, exposure = policies
    book.set("C", book.row("region", "south"), book.get("C", book.row("region", "=city")))
    book.set("D", book.row("region", "south"), "no")
    assert "=city, south: x" in str(load(book).refit(X, y, exposure=exposure).rules())
    book.set("D", book.row("region", "=city"), "yes")
    with pytest.raises(ValueError, match="Give them the same Lock"):
        load(book)


def test_bands_can_be_moved_added_and_removed(tariff, book, load, policies):
    first, second, third = (book.row("age", "from", nth) for nth in range(3))
    factors = [book.get("C", row) for row in (first - 1, first, second, third)]
    book.set("B", first, 21)
    book.insert(third + 1, None, 70, 0.125)
    book.delete(second)
    edited, rows = load(book), policies[0][:1].loc[[0] * 5].assign(age=[20, 21, 45, 69, 70])
    expected = np.array([factors[0], factors[1], factors[1], factors[3], 0.125])
    assert_allclose(ratio(edited, tariff, rows), expected / np.array(factors)[[1, 1, 2, 3, 3]])
    assert edited.history_ == [
        f"Removed age (band from 40), with the factor {factors[2]}.",
        "Moved an edge of age from 20 to 21.",
        "Added age (band from 70), with the factor 0.125.",
    ]
    assert edited.model_.locked.sum() == 1


def test_a_threshold_can_be_moved(tariff, book, load, policies):
    row = next(row for row in range(book.row("Splits") + 1, book.row("Leaves")) if book.get("B", row))
    old, X = book.get("B", row), policies[0]
    book.set("B", row, old + 10)
    edited = load(book)
    moved = X["power"][edited.apply(X) != tariff.apply(X)]
    assert (
        len(moved)
        and moved.between(old, old + 10).all()
        and f"from {old} to {old + 10}" in edited.history_[0]
    )


def test_a_point_beyond_the_training_range_counts(lines, customers, load, tmp_path):
    lines.to_workbook(tmp_path / "t.xlsx")
    book, X = Book(tmp_path / "t.xlsx"), customers[0]
    last = book.row("joined", "missing") - 1
    book.insert(last + 1, None, datetime.datetime(2030, 1, 1), book.get("C", last) + 1000)
    edited, rows = load(book), X[:1].loc[[0, 0]].assign(joined=[book.get("B", last), "2031-01-01"])
    assert np.diff(edited.predict(rows)) == pytest.approx(1000)
    assert edited.history_[0].startswith("Added joined (point at 2030-01-01)")


@pytest.mark.parametrize(
    ("column", "title", "label", "value", "problem"),
    [
        ("C", "region", "south", 0, "above zero"),
        ("C", "region", "south", None, "is empty"),
        ("C", "region", "south", "1,250", "not plainly one number"),
        ("C", "region", "south", True, "a number is needed"),
        ("C", "region", "south", datetime.datetime(2024, 5, 1), "a number is needed"),
        ("C", "region", "south", "=1+1", "has no result"),
        ("C", "region", "south", 1e300, r"smaller in size than 1e\+100"),
        ("D", "region", "south", "maybe", "yes, no or nothing"),
        ("A", "region", "south", "South-east", "cannot be added or renamed"),
        ("A", "region", "missing", "south", "twice"),
        ("B", "region", "south", 3, "Only yellow cells"),
        ("C", "sex", "any other", 2, "Only yellow cells"),
        ("B", "age", "from", 45, "must rise"),
        ("B", "age", "from", 40, "must rise"),
        ("C", "age", "from", 99, "breaks Monotone"),
        ("C", "sex", "m", 1.5, "breaks FlipGap"),
        ("C", "Base", "claims", 20, "breaks GroupGap"),
        ("A", "Leaves", "Leaf 0", "Leaf 0: power <= 3", "cannot be added or renamed"),
        ("A", "Constraints", "The predicted", "Anything goes.", "constraints cannot be changed"),
        ("C", "region", None, "Loading", "heading was 'Factor'"),
        ("A", "region", None, "area", "cannot be renamed"),
    ],
)
def test_a_fault_is_refused_by_its_cell(book, load, column, title, label, value, problem):
    cell = book.set(column, book.row(title, label), value)
    with pytest.raises(ValueError, match=rf"edited.xlsx, .*{cell}\b.*{problem}"):
        load(book)


def test_lost_and_scrambled_rows_are_refused(written, book, load):
    book.delete(book.row("region", "south"))
    with pytest.raises(ValueError, match=r"Page!A\d+: region lacks its row 'south'"):
        load(book)
    book = Book(written)
    south, north = book.row("region", "south"), book.row("region", "north")
    book.set("A", south, "north"), book.set("A", north, "south")
    with pytest.raises(ValueError, match="sorted in part"):
        load(book)
    book = Book(written)
    book.insert(book.row("age") + 1, None, 10, 9)
    with pytest.raises(ValueError, match="belongs under the row 'lowest band'"):
        load(book)


def test_a_new_level_is_not_taken_for_one_that_is_still_there(book, load):
    book.insert(book.row("region", "any other"), "west", None, 1.4)
    with pytest.raises(ValueError, match=r"no row 'west', and its rows cannot be added or renamed\.$"):
        load(book)


def test_a_table_typed_below_the_others_is_refused(book, load):
    book.set("A", row := book.page.max_row + 2, "fleet discount")
    assert load(book).history_ == []
    cell = book.set("C", row, 0.9)
    with pytest.raises(ValueError, match=f"{cell}: this stands below the last table"):
        load(book)


def test_numbers_sorted_without_their_levels_are_refused(quick, load, tmp_path):
    X = pd.DataFrame({"c": np.resize(list("abcde"), 500)})
    y = X["c"].map({"a": 30.0, "b": 10, "c": 50, "d": 40, "e": 20})
    quick(max_correction=0, max_leaves=1, include=["c"]).fit(X, y).to_workbook(tmp_path / "t.xlsx")
    book = Book(tmp_path / "t.xlsx")
    rows = range(book.row("c", "a"), book.row("c", "any other"))
    values = sorted(book.get("C", row) for row in rows)
    for row, value in zip(rows, values, strict=True):
        book.set("C", row, value)
    with pytest.raises(ValueError, match=f"Page!C{rows[0]}, .*c was sorted in part"):
        load(book)
    book.set("C", rows[-1], values[-1] + 1)
    assert len(load(book).history_) >= 4


@pytest.mark.parametrize("year", [2019, datetime.datetime(1905, 7, 11)])
def test_a_year_is_not_read_as_a_day_of_1905(lines, load, tmp_path, year):
    lines.to_workbook(tmp_path / "t.xlsx")
    book = Book(tmp_path / "t.xlsx")
    cell = book.set("B", book.row("joined", "at"), year)
    with pytest.raises(ValueError, match=f"{cell}: a spreadsheet reads 2019 as 1905-07-11"):
        load(book)


def test_the_sheet_that_is_loaded_is_the_one_that_is_scored(book, load):
    book.page.title = "Ann's rates"
    book.book.defined_names["nidt_page"].attr_text = "'Ann''s rates'!$A:$A"  # as a spreadsheet leaves it
    book.set("C", row := book.row("region", "south"), 1.75)
    assert load(book).history_[0].endswith("to 1.75.")
    book.set("C", row, -1)
    with pytest.raises(ValueError, match=f"Ann's rates!C{row}: a factor"):
        load(book)
    book.book.copy_worksheet(book.page).title = "Page"
    with pytest.raises(ValueError, match="two pages: the Score sheet reads"):
        load(book)


def test_numbers_sorted_without_their_labels_are_refused(book, load):
    south, north = book.row("region", "south"), book.row("region", "north")
    for column in "CE":
        first, second = book.get(column, south), book.get(column, north)
        book.set(column, south, second), book.set(column, north, first)
    with pytest.raises(ValueError, match="sorted in part"):
        load(book)


def test_labels_sorted_alone_are_refused_on_a_page_without_counts(book, load, tmp_path):
    book.set("C", book.row("region", "south"), 1.75)
    load(book).to_workbook(tmp_path / "again.xlsx")
    again = Book(tmp_path / "again.xlsx")
    south, north = again.row("region", "south"), again.row("region", "north")
    again.set("A", south, "north"), again.set("A", north, "south")
    with pytest.raises(ValueError, match="sorted in part"):
        load(again)


def test_a_band_under_the_missing_row_is_refused(book, load):
    book.insert(book.row("age", "missing") + 1, None, 70, 0.125)
    with pytest.raises(ValueError, match="belongs above the row 'missing'"):
        load(book)


def test_a_threshold_typed_into_a_leafs_label_is_refused(book, load):
    row = next(cell.row for cell in book.page["A"] if str(cell.value).startswith('="Leaf '))
    book.set("A", row, re.sub(r"INDEX\(.*?\)\)", "99", book.get("A", row)))
    with pytest.raises(ValueError, match=f"A{row}: a threshold is changed in the table Splits"):
        load(book)


def test_the_1904_date_system_is_refused(book, load):
    book.book.epoch = openpyxl.utils.datetime.MAC_EPOCH
    with pytest.raises(ValueError, match="1904 date system"):
        load(book)


def test_untouched_groups_with_one_number_stay_apart(book, load, tmp_path):
    model = load(book).model_
    at, table = next(
        (at, curve)
        for at, curve in enumerate(model.page.curves)
        if isinstance(curve, Table) and model.schema.columns[curve.column].name == "region"
    )
    curves = list(model.page.curves)
    curves[at] = replace(table, amounts=np.where(table.amounts == 0, 0.0, 0.25))
    tied = load(book)
    tied.model_ = replace(model, page=replace(model.page, curves=tuple(curves)))
    tied.to_workbook(tmp_path / "tied.xlsx")
    again = Book(tmp_path / "tied.xlsx")
    again.set("C", again.row("region", "any other"), 1.01)
    amounts = load(again).model_.page.curves[at].amounts
    assert np.count_nonzero(amounts == 0.25) == 2


def test_a_control_character_in_a_class_leaves_the_file_whole(policies, tmp_path):
    X, y, _ = policies
    model = nidt.NIDTClassifier(network=nidt.Ensemble(effort=0.1), max_correction=0)
    model.fit(X[:300], np.where(y[:300] > 1, "bad\x0bdebt", "good")).to_workbook(tmp_path / "t.xlsx")
    assert len(scored(tmp_path / "t.xlsx", 1)) == 1
    assert_array_equal(nidt.load(tmp_path / "t.xlsx").classes_, model.classes_)


def test_a_scorecard_takes_whole_points(policies, load, tmp_path):
    X, y, _ = policies
    model = nidt.NIDTClassifier(network=nidt.Ensemble(effort=0.1), shape="bands", max_correction=0)
    card = model.fit(X[:600], y[:600] > 1).scorecard()
    card.to_workbook(tmp_path / "card.xlsx")
    book = Book(tmp_path / "card.xlsx")
    base = book.get("C", row := book.row("Base") + 1)
    book.set("C", row, base + 7)
    assert_array_equal(load(book).points(X), card.points(X) + 7)
    book.set("C", row, base + 0.5)
    with pytest.raises(ValueError, match=f"Page!C{row}: a scorecard's points are whole"):
        load(book)


def test_other_files_are_refused(written, book, load, tmp_path, monkeypatch):
    text = book.book["Model"]["A2"].value
    book.book["Model"]["A2"] = text[:4000] + "AAAA" + text[4004:]
    with pytest.raises(ValueError, match=r"hidden sheet Model of .*edited.xlsx is damaged"):
        load(book)
    openpyxl.Workbook().save(tmp_path / "table.xlsx")
    with pytest.raises(ValueError, match="lacks the hidden sheet"):
        nidt.load(tmp_path / "table.xlsx")
    (tmp_path / "cut.xlsx").write_bytes(written.read_bytes()[:5000])
    with pytest.raises(ValueError, match="is damaged"):
        nidt.load(tmp_path / "cut.xlsx")
    monkeypatch.setattr("nidt.editing.workbook.cells.MOST_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "large.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(2**21))
    with pytest.raises(ValueError, match="more than 1 MiB"):
        nidt.load(tmp_path / "large.xlsx")


def test_a_correction_is_left_out_only_on_request(informed, customers, tmp_path):
    with pytest.raises(ValueError, match="formula_only=True"):
        informed.to_workbook(tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())
    informed.to_workbook(tmp_path / "t.xlsx", formula_only=True)
    assert_allclose(
        nidt.load(tmp_path / "t.xlsx").predict(customers[0]), informed.predict_formula(customers[0])
    )


def test_what_cannot_be_written_is_refused(tariff, policies, tmp_path):
    X, y, _ = policies
    with pytest.raises(ValueError, match=r"ends in \.xlsx"):
        tariff.to_workbook(tmp_path / "t.xls")
    with pytest.raises(ValueError, match="both X and y"):
        tariff.to_workbook(tmp_path / "t.xlsx", X)
    many = nidt.NIDTClassifier()
    many.model_ = nidt.TreeClassifier(max_leaves=2).fit(X[:200], y[:200] % 3).model_
    with pytest.raises(ValueError, match="more than two classes"):
        many.to_workbook(tmp_path / "t.xlsx")


def test_only_a_workbook_needs_the_extra(tariff, written, tmp_path):
    tariff.save(tmp_path / "t.nidt")
    code = f"""
import sys
sys.modules["openpyxl"] = sys.modules["xlsxwriter"] = None
from nidt.editing.loading import load_saved
load_saved({str(tmp_path / "t.nidt")!r})
for step in (lambda: load_saved({str(written)!r}), lambda: __import__("nidt.editing.workbook.writing")):
    try:
        step()
    except ImportError as error:
        print(error)
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.count("needs the excel extra") == 2
