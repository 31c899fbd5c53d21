"""A model's rules, link and guard as one SELECT statement."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from nidt.constraints.conditions import columns_in
from nidt.data.schema import Column
from nidt.explain.formulas import Term, linear_terms
from nidt.explain.rules import Branch, Rule, make_rules
from nidt.export.sql_columns import encode, fixed_offset
from nidt.export.sql_dialects import DIALECTS, Dialect, case, nested
from nidt.export.sql_guard import GuardSteps
from nidt.export.sql_query import Query
from nidt.losses import LARGEST_EXPONENT, ClassLoss, Label, Link, has_exposure
from nidt.model.basis import RAMP
from nidt.model.fitted import Model
from nidt.wording import printable

FORMULA_ONLY = "This model has a neural correction, which SQL leaves out: the query gives predict_formula."
SMALLEST_EXPONENT = -700.0  # PostgreSQL raises an error where EXP would round to zero


def to_sql(model: Model, table: str, dialect: str, keep: str | Sequence[str] = ()) -> str:
    if dialect not in DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(map(repr, DIALECTS))}, not {dialect!r}.")
    sql, rules = DIALECTS[dialect], make_rules(model).rules
    keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
    columns = _columns_read(model, rules)
    _require_distinct(sql, (column.name for column in columns))

    query = Query(sql, table.split("."))
    values, readable = encode(query, columns, _flags(model))
    guard = GuardSteps(query, model.guard, values)
    tests = readable + guard.decided()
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
    names |= {term.column.name for rule in rules for term in rule.terms}
    names |= {name for limit in model.guard.flips for name in limit.columns}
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
        f"Guarded by {limit}" for limit in (*model.guard.flips, *(each for each, _ in model.guard.bounds))
    ]
    lines += [f"{value} stands for the column {name!r}." for name, value in values.items()]
    return "".join(f"-- {printable(line)}\n" for line in lines)


def _scores(query: Query, model: Model, rules: Sequence[Rule], values: Mapping[str, str]) -> list[list[str]]:
    """Each output's score in each of the guard's variants."""
    sql, flipped = query.dialect, [model.schema.names[j] for j in model.guard.columns]
    paths = [
        (
            " AND ".join(_passes(sql, each, values[each.column.name]) for each in rule.conditions),
            str(rule.leaf),
        )
        for rule in rules[:-1]
    ]
    leaf = query.let("leaf", case("", paths, str(rules[-1].leaf)))
    intercepts = [_centered_intercept(model, rule) for rule in rules]

    def formula(rule: Rule, k: int) -> str:
        products = (
            f"{sql.number(term.coefficient[k])} * {_factor(sql, term, values[term.column.name])}"
            for term in rule.terms
            if term.column.name not in flipped
        )
        return nested([sql.number(intercepts[rule.leaf][k]), *products], "\n        + ")

    def offset(variant: np.ndarray, k: int) -> str:
        codes = dict(zip(flipped, variant, strict=True))
        sums = [sum(term.coefficient[k] for term in rule.terms if _is_on(term, codes)) for rule in rules]
        return f" + {case(leaf, enumerate(map(sql.number, sums)))}" if any(sums) else ""

    shared = [
        query.let("formula", case(leaf, ((rule.leaf, formula(rule, k)) for rule in rules)))
        for k in range(model.n_outputs)
    ]
    return [
        [query.let("score", score + offset(variant, k)) for variant in model.guard.variants[0]]
        for k, score in enumerate(shared)
    ]


def _centered_intercept(model: Model, rule: Rule) -> np.ndarray:
    """For slopes that count from their `fill`. From zero, a column such as a timestamp would lose digits."""
    coefficients = model.formulas[rule.leaf].copy()
    coefficients[1:][model.basis.kind == RAMP] = 0
    return linear_terms(model, coefficients)[0]


def _is_on(term: Term, codes: Mapping[str, float]) -> bool:
    if (code := codes.get(term.column.name)) is None:
        return False
    return term.kind == "missing" if math.isnan(code) else int(code) in term.codes


def _factor(sql: Dialect, term: Term, value: str) -> str:
    if term.kind == "slope":
        centered = f"{sql.clip(value, term.low, term.high)} - {sql.number(term.fill)}"
        return f"CASE WHEN {value} IS NULL THEN 0 ELSE {centered} END"
    test = "IS NULL" if term.kind == "missing" else f"BETWEEN {term.codes[0]} AND {term.codes[-1]}"
    return f"CASE WHEN {value} {test} THEN 1 ELSE 0 END"


def _passes(sql: Dialect, condition: Branch, value: str) -> str:
    if condition.codes is not None:
        codes = ", ".join(map(str, sorted(condition.codes)))
        tests = [f"{value} IN ({codes})" if codes else "FALSE"]
    else:
        ends = ((">", condition.low, -math.inf), ("<=", condition.high, math.inf))
        tests = [f"{value} {sign} {sql.exact(end)}" for sign, end, unlimited in ends if end != unlimited]
    test = " AND ".join(tests) or f"{value} IS NOT NULL"
    return f"({test} OR {value} IS NULL)" if condition.missing else test


def _inverse_link(query: Query, link: Link, scores: list[list[str]]) -> list[list[str]]:
    sql = query.dialect
    if link == "softmax":
        tops = [query.let("top", sql.greatest(variant)) for variant in zip(*scores, strict=True)]
        odds = [
            [
                query.let("odds", f"EXP({sql.clip(f'{score} - {top}', -LARGEST_EXPONENT, 0)})")
                for score, top in zip(output, tops, strict=True)
            ]
            for output in scores
        ]
        return _normalized(query, odds)

    def linked(score: str) -> str:
        return {
            "identity": score,
            "log": f"EXP({sql.clip(score, SMALLEST_EXPONENT, LARGEST_EXPONENT)})",
            "sqrt": f"{score} * {sql.greatest([score, sql.number(0)])}",
            "logit": f"1 / (1 + EXP({sql.clip(f'-{score}', SMALLEST_EXPONENT, LARGEST_EXPONENT)}))",
            "share": sql.clip(score, 0, 1),
        }[link]

    outputs = [[query.let("linked", linked(score)) for score in output] for output in scores]
    return _normalized(query, outputs) if link == "share" and len(outputs) > 1 else outputs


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
        return {"prediction": outputs[0]}
    labels = [_label(sql, label) for label in loss.classes]
    if loss.is_binary:
        decision = case("", [(f"{outputs[0]} > {sql.exact(loss.threshold)}", labels[1])], labels[0])
        outputs = [f"1 - {outputs[0]}", outputs[0]]
    else:
        decision = case(sql.greatest(outputs), zip(outputs, labels, strict=True))
    names = (f"probability_{label}" for label in loss.classes)
    return {"prediction": decision, **dict(zip(names, outputs, strict=True))}


def _label(sql: Dialect, label: Label) -> str:
    if isinstance(label, str):
        return sql.text(label)
    return sql.exact(label) if isinstance(label, float) else str(label).upper()
