"""Reasons as columns beside the predictions, with a table of the user's own codes and wording."""

from pathlib import Path
from typing import Any

import numpy as np

from nidt.cli.options import FileFormat
from nidt.cli.reading import read_sheet
from nidt.model.fitted import Model

HEADINGS = ("column", "when", "code", "wording")


class ReasonColumns:
    def __init__(self, model: Model, count: int, own_texts: Path | None) -> None:
        self._model, self._count = model, count
        self._codes, self._wording = _read_texts(own_texts) if own_texts else ({}, {})

    def of(self, features: Any) -> dict[str, np.ndarray]:
        from nidt.explain.explanation import explain

        found = explain(self._model, features)
        reasons, columns = found.reasons(self._count, codes=self._codes, wording=self._wording), {}
        for rank in range(1, self._count + 1):
            lines = reasons[reasons["rank"] == rank]
            for heading in ("code", "reason") if self._codes else ("reason",):
                columns[f"{heading}_{rank}"] = cells = np.full(len(found), "", object)
                cells[lines["row"]] = lines[heading]
        return columns


def _read_texts(path: Path) -> tuple[dict[Any, str], dict[Any, str]]:
    cells = read_sheet(path, FileFormat(skip_footer=0)).cells.rename(
        columns=lambda name: name.strip().lower()
    )
    if "column" not in cells or not {"code", "wording"} & set(cells) or set(cells) - set(HEADINGS):
        raise ValueError(
            f"{path} needs the headings column, and code or wording, and may have when. It has {list(cells)}."
        )
    texts: dict[str, dict[Any, str]] = {"code": {}, "wording": {}}
    for line in cells.reindex(columns=list(HEADINGS)).fillna("").astype(str).to_dict("records"):
        name, when = line["column"].strip(), line["when"].strip()
        key = (name, when) if when else name
        for heading, by_key in texts.items():
            if (text := line[heading].strip()) and by_key.setdefault(key, text) != text:
                raise ValueError(f"{path} has more than one {heading} for {key!r}.")
    return texts["code"], texts["wording"]
