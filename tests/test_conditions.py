"""The `when=` language, against a row-by-row version in which None means unknown."""

import itertools
import math
import operator
import random

import numpy as np
import pytest

from nidt.constraints.conditions import calculate, columns_in, evaluate
from nidt.constraints.parser import parse
from nidt.constraints.proofs import cases, only_grows
from nidt.data.schema import Column

SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
SIGNS |= {"==": operator.eq, "!=": operator.ne}
SUMS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
CELLS = [math.nan, -math.inf, -2.0, 0.0, 0.5, 1.0, 3.0, math.inf]
ROWS = [dict(zip("abc", cells, strict=True)) for cells in itertools.product(CELLS, repeat=3)]
COLUMNS = {name: np.array([row[name] for row in ROWS]) for name in "abc"}


def truths(text, columns=COLUMNS):
    truth = evaluate(np, parse(text), lambda quantity: calculate(np, quantity, columns.__getitem__))
    assert not (truth.true & truth.false).any()
    return [True if true else False if false else None for true, false in zip(*truth, strict=True)]


def compared(left, sign, right):
    return None if math.isnan(left) or math.isnan(right) else SIGNS[sign](left, right)


def joined(decisive, *parts):
    return decisive if decisive in parts else None if None in parts else not decisive


def random_quantity(rng):
    first, second, sign = rng.choice("abc"), rng.choice("abc"), rng.choice(list(SUMS))
    return rng.choice(
        [
            (first, lambda row: row[first]),
            (f"`{first}`", lambda row: row[first]),
            (f"-abs({first}) / 2", lambda row: -abs(row[first]) / 2),
            (f"{first} {sign} {second} ** 2", lambda row: SUMS[sign](row[first], row[second] ** 2)),
        ]
    )


def random_condition(rng, depth):
    """Its text, and a function that decides one row."""
    if depth:
        (first, f), (second, g) = (random_condition(rng, rng.randrange(depth)) for _ in range(2))
        options = [
            (f"({first}) and ({second})", lambda row: joined(False, f(row), g(row))),
            (f"({first}) or ({second})", lambda row: joined(True, f(row), g(row))),
            (f"not ({first})", lambda row: None if f(row) is None else not f(row)),
        ]
        return rng.choice(options)
    (first, f), (second, g) = random_quantity(rng), random_quantity(rng)
    sign, limit, name = rng.choice(list(SIGNS)), rng.choice([-2, 0, 1]), rng.choice("abc")
    options = [
        (f"{first} {sign} {limit}", lambda row: compared(f(row), sign, limit)),
        (f"{limit} {sign} {first}", lambda row: compared(limit, sign, f(row))),
        (f"{first} {sign} {second}", lambda row: compared(f(row), sign, g(row))),
        (f"0 <= {first} < 3", lambda row: None if math.isnan(f(row)) else 0 <= f(row) < 3),
        (f"{first} in [0, 3]", lambda row: None if math.isnan(f(row)) else f(row) in (0, 3)),
        (f"{first} not in (-2, 1)", lambda row: None if math.isnan(f(row)) else f(row) not in (-2, 1)),
        (f"{name} is None", lambda row: math.isnan(row[name])),
        (f"{name} is not None", lambda row: not math.isnan(row[name])),
    ]
    return rng.choice(options)


def test_conditions_agree_with_a_slow_version():
    for seed in range(200):
        text, decide = random_condition(random.Random(seed), seed % 4)
        assert truths(text) == [decide(row) for row in ROWS], text


def test_cases_reach_every_outcome_that_rows_do():
    for seed in range(100):
        texts = [random_condition(random.Random(2 * seed + side), 1)[0] for side in range(2)]
        expressions = [parse(text) for text in texts]
        values = cases(expressions, [], 1)
        grids = np.broadcast_arrays(*(evaluate(np, each, values.__getitem__).true for each in expressions))
        reached = set(zip(*(grid.ravel().tolist() for grid in grids), strict=True))
        assert {(bool(a), bool(b)) for a, b in zip(*map(truths, texts), strict=True)} <= reached, texts


def test_a_condition_said_to_only_grow_does():
    n_shown = 0
    for seed, upward in itertools.product(range(200), (True, False)):
        text = random_condition(random.Random(seed), seed % 3)[0]
        if only_grows(parse(text), Column("a", "number"), upward=upward):
            n_shown += "a" in columns_in(parse(text))
            rank = np.array([{False: 0, None: 1, True: 2}[each] for each in truths(text)])
            steps = np.diff(rank.reshape(len(CELLS), -1)[1:], axis=0)
            assert (steps >= 0 if upward else steps <= 0).all(), text
    assert n_shown > 20


@pytest.mark.parametrize("text", ["a / b > 0", "a ** 0 > 0 or c > 0", "c ** 0 > 0", "1 ** c > 0"])
def test_arithmetic_without_a_result_is_unknown(text):
    columns = {"a": np.zeros(1), "b": np.zeros(1), "c": np.full(1, np.nan)}
    assert truths(text, columns) == [True if " or " in text else None]


@pytest.mark.parametrize(
    "name", ["Weight (kg)", "class", "and", "it's", 'a "b"', "a`b", "# kids", "2nd", "_0", "ﬁ", "a\nb", "abs"]
)
def test_any_name_can_be_backquoted(name):
    assert columns_in(parse(f"`{name.replace('`', '``')}` > 1 and z == '`x` # y'")) == [name, "z"]


@pytest.mark.parametrize("name", ["class", "lambda", "年龄", "ﬁ", "µg", "_1", "e5"])
def test_plain_names_are_kept_as_written(name):
    assert columns_in(parse(f"{name} > 1e5")) == [name]


@pytest.mark.parametrize(
    "text",
    [
        *["", "a = 1", "a >", "1 < 2", "'a' == 'b'", "a + 1", "a == None", "a is 1", "a in []", "a in b"],
        *["a.real > 0", "a[0] > 0", "len(a) > 0", "abs(a, b) > 0", "a % 2 == 0", "(a > 0) & (b > 0)"],
        *["a > 1e999", "a > 1 / 0", "a > 9 ** 9 ** 9", "a + 'x' > 0", "a > 1j", "a == f'{b}'", "a > 0 # b"],
        *["a if b else c", "(a := 1)", "a > 0; b > 0", "`a > 0", "a > 0\0"],
        "a == '''it's''' or _9 == 'y'",
        pytest.param("not " * 100 + "a", id="deep"),
        pytest.param("a" + " + a" * 2000 + " > 0", id="long sum"),
        pytest.param("a > 0 or " * 2000 + "a > 0", id="long"),
    ],
)
def test_other_syntax_is_refused(text):
    with pytest.raises(ValueError, match="Cannot read the condition"):
        parse(text)


def test_nesting_and_length_have_the_documented_limits():
    assert columns_in(parse("not " * 40 + "a > 0")) == columns_in(parse("a > 0".ljust(10_000))) == ["a"]
    with pytest.raises(ValueError, match="nested more than 40 deep"):
        parse("not " * 41 + "a > 0")
    with pytest.raises(ValueError, match="longer than 10,000 characters"):
        parse("a > 0".ljust(10_001))
