"""Building formulas: constants, addresses on the Page sheet, and the steps of the Score sheet.

Formulas keep to the functions of Excel 2007, and none has to be entered as an array.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xlsxwriter.utility import xl_col_to_name

from nidt.editing.workbook import LOOKUPS, PAGE
from nidt.editing.workbook.labels import literal_pieces
from nidt.editing.workbook.layout import LABEL, POSITION, VALUE, Block

BLANK = '""'  # a missing value, in every step
THIS_ROW = "\0"  # stands for the row's number until a formula is written
MOST_TERMS = 24


def constant(value: float) -> str:
    text = repr(float(value)).removesuffix(".0").upper()
    return f"({text})" if text.startswith("-") else text


def literal(text: str) -> str:
    return "&".join('"' + piece.replace('"', '""') + '"' for piece in literal_pieces(text)) or BLANK


def inline_array(items: Iterable[object]) -> str:
    return "{" + ",".join(literal(item) if isinstance(item, str) else str(item) for item in items) + "}"


def last_match(tests: str, results: str) -> str:
    """Unlike MATCH, a lookup through EXACT minds case and takes * and ? as they are. No match is an error."""
    return f"LOOKUP(2,1/({tests}),{results})"


@dataclass(frozen=True)
class Place:
    """Where a block stands on the Page sheet. Rows count from 0."""

    block: Block
    top: int  # of its headings
    sheet: str = f"{PAGE}!"

    @property
    def end(self) -> int:
        """The next block's headings, which follow an empty row."""
        return self.top + len(self.block.rows) + 2

    def cell(self, row: int, column: int) -> str:
        """Found from its row's label, since a plain reference would follow a number that is cut away."""
        letter = xl_col_to_name(LABEL)
        down_to_label = f"{self.sheet}${letter}${self.top + 1}:${letter}${self.top + row + 2}"
        return f"INDEX({self.span(column)},ROWS({down_to_label}))"

    def span(self, column: int) -> str:
        """From one row of headings to the next, so that it takes in a row inserted anywhere between."""
        letter = xl_col_to_name(column)
        return f"{self.sheet}${letter}${self.top + 1}:${letter}${self.end + 1}"

    def labelled(self, label: str) -> str:
        """The value beside a label, wherever sorting has moved the two."""
        return last_match(f"EXACT({self.span(LABEL)},{label})*ISNUMBER({self.span(VALUE)})", self.span(VALUE))

    def count_up_to(self, position: str) -> str:
        return f"SUMPRODUCT(ISNUMBER({self.span(POSITION)})*({self.span(POSITION)}<={position}))"

    def value_at(self, position: str) -> str:
        return f"INDEX({self.span(VALUE)},MATCH({position},{self.span(POSITION)},0))"


def places_of(blocks: Sequence[Block], top: int) -> list[Place]:
    places: list[Place] = []
    for block in blocks:
        places.append(Place(block, places[-1].end if places else top))
    return places


class Steps:
    """The Score sheet's hidden columns, each a formula for one row, and the lists that they search."""

    def __init__(self, first_column: int) -> None:
        self.first_column = first_column
        self.columns: list[tuple[str, str]] = []  # each topic and formula
        self.lists: dict[tuple[str | float, ...], int] = {}
        self._known: dict[str, str] = {}

    def let(self, topic: str, formula: str) -> str:
        """The cell that holds the formula's result."""
        if formula not in self._known:
            self._known[formula] = self._add(topic, formula)
        return self._known[formula]

    def let_each(self, topic: str, formulas: Iterable[str]) -> str:
        """A range of cells side by side."""
        cells = [self._add(topic, formula) for formula in list(formulas)]
        return f"{cells[0]}:{cells[-1]}"

    def joined(self, topic: str, operator: str, terms: Sequence[str]) -> str:
        """Many terms take several steps, since a formula's length is limited."""
        while len(terms) > MOST_TERMS:
            groups = (terms[start : start + MOST_TERMS] for start in range(0, len(terms), MOST_TERMS))
            terms = [self.let(topic, operator.join(group)) for group in groups]
        return operator.join(terms)

    def listed(self, items: Iterable[str | float]) -> str:
        """A range on the Lookups sheet that holds the items."""
        key = tuple(items)
        letter = xl_col_to_name(self.lists.setdefault(key, len(self.lists)))
        return f"{LOOKUPS}!${letter}$1:${letter}${len(key)}"

    def _add(self, topic: str, formula: str) -> str:
        self.columns.append((topic, formula))
        return own_cell(self.first_column + len(self.columns) - 1)


def own_cell(column: int) -> str:
    return f"${xl_col_to_name(column)}{THIS_ROW}"
