"""What every kind of term promises. The terms come from fitted models, so a new kind is tested as it is."""

import copy
import math
import pickle
import sqlite3
from contextlib import closing
from functools import cached_property
from typing import get_args

import duckdb
import msgspec
import numpy as np
import pytest
from fixtures.make import loans
from msgspec.structs import replace
from numpy.testing import assert_allclose

import nidt
from nidt.explain.notation import TYPESET, label
from nidt.export.sql_dialects import DIALECTS
from nidt.export.sql_terms import render
from nidt.model.expression import Clamped, Constant, HasLevel, IsMissing, Logarithm, Product, Sum, span, walk
from nidt.model.terms import Log, Term

every_kind = pytest.mark.parametrize("kind", get_args(Term), ids=lambda kind: kind.__name__)


def interpret(expression, row):
    match expression:
        case Constant(value):
            return value
        case Clamped(column, low, high, if_missing, codes):
            cell = row[column]
            return if_missing if math.isnan(cell) or cell in codes else min(max(cell, low), high)
        case Logarithm(number):
            return math.log(interpret(number, row))
        case HasLevel(column, codes):
            return float(row[column] in list(codes))
        case IsMissing(column):
            return float(math.isnan(row[column]))
        case Sum(parts):
            return sum(interpret(part, row) for part in parts)
        case Product(parts):
            return math.prod(interpret(part, row) for part in parts)
    raise TypeError(f"Teach this interpreter {expression!r}.")


def reachable(value, *, with_cached=False):
    """The value and all that it holds. With `with_cached`, also what it works out on first use."""
    yield value
    parts = []
    if isinstance(value, tuple | list):
        parts = list(value)
    elif type(value).__module__.startswith("nidt.model"):
        if with_cached:
            for name, member in vars(type(value)).items():
                if isinstance(member, cached_property):
                    getattr(value, name)
        fields = msgspec.structs.astuple(value) if isinstance(value, msgspec.Struct) else ()
        parts = [*fields, *getattr(value, "__dict__", {}).values()]
    for part in parts:
        yield from reachable(part, with_cached=with_cached)


@pytest.fixture(scope="module")
def estimators(quick, customers):
    constraints = [nidt.Monotone("age"), nidt.FlipGap("smoker", 3000), nidt.Bounds(lower=0)]
    return [
        quick(max_correction=None).fit(*customers),
        quick(constraints=constraints, max_correction=None).fit(*customers),
        quick(max_correction=0).fit(*loans()),
        nidt.TreeRegressor(max_leaves=1).fit(*customers),
    ]


@pytest.fixture(scope="module")
def model(estimators):
    return estimators[-1].model_


def odd_values(model, j):
    """Encoded values of a column, rising: every code, or numbers from far below its range to far above."""
    column, low, high = model.schema.columns[j], model.columns.low[j], model.columns.high[j]
    if column.kind == "category":
        return np.arange(len(column.levels) + 1.0)
    return np.r_[-1e12, low - 1, np.linspace(low, high, 40), high + 1, 1e12]


def messy_rows(model):
    rng = np.random.default_rng(0)
    columns = [rng.choice(odd_values(model, j), 200) for j in range(len(model.schema.columns))]
    return np.where(rng.random((200, len(columns))) < 0.15, np.nan, np.transpose(columns))


def examples(estimators, kind):
    """Each model with its terms of that kind, from the formulas and from the network's inputs."""
    models = [estimator.model_ for estimator in estimators]
    found = [(model, [each for each in reachable(model) if type(each) is kind]) for model in models]
    found = [(model, terms) for model, terms in found if terms]
    assert found, f"No fit gave a {kind.__name__}. Add one that does to the fixture `estimators`."
    return found


@every_kind
def test_the_evaluator_gives_the_value_of_the_expression(estimators, kind):
    for model, terms in examples(estimators, kind):
        rows = messy_rows(model)
        expected = [[interpret(term.expression(), row) for term in terms] for row in rows]
        assert_allclose(kind.evaluator(terms)(rows), expected, rtol=1e-12, atol=1e-12, equal_nan=False)


@every_kind
def test_a_term_lists_exactly_the_columns_of_its_expression(estimators, kind):
    for _, terms in examples(estimators, kind):
        for term in terms:
            parts = walk(term.expression())
            read = {
                part.column for part in parts if not isinstance(part, Constant | Logarithm | Sum | Product)
            }
            assert sorted(term.columns) == sorted(read)


