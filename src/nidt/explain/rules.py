"""A model's leaves as rules in the user's names and units: the one list behind text, tables and plots."""

import itertools
import textwrap
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nidt.data.schema import Column
from nidt.explain import scores
from nidt.explain.formulas import WIDTH, Term, as_product, as_sum, linear_terms, wrap_pieces
from nidt.losses import ClassLoss, has_exposure
from nidt.model.fitted import Model
from nidt.wording import cell, level, level_names, one_of, percent, printable

PRECISION = 1e-4  # of the scores' spread: the most that rounding one printed number moves a result
LARGEST = float(np.finfo(float).max)  # as a threshold, it parts missing values from all others


@dataclass(frozen=True)
class Branch:
    """The values of one column that pass: a range `low < x <= high` or a set of codes, and maybe missing."""

    column: Column
    low: float = -np.inf
    high: float = np.inf
    codes: frozenset[int] | None = None  # len(column.levels) stands for any other value
    missing: bool = True
    had_gaps: bool = True  # if not, the text leaves missing values to the notes
    stand_in: int | None = None  # the level that unseen values follow, if the text leaves them to the notes

    def __and__(self, other: "Branch") -> "Branch":
        codes = None if self.codes is None or other.codes is None else self.codes & other.codes
        low, high = max(self.low, other.low), min(self.high, other.high)
        return replace(self, low=low, high=high, codes=codes, missing=self.missing and other.missing)

    def text(self, *, most_levels: int | None = None) -> str:
        name, missing = printable(self.column.name), self.missing and self.had_gaps
        if self.codes is not None:
            return self._levels_text(name, self.codes, most_levels)
        if self.low >= min(self.high, LARGEST) or self.high <= -LARGEST:
            return f"{name} is missing"
        low, high = (cell(self.column, end) if abs(end) < LARGEST else None for end in (self.low, self.high))
        if not (low or high):
            return f"{name} is not missing"
        text = (
            f"{low} < {name} <= {high}" if low and high else f"{name} > {low}" if low else f"{name} <= {high}"
        )
        return f"{text} or missing" if missing else text

    def _levels_text(self, name: str, codes: frozenset[int], most: int | None) -> str:
        levels = level_names(self.column)
        negated = len(levels) in codes  # only a list of exceptions can include unseen values
        if len(levels) == 2 and len(own := codes - {2}) == 1:  # "is yes" reads better than "is not no"
            text = f"{name} is {level(levels[min(own)])}"
            if negated and self.stand_in is None:
                text += " or other"
            return f"{text} or missing" if self.missing and self.had_gaps else text
        listed = sorted(label for code, label in enumerate(levels) if (code in codes) != negated)
        lists_missing = self.missing != negated and self.had_gaps
        if negated:
            return f"{name} is {self._none_of(listed, most, missing=lists_missing)}"
        return f"{name} is {one_of(listed, most, missing=lists_missing) or 'other'}"

    @staticmethod
    def _none_of(levels: list[str], most: int | None, *, missing: bool) -> str:
        """Several exceptions take "neither", because "not A or B" can be read as "B, or not A"."""
        shown = levels if most is None or len(levels) <= most else levels[: most - 1]
        names = [level(label) for label in shown]
        if len(shown) < len(levels):
            names.append(f"{len(levels) - len(shown)} others")
        if missing:
            names.append("missing")
        if len(names) < 2:
            return f"not {names[0]}" if names else "anything"
        return f"neither {', '.join(names[:-1])} nor {names[-1]}"


@dataclass(frozen=True)
class Rule:
    leaf: int
    conditions: tuple[Branch, ...]
    intercept: np.ndarray
    terms: tuple[Term, ...]
    share: float  # of the training rows
    typical_correction: float
    observed: np.ndarray  # the mean target of those rows, for each output

    @property
    def formula_terms(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if not term.is_unseen)


