"""Encodings, titles, merged cells, formulas and totals: the table is found, or the cause is named."""

import re
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter

from nidt.cli import delimited, reading
from nidt.cli.options import FileFormat
from nidt.cli.reading import read_sheet

ROWS = [["ward", "sex", "dose"], ["east", "f", "1.5"], ["east", "m", "7"], ["west", "m", "2"]]


def table_in(path, **options):
    sheet = read_sheet(path, FileFormat(**options))
    return [sheet.names, *sheet.cells.to_numpy().tolist()]


def as_text(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\r\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    def call(text, written_as="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(written_as))
        return table_in(tmp_path / "t.csv", **options)

    return call


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("word", ["Größe", "é", "€", "°C", "m²", "ÄÖÜ", "1\xa0234", "“x”", "±µ½", "œuf"])
@pytest.mark.parametrize("first_name", ["name", "BMI", "ID3"])  # the last two start as media files do
def test_text_is_read_in_its_encoding(read, encoding, word, first_name):
    rows = [[first_name, "n"], [word, "1"]]
    assert read(as_text(rows, ";"), encoding) == rows


@pytest.mark.parametrize("word", ["東京", "Ã©", "😀", "\x1b[31mé", "<meta charset=windows-1252>é"])
def test_valid_utf8_is_never_taken_for_anything_else(read, word):
    assert read(f"a,b\n{word},1\n")[1] == [word, "1"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("block_bytes", [32, 33, 50])
def test_blocks_may_end_anywhere_and_the_first_accent_may_come_late(read, monkeypatch, encoding, block_bytes):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    rows = [["town"], *(["x" * (1 + n % 9)] for n in range(150)), *[["Málaga"]] * 30]
    assert read(as_text(rows), encoding) == rows


def test_a_file_that_changes_its_encoding_is_refused(tmp_path):
    (tmp_path / "t.csv").write_bytes("a,b\né,1\n".encode() + b"x,1\n" * 20_000 + "é,1\n".encode("cp1252"))
    with pytest.raises(ValueError, match="not utf-8 text throughout"):
        table_in(tmp_path / "t.csv")


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("columns", [slice(0, 3), slice(1, 3)])
@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize(
    "title",
    [[["Doses"]], [["Doses"], []], [[], ["Doses"], ["2024"], [], []], [["# one"]] * 12, [['"Doses, 2024"']]],
)
def test_a_title_is_left_out_aloud(read, title, is_padded, columns, delimiter):
    rows = [row[columns] for row in ROWS]
    title = [row + [""] * (len(rows[0]) - len(row)) for row in title] if is_padded else title
    with pytest.warns(UserWarning, match=f"the header is on line {len(title) + 1};"):
        assert read(as_text(title + rows, delimiter)) == rows


@pytest.mark.parametrize(
    ("title", "table"),
    [
        ("Doses, east, west, 2024\n", "a;b\n1,5;2,5\n3,5;4,5\n"),
        ("Doses, east, west, 2024\n", "a,b\nx,1\n"),
        ("Exported,2024-01-31,\nBy,me,\n", "a,b,c\nx,y,1\nx,z,5\nx,z,3\n"),
        ("Wards,\n,\n", "ward,sex\neast,f\nwest,m\n"),
        ("Sales,,\n", "shop,2023,2024\nx,1,2\n"),
        ("sep=;\nDoses\n", "a;b\n1;2\n"),
        (",Doses,,\n", ",a,b,c\n,1,2,3\n"),
    ],
)
def test_harder_titles(read, title, table):
    with pytest.warns(UserWarning, match="left out the title"):
        assert read(title + table) == read(table)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",a\nx,u\ny,v\n", ["a"]),
        ("a,\nx,note\ny,note\n", ["a"]),
        ("a,b,\nx,NA,note\ny,1,note\nz,5,note\n", ["a", "b"]),
        ("a,b,c\nx,,\n,,\nu,v,w\n1,2,3\n", ["a", "b", "c"]),
        ("tags\nred\nblue|green\nred\nred\n", ["tags"]),
        ("1,2,3\nx,y,z\n4,5,6\n", ["1", "2", "3"]),
    ],
)
def test_a_real_header_is_never_taken_for_a_title(read, text, names):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*has no name")
        table = read(text)
    assert (table[0], len(table)) == (names, text.count("\n"))


@pytest.mark.parametrize(
    "text", ["x\n1,5\n2,5\n3,5\n", "a,b,c\nx,y\nu,v\nw,z\n", "a,b\nr,x,1\ns,y,2\nt,z,4\n"]
)
def test_a_header_of_another_width_is_still_an_error(read, text):
    with pytest.raises(ValueError, match=r"line 2 has \d fields"):
        read(text)


def test_merged_cells_repeat_their_value_but_a_merged_title_is_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Notes"
    sheet = book.create_sheet("Data")
    for row in [["Doses"], [], ROWS[0], ROWS[1], [None, "m", 7], ["west", None, 2], ["none", None, 4]]:
        sheet.append(row)
    for cells in ("A1:C2", "A4:A5", "B5:B6", "A7:B7"):
        sheet.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    with pytest.warns(UserWarning, match="the header is on row 3"):
        assert table_in(tmp_path / "t.xlsx", sheet="Data") == [*ROWS, ["none", "none", "4"]]


