"""The report's tables and its worked example must give the model's own predictions."""

import numpy as np
import pandas as pd
import pytest
from pages import PageMaker
from test_page_rules import KINDS, mixed_page

import nidt
from nidt.report.formula_tables import formula_grids
from nidt.report.readable import readable_part
from nidt.report.worked import typical_case, worked_example

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def number(text):
    return float(text.replace("\N{MINUS SIGN}", "-").replace(",", "").strip("\N{MULTIPLICATION SIGN}%"))


def worked_rows(estimator):
    rules = estimator.rules()
    (grid,) = worked_example(rules, readable_part(rules).exhibits).grids
    return grid.rows


@pytest.mark.parametrize("kind", KINDS)
def test_the_steps_come_from_the_tables_and_add_up(kind, customers):
    estimator = mixed_page(kind, customers)
    model, rows = estimator.model_, worked_rows(estimator)
    parts, on_score = model.parts(typical_case(model)), np.log if kind == "log" else np.array
    steps = [row for row in rows if not row.is_total]
    amounts = on_score([[number(cell) for cell in row.cells[: model.n_outputs]] for row in steps])
    np.testing.assert_allclose(amounts.sum(axis=0), parts.score[0], atol=0.005 * model.scale)
    shown = np.array([number(cell) for cell in rows[-1].cells if cell])
    is_share = rows[-1].cells[-1].endswith("%")
    np.testing.assert_allclose(shown / (100 if is_share else 1), parts.prediction[0], rtol=2e-3, atol=1e-3)

    n_read = 0
    for exhibit in readable_part(estimator.rules()).exhibits:
        table = {row.label: row.cells for row in exhibit.panels[0].grid.rows}
        for step, amount in zip(steps, amounts, strict=True):
            value = step.label.removeprefix(f"Table {exhibit.number}: {exhibit.name} is ")
            if value != step.label and exhibit.name != "joined":
                if exhibit.panels[0].sketch:
                    points = {
                        number(at): number(cells[0]) for at, cells in table.items() if "missing" not in at
                    }
                    expected = np.interp(number(value), list(points), on_score(list(points.values())))
                else:
                    expected = on_score(number(table.get(value, table.get("any other"))[0]))
                assert amount[0] == pytest.approx(expected, abs=0.005 * model.scale)
                n_read += 1
    assert n_read >= 8


def test_a_leaf_without_terms_is_worked_in_its_printed_digits(customers):
    start, _ = worked_rows(nidt.TreeRegressor(max_leaves=2, leaf_model="constant").fit(*customers))
    assert start.cells[0] == start.cells[1]


def test_the_correction_is_a_step(informed):
    model, rows = informed.model_, {row.label: row.cells for row in worked_rows(informed)}
    parts = model.parts(typical_case(model))
    assert number(rows["Neural correction"][0]) == pytest.approx((parts.score - parts.formula).item(), abs=1)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_a_plain_trees_table_gives_its_predictions(loss, customers):
    X, y = customers[0].drop(columns="joined").dropna(), customers[1]
    bound = nidt.Bounds(lower=9500, when="age > 30 and age < 60")
    tree = nidt.TreeRegressor(max_leaves=2, loss=loss, constraints=[bound]).fit(X, y[X.index])
    model = tree.model_
    scores = model.formula_score(model.encode(X[:20]))[:, 0]
    on_score = np.log if loss == "poisson" else float
    for case, leaf, score in zip(X[:20].to_dict("records"), tree.apply(X[:20]), scores, strict=True):
        case["smoker"] = "yes" if case["smoker"] else "no"
        start, *terms = formula_grids(model, tree.rules()[leaf])[0].rows
        total = on_score(number(start.cells[0]))
        for row in terms:
            name, is_number, per = row.label.partition(", for each ")
            units = row.label in [f"{column} is {value}" for column, value in case.items()]
            if is_number:
                unit, _, origin = per.partition(" above ")
                units = (case[name] - number(origin or "0")) / number(unit)
            total += units * on_score(number(row.cells[0]))
        assert total == pytest.approx(score, abs=0.002 * model.scale)
    *_, last_term, bounded, prediction = worked_rows(tree)
    assert number(last_term.cells[1]) < 9500 and bounded.label == "Bounds: raised"
    assert prediction.cells[1] == "9,500"


def test_years_are_never_grouped():
    X = pd.DataFrame({"built": np.arange(1872, 2011), "area": np.resize([900, 1450, 3000], 139)})
    make = PageMaker(nidt.TreeRegressor(max_leaves=1).fit(X, X["area"] + X["built"]))
    rows = worked_rows(make.estimator_with([make.line("built", 2), make.composite(["built", "area"], 2)]))
    lines = [line for row in rows for line in (row.label, *row.details)]
    for start in ("Table 1: built is 1941", "built: 1941 ", "area: 1,450 "):
        assert any(line.startswith(start) for line in lines), lines
