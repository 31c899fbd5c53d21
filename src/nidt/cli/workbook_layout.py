"""What openpyxl does not tell while it streams a sheet: its merged cells, and if it was ever calculated."""

import posixpath
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from openpyxl.utils import range_boundaries

_TRUE, _FALSE = ("1", "true"), ("0", "false")


class MergedRange(NamedTuple):
    """Rows and columns count from 1, and both ends are included."""

    top: int
    bottom: int
    left: int
    right: int


@dataclass(frozen=True)
class Layout:
    merged: list[MergedRange]
    awaits_calculation: bool  # libraries that write formulas store 0 as their result, and set this


def read_layout(path: Path, sheet_name: str) -> Layout:
    with zipfile.ZipFile(path) as archive:
        book_part = _related_part(archive, "", "Type", "officeDocument")
        book = ElementTree.fromstring(archive.read(book_part))
        sheet = {sheet.get("name"): sheet for sheet in book.iterfind("{*}sheets/{*}sheet")}[sheet_name]
        sheet_id = next(value for key, value in sheet.items() if key.endswith("}id"))
        merged = _merged_ranges(archive, _related_part(archive, book_part, "Id", sheet_id))
    awaits_calculation = any(
        settings.get("fullCalcOnLoad") in _TRUE or settings.get("calcOnSave") in _FALSE
        for settings in book.iterfind("{*}calcPr")
    )
    return Layout(merged, awaits_calculation)


def _related_part(archive: zipfile.ZipFile, part: str, attribute: str, wanted: str) -> str:
    """The file in the archive to which `part` refers, by a relationship's id or the end of its type."""
    folder, name = posixpath.split(part)
    relationships = ElementTree.fromstring(archive.read(posixpath.join(folder, "_rels", f"{name}.rels")))
    targets = {link.attrib[attribute].rpartition("/")[2]: link.attrib["Target"] for link in relationships}
    return posixpath.normpath(posixpath.join(folder, targets[wanted])).lstrip("/")


def _merged_ranges(archive: zipfile.ZipFile, part: str) -> list[MergedRange]:
    """Merged ranges are listed after the cells, so this streams the whole sheet."""
    collector = _MergedRanges()
    with archive.open(part) as stream:
        ElementTree.parse(stream, ElementTree.XMLParser(target=collector))
    return collector.ranges


class _MergedRanges:
    """A parser's target that builds no tree."""

    def __init__(self) -> None:
        self.ranges: list[MergedRange] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag.endswith("}mergeCell"):
            left, top, right, bottom = range_boundaries(attributes["ref"])
            if None not in (left, top):  # whole rows or columns, such as "1:1", hold no table
                self.ranges.append(MergedRange(top, bottom, left, right))
