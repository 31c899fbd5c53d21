import gzip

import numpy as np
import pandas as pd
import pytest

from nidt.cli import reading
from nidt.cli.options import FileFormat
from nidt.cli.parsing import infer_kind, parse
from nidt.cli.reading import read_batches, read_sheet

CLEAN = "town,dose\nMálaga,1.5\nOslo,2\n"


@pytest.fixture
def sheet_of(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sheet(path, FileFormat(**options))

    return read


@pytest.fixture
def column_of(sheet_of):
    def read(cells, **options):
        sheet = sheet_of("row\tx\n" + "".join(f"{i}\t{cell}\n" for i, cell in enumerate(cells)), **options)
        values = parse(sheet, "x", infer_kind(sheet, "x"))
        return [None if pd.isna(value) else value for value in values]

    return read


@pytest.mark.parametrize(
    ("content", "options"),
    [
        pytest.param(CLEAN, {}, id="clean"),
        pytest.param(CLEAN.replace(",", ";"), {}, id="semicolons"),
        pytest.param(CLEAN.replace(",", "\t"), {}, id="tabs"),
        pytest.param(CLEAN.replace(",", ":"), {"delimiter": ":"}, id="stated delimiter"),
        pytest.param(CLEAN.replace("\n", "\r\n"), {}, id="crlf"),
        pytest.param(CLEAN.replace("\n", "\r"), {}, id="cr"),
        pytest.param("\n" + CLEAN.replace("\n", "\n\n"), {}, id="blank lines"),
        pytest.param(CLEAN.replace(",", " , "), {}, id="spaces"),
        pytest.param(CLEAN.replace("\n", ",,\n"), {}, id="empty margin"),
        pytest.param("Doses, 2024\n" + CLEAN, {"skip_lines": 1}, id="title"),
        pytest.param(CLEAN.encode("utf-8-sig"), {}, id="utf-8 mark"),
        pytest.param(CLEAN.encode("utf-8-sig"), {"encoding": "utf-8"}, id="utf-8 mark, stated"),
        pytest.param(CLEAN.encode("utf-16"), {}, id="utf-16"),
        pytest.param(CLEAN.encode("cp1252"), {"encoding": "cp1252"}, id="cp1252, stated"),
        pytest.param(CLEAN.encode("cp1252"), {}, id="cp1252"),
        pytest.param(CLEAN.encode("utf-16-le"), {}, id="utf-16 without a mark"),
        pytest.param("sep=:\r\n" + CLEAN.replace(",", ":"), {}, id="Excel's sep line"),
        pytest.param(gzip.compress(CLEAN.encode()), {"name": "table.csv.gz"}, id="gzip"),
        pytest.param("town;dose\nMálaga;1,5\nOslo;2\n", {"decimal": ","}, id="decimal comma"),
    ],
)
def test_ways_of_saving_give_the_same_table(sheet_of, content, options):
    sheet = sheet_of(content, **options)
    assert sheet.names == ["town", "dose"]
    assert list(parse(sheet, "town", "category")) == ["Málaga", "Oslo"]
    assert list(parse(sheet, "dose", "number")) == [1.5, 2]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\n1,2\n3,4,5\n", {}, "line 3 has 3 fields, but the header on line 1 has 2"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "line 2 has 3 fields"),
        ('a,b\n"two\nlines",2\n\n3\n', {}, "line 5 has 1 field,"),
        ('a,b\n1,2\n"3,4\n5,6\n', {}, "line 3 has a quote"),
        ("Title\nSubtitle\na,b\n1,2\n", {"skip_lines": 1}, "--skip-lines 2"),
        ("a,b, a\n1,2,3\n", {}, "more than one column named 'a'"),
        ("", {}, "no rows"),
        ("a,b\n", {}, "no rows"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "is not utf-8 text"),
        (b"a,b\n\x81\x8d,1\n", {}, "--encoding"),
        (CLEAN, {"encoding": "hex"}, "not a known text encoding"),
        (CLEAN, {"encoding": "klingon"}, "not a known text encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {"name": "cut.csv.gz"}, "not a complete gzip file"),
        (CLEAN, {"name": "table.parquet"}, "not a readable Parquet file"),
        (CLEAN, {"name": "table.xlsx"}, "not a readable workbook"),
        (CLEAN, {"name": "table.xls"}, "Save it as .xlsx or CSV"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(sheet_of, content, options, message):
    with pytest.raises(ValueError, match=message):
        sheet_of(content, **options)


def test_rows_of_gaps_are_kept(sheet_of):
    assert list(sheet_of("a,b\n1,2\n,\n3,4\n").cells["a"]) == ["1", "", "3"]
    assert list(sheet_of("a\n1\n\n3\n").cells["a"]) == ["1", "", "3"]


def test_empty_rows_go_at_the_end_or_on_request(sheet_of):
    with pytest.warns(UserWarning, match="2 empty rows at the end"):
        assert list(sheet_of("a,b\n1,2\n,\n,\n").cells["a"]) == ["1"]
    assert list(sheet_of("a,b\n1,2\n,\n3,4\n", skip_empty_rows=True).cells["a"]) == ["1", "3"]


def test_a_total_must_be_settled(sheet_of):
    content = "a,b\nx,1\ny,2\nTotal,3\n"
    with pytest.raises(ValueError, match=r"line 4 looks like a total.*--skip-footer 1"):
        sheet_of(content)
    assert list(sheet_of(content, skip_footer=0).cells["a"]) == ["x", "y", "Total"]
    assert list(sheet_of(content + "\nSource: survey\n", skip_footer=2).cells["a"]) == ["x", "y"]
    assert len(sheet_of("a,b\naverage,1\ngood,2\naverage,3\n").cells) == 3


def test_a_stray_full_stop_is_pointed_out(column_of):
    with pytest.warns(UserWarning, match=r"both 'male' and 'male\.'"):
        column_of(["male", "male", "male.", "female"])


def test_unnamed_row_labels_are_left_out_aloud(sheet_of):
    with pytest.warns(UserWarning, match="column 1 has no name"):
        assert sheet_of(",a,b\n0,1,2\n").names == ["a", "b"]


def test_columns_are_found_loosely_or_suggested(sheet_of):
    sheet = sheet_of("Body Mass,age\n1,2\n")
    assert sheet.find("body  mass", "--target") == "Body Mass"
    with pytest.raises(ValueError, match="Did you mean 'Body Mass'"):
        sheet.find("body_mas", "--target")


def test_batches_cover_every_line_once(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_CELLS", 6)
    path = tmp_path / "table.csv"
    path.write_text("a,b\n" + "".join(f"{line},x\n" for line in range(2, 10)))
    batches = [batch.cells for batch in read_batches(path, FileFormat())]
    assert [list(batch.index) for batch in batches] == [[2, 3, 4], [5, 6, 7], [8, 9]]
    assert all(list(batch["a"].astype(int)) == list(batch.index) for batch in batches)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1", "NA", "n/a", "", "-", "None", "#N/A", "2e3"], {}, [1, *[None] * 6, 2000]),
        (["1", "-999", "2"], {"missing": ["-999"]}, [1, None, 2]),
        (["\u22121.5", "+2", ".5", "0"], {}, [-1.5, 2, 0.5, 0]),
        (["1,234.5", "12", "1,23,456"], {"thousands": ","}, [1234.5, 12, 123456]),
        (["1.234,5", "0,5"], {"thousands": ".", "decimal": ","}, [1234.5, 0.5]),
        (["1\u00a0234", "5 000"], {"thousands": " "}, [1234, 5000]),
        (["EU", "NA", "None", "", "N/A", "?"], {}, ["EU", "NA", "None", None, None, None]),
        (["10-19", "20-29", "90+"], {}, ["10-19", "20-29", "90+"]),
        (["2024-01-31", "NA"], {}, [pd.Timestamp("2024-01-31"), None]),
        (["2024-01-31T10:00:00+02:00"], {}, [pd.Timestamp("2024-01-31 08:00")]),
        (["01/02/2024"], {"date_format": "%d/%m/%Y"}, [pd.Timestamp("2024-02-01")]),
    ],
)
def test_cells_are_read_as_meant(column_of, cells, options, expected):
    assert column_of(cells, **options) == expected


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["1", "2", "n/a?", "4"], {}, r"line 4: 'n/a\?' in column 'x' is not a number.*--missing"),
        (["1", "2", "3", *["unknown"] * 9], {}, "line 5: 'unknown'.*the first of 9"),
        (["1", "2", "inf"], {}, "line 4: 'inf'"),
        (["1,5", "2.25", "3.5"], {}, "line 2.*--decimal ',' if it means 1.5"),
        (["1,234", "2,250"], {}, "--decimal ',' if it means 1.234, or --thousands ',' if it means 1234"),
        (["1,5"], {"thousands": ","}, "--decimal ','"),
        (["1.5"], {"decimal": ","}, "--decimal '.'"),
        (["$5", "$6", "€7"], {}, r"line 4.*lacks the \$ sign"),
        (["5%", "6"], {}, "line 3.*lacks the % sign"),
        (["01/02/2024", "03/04/2024"], {}, "line 2.*--date-format"),
        (["2024-01-31", "2024-02-31"], {}, "line 3: '2024-02-31'"),
    ],
)
def test_a_doubtful_cell_is_reported_with_its_line(column_of, cells, options, message):
    with pytest.raises(ValueError, match=message):
        column_of(cells, **options)


