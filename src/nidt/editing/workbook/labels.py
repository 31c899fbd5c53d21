"""What the Page sheet calls levels, splits and leaves."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nidt.data.schema import Column
from nidt.editing.workbook.units import position_text, to_position
from nidt.explain.branches import branches
from nidt.explain.page import ANY_OTHER, MISSING
from nidt.model.fitted import Model
from nidt.model.tree import MISSING_APART, Tree
from nidt.wording import level_names, printable

LONGEST_LITERAL = 120


class Label(NamedTuple):
    """A label that quotes a threshold is a formula of its `parts`, so that it follows an edit."""

    text: str
    parts: tuple[str | int, ...] = ()  # text, or the node whose threshold stands there


def literal_pieces(text: str) -> list[str]:
    """A text in pieces that a formula can quote.

    Excel refuses over 255 characters, of which an emoji takes two, and XlsxWriter would rename "SORT(".
    """
    parts = re.split(r"(?<=[A-Z])(?=\()", text)
    return [part[at : at + LONGEST_LITERAL] for part in parts for at in range(0, len(part), LONGEST_LITERAL)]


def slot_labels(column: Column) -> list[str]:
    """For each level, any other value and a missing one. A level that reads like those two is quoted."""
    names = (
        f'"{name}"' if name in (ANY_OTHER, MISSING) or name.startswith('"') else name
        for name in level_names(column)
    )
    return [*map(printable, names), ANY_OTHER, MISSING]


def leaves_text(tree: Tree, node: int) -> str:
    leaves = np.flatnonzero(tree.leaves_under(node))
    return f"Leaf {leaves[0]}" if len(leaves) == 1 else f"Leaves {leaves[0]} to {leaves[-1]}"


def node_name(tree: Tree, node: int) -> str:
    if tree.is_leaf[node]:
        return leaves_text(tree, node)
    return f"Split {np.count_nonzero(~tree.is_leaf[: node + 1])}"


def split_label(model: Model, node: int) -> str:
    tree, left = model.tree, replace(branches(model, node)[0], had_missing=True)
    test = left.text()
    if has_threshold(model, node):
        zone = " (UTC)" if left.column.zone else ""
        test = f"{printable(left.column.name)} <= threshold{zone}{' or missing' if left.missing else ''}"
    yes, no = (node_name(tree, int(side[node])) for side in (tree.left, tree.right))
    return f"{node_name(tree, node)}: if {test}, {yes}; else {no}"


def conditions(model: Model, node: int, start: str) -> Label:
    """`start`, and then the conditions on the way to a node."""
    tree, parts, at = model.tree, list[str | int](), 0
    while at != node:
        goes_left = node < tree.right[at]
        branch = replace(branches(model, at)[0 if goes_left else 1], had_missing=True)
        test: list[str | int] = [branch.text()]
        if has_threshold(model, at):
            test = [f"{printable(branch.column.name)} {'<=' if goes_left else '>'} ", at]
            test += [" or missing"] if branch.missing else []
        parts += ["; ", *test] if parts else test
        at = int(tree.left[at] if goes_left else tree.right[at])
    parts = [start, *(parts or ["all rows"])]
    text = "".join(part if isinstance(part, str) else _threshold_text(model, part) for part in parts)
    return Label(text, tuple(parts) if any(isinstance(part, int) for part in parts) else ())


def has_threshold(model: Model, node: int) -> bool:
    return not model.tree.level_start[node] and abs(model.tree.threshold[node]) < MISSING_APART


def _threshold_text(model: Model, node: int) -> str:
    column = model.schema.columns[model.tree.column[node]]
    return position_text(column, to_position(column, float(model.tree.threshold[node])))
