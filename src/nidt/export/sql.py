"""A model's rules, curves, link and guard as one SELECT statement."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
from typing_extensions import assert_never

from nidt.constraints.conditions import columns_in
from nidt.data.schema import Column
from nidt.explain.branches import Branch
from nidt.explain.formulas import WeightedTerm
from nidt.explain.leaves import Rule, leaf_rules
from nidt.export.sql_columns import encode, fixed_offset
from nidt.export.sql_curves import CurveSteps
from nidt.export.sql_dialects import DIALECTS, Dialect, case, nested
from nidt.export.sql_guard import GuardSteps, state_cells
from nidt.export.sql_query import Query, name_of
from nidt.export.sql_terms import render
from nidt.losses import LARGEST_EXPONENT, ClassLoss, Label, Link, has_exposure
from nidt.model.basis import Basis
from nidt.model.curves import Curve
from nidt.model.fitted import Model
from nidt.model.outputs import named_outputs
from nidt.model.points import PROBABILITIES
from nidt.wording import printable

FORMULA_ONLY = "This model has a neural correction, which SQL leaves out: the query gives predict_formula."
SMALLEST_EXPONENT = -700.0  # PostgreSQL raises an error where EXP would round to zero


def to_sql(model: Model, table: str, dialect: str, keep: str | Sequence[str] = ()) -> str:
    if dialect not in DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(map(repr, DIALECTS))}, not {dialect!r}.")
    sql, rules = DIALECTS[dialect], leaf_rules(model)
    keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
    columns = _columns_read(model, rules)
    _require_distinct(sql, (column.name for column in columns))

    query = Query(sql, table.split("."))
    values, readable = encode(query, columns, _flags(model))
    guard = GuardSteps(query, model.guard, values)
    offsets = [f"{values[column.name]} IS NOT NULL" for column in columns if column.offset]
    tests = readable + offsets + guard.decided()
    valid = query.let("valid", nested(tests, " AND ")) if tests else None
    outputs = guard.apply(_inverse_link(query, model.loss.link, _scores(query, model, rules, values)))
    results = _results(sql, model, outputs)
    _require_distinct(sql, [*keep, *results])
    if valid:
        results = {name: f"CASE WHEN {valid} THEN {value} END" for name, value in results.items()}
    statement = query.select({name: query.cell(name) for name in keep} | results)
    caveats = _caveats(sql, model, columns)
    for caveat in caveats:
        warnings.warn(caveat, stacklevel=3)
    return _header(sql, model, values, caveats, can_be_null=bool(valid)) + statement


def _caveats(sql: Dialect, model: Model, columns: Sequence[Column]) -> list[str]:
    """Where the query's results differ from `predict`."""
    caveats = [FORMULA_ONLY] if model.has_correction else []
    for column in columns:
        if not sql.has_zones and fixed_offset(column.zone) is None:
            caveats.append(
                f"Column {column.name!r} was fitted in the zone {column.zone}, which {sql.title} does not "
                "know. Store its times with an offset, such as +01:00: a row without one gets NULL."
            )
    return caveats


def _columns_read(model: Model, rules: Sequence[Rule]) -> list[Column]:
    names = {each.column.name for rule in rules for each in rule.conditions}
    names |= {
        model.schema.columns[j].name for rule in rules for each in rule.terms for j in each.term.columns
    }
    names |= {model.schema.columns[j].name for j in model.printed_columns}
    names |= {name for flip in model.guard.flips for name in flip.columns}
    names |= {name for _, condition in model.guard.bounds if condition for name in columns_in(condition)}
    return [column for column in model.schema.columns if column.name in names]


def _flags(model: Model) -> set[str]:
    """The columns of numbers that ran from 0 to 1 in training."""
    ranges = zip(model.schema.columns, model.columns.low, model.columns.high, strict=True)
    return {column.name for column, low, high in ranges if (column.kind, low, high) == ("number", 0, 1)}


def _require_distinct(sql: Dialect, names: Iterable[str]) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        sql.name(name)
        if (key := sql.identity(name)) in seen:
            raise ValueError(
                f"{sql.title} cannot tell the columns {seen[key]!r} and {name!r} apart. Rename one."
            )
        seen[key] = name


