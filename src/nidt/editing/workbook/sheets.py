"""What the written sheets share: their look, and safe ways to fill a cell."""

from typing import Any

from nidt.editing.workbook.units import FIRST_SERIAL, LAST_SERIAL

LONGEST_TEXT, LONGEST_FORMULA, MOST_COLUMNS = 32_767, 8_192, 16_384

Style = dict[str, Any]
TITLE: Style = {"bold": True, "font_size": 16, "font_color": "#1F3A5F"}
HEADING: Style = {"bold": True, "font_color": "#FFFFFF", "bg_color": "#1F3A5F", "text_wrap": True}
RULED: Style = {"bottom": 1, "bottom_color": "#E3E7EC"}
EDITABLE: Style = {"bg_color": "#FFF9DB", "font_color": "#0B46B5", "border": 1, "border_color": "#E6DDB0"}
QUIET: Style = {"font_color": "#5B6570"}
ALERT: Style = {"bold": True, "font_color": "#C00000"}
RIGHT: Style = {"align": "right"}


def date_style(serial: float) -> Style:
    """A date that spreadsheets cannot show stays a plain number."""
    if not FIRST_SERIAL <= serial <= LAST_SERIAL:
        return {}
    return {"num_format": "yyyy-mm-dd" if float(serial).is_integer() else "yyyy-mm-dd hh:mm"}


class Sheet:
    """A worksheet on which text always stays text. Rows and columns count from 0."""

    def __init__(self, book: Any, name: str) -> None:
        self.book, self.raw = book, book.add_worksheet(name)
        self._formats: dict[tuple[Any, ...], Any] = {}

    def format(self, style: Style | None) -> Any:
        key = tuple((style or {}).items())
        if key not in self._formats:
            self._formats[key] = self.book.add_format({"valign": "vcenter", **(style or {})})
        return self._formats[key]

    def put(self, row: int, column: int, value: str | float | None, style: Style | None = None) -> None:
        if value is None or value == "":
            self.raw.write_blank(row, column, None, self.format(style))
        elif not isinstance(value, str):
            self.raw.write_number(row, column, value, self.format(style))
        elif len(value) > LONGEST_TEXT:
            raise ValueError(f"The text {value[:40]!r}... is too long for a workbook's cell.")
        elif value.startswith("<r>"):  # XlsxWriter would take it for markup of its own
            self.raw.write_rich_string(row, column, "<", "r", value[2:], self.format(style))
        else:
            self.raw.write_string(row, column, value, self.format(style))

    def calculate(self, row: int, column: int, formula: str, result: Any, style: Style | None = None) -> None:
        """`result` is shown until the workbook is calculated, as in Excel's Protected View."""
        if len(formula) >= LONGEST_FORMULA or column >= MOST_COLUMNS:
            raise ValueError("This model is too large for a workbook's formulas. Export it to SQL or ONNX.")
        self.raw.write_formula(row, column, f"={formula}", self.format(style), result)
