"""docs/reference.md lists what the code has: no less, no more, and with the same defaults."""

import inspect
import re
from pathlib import Path

import pytest

import nidt
from nidt import nbdt

PAGE = (Path(__file__).parent.parent / "docs" / "reference.md").read_text(encoding="utf-8")
ROWS = [line[2:-2].split(" | ") for line in PAGE.splitlines() if line.startswith("| `")]
NOT_DECLARED = {
    "load",
    "DriftWarning",
    "Rules",
    "Explanation",
    "Certificate",
    "Monitoring",
    "Comparison",
    "compare",
}
CLASSES = [getattr(home, name) for home in (nidt, nbdt) for name in home.__all__ if name not in NOT_DECLARED]
ESTIMATORS = [cls for cls in CLASSES if hasattr(cls, "fit")]
TORCH_HOOKS = {"forward", "extra_repr", "get_extra_state", "set_extra_state"}


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def applies(scope, cls):
    if cls in ESTIMATORS:
        return scope == "all" or scope in cls.__name__
    return scope == cls.__name__


def plain_signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"])


@pytest.mark.parametrize("name", nidt.__all__)
def test_every_exported_name_resolves_and_is_listed(name):
    assert getattr(nidt, name).__name__ == name
    assert f"`{name}" in PAGE


@pytest.mark.parametrize("cls", CLASSES)
def test_parameters_and_defaults(cls):
    (own_row,) = (row for row in ROWS if row[0] == f"`{cls.__name__}`")
    if cls in ESTIMATORS:
        rows = [row for row in ROWS if len(row) == 4 and applies(row[2], cls)]
        listed = [f"{name}={default}".replace("`", "") for name, default, *_ in rows]
    else:
        listed = quoted(own_row[1])
    assert sorted(listed) == sorted(map(str, plain_signature(cls).parameters.values()))


@pytest.mark.parametrize("cls", [*ESTIMATORS, nbdt.NBDT, nbdt.Hierarchy])
def test_methods_and_signatures(cls):
    listed = {call for row in ROWS if "(" in row[0] and applies(row[1], cls) for call in quoted(row[0])}
    assert listed == {
        f"{name}{plain_signature(method)}"
        for name, method in inspect.getmembers(cls, inspect.isroutine)
        if not name.startswith("_") and name not in TORCH_HOOKS
        if method.__module__.startswith("nidt.") or name == "score"
    }
