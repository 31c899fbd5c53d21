"""The values of a number or date that a model reads as codes, which stand apart from its quantities."""

from nidt.model.fitted import Model


def codes_of(model: Model, j: int) -> list[float]:
    """A column's declared special values, or else the codes that training found in it."""
    found = [] if model.page is None else model.page.missing_codes.get(j, [])
    return sorted(model.schema.columns[j].special or found)