@every_kind
def test_values_stay_within_the_span(estimators, kind):
    for model, terms in examples(estimators, kind):
        values = kind.evaluator(terms)(messy_rows(model))
        low, high = np.transpose([span(term.expression()) for term in terms])
        rounding = 1e-12 * (high - low)
        assert ((low - rounding <= values) & (values <= high + rounding)).all()


@every_kind
def test_a_stated_direction_is_true(estimators, kind):
    for model, terms in examples(estimators, kind):
        for term, j in ((each, j) for each in terms for j in each.columns):
            if (direction := term.direction(j)) is None:
                continue
            rows, evaluate, path = messy_rows(model), kind.evaluator([term]), []
            for value in odd_values(model, j):
                rows[:, j] = value
                path.append(evaluate(rows))
            assert np.isin(np.sign(np.diff(path, axis=0)), [0, direction]).all(), term


@every_kind
def test_a_missing_number_counts_as_the_value_that_the_notes_print(estimators, kind):
    for model, terms in examples(estimators, kind):
        parts = (part for term in terms if term in model.basis.terms for part in walk(term.expression()))
        for part in (part for part in parts if isinstance(part, Clamped)):
            assert part.if_missing == np.clip(model.columns.typical[part.column], part.low, part.high)


@pytest.fixture(scope="module")
def compound(model):
    """2 * (bmi - 3) * [region is its first level] + [bmi is missing]"""
    j = model.schema.position("bmi")
    bmi = Clamped(j, model.columns.low[j], model.columns.high[j], 28.0)
    first_region = HasLevel(model.schema.position("region"), range(1))
    return Sum((Product((Constant(2.0), Sum((bmi, Constant(-3.0))), first_region)), IsMissing(j)))


def test_sums_products_and_constants_in_text(model, compound):
    region = model.schema.columns[model.schema.position("region")].levels[0]
    typed = f"(2 * (bmi - 3) * [region is {region}]) + [bmi is missing]"
    assert label(model, compound) == typed
    assert label(model, compound, TYPESET) == typed.replace("*", TYPESET.times).replace("-", TYPESET.minus)


@pytest.mark.parametrize("engine", [sqlite3, duckdb], ids=["sqlite", "duckdb"])
def test_expressions_in_sql(model, compound, engine):
    sql, rows = DIALECTS["sqlite" if engine is sqlite3 else "duckdb"], messy_rows(model)[:60]
    logarithm = Log(model.schema.position("age"), 20.0, 70.0, 45.0, (1e12,))
    expressions = [compound, *(term.expression() for term in (logarithm, *model.basis.terms))]
    selected = ", ".join(render(sql, each, lambda j: f"c{j}") for each in expressions)
    columns = ", ".join(f"CAST(? AS {sql.double}) AS c{j}" for j in range(rows.shape[1]))
    with closing(engine.connect(":memory:")) as database:
        for row in rows:
            cells = [None if math.isnan(cell) else cell for cell in row.tolist()]
            found = database.execute(f"SELECT {selected} FROM (SELECT {columns})", cells).fetchone()
            assert_allclose(found, [interpret(each, row) for each in expressions], rtol=1e-12)


def test_a_logarithm_needs_a_positive_range(model):
    age = Log(model.schema.position("age"), 20.0, 70.0, 45.0)
    age.check(model.schema)
    with pytest.raises(ValueError, match="a logarithm does not fit the column 'age'"):
        replace(age, low=0.0).check(model.schema)


def test_the_span_of_sums_and_products(model, compound):
    j = model.schema.position("bmi")
    assert span(compound) == (0, 2 * (model.columns.high[j] - 3) + 1)
    assert span(Product((Clamped(0, -2, 3, 0), Clamped(1, -5, 1, 0)))) == (-15, 10)


@pytest.mark.parametrize("how", ["fitted", "loaded", "pickled", "deep-copied"])
def test_every_array_of_a_model_is_read_only(estimators, tmp_path, how):
    def saved_and_loaded(estimator):
        estimator.save(tmp_path / "model.nidt")
        return nidt.load(tmp_path / "model.nidt")

    obtain = {
        "fitted": lambda estimator: estimator,
        "loaded": saved_and_loaded,
        "pickled": lambda estimator: pickle.loads(pickle.dumps(estimator)),
        "deep-copied": copy.deepcopy,
    }[how]
    for estimator in estimators:
        held = reachable(obtain(estimator).model_, with_cached=True)
        arrays = [each for each in held if isinstance(each, np.ndarray)]
        assert len(arrays) > 20
        assert not any(array.flags.writeable for array in arrays)
