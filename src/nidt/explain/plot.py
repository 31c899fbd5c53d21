"""A model's tree as a picture."""

import numpy as np
from matplotlib.figure import Figure

from nidt.draw import Card, Node, draw_tree
from nidt.explain import scores
from nidt.explain.branches import Branch, branches
from nidt.explain.formulas import flattened
from nidt.explain.leaves import Rule
from nidt.explain.notation import TYPESET
from nidt.explain.notes import legend
from nidt.explain.rules import Rules
from nidt.model.fitted import Model
from nidt.wording import percent, printable

MOST_LEAVES = 64
MOST_LEVELS = 6  # named in one condition
MOST_FORMULAS = 3  # in one leaf; with more classes, it gets a summary
MISSING_MARK = "\N{LOZENGE}"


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
    rules, reached = Rules(model), None if row is None else int(tree.route(row)[0])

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
    body = [flattened(equation) for equation in rules.equations(rule, TYPESET)]
    if len(body) > MOST_FORMULAS:
        body = _summary(rules.model, rule)
    return Card(f"Leaf {rule.leaf}", rules.facts(rule), body, gid=f"leaf-{rule.leaf}")


def _summary(model: Model, rule: Rule) -> list[list[str]]:
    names, order = scores.classes(model), np.argsort(-rule.observed, kind="stable")
    common = [f"{names[k]} ({percent(rule.observed[k])})" for k in order[:5] if rule.observed[k] >= 0.01]
    columns = list(
        dict.fromkeys(
            printable(model.schema.names[j]) for each in rule.formula_terms for j in each.term.columns
        )
    )
    lists = {"Commonest classes:": common, "Scores use:": columns}
    return [[head, *(f"{item}," for item in items[:-1]), items[-1]] for head, items in lists.items() if items]


def _label(condition: Branch) -> str:
    mark = f"\N{NO-BREAK SPACE}{MISSING_MARK}" if condition.missing and not condition.had_missing else ""
    return condition.text(most_levels=MOST_LEVELS) + mark


def _notes(rules: Rules, reached: int | None) -> list[str]:
    model, notes = rules.model, []
    if reached is not None:
        notes.append(f"The highlighted path leads this row to leaf {reached}.")
    if not model.columns.had_missing[model.tree.column[~model.tree.is_leaf]].all():
        notes.append(f"{MISSING_MARK} A missing value goes this way; the column had few or none in training.")
    terms = [term for rule in rules.rules for term in rule.formula_terms]
    notes += legend(model, rules.rules)
    if len(rules.equations(rules[0])) > MOST_FORMULAS:
        notes.append("Each leaf has a formula for each class's score; the printed rules list them.")
    if model.has_correction:
        notes.append("A neural correction adjusts each formula's result, up or down.")
    if model.guard.bounds or model.guard.flips:
        notes.append("Constraints are enforced afterwards, and can change the result.")
    if terms:
        notes.append("The printed rules say how formulas count missing, rare and extreme values.")
    return notes
