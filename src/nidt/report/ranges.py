"""How formulas and a page's sums read numbers: within a range, and with a stand-in for a blank."""

from nidt.explain.formulas import PRECISION
from nidt.explain.page import composite_inputs
from nidt.explain.rules import Rules
from nidt.explain.sentences import listed
from nidt.explain.typeset import value_text
from nidt.model.expression import Clamped, walk
from nidt.report.grids import Grid, Row
from nidt.wording import printable


def ranges(rules: Rules) -> Grid | None:
    model, rows = rules.model, []
    terms = [*composite_inputs(rules.curves), *(each.term for rule in rules.rules for each in rule.terms)]
    numbers = dict.fromkeys(
        part for term in terms for part in walk(term.expression()) if isinstance(part, Clamped)
    )
    for each in sorted(numbers, key=lambda part: part.column):
        # A page's numbers were rounded in the fit, but a formula's can have any length.
        tolerance = 0.0 if model.page else PRECISION * (each.high - each.low) / 10
        ends = (each.low, each.high, each.if_missing)
        cells = [value_text(model, each.column, end, tolerance=tolerance) for end in ends]
        codes = [value_text(model, each.column, code) for code in each.codes]
        details = [f"A value of {listed(codes, 'or')} counts as missing."] if codes else []
        rows.append(Row(printable(model.schema.names[each.column]), cells, details=details))
    return Grid(["Column", "Lowest", "Highest", "Missing counts as"], rows) if rows else None
