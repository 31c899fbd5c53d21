"""Saving and loading, step by step, and the messages for files that cannot be read."""

import os

import msgspec

from nidt.storage import container, records
from nidt.storage.conversion import Saved, UnknownTermError, from_record, to_record
from nidt.storage.upgrades import upgrade


def save(saved: Saved, path: str | os.PathLike[str]) -> None:
    if os.fspath(path).lower().endswith(".xlsx"):
        raise ValueError(
            f"{path} would be no workbook. For one, call to_workbook, or run nidt export --to xlsx."
        )
    record, arrays = to_record(saved)
    container.write(path, records.FORMAT_VERSION, msgspec.json.encode(record).decode(), arrays)


def load(path: str | os.PathLike[str], *, name: str | None = None) -> Saved:
    """Messages call the file by `name`, if it has another than its path."""
    file, name = container.locate(path), name or str(path)
    try:
        version, text, arrays = container.read(file, newest=records.FORMAT_VERSION)
        description = upgrade(msgspec.json.decode(text), arrays, version)
        return from_record(msgspec.convert(description, records.Saved), arrays)
    except container.NewerFormatError as newer:
        raise ValueError(
            f"{name} has model format {newer}, and this nidt reads up to format {records.FORMAT_VERSION}. "
            "Upgrade nidt."
        ) from None
    except UnknownTermError as kind:
        raise ValueError(
            f"{name} has a kind of term that this nidt does not know: {kind}. "
            "Upgrade nidt. If it is up to date, the file is damaged."
        ) from None
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is damaged or is not a nidt model: {problem}.") from None
