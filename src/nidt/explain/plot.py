"""A model's tree, and its page's curves, as a picture."""

import numpy as np
from matplotlib.figure import Figure

from nidt.draw import Card, ChartGrid, Node, draw_tree
from nidt.explain import scores
from nidt.explain.branches import Branch, branches
from nidt.explain.formulas import flattened
from nidt.explain.leaves import Rule
from nidt.explain.notation import TYPESET
from nidt.explain.notes import legend, split_legend
from nidt.explain.page import amount_text
from nidt.explain.page_notes import correction_note
from nidt.explain.page_plot import common_scale, curve_charts
from nidt.explain.page_text import headline
from nidt.explain.rules import Rules
from nidt.explain.sentences import enforced_limits
from nidt.model.fitted import Model
from nidt.wording import percent, printable

MOST_LEAVES = 64
MOST_CHARTS = 48
MOST_LEVELS = 6  # named in one condition
MOST_FORMULAS = 3  # in one leaf; with more classes, it gets a summary
MISSING_MARK = "\N{LOZENGE}"


def plot_tree(model: Model, row: np.ndarray | None = None) -> Figure:
    """Draw the tree and any curves, and highlight one encoded row. Leaf i's box has the gid "leaf-i"."""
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

    if model.page is not None:
        has_tree = tree.n_leaves > 1 or model.formulas.any()
        return _plot_page(rules, subtree(0, "All rows") if has_tree else None, row, reached)
    title = f"Decision tree for {printable(model.target)}"
    return draw_tree(subtree(0, "All rows"), title=title, notes=_notes(rules, reached), footer=_limits(model))


def _plot_page(rules: Rules, root: Node | None, row: np.ndarray | None, reached: int | None) -> Figure:
    model, curves = rules.model, [each for each in rules.curves if each.entries]
    charts = curve_charts(model, curves[:MOST_CHARTS], row)
    series = scores.classes(model) if charts and model.n_outputs > 1 else []
    grid = ChartGrid(charts, common_scale(model, charts), series)
    notes = _notes(rules, None if root is None else reached)
    if len(curves) > MOST_CHARTS:
        notes.insert(0, f"These are the first {MOST_CHARTS} of {len(curves):,} curves.")
    if charts and row is not None:
        notes.insert(0, "The highlighted dots are this row's places on the curves.")
    title = " ".join(headline(model, curves, TYPESET))
    return draw_tree(root, title=title, notes=notes, charts=grid, footer=_limits(model))


def _limits(model: Model) -> Card | None:
    sentences = enforced_limits(model, TYPESET)
    return (
        Card("Limits", "enforced last, on every prediction", sentences, gid="limits") if sentences else None
    )


def leaf_card(rules: Rules, rule: Rule) -> Card:
    """All the text of one leaf."""
    if rules.model.page is not None:
        return _offset_card(rules, rule)
    body = [flattened(equation) for equation in rules.equations(rule, TYPESET)]
    if len(body) > MOST_FORMULAS:
        body = _summary(rules.model, rule)
    return Card(f"Leaf {rule.leaf}", rules.facts(rule), body, gid=f"leaf-{rule.leaf}")


def _offset_card(rules: Rules, rule: Rule) -> Card:
    model, heading, body = rules.model, f"Leaf {rule.leaf}", []
    amounts = [amount_text(model, amount, TYPESET) for amount in rule.intercept.tolist()]
    if model.n_outputs == 1:
        heading += f":  {amounts[0]}"
    elif rule.intercept.any():
        *first, last = (f"{name}: {text}" for name, text in zip(scores.classes(model), amounts, strict=True))
        body.append([*(f"{item}," for item in first), last])
    own = (each for each in rules.curves if each.curve.node)
    if names := [each.name for each in own if model.tree.leaves_under(each.curve.node)[rule.leaf]]:
        body.append([f"with its {'curve' if len(names) == 1 else 'curves'} of {', '.join(names)}"])
    return Card(heading, rules.facts(rule), body, gid=f"leaf-{rule.leaf}")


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
    notes += _formula_notes(rules) if model.page is None else _page_notes(rules)
    if any(rule.formula_terms for rule in rules.rules):
        notes.append("The printed rules say how formulas count missing, rare and extreme values.")
    return notes


def _formula_notes(rules: Rules) -> list[str]:
    notes = legend(rules.model, rules.rules)
    if len(rules.equations(rules[0])) > MOST_FORMULAS:
        notes.append("Each leaf has a formula for each class's score; the printed rules list them.")
    if rules.model.has_correction:
        notes.append("A neural correction adjusts each formula's result, up or down.")
    return notes


def _page_notes(rules: Rules) -> list[str]:
    notes = split_legend([each for rule in rules.rules for each in rule.conditions])
    if rules.curves:
        notes.append(
            "Curves share one scale, and are flat beyond their ends. "
            "The printed rules give every number, and say how missing and unseen values count."
        )
    return [*notes, *scores.notes(rules.model), correction_note(rules.model)]
