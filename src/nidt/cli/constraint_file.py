"""The TOML file of constraints, and what it asks of the columns that a command reads."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import msgspec

from nidt.constraints import Constraint, GroupGap
from nidt.training.constraints.schema import columns_named

_TYPES = [kind.__name__ for kind in get_args(Constraint)]
_EXAMPLE = (
    'Each entry starts with [[constraint]] and has type = "Bounds", "Monotone", "FlipGap" or "GroupGap".'
)
_AUDIT_HINT = " To constrain its gap without predicting from it, set feature = false."


class _File(msgspec.Struct, forbid_unknown_fields=True):
    constraint: list[dict[str, Any]]


def read_constraints(path: Path) -> list[Constraint]:
    try:
        entries = msgspec.toml.decode(path.read_bytes(), type=_File).constraint
    except msgspec.ValidationError as error:
        raise ValueError(f"{path}: {error}. {_EXAMPLE}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ValueError(f"{path} is not TOML in UTF-8: {error}.") from None
    constraints = []
    for number, entry in enumerate(entries, start=1):
        try:
            constraints.append(msgspec.convert(entry, Constraint))
        except msgspec.ValidationError as error:
            problem = str(error).replace("`$.", "`").rstrip(".")
            hint = "" if entry.get("type") in _TYPES else f" {_EXAMPLE}"
            raise ValueError(f"{path}, constraint {number}: {problem}.{hint}") from None
    return constraints


def audited_columns(constraints: Sequence[Constraint]) -> set[str]:
    """The columns that are read to fit and to certify, but are not features."""
    audits = (
        constraint
        for constraint in constraints
        if isinstance(constraint, GroupGap) and not constraint.feature
    )
    return {name for constraint in audits for name in constraint.columns}


def refuse_left_out(constraints: Sequence[Constraint], left_out: Mapping[str, str]) -> None:
    """`left_out` gives, for each column that will not be read, the option that names it."""
    for constraint in constraints:
        for name in columns_named(constraint):
            if (option := left_out.get(name)) is not None:
                can_audit = isinstance(constraint, GroupGap) and option not in ("--target", "--exposure")
                hint = _AUDIT_HINT if can_audit else ""
                raise ValueError(
                    f"{constraint} needs {name!r}, which {option} leaves out of the features.{hint}"
                )
