"""Editing a workbook as its user would, and having LibreOffice calculate and save it."""

import os
import re
import shutil
import subprocess

import openpyxl
import pandas as pd
import pytest
from openpyxl.formula.tokenizer import Tokenizer
from openpyxl.utils import get_column_letter, range_boundaries


def saved_by_libreoffice(paths, folder):
    """Copies of the workbooks in `folder`. One call serves them all, since starting takes the most time."""
    if not shutil.which("soffice") and not os.environ.get("NIDT_REQUIRE_LIBREOFFICE"):
        pytest.skip("LibreOffice is not installed")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", folder, *paths]
    subprocess.run(command, check=True, capture_output=True, timeout=600)
    return [folder / path.name for path in paths]


def scored(path, n_rows):
    """The Score sheet's saved results."""
    book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    headings, *rows = book["Score"].iter_rows(max_row=n_rows + 1, values_only=True)
    book.close()
    return pd.DataFrame(rows, columns=headings, dtype=object)


class Book:
    """Saving drops every formula's result, so whatever is read from the file later was really calculated."""

    def __init__(self, path):
        self.book = openpyxl.load_workbook(path)
        self.page = self.book["Page"]

    def row(self, title, label=None, nth=0):
        """The number of a table's row of headings, or of its `nth` row whose label starts so."""
        labels = [str(cell.value).removeprefix('="') for cell in self.page["A"]]
        headings = (at for at, cell in enumerate(self.page["A"]) if cell.font.b and cell.fill.fill_type)
        top = next(at for at in headings if labels[at].startswith(title))
        if label is None:
            return top + 1
        return [at + 1 for at in range(top + 1, len(labels)) if labels[at].startswith(label)][nth]

    def set(self, column, row, value):
        """Returns the cell's name."""
        self.page[f"{column}{row}"] = value
        return f"Page!{column}{row}"

    def get(self, column, row):
        return self.page[f"{column}{row}"].value

    def insert(self, row, *values):
        self.page.insert_rows(row)
        self._follow(lambda at, _: at + (at >= row))
        for column, value in zip("ABCD", values, strict=False):
            self.set(column, row, value)

    def delete(self, row):
        self.page.delete_rows(row)
        self._follow(lambda at, is_end: at - (at > row or (at == row and is_end)))

    def cut(self, column, row):
        """Move a number to the notes. A spreadsheet makes references to that one cell follow it."""
        self.page.move_range(f"{column}{row}", cols=ord("N") - ord(column))
        alone = re.compile(rf"(?<=Page!)\${column}\${row}(?![\d:])")
        for cell in (cell for cells in self.book["Score"].iter_rows() for cell in cells):
            if cell.data_type == "f":
                cell.value = alone.sub(f"$N${row}", cell.value)

    def type_rows(self, X):
        """The rows that are not needed are deleted, which saves calculating them."""
        sheet = self.book["Score"]
        assert len(X) < sheet.max_row - 1
        sheet.delete_rows(len(X) + 2, sheet.max_row)
        for heading in sheet[1][: X.shape[1]]:
            for row, value in enumerate(X[heading.value].tolist(), start=2):
                cell = sheet.cell(row, heading.column)
                cell.value = None if pd.isna(value) else value
                if isinstance(value, str):
                    cell.data_type = "s"
                elif isinstance(value, bool):
                    cell.number_format = "General"

    def save(self, path):
        self.book.save(path)
        return path

    def _follow(self, moved):
        """Change references to the Page sheet as a spreadsheet does, which openpyxl leaves undone."""
        for sheet in (self.page, self.book["Score"]):
            for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
                if sheet is self.page or "Page!" in cell.value:
                    tokens = Tokenizer(cell.value).items
                    cell.value = "=" + "".join(_moved(token, moved, sheet is self.page) for token in tokens)


def _moved(token, moved, is_on_page):
    sheet, mark, address = token.value.rpartition("!")
    if token.subtype == "RANGE" and (sheet == "Page" or (is_on_page and not sheet)):
        left, top, right, bottom = range_boundaries(address)
        start = f"{sheet}{mark}${get_column_letter(left)}${moved(top, False)}"
        return f"{start}:${get_column_letter(right)}${moved(bottom, True)}" if ":" in address else start
    return token.value
