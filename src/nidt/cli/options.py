"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A model file from `nidt fit`, or its workbook.")
]


@dataclass(frozen=True)
class FileFormat:
    """How the tables of one command are written. Each field is also a command-line option."""

    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            envvar="NIDT_ENCODING",
            help="Text encoding, such as cp1250. Default: UTF-8, UTF-16 or Windows-1252.",
        ),
    ] = None
    delimiter: Annotated[
        str | None,
        typer.Option(
            metavar="CHAR",
            envvar="NIDT_DELIMITER",
            help="Field separator, or 'tab'. Default: the one in the header.",
        ),
    ] = None
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="A workbook's sheet. Default: the first.")
    ] = None
    skip_lines: Annotated[
        int, typer.Option(metavar="N", min=0, help="Lines above the header, such as a title.")
    ] = 0
    skip_footer: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Rows below the data, such as a total.")
    ] = None
    skip_empty_rows: Annotated[
        bool, typer.Option("--skip-empty-rows", help="Leave out rows in which every cell is empty.")
    ] = False
    decimal: Annotated[
        str,
        typer.Option(
            metavar="CHAR",
            envvar="NIDT_DECIMAL",
            show_default=False,
            help="Decimal mark: '.' or ','. Default: the one that the numbers show.",
        ),
    ] = ""
    thousands: Annotated[
        str | None,
        typer.Option(
            metavar="CHAR", envvar="NIDT_THOUSANDS", help="Thousands separator, such as ',' or ' '."
        ),
    ] = None
    date_format: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            envvar="NIDT_DATE_FORMAT",
            help="Layout of dates that are not ISO, such as %d/%m/%Y; or 'serial' for day numbers.",
        ),
    ] = None
    missing: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Another spelling of a missing value. Repeatable."),
    ] = None

    def __post_init__(self) -> None:
        stated = self.decimal or {".": ",", ",": "."}.get(self.thousands or "")
        object.__setattr__(self, "_stated_decimal", stated)
        object.__setattr__(self, "decimal", stated or ".")  # the mark that a workbook's numbers are given
        if self.decimal not in (".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.thousands is not None and (len(self.thousands) != 1 or self.thousands.isalnum()):
            raise ValueError(f"--thousands must be one punctuation mark or a space, not {self.thousands!r}.")
        if self.thousands == self.decimal:
            raise ValueError(f"--thousands and --decimal are both {self.decimal!r}; set them apart.")
        if self.separator is not None and len(self.separator) != 1:
            raise ValueError(f"--delimiter must be one character or 'tab', not {self.delimiter!r}.")

    @property
    def stated_decimal(self) -> str | None:
        """The decimal mark, if an option gives or implies it."""
        return vars(self)["_stated_decimal"]

    @property
    def separator(self) -> str | None:
        return "\t" if self.delimiter in ("tab", r"\t") else self.delimiter


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the fields of `FileFormat` as options, and hand them to the command as `file_format`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        file_format = FileFormat(**{field.name: arguments.pop(field.name) for field in fields(FileFormat)})
        command(**arguments, file_format=file_format)

    specific = [p for p in inspect.signature(command).parameters.values() if p.name != "file_format"]
    shared = [p.replace(kind=p.KEYWORD_ONLY) for p in inspect.signature(FileFormat).parameters.values()]
    run.__signature__ = inspect.Signature(specific + shared)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in specific + shared}
    return run


class Task(str, Enum):
    regression = "regression"
    classification = "classification"


TargetColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The true outcomes. Default: the model's target.")
]
WeightColumn = Annotated[str | None, typer.Option(metavar="COLUMN", help="Weights of the rows.")]
ExposureColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The time or size over which each outcome accrued.")
]
