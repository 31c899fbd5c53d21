"""A saved model, from a model file or from a workbook."""

import os

from nidt import storage
from nidt.storage.container import locate

ZIP_MARK = b"PK\x03\x04"


def load_saved(path: str | os.PathLike[str]) -> storage.Saved:
    with locate(path).open("rb") as file:
        if file.read(len(ZIP_MARK)) != ZIP_MARK:
            return storage.load(path)
    from nidt.editing.workbook.reading import read_workbook  # a model file does without the excel extra

    return read_workbook(path)