@dataclass(frozen=True, repr=False)
class Rules:
    """One rule for each leaf. Print it for text, or call `to_frame` for every digit."""

    model: Model
    rules: tuple[Rule, ...]

    def __len__(self) -> int:
        return len(self.rules)

    def __getitem__(self, leaf: int) -> Rule:
        return self.rules[leaf]

    def __repr__(self) -> str:
        blocks = [self._rule_text(rule) for rule in self.rules]
        if notes := self.notes():
            blocks.append("\n".join(_wrap(note, "  " * note.startswith(" ")) for note in notes))
        return "\n\n".join(blocks)

    def to_frame(self) -> pd.DataFrame:
        """One row for each printed number. A slope acts on its column clamped to [low, high].

        Coefficients add up to the score. Under a log link, `factor` is their exponential.
        """
        loss, records = self.model.loss, []
        labels = loss.classes[-self.model.n_outputs :] if isinstance(loss, ClassLoss) else (None,)
        for rule, (k, label) in itertools.product(self.rules, enumerate(labels)):
            head = {"leaf": rule.leaf, "conditions": self.conditions_text(rule), "share": rule.share}
            head |= {"class": label, "observed": rule.observed[k]}
            records.append(
                head | {"term": "(intercept)", "kind": "intercept", "coefficient": rule.intercept[k]}
            )
            for term in rule.terms:
                record = head | {"term": term.label, "kind": "unseen", "coefficient": term.coefficient[k]}
                if not term.is_unseen:
                    record |= {"kind": term.kind, "column": term.column.name}
                if term.kind == "slope":
                    record |= {"low": term.low, "high": term.high, "if_missing": term.fill}
                records.append(record)
        names = "leaf conditions share class observed term column kind coefficient low high if_missing"
        frame = pd.DataFrame(records, columns=names.split())
        if loss.link == "log":
            with np.errstate(over="ignore"):
                frame.insert(frame.columns.tolist().index("low"), "factor", np.exp(frame["coefficient"]))
        return frame if isinstance(loss, ClassLoss) else frame.drop(columns=["class", "observed"])

    def conditions_text(self, rule: Rule) -> str:
        texts = [condition.text() for condition in rule.conditions]
        if len(texts) > 1:
            texts = [f"({text})" if " or " in text or " nor " in text else text for text in texts]
        return " and ".join(texts) or "always"

    def formula(self, rule: Rule, output: int = 0) -> list[str]:
        """The right side of a formula: a number, then pieces that add or, under a log link, multiply."""
        write = as_product if self.model.loss.link == "log" else as_sum
        return write(float(rule.intercept[output]), rule.formula_terms, output, PRECISION * self.model.scale)

    def equation(self, rule: Rule, output: int = 0) -> list[str]:
        """The formula, after what it gives."""
        return [f"{scores.formula_gives(self.model, output)} =", *self.formula(rule, output)]

    def equations(self, rule: Rule) -> list[list[str]]:
        """One for each output. Many classes' shares are a single list."""
        if self.model.loss.link != "share" or self.model.n_outputs == 1:
            return [self.equation(rule, output) for output in range(self.model.n_outputs)]
        order = np.argsort(-rule.intercept, kind="stable").tolist()
        shares = [" ".join(self.equation(rule, k)) for k in order if self.formula(rule, k) != ["0"]]
        return [[f"{share}," for share in shares[:-1]] + shares[-1:]]

    def facts(self, rule: Rule) -> str:
        """The leaf's size, its observed rate or commonest class, and its correction or its decision."""
        model, loss = self.model, self.model.loss
        facts = [f"{percent(rule.share)} of {'exposure' if has_exposure(loss) else 'rows'}"]
        if isinstance(loss, ClassLoss):
            k = int(rule.observed.argmax())
            facts.append(f"observed {scores.output_class(model, k)}: {percent(rule.observed[k])}")
            if not (rule.formula_terms or model.has_correction or model.guard.bounds or model.guard.flips):
                decision = loss.decide(loss.inverse_link(np, rule.intercept[None]))[0]
                facts.append(f"decision: {scores.classes(model)[decision]}")
        if model.has_correction:
            facts.append(f"typical correction {scores.correction_size(model, rule.typical_correction, 2)}")
        return ", ".join(facts)

    def legend(self) -> list[str]:
        """What the signs in the formulas mean, and how their result becomes a prediction."""
        pieces = [piece for rule in self.rules for each in self.equations(rule) for piece in each[1:]]
        notes = scores.notes(self.model)
        if self.model.loss.link == "share" and self.model.n_outputs > 1:
            notes.insert(1, "A class that a leaf does not list has probability 0.")
        if any(piece.endswith("]") for piece in pieces):
            notes.append("[...] counts as 1 where it is true and 0 elsewhere.")
        if any(piece.endswith("}") for piece in pieces):
            neutral = int(self.model.loss.link == "log")
            notes.append(f"column {{...}} is the number listed for the row's value, or {neutral} if none is.")
        stand_ins = {
            f"{printable(each.column.name)} is {cell(each.column, each.stand_in)}": None
            for rule in self.rules
            for each in rule.conditions
            if each.stand_in is not None
        }
        if stand_ins:
            notes.append(f"Splits count a value unseen in training as: {'; '.join(stand_ins)}.")
        if any(" or other" in self.conditions_text(rule) for rule in self.rules):
            notes.append('"other" is any value unseen in training.')
        return notes

    def notes(self) -> list[str]:
        """What else a reader needs in order to work a prediction out by hand."""
        terms = [term for rule in self.rules for term in rule.formula_terms]
        notes = [note for j in range(len(self.model.schema.columns)) if (note := self._column_note(j, terms))]
        if any(term.kind == "slope" for term in terms):
            notes.insert(0, "Formulas count a value outside its range as the nearer end.")
        elif notes:
            notes.insert(0, "These columns had few or no missing values in training:")
        notes = self.legend() + notes
        if any(term.column.kind == "date" and term.kind == "slope" for term in terms):
            notes.append("days() counts the days since 1970-01-01.")
        for term in {term.column.name: term for term in terms if term.label.endswith(" is rare")}.values():
            if common := level_names(term.column)[: term.codes.start]:
                notes.append(f"{term.label} unless it is missing or {one_of(sorted(common))}.")
        notes += self._unseen_notes()
        if self.model.has_correction:
            cap = self.model.max_correction
            limit = "" if cap is None else f" of at most {scores.correction_size(self.model, cap, 6)}"
            notes.append(f"predict applies a neural correction{limit} too; predict_formula does not.")
        if self.model.constraints:
            enforced = self.model.guard.bounds or self.model.guard.flips
            notes.append(
                "Constraints" + ", with Bounds and FlipGap enforced after the formula" * bool(enforced) + ":"
            )
            notes += [f" {printable(str(limit))}" for limit in self.model.constraints]
        return notes

    def _unseen_notes(self) -> list[str]:
        """By column and leaf, what a level that training never met does to the formula."""
        amounts: dict[str, dict[int, np.ndarray]] = {}
        for rule in self.rules:
            for term in (term for term in rule.terms if term.is_unseen):
                by_leaf = amounts.setdefault(term.column.name, {})
                by_leaf[rule.leaf] = by_leaf.get(rule.leaf, 0) + term.coefficient
        if not amounts:
            return []
        multiplies, tolerance = self.model.loss.link == "log", PRECISION * self.model.scale
        write = as_product if multiplies else as_sum
        notes = [
            "A value unseen in training counts as its column's average. It has no term, and "
            + ("multiplies the formula by:" if multiplies else "adds:")
        ]
        for name, by_leaf in amounts.items():
            entries = (
                f"{' / '.join(write(each, (), 0, tolerance)[0] for each in amount.tolist())} in leaf {leaf}"
                for leaf, amount in by_leaf.items()
            )
            notes.append(f" {printable(name)}: {'; '.join(entries)}")
        return notes

    def _column_note(self, j: int, terms: list[Term]) -> str | None:
        model, tree = self.model, self.model.tree
        column, typical = model.schema.columns[j], float(model.columns.typical[j])
        slopes = [term for term in terms if term.column is column and term.kind == "slope"]
        thresholds = tree.threshold[(tree.column == j) & ~tree.is_leaf]
        if not slopes and (model.columns.had_gaps[j] or not len(thresholds)):
            return None
        name, tolerance = printable(column.name), 0.005 * abs(typical)
        if slopes:
            low, high = float(model.columns.low[j]), float(model.columns.high[j])
            steepest = max(np.abs(term.coefficient).max() for term in slopes)
            tolerance = min(PRECISION * model.scale / steepest, 1e-3 * (high - low))
        # The printed stand-in for a missing value must take the same branches as the exact one.
        fill = cell(column, typical, min(tolerance, np.abs(thresholds - typical).min(initial=np.inf) / 2))
        span = f"{cell(column, low, tolerance)} to {cell(column, high, tolerance)}; " if slopes else ""
        return f" {name}: {span}missing counts as {fill}{' in formulas' * bool(model.columns.had_gaps[j])}"

    def _rule_text(self, rule: Rule) -> str:
        condition = f"if {self.conditions_text(rule)}" if rule.conditions else "always"
        lines = [f"Leaf {rule.leaf} ({self.facts(rule)})", _wrap(condition, "  ")]
        return "\n".join(lines + [wrap_pieces(equation) for equation in self.equations(rule)])


