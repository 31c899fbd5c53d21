import io
import re

import numpy as np
import pandas as pd
import pytest

from nidt import Bounds, FlipGap, TreeClassifier, TreeRegressor
from nidt.wording import probability


def test_parts_sum_to_the_prediction(fitted, customers):
    X = customers[0]  # more than one chunk
    explanation = fitted.explain(X)
    total = explanation.baseline + explanation.contributions.sum(axis=1)
    np.testing.assert_allclose(total[:, 0], fitted.predict(X))
    assert len(np.unique(explanation.baseline)) == 1
    assert explanation.baseline[0, 0] == pytest.approx(fitted.predict(X).mean())
    np.testing.assert_allclose(explanation.formula[:, 0], fitted.predict_formula(X))
    np.testing.assert_array_equal(explanation.leaf, fitted.apply(X))
    np.testing.assert_allclose(explanation.to_frame().groupby("row")["amount"].sum(), fitted.predict(X))


def test_indexing_keeps_row_numbers_and_display_is_short(fitted, new_customers):
    explanation = fitted.explain(new_customers[0])
    assert len(explanation) == 200
    assert repr(explanation[-1]).startswith("Row 199: charges = ")
    assert [each.rows[0] for each in explanation[[7, 2]]] == [7, 2]
    assert set(explanation[explanation.rows > 197].to_frame()["row"]) == {198, 199}
    assert len(re.findall(r"^Row \d+: ", repr(explanation), re.M)) == 3
    assert repr(explanation).count("Formula:") == (3 if fitted.model_.page is None else 0)
    assert "3 of 200 rows" in explanation._repr_html_()
    assert explanation[:0].to_frame().empty
    with pytest.raises(IndexError, match="no row 200"):
        explanation.plot(200)


def test_row_texts_are_the_text_without_its_closing_remark(fitted, new_customers):
    explanation = fitted.explain(new_customers[0][:4])
    *blocks, closing = explanation.to_text().split("\n\n")
    assert explanation.row_texts() == blocks
    assert closing.startswith("The baseline is")
    assert explanation[:0].row_texts() == []


def test_flags_cover_columns_that_only_the_network_reads(quick, customers):
    model = quick(max_numbers=1, max_correction=100).fit(*customers)
    explanation = model.explain(customers[0].dropna()[:1].assign(age=np.nan, bmi=900.0, region="moon"))
    notes = explanation.to_frame().query("part == 'term'").set_index("column")["note"]
    assert "only through the correction" in repr(explanation)
    assert notes[notes != ""].to_dict() == {"age": "missing", "bmi": "clamped", "region": "unseen"}
    assert f"clamped to {customers[0]['bmi'].max():g}." in " ".join(repr(explanation).split())
    every = model.explain(customers[0])
    np.testing.assert_array_equal(every.capped, np.isclose(abs(every.correction), 100, rtol=1e-12))
    assert "capped at 100" in repr(every[every.capped[:, 0]])


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(300), "sex": rng.choice(["f", "m"], 300), "town": ["a", "b"] * 150})
    return X, 10 * X["x"] + 3 * (X["sex"] == "m")


def test_a_bound_is_named_even_when_it_arrives_through_a_flip_gap(people):
    floor, ceiling = Bounds(when="sex == 'm' and x < 0.1", lower=8), Bounds(upper=10)
    flip = FlipGap("sex", at_most=1)
    model = TreeRegressor(max_leaves=1, constraints=[Bounds(lower=-99), floor, ceiling, flip]).fit(*people)
    rows = pd.DataFrame({"x": [0.05, 0.05, 1.0, 0.4], "sex": ["m", "f", "m", "f"], "town": "a"})
    explanation = model.explain(rows)
    assert explanation.bound_cause.tolist() == [str(floor), f"{floor}, through {flip}", str(ceiling), ""]
    assert f"through {flip}" in repr(explanation[1])
    np.testing.assert_allclose(explanation.to_frame().groupby("row")["amount"].sum(), model.predict(rows))


def test_only_the_flip_gap_that_binds_is_named(quick, people):
    X, y = people
    tight, loose = FlipGap("sex", at_most=0.5), FlipGap("town", at_most=50)
    model = quick(max_leaves=1, constraints=[loose, tight]).fit(X, y + 9 * (X["sex"] == "m") * X["x"] ** 2)
    explanation = model.explain(X)
    female, male = (model.explain(X.assign(sex=sex)).unguarded[:, 0] for sex in "fm")
    too_wide = abs(female - male) > 0.5 - model.model_.guard.tolerance
    assert too_wide.any()
    assert explanation.flip_cause.tolist() == [str(tight) * bool(each) for each in too_wide]
    np.testing.assert_allclose(explanation.to_frame().groupby("row")["amount"].sum(), model.predict(X))


@pytest.mark.filterwarnings("ignore:Glyph")  # not every machine has a Chinese font
def test_names_stay_text_and_inside_the_figure():
    names = ["$a_{$ <script>", "年龄", "a very long name " * 8 + "indeed", "w", "z"]
    X = pd.DataFrame(np.random.default_rng(0).random((100, 5)), columns=names)
    explanation = TreeRegressor(max_leaves=1).fit(X, X @ [900, 800, 700, 1, 1]).explain(X[:1])
    assert "<script>" not in explanation._repr_html_()
    assert "&lt;script&gt;" in explanation._repr_html_()
    figure = explanation.plot(max_terms=3)
    figure.savefig(io.BytesIO(), format="png")
    labels = [re.sub(r"\s+", " ", text.get_text()).split(" = ")[0] for text in figure.texts]
    assert {*names[:3], "2 other columns"} <= set(labels)
    for text in figure.texts:
        assert all(figure.bbox.contains(*corner) for corner in text.get_window_extent().corners())
    bars = sum(bar.get_width() for bar in figure.axes[0].patches)
    assert explanation.baseline[0, 0] + bars == pytest.approx(explanation.prediction[0, 0])


def test_a_constraint_that_decides_is_a_reason_and_follows_the_link(people):
    X, y = people
    limit = Bounds(when="x > 0.95", upper=0.2)
    model = TreeClassifier(max_leaves=1, constraints=[limit]).fit(X, y > 6)
    explanation = model.explain(X[:1].assign(x=1.0))
    assert explanation.reasons(1)["reason"].tolist() == ["a limit applies where x > 0.95"]
    assert re.search(r"(?s)\n  log-odds.*before constraints.*bound adjustment.*0\.200", repr(explanation))
    bars = sum(bar.get_width() for bar in explanation.plot().axes[0].patches)
    assert explanation.baseline[0, 0] + bars == pytest.approx(explanation.score[0, 0])
    with pytest.raises(ValueError, match="Only a classifier"):
        _ = TreeRegressor().fit(X, y).explain(X).decision


def test_a_probability_is_not_rounded_onto_an_edge():
    shown = [probability(value, 0.5) for value in (0.12345, 0.50004, 0.99996, 0.0002, 3e-9, 0, 1)]
    assert shown == ["0.123", "0.50004", "0.99996", "0.0002", "3.0e-09", "0.000", "1.000"]