def formula_book(path, *result, number_format="General"):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "b"])
        sheet.write(1, 0, 0)
        sheet.write_formula(1, 1, "=A2", book.add_format({"num_format": number_format}), *result)
    return path


@pytest.mark.parametrize("number_format", ["General", "yyyy-mm-dd", "[h]:mm"])
def test_a_placeholder_for_a_formulas_result_is_refused(tmp_path, number_format):
    with pytest.raises(ValueError, match=r"cell B2 has a formula.*never calculated"):
        table_in(formula_book(tmp_path / "t.xlsx", number_format=number_format))


def test_real_results_of_formulas_are_read_even_if_zero(tmp_path):
    assert table_in(formula_book(tmp_path / "given.xlsx", 5))[1] == ["0", "5"]
    source = formula_book(tmp_path / "t.xlsx")
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(tmp_path / "calculated.xlsx", "w") as new:
        for name in old.namelist():  # as Excel saves it
            new.writestr(name, re.sub(b"<calcPr[^>]*>", b'<calcPr calcId="191029"/>', old.read(name)))
    assert table_in(tmp_path / "calculated.xlsx")[1] == ["0", "0"]


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize("label", ["", "Gesamt", "east"])
@pytest.mark.parametrize("batch_cells", [30, 10**6])
@pytest.mark.parametrize(
    "written",
    [
        repr,
        "{:.0f}".format,
        "${:,.2f}".format,
        "({:,.1f})".format,
        "{:.1f}%".format,
        lambda amount: german(f"{amount:,.2f} €"),
        lambda amount: german(f"{amount:,.0f}"),
    ],
)
def test_a_row_of_sums_is_refused_whatever_its_label(read, monkeypatch, written, label, batch_cells):
    monkeypatch.setattr(reading, "BATCH_CELLS", batch_cells)
    amounts = np.random.default_rng(0).uniform(1000, 9000, 40).tolist()
    rows = [["ward", "age", "cost"], *(["east", 20 + n, written(x)] for n, x in enumerate(amounts))]
    assert len(read(as_text(rows, ";"))) == 41
    text = as_text([*rows, [label, "", written(sum(amounts))]], ";")
    with pytest.raises(ValueError, match="line 42 looks like a total: it holds the sum of 'cost'"):
        read(text)
    assert len(read(text, skip_footer=1)) == 41
    assert len(read(text, skip_footer=0)) == 42


@pytest.mark.parametrize("text", ["a,b\nx,3\ny,4\n,7\n", "a,b\n1,12\n5,31\n2,20\n8,63\n"])
def test_small_tables_have_totals_too(read, text):
    with pytest.raises(ValueError, match="total"):
        read(text)


def test_a_third_id_beside_a_missing_label_is_no_total(read):
    assert len(read("id,sex\n1,m\n2,f\n3,\n")) == 4


def test_a_total_in_parquet_is_refused(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    pd.concat([frame, frame.sum().to_frame().T]).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="row 31 looks like a total"):
        table_in(tmp_path / "t.parquet")


def test_ordinary_small_tables_have_no_total(read):
    rng = np.random.default_rng(0)
    draws = [
        lambda n: np.arange(1, n + 1),
        lambda n: 1000 * np.arange(n),
        lambda n: 2 ** np.arange(n),
        lambda n: rng.integers(0, 2, n),
        lambda n: rng.poisson(0.7, n),
        lambda n: rng.integers(-5, 6, n),
        lambda n: rng.normal(size=n).round(1),
        lambda n: rng.lognormal(0, 1.5, n).round(),
    ]
    for _ in range(200):
        n_rows, kinds = rng.integers(1, 12), rng.permutation(len(draws))[: rng.integers(1, 8)]
        rows = [list(kinds), *zip(*(draws[kind](n_rows) for kind in kinds), strict=True)]
        assert len(read(as_text(rows))) == n_rows + 1


@pytest.mark.parametrize("below", [["", "Source: ward records"], ["131.5", "Mean"]])
def test_a_total_is_found_above_other_closing_rows(read, below):
    doses = np.random.default_rng(0).integers(50, 200, 30)
    body = [["dose", "ward"], *([str(dose), "east"] for dose in doses)]
    text = as_text([*body, [doses.sum(), "Gesamt"], below])
    with pytest.raises(ValueError, match=r"line 32 looks like a total.*--skip-footer 2"):
        read(text)
    with pytest.warns(UserWarning, match=r"line 32 looks like a total.*--skip-footer 2"):
        read(text, skip_footer=1)
    assert read(text, skip_footer=2) == body


def test_a_header_merged_over_two_rows_is_read_once(tmp_path):
    book = openpyxl.Workbook()
    for row in [ROWS[0], [], *ROWS[1:]]:
        book.active.append(row)
    for column in "ABC":
        book.active.merge_cells(f"{column}1:{column}2")
    book.save(tmp_path / "t.xlsx")
    assert table_in(tmp_path / "t.xlsx") == ROWS