def test_codes_keep_their_leading_zeros(column_of):
    with pytest.warns(UserWarning, match="leading zeros"):
        assert column_of(["02134", "10001"]) == ["02134", "10001"]


def test_numbers_with_units_do_not_become_categories_silently(column_of):
    with pytest.warns(UserWarning, match="remove the unit"):
        column_of([f"{weight}lb" for weight in range(50, 80)])
    with pytest.raises(ValueError, match=r"line 2: '50 kg'.*without 'kg'"):
        column_of([f"{weight} kg" for weight in range(50, 80)])


def test_numbers_are_read_to_the_last_bit(column_of):
    generator = np.random.default_rng(0)
    numbers = (generator.normal(size=500) * 10.0 ** generator.integers(-20, 20, 500)).tolist()
    assert column_of(map(repr, numbers)) == numbers


def test_parquet_keeps_its_types(sheet_of):
    frame = pd.DataFrame(
        {
            "dose": [1.5, None],
            "id": pd.array([2**60 + 1, None], dtype="Int64"),
            "day": pd.to_datetime(["2024-01-31", None]),
            "ward": pd.Categorical([1, 2]).rename_categories(str),
            "smoker": [True, False],
        },
        index=[7, 3],
    )
    sheet = sheet_of(frame.to_parquet(), name="table.parquet")
    kinds = {name: infer_kind(sheet, name) for name in sheet.names}
    assert kinds == {
        "dose": "number",
        "id": "number",
        "day": "date",
        "ward": "category",
        "smoker": "category",
    }
    assert list(parse(sheet, "id", "category")) == [str(2**60 + 1), None]
    assert sheet.where(2).endswith("row 2")