def _header(
    sql: Dialect, model: Model, values: Mapping[str, str], caveats: Sequence[str], *, can_be_null: bool
) -> str:
    lines = [f"Predicts {model.target!r}. Written by nidt for {sql.title}.", *caveats]
    if has_exposure(model.loss):
        lines.append("Predictions are rates per unit of exposure.")
    if can_be_null:
        lines.append("A row that Python would refuse gets NULL.")
    lines += [
        f"Guarded by {constraint}"
        for constraint in (*model.guard.flips, *(each for each, _ in model.guard.bounds))
    ]
    lines += [f"{name_of(value)} stands for the column {name!r}." for name, value in values.items()]
    return "".join(f"-- {printable(line)}\n" for line in lines)


def _scores(query: Query, model: Model, rules: Sequence[Rule], values: Mapping[str, str]) -> list[list[str]]:
    """Each output's score in each of the guard's variants."""
    sql, names, flipped = query.dialect, model.schema.names, set(model.guard.columns)
    paths = [
        (
            " AND ".join(_passes(sql, each, values[each.column.name]) for each in rule.conditions),
            str(rule.leaf),
        )
        for rule in rules[:-1]
    ]
    leaf = query.let("leaf", case("", paths, str(rules[-1].leaf)))

    def products(terms: Iterable[WeightedTerm], k: int, cells: Mapping[str, str]) -> Iterator[str]:
        for each in terms:
            value = render(sql, each.expression, lambda j: cells[names[j]])
            if each.typical:  # counted from zero, a column such as a timestamp would lose digits
                value = f"({value} - {sql.number(each.typical)})"
            yield f"{sql.number(each.coefficient[k])} * {value}"

    def shared_part(rule: Rule, k: int) -> str:
        terms = (each for each in rule.terms if flipped.isdisjoint(each.term.columns))
        return nested(
            [sql.number(model.formulas[rule.leaf, 0, k]), *products(terms, k, values)], "\n        + "
        )

    def flipped_part(variant: np.ndarray, k: int) -> str:
        """What the terms on FlipGap columns add in one variant."""
        cells, sums = {**values, **state_cells(sql, model.guard, variant)}, []
        for rule in rules:
            terms = [each for each in rule.terms if not flipped.isdisjoint(each.term.columns)]
            known = [each for each in terms if flipped.issuperset(each.term.columns)]
            others = (each for each in terms if not flipped.issuperset(each.term.columns))
            amount = sql.number(_sum_in_variant(model, known, variant, k))
            sums.append(nested([amount, *products(others, k, cells)], " + "))
        return "" if set(sums) == {sql.number(0)} else f" + {case(leaf, enumerate(sums))}"

    shared = [
        query.let("formula", case(leaf, ((rule.leaf, shared_part(rule, k)) for rule in rules)))
        for k in range(model.n_outputs)
    ]
    scores = []
    for k, formula in enumerate(shared):
        totals = zip(_with_page(query, model, values, leaf, formula, k), model.guard.variants[0], strict=True)
        scores.append([query.let("score", total + flipped_part(variant, k)) for total, variant in totals])
    return scores


def _with_page(
    query: Query, model: Model, values: Mapping[str, str], leaf: str, formula: str, k: int
) -> list[str]:
    """The leaf's formula for output `k`, plus the base and the curves, in each of the guard's variants."""
    guard, page, sql = model.guard, model.page, query.dialect
    if page is None:
        return [formula] * len(guard.variants[0])
    steps, flipped = CurveSteps(query, model.tree, leaf), set(guard.columns)

    def amount(curve: Curve, cells: Mapping[str, str]) -> str:
        return steps.amount(curve, k, lambda j: cells[model.schema.names[j]])

    def amount_in_variant(curve: Curve, variant: np.ndarray) -> str:
        if flipped.issuperset(curve.columns):
            return steps.known_amount(curve, k, _row_in_variant(model, variant))
        return amount(curve, {**values, **state_cells(sql, guard, variant)})

    shared = [amount(curve, values) for curve in page.curves if flipped.isdisjoint(curve.columns)]
    shared += [values[column.name] for column in model.schema.columns if column.offset]
    total = query.let("page", nested([sql.number(page.base[k]), *shared, formula], "\n      + "))
    varying = [curve for curve in page.curves if not flipped.isdisjoint(curve.columns)]
    return [
        nested([total, *(amount_in_variant(curve, variant) for curve in varying)], " + ")
        for variant in guard.variants[0]
    ]


