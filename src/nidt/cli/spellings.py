"""Making one category of labels that differ only in case, spacing or Unicode form."""

import warnings
from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from nidt.cli.parsing import parse
from nidt.cli.reading import Sheet, fold


def with_one_spelling(sheet: Sheet, names: Iterable[str]) -> Sheet:
    """Spell each label in these columns as most of its rows do, and say so."""
    cells = sheet.cells.copy(deep=False)
    for name in names:
        labels = parse(sheet, name, "category")
        if labels.dtype != object:
            continue
        counts = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        usual = respelt(labels, counts.index[~counts.index.map(fold).duplicated()])
        changed = labels.notna() & (usual != labels)
        if changed.any():
            first = changed.idxmax()
            warnings.warn(
                f"Column {name!r}: labels that differ only in case or spacing are merged, such as "
                f"{labels[first]!r} ({sheet.where(first)}) with {usual[first]!r}. "
                "To keep them apart, pass --exact-labels.",
                stacklevel=1,
            )
            cells[name] = usual
    return replace(sheet, cells=cells)


def respelt(labels: pd.Series, spellings: Iterable[str]) -> pd.Series:
    """Replace each label by the first of `spellings` that is like it, unless it is one of them."""
    known = list(spellings)
    firsts = {fold(spelling): spelling for spelling in reversed(known)}
    usual = {label: firsts.get(fold(str(label)), label) for label in labels.dropna().unique()}
    usual.update(zip(known, known, strict=True))
    return labels.map(usual).astype(object)
