"""A model's leaves as rules in the user's names and units: the one list behind text, tables and plots."""

import itertools
import textwrap
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nidt.explain import scores
from nidt.explain.formulas import WIDTH, Formula, Lookup, Phrases, Power, flattened, wrap_phrases
from nidt.explain.leaves import Rule, leaf_rules
from nidt.explain.notation import TYPED, Signs, label
from nidt.explain.notes import Note, all_notes
from nidt.explain.page import NamedCurve, named_curves
from nidt.explain.page_frame import page_frame
from nidt.explain.page_notes import page_notes
from nidt.explain.page_text import page_text
from nidt.losses import ClassLoss, has_exposure
from nidt.model.expression import Clamped, Expression
from nidt.model.fitted import Model
from nidt.wording import percent, printable


@dataclass(frozen=True, repr=False)
class Rules:
    """A model's page, or one rule for each leaf. Print it for text, or call `to_frame` for every digit."""

    model: Model

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        return leaf_rules(self.model)

    @cached_property
    def curves(self) -> tuple[NamedCurve, ...]:
        return () if self.model.page is None else named_curves(self.model)

    @property
    def n_numbers(self) -> int:
        """How many fitted numbers the rules hold.

        They are the base, each split, each coefficient, amount or offset that is not zero, each point of a
        curve that is not an end of its column's range, and all but one of each composite's weights. Levels
        that share an amount count once, and amounts for unseen values do not count.
        """
        model = self.model
        in_leaves = sum(
            np.count_nonzero([rule.intercept, *(each.coefficient for each in rule.formula_terms)])
            for rule in self.rules
        )
        base = 0 if model.page is None else model.n_outputs
        return int(base + sum(each.n_numbers for each in self.curves) + model.tree.n_leaves - 1 + in_leaves)

    def __len__(self) -> int:
        return len(self.rules)

    def __getitem__(self, leaf: int) -> Rule:
        return self.rules[leaf]

    def __repr__(self) -> str:
        if self.model.page is not None:
            return page_text(self.model, self.curves)
        blocks = [self._rule_text(rule) for rule in self.rules]
        if lines := [_wrap(note.text, "  " if note.is_detail else "") for note in self.notes()]:
            blocks.append("\n".join(lines))
        return "\n\n".join(blocks)

    def to_frame(self) -> pd.DataFrame:
        """One row for each printed number. A slope acts on its column clamped to [low, high].

        Coefficients add up to the score. Under a log link, `factor` is their exponential. A plain tree's
        printout then counts each slope from an `origin`, in steps of `unit`, and `printed` has its numbers.

        For a page, `kind` is "base", a leaf's "offset", or a part of the curve numbered `curve`, which serves
        the rows in `leaves`: a "point" at `value`, a "band" from `low` to under `high`, a "special" `value`,
        the amount for some `levels`, for a "missing" value, for
        any "other" level or for one "unseen" in training, or the "weight" of a composite's input.
        """
        if self.model.page is not None:
            return page_frame(self.model, self.curves)
        model, loss, records = self.model, self.model.loss, []
        classes = loss.classes[-model.n_outputs :] if isinstance(loss, ClassLoss) else (None,)
        for rule, (k, class_) in itertools.product(self.rules, enumerate(classes)):
            head = {"leaf": rule.leaf, "conditions": rule.conditions_text(), "share": rule.share}
            head |= {"class": class_, "observed": rule.observed[k]}
            records.append(
                head
                | {"term": "(intercept)", "kind": "intercept", "coefficient": rule.intercept[k]}
                | {"printed": rule.formulas[k].constant}
            )
            as_printed = _as_printed(rule.formulas[k])
            for each in rule.terms:
                column = ", ".join(model.schema.columns[j].name for j in each.term.columns)
                record = head | {"kind": each.term.kind}
                if each.term.in_formula:
                    record |= {"term": label(model, each.expression), "column": column}
                else:
                    record["term"] = f"{printable(column)} is {each.term.kind}"
                if isinstance(value := each.expression, Clamped):
                    record |= {"low": value.low, "high": value.high, "if_missing": value.if_missing}
                records.append(
                    record | {"coefficient": each.coefficient[k]} | as_printed.get(each.expression, {})
                )
        names = "leaf conditions share class observed term column kind coefficient low high if_missing"
        names += " printed origin unit" if loss.link == "log" else ""
        frame = pd.DataFrame(records, columns=names.split())
        if loss.link == "log":
            with np.errstate(over="ignore"):
                frame.insert(frame.columns.tolist().index("low"), "factor", np.exp(frame["coefficient"]))
        return frame if isinstance(loss, ClassLoss) else frame.drop(columns=["class", "observed"])

    def equation(self, rule: Rule, output: int = 0, signs: Signs = TYPED) -> list[Phrases]:
        """What the formula gives, its number, and then each of its terms."""
        return [[f"{scores.formula_gives(self.model, output)} ="], *rule.formulas[output].written(signs)]

    def equations(self, rule: Rule, signs: Signs = TYPED) -> list[list[Phrases]]:
        """One for each output. Many classes' shares are a single list."""
        if not scores.lists_shares(self.model):
            return [self.equation(rule, output, signs) for output in range(self.model.n_outputs)]
        order = np.argsort(-rule.intercept, kind="stable").tolist()
        listed = [k for k in order if rule.formulas[k].constant or rule.formulas[k].terms]
        *first, last = (" ".join(flattened(self.equation(rule, k, signs))) for k in listed)
        return [[*([f"{share},"] for share in first), [last]]]

    def facts(self, rule: Rule) -> str:
        """The leaf's size, its observed rate or commonest class, and its correction or its decision."""
        model, loss = self.model, self.model.loss
        facts = [f"{percent(rule.share)} of {'exposure' if has_exposure(loss) else 'rows'}"]
        if isinstance(loss, ClassLoss):
            k = int(rule.observed.argmax())
            facts.append(f"observed {scores.output_class(model, k)}: {percent(rule.observed[k])}")
            is_constant = model.page is None and not rule.formula_terms
            if is_constant and not (model.has_correction or model.guard.bounds or model.guard.flips):
                decision = loss.decide(loss.inverse_link(np, rule.intercept[None]))[0]
                facts.append(f"decision: {scores.classes(model)[decision]}")
        if model.has_correction and model.page is None:
            facts.append(f"typical correction {scores.correction_size(model, rule.typical_correction, 2)}")
        return ", ".join(facts)

    def notes(self) -> list[Note]:
        """What else a reader needs in order to work a prediction out by hand."""
        if self.model.page is not None:
            return [Note(" ".join(phrases)) for phrases in page_notes(self.model, self.curves)]
        return all_notes(self.model, self.rules)

    def _rule_text(self, rule: Rule) -> str:
        condition = f"if {rule.conditions_text()}" if rule.conditions else "always"
        lines = [f"Leaf {rule.leaf} ({self.facts(rule)})", _wrap(condition, "  ")]
        return "\n".join(lines + [wrap_phrases(flattened(equation)) for equation in self.equations(rule)])


def _as_printed(formula: Formula) -> dict[Expression, dict[str, float]]:
    """Of a product: each term's factor, and how its exponent is counted."""
    printed: dict[Expression, dict[str, float]] = {}
    for term in formula.terms:
        if isinstance(term, Power):
            printed[term.expression] = {"printed": term.base, "origin": term.origin, "unit": term.unit}
        elif isinstance(term, Lookup):
            printed |= {
                test: {"printed": factor, "origin": 0.0, "unit": 1.0} for test, factor in term.entries
            }
    return printed


def _wrap(text: str, indent: str) -> str:
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "   ",
        break_long_words=False,
        break_on_hyphens=False,
    )