def make_rules(model: Model) -> Rules:
    share = model.summary.weight / model.summary.weight.sum()
    rules = []
    for leaf, conditions in enumerate(_paths(model)):
        intercept, terms = linear_terms(model, model.formulas[leaf])
        correction = float(model.summary.typical_correction[leaf])
        observed = model.summary.mean_target[leaf]
        rules.append(Rule(leaf, conditions, intercept, terms, float(share[leaf]), correction, observed))
    return Rules(model, tuple(rules))


def branches(model: Model, node: int) -> tuple[Branch, Branch]:
    """The conditions for going left and right at an inner node."""
    tree = model.tree
    column, had_gaps = (
        model.schema.columns[tree.column[node]],
        bool(model.columns.had_gaps[tree.column[node]]),
    )
    left = Branch(column, missing=bool(tree.missing_left[node]), had_gaps=had_gaps)
    right = replace(left, missing=not left.missing)
    if column.kind != "category":
        return replace(left, high=float(tree.threshold[node])), replace(
            right, low=float(tree.threshold[node])
        )
    goes_left = tree.level_left[tree.level_start[node] :][: len(column.levels) + 1]
    left_codes, right_codes = (frozenset(np.flatnonzero(side).tolist()) for side in (goes_left, ~goes_left))
    stand_in = _stand_in(model, int(tree.column[node]))
    return (
        replace(left, codes=left_codes, stand_in=stand_in),
        replace(right, codes=right_codes, stand_in=stand_in),
    )


def _stand_in(model: Model, j: int) -> int | None:
    """Of a column's two levels, the one that unseen values follow at every split, if there is one."""
    if len(model.schema.columns[j].levels) != 2:
        return None
    tree = model.tree
    sides = tree.level_left[tree.level_start[(tree.column == j) & ~tree.is_leaf][:, None] + np.arange(3)]
    return next((code for code in range(2) if (sides[:, code] == sides[:, 2]).all()), None)


def _paths(model: Model) -> list[tuple[Branch, ...]]:
    """Each leaf's conditions, with those on the same column merged."""
    tree = model.tree
    paths: dict[int, dict[str, Branch]] = {0: {}}
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        for child, condition in zip((tree.left[node], tree.right[node]), branches(model, node), strict=True):
            earlier = paths[node].get(condition.column.name)
            paths[int(child)] = paths[node] | {
                condition.column.name: earlier & condition if earlier else condition
            }
    return [tuple(paths[node].values()) for node in np.flatnonzero(tree.is_leaf).tolist()]


def _wrap(text: str, indent: str) -> str:
    return textwrap.fill(
        text.strip(),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "   ",
        break_long_words=False,
        break_on_hyphens=False,
    )
