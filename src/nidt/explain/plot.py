"""A model's tree as a picture."""

import re

import numpy as np
from matplotlib.figure import Figure

from nidt.draw import Card, Node, draw_tree
from nidt.explain.rules import Condition, Rule, Rules, branches, make_rules
from nidt.model.fitted import Model
from nidt.wording import printable, rough

MOST_LEAVES = 64
MOST_LEVELS = 6  # named in one condition
GAP_MARK = "\N{LOZENGE}"


def plot_tree(model: Model, row: np.ndarray | None = None) -> Figure:
    """Draw the tree, and highlight the path of one encoded row. Leaf i's box has the gid "leaf-i"."""
    tree = model.tree
    if tree.n_leaves > MOST_LEAVES:
        raise ValueError(
            f"A picture holds at most {MOST_LEAVES} leaves, and this tree has {tree.n_leaves:,}. "
            "Print its rules, or fit with a smaller max_leaves."
        )
    if row is not None and len(row := np.atleast_2d(row)) != 1:
        raise ValueError(f"row must be one row, not {len(row):,}.")
    rules, reached = make_rules(model), None if row is None else int(tree.route(row)[0])

    def subtree(node: int, label: str) -> Node:
        if tree.is_leaf[node]:
            leaf = int(tree.leaf_of_node[node])
            return Node(label, card=leaf_card(rules, rules[leaf]), highlighted=leaf == reached)
        sides = zip((tree.left[node], tree.right[node]), branches(model, node), strict=True)
        children = [subtree(int(child), _label(condition)) for child, condition in sides]
        return Node(label, children, highlighted=any(child.highlighted for child in children))

    title = f"Decision tree for {printable(model.target)}"
    return draw_tree(subtree(0, "All rows"), title=title, notes=_notes(rules, reached))


def leaf_card(rules: Rules, rule: Rule) -> Card:
    """All the text of one leaf."""
    facts = f"{rule.share:.0%} of rows" if rule.share >= 0.01 else "under 1% of rows"
    if rules.model.has_correction:
        facts += f", typical correction ±{rough(rule.typical_correction, 2)}"
    formula = [f"{printable(rules.model.target)} =", *map(_typeset, rules.formula(rule))]
    return Card(f"Leaf {rule.leaf}", facts, [formula], gid=f"leaf-{rule.leaf}")


def _typeset(piece: str) -> str:
    """Print a term's own signs as on paper, and leave those in names alone."""
    piece = re.sub(r"^([-+] \S+) \* ", "\\1 \N{MULTIPLICATION SIGN} ", piece)
    return re.sub(r"^-", "\N{MINUS SIGN}", piece)


def _label(condition: Condition) -> str:
    mark = f"\N{NO-BREAK SPACE}{GAP_MARK}" if condition.missing and not condition.had_gaps else ""
    return condition.text(most_levels=MOST_LEVELS) + mark


def _notes(rules: Rules, reached: int | None) -> list[str]:
    model, notes = rules.model, []
    if reached is not None:
        notes.append(f"The highlighted path leads this row to leaf {reached}.")
    if not model.columns.had_gaps[model.tree.column[~model.tree.is_leaf]].all():
        notes.append(f"{GAP_MARK} A missing value goes this way; the column had none in training.")
    terms = [term for rule in rules.rules for term in rule.terms]
    if any(term.kind != "slope" for term in terms):
        notes.append("[...] counts as 1 where it is true and 0 elsewhere.")
    if model.has_correction:
        notes.append("A prediction is the leaf's formula plus a neural correction.")
    if model.guard.bounds or model.guard.flips:
        notes.append("Constraints are enforced afterwards, and can change the result.")
    if terms:
        notes.append("The printed rules say how formulas count missing, rare and extreme values.")
    return notes
