"""A page as text. It is set roomily if that fits on one sheet, and tightly if not."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nidt.explain import scores
from nidt.explain.branches import branches
from nidt.explain.formulas import WIDTH, Phrases, flattened
from nidt.explain.notation import TYPED, Signs
from nidt.explain.page import (
    MISSING,
    NamedCurve,
    amount_text,
    column_name,
    composite_inputs,
    composite_sum,
    input_name,
    missing_keys,
    printed_total,
    span_text,
    times_sign,
)
from nidt.explain.page_notes import page_notes, range_text
from nidt.losses import has_exposure
from nidt.model.curves import Bands, Line
from nidt.model.fitted import Model
from nidt.model.terms import Slope
from nidt.wording import cell, number, percent

SHEET_LINES = 66
WIDEST_NAME = 32  # a longer name does not push the other rows' entries to the right
GAP, INDENT, BESIDE = "  ", "    ", "  |  "


@dataclass(frozen=True)
class _Row:
    """A name and its cells. A long cell may break between its phrases."""

    name: str
    cells: list[Phrases]

    def lines(self, name_width: int, width: int) -> list[str]:
        start = self.name.ljust(name_width)
        lines, hang = [start], " " * min(name_width, WIDEST_NAME) + GAP
        for phrases in self.cells:
            whole = " ".join(phrases)
            for index, piece in enumerate([whole] if len(hang + whole) <= width else phrases):
                joint = " " if index else GAP
                if lines[-1].strip() and len(lines[-1] + joint + piece.rstrip()) > width:
                    lines.append(hang + piece)
                else:
                    lines[-1] += joint + piece
        return [line.rstrip() for line in lines]


@dataclass(frozen=True)
class _TreeLine:
    text: str
    leaf: int | None = None


def page_text(model: Model, curves: tuple[NamedCurve, ...]) -> str:
    lines = _Layout(model, curves, is_tight=False).lines()
    if len(lines) > SHEET_LINES and model.n_outputs == 1:
        lines = min(lines, _Layout(model, curves, is_tight=True).lines(), key=len)
    return "\n".join(lines)


def headline(model: Model, curves: Sequence[NamedCurve], signs: Signs = TYPED) -> Phrases:
    """What the page gives, its base, and what joins the base. With many classes the base is a row apart."""
    assert model.page is not None
    sign, noun = (times_sign(signs), "factor") if model.loss.link == "log" else ("+", "amount")
    if model.n_outputs == 1:
        phrases = [f"{scores.formula_gives(model)} =", signs.number(printed_total(model, model.page.base[0]))]
    else:
        phrases = ["Each class's score =", "its base"]
    if any(each.entries and each.curve.node == 0 for each in curves):
        has_lines = any(isinstance(each.curve, Line) for each in curves)
        is_banded = not has_lines and any(isinstance(each.curve, Bands) for each in curves)
        phrases.append(f"{sign} one {noun} from each {'table' if is_banded else 'curve'}")
    if model.tree.n_leaves > 1:
        has_curves = any(each.curve.node for each in curves)
        phrases.append(f"{sign} the {noun}s on the row's path" if has_curves else f"{sign} the leaf's {noun}")
    elif model.formulas.any():
        phrases.append(f"{sign} the leaf's {noun}")
    if (j := model.schema.offset) is not None:
        offset = column_name(model, j)
        phrases.append(f"{sign} exp({offset})" if model.loss.link == "log" else f"+ {offset}")
    return phrases


@dataclass(frozen=True)
class _Layout:
    """To save lines, the tight layout lists each input once, says "else", and pairs short rows."""

    model: Model
    curves: tuple[NamedCurve, ...]
    is_tight: bool

    def lines(self) -> list[str]:
        model = self.model
        notes = page_notes(model, self.curves, with_ranges=not self.is_tight)
        if self.is_tight:
            notes = [flattened(notes)]
        blocks = [
            _paragraph(headline(model, self.curves)) + self._bases(),
            self._curves(0, WIDTH),
            self._tree(),
            self._weights() if self.is_tight else self._sums(),
            [line for note in notes for line in _paragraph(note)],
        ]
        between = [] if self.is_tight else [""]
        return [line for block in blocks if block for line in (*between, *block)][len(between) :]

    def _bases(self) -> list[str]:
        assert self.model.page is not None
        if self.model.n_outputs == 1:
            return []
        return _Row("base", self._by_class(self.model.page.base)).lines(0, WIDTH)

    def _by_class(self, amounts: np.ndarray) -> list[Phrases]:
        texts = [amount_text(self.model, amount) for amount in amounts.tolist()]
        if len(texts) == 1:
            return [texts]
        return [[f"{name}: {text}"] for name, text in zip(scores.classes(self.model), texts, strict=True)]

    def _curves(self, node: int, width: int) -> list[str]:
        shown = [each for each in self.curves if each.curve.node == node and each.entries]
        name_width = _name_width(each.name for each in shown)
        return self._set([row for each in shown for row in self._curve_rows(each, name_width)], width)

    def _curve_rows(self, curve: NamedCurve, name_width: int) -> list[_Row]:
        """One for each output."""
        model, rows = self.model, []
        for output in range(model.n_outputs):
            cells = []
            for entry in curve.entries:
                joint = " or" if entry.kind == "missing" else ","
                texts = [amount_text(model, amount) for amount in entry.amounts.tolist()]
                amount = texts[output].ljust(max(map(len, texts)))
                cells.append([*(key + joint for key in entry.keys[:-1]), f"{entry.keys[-1]}: {amount}"])
            name = curve.name
            if model.n_outputs > 1:
                name = f"{'' if output else name:<{name_width}}{GAP}for {scores.classes(model)[output]}"
            rows.append(_Row(name, cells + self._remarks(curve)))
        return rows

    def _remarks(self, curve: NamedCurve) -> list[Phrases]:
        if (slope := curve.slope) is None:
            return []
        column, remarks = self.model.schema.columns[slope.column], []
        knots = [entry.position for entry in curve.entries if entry.kind == "point"]
        kinds = {entry.kind for entry in curve.entries}
        if "missing" not in kinds:
            keys = (MISSING,) if "special" in kinds else missing_keys(column, slope)
            remarks.append([f"{' or '.join(keys)} as {cell(column, slope.if_missing)}"])
        if len(knots) > 1 and (knots[0] < slope.low or knots[-1] > slope.high):
            remarks.append([f"held within {span_text(column, slope)}"])
        return remarks

    def _set(self, rows: Sequence[_Row], width: int) -> list[str]:
        name_width = _name_width(row.name for row in rows)
        lines: list[str] = []
        last_alone = ""  # the row before, without its padding, while it has one line to itself
        for row in rows:
            aligned, bare = row.lines(name_width, width), row.lines(0, width)
            if not self.is_tight:
                lines += aligned
            elif last_alone and len(bare) == 1 and len(last_alone + BESIDE + bare[0]) <= width:
                lines[-1] = last_alone = last_alone + BESIDE + bare[0]
            else:
                lines += bare if len(bare) < len(aligned) else aligned
                last_alone = bare[0] if len(bare) == 1 else ""
        return lines

    def _sums(self) -> list[str]:
        return [
            line
            for each in self.curves
            if each.composite
            for line in _paragraph([f"{each.name} =", *composite_sum(self.model, each.composite)])
        ]

    def _weights(self) -> list[str]:
        composites = [(each.name, each.composite) for each in self.curves if each.composite]
        rows = []
        for term in composite_inputs(self.curves):
            cells = [
                [f"{name}: {'+' if weight > 0 else ''}{number(weight)}"]
                for name, line in composites
                for each, weight in zip(line.inputs, line.weights.tolist(), strict=True)
                if each == term
            ]
            if isinstance(term, Slope):
                cells.append([range_text(self.model, term)])
            rows.append(_Row(input_name(self.model, term), cells))
        if not rows:
            return []
        names = ", ".join(name for name, _ in composites)
        subject = f"Each of {names}" if len(composites) > 1 else f"Composite {names}"
        heading = f"{subject} is the sum of its weights times these inputs, held within their ranges:"
        return _paragraph(heading.split(" ")) + self._set(rows, WIDTH)

    def _tree(self) -> list[str]:
        model = self.model
        if model.tree.n_leaves == 1 and not model.formulas.any():
            return []
        leaves = self._leaf_rows()
        room = WIDTH - min(max(len(row.lines(0, WIDTH)[0]) for row in leaves) + len(GAP), WIDTH // 2)
        outline = [_TreeLine("always", 0)] if model.tree.n_leaves == 1 else self._children(0, 0, room)
        margin = min(max(len(line.text) for line in outline if line.leaf is not None), room)
        lines = []
        for line in outline:
            if line.leaf is None:
                lines.append(line.text)
            else:
                leaf = leaves[line.leaf].lines(0, WIDTH - margin - len(GAP))
                starts = itertools.chain([line.text], itertools.repeat(""))
                lines += [start.ljust(margin) + GAP + text for start, text in zip(starts, leaf, strict=False)]
        return lines

    def _leaf_rows(self) -> list[_Row]:
        model, weight = self.model, self.model.summary.weight
        shares = [percent(share) for share in (weight / weight.sum()).tolist()]
        whole, digits = "exposure" if has_exposure(model.loss) else "rows", len(str(len(shares) - 1))
        return [
            _Row(
                f"Leaf {leaf:<{digits}}{GAP}{share:>{max(map(len, shares))}} of {whole}",
                self._by_class(model.formulas[leaf, 0]),
            )
            for leaf, share in enumerate(shares)
        ]

    def _children(self, node: int, margin: int, room: int, lead: str = "if") -> list[_TreeLine]:
        """Both sides of a split. A leaf's conditions end within `room`, leaving space for its figures."""
        tree = self.model.tree
        texts = (replace(branch, had_missing=True).text() for branch in branches(self.model, node))
        sides = list(zip((int(tree.left[node]), int(tree.right[node])), texts, strict=True))
        if not self.is_tight:
            lead = "and" if node else "if"
            return [
                line for child, text in sides for line in self._branch(child, f"{lead} {text}", margin, room)
            ]
        (first, text), (second, _) = sorted(sides, key=lambda side: not tree.is_leaf[side[0]])
        lines = self._branch(first, f"{lead} {text}", margin, room)
        if tree.is_leaf[second] or self._curves(second, WIDTH):
            return lines + self._branch(second, "else", margin, room)
        return lines + self._children(second, margin, room, "else if")

    def _branch(self, node: int, condition: str, margin: int, room: int) -> list[_TreeLine]:
        tree, inner = self.model.tree, margin + len(INDENT)
        width = room if tree.is_leaf[node] else WIDTH
        head = [_TreeLine(" " * margin + text) for text in _paragraph(condition.split(" "), width - margin)]
        curves = [_TreeLine(" " * inner + text) for text in self._curves(node, WIDTH - inner)]
        if tree.is_leaf[node]:
            return [*head[:-1], replace(head[-1], leaf=int(tree.leaf_of_node[node])), *curves]
        return [*head, *curves, *self._children(node, inner, room)]


def _name_width(names: Iterable[str]) -> int:
    return max((len(name) for name in names if len(name) <= WIDEST_NAME), default=0)


def _paragraph(phrases: Iterable[str], width: int = WIDTH) -> list[str]:
    first, *others = phrases
    lines = [first]
    for phrase in others:
        if len(lines[-1]) + 1 + len(phrase) > width:
            lines.append(GAP + phrase)
        else:
            lines[-1] += " " + phrase
    return lines
