"""A column's name is only ever text, even if it looks like a part of a formula, a condition or a query."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import nidt
from nidt.explain.notation import TYPESET

NAMES = ["weight [kg]", "size {cm}", "a or b", "x-y/z"]


def fit(name):
    """Four leaves, each with two conditions and a slope on the named column."""
    X = pd.DataFrame(np.random.default_rng(0).random((600, 2)), columns=[name, "age"])
    y = 8 * (X["age"] > 0.5) + np.where(X[name] > 0.5, 9 + 3 * X[name], -2 * X[name]) * (1 + (X["age"] > 0.5))
    return nidt.TreeRegressor(max_leaves=4, validation_fraction=0).fit(X, y.rename("y")), X[:1]


def written(figure):
    """All of a picture's text, without the breaks that depend on a name's width."""
    return " ".join(word for text in figure.findobj(Text) for word in text.get_text().split())


@pytest.fixture(scope="module")
def plain():
    return fit("NAME")


@pytest.mark.parametrize("name", NAMES)
def test_text_and_pictures_differ_from_those_of_a_plain_name_only_in_the_name(plain, name):
    def outputs(model, row):
        texts = [repr(model.rules()), model.explain(row).to_text()]
        pictures = [written(model.plot()), written(model.explain(row).plot())]
        return [" ".join(text.split()) for text in texts] + pictures

    expected = outputs(*plain)
    assert " and " in expected[0] and "* NAME" in expected[0] and f"{TYPESET.times} NAME" in expected[2]
    assert "[...]" not in expected[0] and "{...}" not in expected[0]
    assert outputs(*fit(name)) == [text.replace("NAME", name) for text in expected]


@pytest.mark.parametrize("name", ["x * y - z", "x > 3", "a + b"])
def test_a_name_that_reads_as_arithmetic_stands_in_backquotes_in_formulas(name):
    rules = fit(name)[0].rules()
    assert f"* `{name}`" in repr(rules)
    assert name in set(rules.to_frame()["term"])


def test_a_level_named_like_a_value_of_the_query_changes_nothing_else_in_it():
    def query(level):
        X = pd.DataFrame({"x": np.arange(100.0), "kind": ["a", "a", "a", level] * 25})
        model = nidt.TreeRegressor(max_leaves=1).fit(X, X["x"] + 50 * (X["kind"] == level))
        return model.to_sql(dialect="sqlite")

    assert query("value_0") == query("other_0").replace("other_0", "value_0")