def _row_in_variant(model: Model, variant: np.ndarray) -> np.ndarray:
    """An encoded row in which only the FlipGap columns mean anything."""
    row = np.zeros((1, len(model.schema.columns)))
    row[0, model.guard.columns] = variant
    return row


def _sum_in_variant(model: Model, terms: Sequence[WeightedTerm], variant: np.ndarray, k: int) -> float:
    """What terms that read only FlipGap columns add to output `k` in one variant."""
    row = _row_in_variant(model, variant)
    centered = Basis.of((each.term, each.typical, 1.0) for each in terms).expand(row)[0]
    return float(centered @ [each.coefficient[k] for each in terms])


def _passes(sql: Dialect, condition: Branch, value: str) -> str:
    if condition.codes is not None:
        codes = ", ".join(map(str, sorted(condition.codes)))
        tests = [f"{value} IN ({codes})" if codes else "FALSE"]
    else:
        ends = ((">", condition.low, -math.inf), ("<=", condition.high, math.inf))
        tests = [f"{value} {sign} {sql.exact(end)}" for sign, end, unbounded in ends if end != unbounded]
    test = " AND ".join(tests) or f"{value} IS NOT NULL"
    return f"({test} OR {value} IS NULL)" if condition.missing else test


def _inverse_link(query: Query, link: Link, scores: list[list[str]]) -> list[list[str]]:
    sql = query.dialect

    def each(linked: Callable[[str], str]) -> list[list[str]]:
        return [[query.let("linked", linked(score)) for score in output] for output in scores]

    def exp(value: str) -> str:
        return f"EXP({sql.clip(value, SMALLEST_EXPONENT, LARGEST_EXPONENT)})"

    match link:
        case "identity":
            return scores
        case "log":
            return each(exp)
        case "sqrt":
            return each(lambda score: f"{score} * {sql.greatest([score, sql.number(0)])}")
        case "logit":
            return each(lambda score: f"1 / (1 + {exp(f'-{score}')})")
        case "share":
            shares = each(lambda score: sql.clip(score, 0, 1))
            return _normalized(query, shares) if len(shares) > 1 else shares
        case "softmax":
            return _softmax(query, scores)
        case _:
            assert_never(link)


def _softmax(query: Query, scores: list[list[str]]) -> list[list[str]]:
    sql = query.dialect
    tops = [query.let("top", sql.greatest(variant)) for variant in zip(*scores, strict=True)]
    odds = [
        [
            query.let("odds", f"EXP({sql.clip(f'{score} - {top}', -LARGEST_EXPONENT, 0)})")
            for score, top in zip(output, tops, strict=True)
        ]
        for output in scores
    ]
    return _normalized(query, odds)


def _normalized(query: Query, outputs: list[list[str]]) -> list[list[str]]:
    """Divide the classes' numbers by their sum, in each variant."""
    totals = [query.let("total", nested(variant, " + ")) for variant in zip(*outputs, strict=True)]
    return [
        [query.let("share", f"{each} / {total}") for each, total in zip(output, totals, strict=True)]
        for output in outputs
    ]


def _results(sql: Dialect, model: Model, outputs: list[str]) -> dict[str, str]:
    loss = model.loss
    if not isinstance(loss, ClassLoss):
        return named_outputs(loss, outputs[0])
    labels = [_label(sql, label) for label in loss.classes]
    points = None
    if (scale := model.points) is not None:
        held = sql.clip(outputs[0], *PROBABILITIES)
        zero, slope = sql.number(float(scale.of_score(0.0))), sql.number(scale.per_log_odds)
        exact = f"{zero} + {slope} * LN({held} / (1 - {held}))"
        points = f"CAST(ROUND({exact}) AS INTEGER)"
    if loss.is_binary:
        decision = case("", [(f"{outputs[0]} > {sql.exact(loss.threshold)}", labels[1])], labels[0])
        outputs = [f"1 - {outputs[0]}", outputs[0]]
    else:
        decision = case(sql.greatest(outputs), zip(outputs, labels, strict=True))
    return named_outputs(loss, decision, outputs, points=points)


def _label(sql: Dialect, label: Label) -> str:
    if isinstance(label, str):
        return sql.text(label)
    return sql.exact(label) if isinstance(label, float) else str(label).upper()
