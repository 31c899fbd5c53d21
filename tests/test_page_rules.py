import html
import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from msgspec.structs import replace
from page_reader import Reader, plain
from pages import PageMaker
from scipy.special import expit, softmax

import nidt
from nidt.data.schema import Column, bin_labels
from nidt.model.summaries import CorrectionSummary

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PLANS = ["a, b", "any other", "x  | y", "k: 1", "plain"]
KINDS = ["identity", "log", "sqrt", "logit", "softmax"]
INVERSE = {
    "identity": lambda score: score,
    "log": np.exp,
    "sqrt": lambda score: np.maximum(score, 0) ** 2,
    "logit": expit,
    "softmax": lambda score: softmax(score, axis=1),
}


def widened(X):
    rng = np.random.default_rng(len(X))
    return X.assign(
        town=[f"t{each}" for each in rng.permutation(len(X)) % 40],
        plan=rng.choice(PLANS, len(X)),
        channel=rng.choice(["web", "shop", "phone"], len(X)),
        A=rng.normal(size=len(X)),
    )


def mixed_page(kind, customers):
    X, y = widened(customers[0]), customers[1]
    settings = {"max_leaves": 4, "random_state": 0, "validation_fraction": 0}
    if kind in ("logit", "softmax"):
        labels = pd.qcut(y, 2 if kind == "logit" else 3, labels=False).map(dict(enumerate("pqr")))
        tree = nidt.TreeClassifier(**settings).fit(X, labels)
    else:
        options = {"identity": {}, "log": {"loss": "poisson"}, "sqrt": {"target_transform": "sqrt"}}[kind]
        tree = nidt.TreeRegressor(**settings, **options).fit(X, y)
    assert tree.model_.loss.link == kind
    make = PageMaker(tree, 900 if kind == "identity" else 0.3, codes={"bmi": (-999.0,), "age": (-9.0, -8.0)})
    nodes = tree.model_.tree
    inner, leaf = int(np.flatnonzero(~nodes.is_leaf)[-1]), int(np.flatnonzero(nodes.is_leaf)[-1])
    overhanging = make.line("A", 2)
    curves = [
        make.line("age", 12),
        make.composite(["age", "bmi", "smoker", "joined"], 4),
        make.table("region", [0, 1, 1, 2, 3, 4]),
        make.line("bmi", 4, own_missing=True),
        make.line("joined", 3),
        make.table("town", [0] * 25 + [1, 2, 3] * 5 + [4 if kind == "log" else 0, 0]),
        make.table("plan", [0, 1, 2, 3, 1, 0, 0]),
        make.table("channel", [0, 0, 0, 1, 0]),
        replace(overhanging, knots=np.array([-50.0, 50.0])),
        make.line("age", 3, node=inner),
        make.table("smoker", [0, 1, 1, 0], node=inner),
        make.composite(["A", "bmi"], 3, node=leaf),
        make.line("joined", 1, node=leaf, own_missing=True),
        make.composite(["ln bmi", "A", "ln age"], 3),
    ]
    return make.estimator_with(curves)


@pytest.fixture(scope="module", params=KINDS)
def page(request, customers):
    return mixed_page(request.param, customers)


@pytest.fixture(scope="module")
def odd_rows(new_customers):
    X, rng = widened(new_customers[0]).astype({"smoker": object}), np.random.default_rng(2)
    odd = {"age": [-9, -8, 3, 200], "bmi": [-999, 1, 90], "A": [-70, 9], "smoker": ["maybe"]}
    odd |= {name: ["new"] for name in ("region", "town", "plan", "channel")}
    odd["joined"] = [pd.Timestamp("1990-01-01"), pd.Timestamp("2040-01-01")]
    for name, values in odd.items():
        for value in values:
            X[name] = X[name].mask(rng.random(len(X)) < 0.07, value)
        X[name] = X[name].mask(rng.random(len(X)) < 0.1)
    return X


def crowded_page(name_length):
    """150 numbers in 22 curves, of which 6 are composites of 24 columns, and 8 leaves."""
    rng = np.random.default_rng(0)
    names = [f"m{j}_".ljust(name_length(j), "n") for j in range(30)]
    X = pd.DataFrame(rng.gamma(4, 30, (600, 30)).round(), columns=names)
    y = (X.iloc[:, :3] > 110) @ np.array([4.0, 2, 1])
    tree = nidt.TreeRegressor(leaf_model="constant", max_leaves=8, validation_fraction=0).fit(X, y)
    make = PageMaker(tree, 5)
    points = [12, 7, 6, 5, 4, 4, 4, 4, 4, 3, 2, 2, 2, 2, 2, 2]
    curves = [make.composite([*names[4 * k : 4 * k + 4], names[(4 * k + 9) % 24]], 4) for k in range(6)]
    curves += [make.line(name, count) for name, count in zip(names[::-1], points, strict=False)]
    return make.estimator_with(curves), X


def seen_levels(model):
    categories = (column for column in model.schema.columns if column.kind == "category")
    return {
        column.name: {*column.levels} if column.name != "smoker" else {"yes", "no"} for column in categories
    }


def assert_worked_by_hand(estimator, X):
    model = estimator.model_
    classes = model.loss.classes if model.n_outputs > 1 else [None]
    reader = Reader(str(estimator.rules()), seen_levels(model), classes)
    scores = np.array([reader.scores(row) for row in X.to_dict("records")])
    expected = model.predict(X, formula_only=True)
    np.testing.assert_allclose(
        INVERSE[model.loss.link](scores), expected, 1e-12, 1e-12 * np.abs(expected).max()
    )


def test_the_printed_page_gives_the_predictions(page, odd_rows):
    assert_worked_by_hand(page, odd_rows)
    text = str(page.rules())
    assert max(map(len, text.splitlines())) <= 100
    assert "any other: " in text and "t10" not in text[: text.index("\nif ")]
    assert "min(" not in text and "\nA = " not in text and "\nB = " in text


def test_the_tight_layout_gives_the_predictions(customers, odd_rows, monkeypatch):
    monkeypatch.setattr("nidt.explain.page_text.SHEET_LINES", 0)
    page = mixed_page("identity", customers)
    assert "\nelse" in str(page.rules())
    assert_worked_by_hand(page, odd_rows)


@pytest.mark.parametrize("name_length", [lambda j: 6, lambda j: 10 + 7 * j % 21, lambda j: 30 - j % 3 * 5])
def test_a_page_of_150_numbers_fits_one_sheet(name_length):
    page, X = crowded_page(name_length)
    lines = str(page.rules()).splitlines()
    assert page.rules().n_numbers >= 150 and page.get_n_leaves() == 8
    assert len(lines) <= 66 and max(map(len, lines)) <= 100
    assert_worked_by_hand(page, (X[:60] * 3 - 200).mask(np.random.default_rng(0).random((60, 30)) < 0.1))


def test_bins_print_in_order_and_a_lone_leaf_is_left_out():
    X = pd.DataFrame({"band": list("abcd") * 20, "x": np.arange(80.0)})
    tree = nidt.TreeRegressor(leaf_model="constant", max_leaves=1).fit(X, X["x"])
    edges, model = (5.0, 20.0, 100.0), tree.model_
    binned = Column("band", "category", bin_labels(edges), edges)
    tree.model_ = replace(model, schema=replace(model.schema, columns=(binned, model.schema.columns[1])))
    make = PageMaker(tree)
    page = make.estimator_with([make.table("band", [1, 0, 0, 1, 0, 0]), make.line("x", 2)])
    text = str(page.rules())
    places = [text.index(label) for label in binned.levels]
    assert places == sorted(places) and "Leaf" not in text
    assert_worked_by_hand(page, pd.DataFrame({"band": [1, 5, 50, 100, None], "x": 3.0}))
    assert len(page.plot().axes) == 3


def frame_score(frame, row, leaf, seen):
    def number(part):
        value = plain(row[part.column])
        return None if value in (None, *part.codes) else min(max(value, part.low), part.high)

    frame = frame[[leaf in leaves for leaves in frame["leaves"]]]
    total = frame[frame["curve"].isna()]["coefficient"].sum()
    for _, curve in frame.groupby("curve"):
        parts = {kind: list(rows.itertuples()) for kind, rows in curve.groupby("kind")}
        if "point" not in parts:
            value = row[curve["column"].iloc[0]]
            label = str(value).lower()
            listed = [part for part in parts.get("levels", []) if label in map(str.lower, part.levels)]
            is_seen = plain(value) in seen[curve["column"].iloc[0]]
            unlisted = parts.get("other", []) + ([] if is_seen else parts.get("unseen", []))
            total += sum(
                part.coefficient
                for part in (parts.get("missing", []) if pd.isna(value) else listed or unlisted)
            )
            continue
        position = 0.0
        for part in parts.get("weight", parts["point"][:1]):
            if isinstance(part.levels, tuple):
                value = str(row[part.column]).lower() in map(str.lower, part.levels)
            else:
                value = part.if_missing if number(part) is None else number(part)
                value = np.log(value) if part.label == f"ln({part.column})" else value
            position += value * (part.coefficient if part.kind == "weight" else 1)
        if "missing" in parts and number(parts["missing"][0]) is None:
            total += parts["missing"][0].coefficient
        else:
            total += np.interp(
                position, *zip(*((each.value, each.coefficient) for each in parts["point"]), strict=True)
            )
    return total


def test_the_frame_gives_the_predictions(page, odd_rows):
    model, frame, X = page.model_, page.rules().to_frame(), odd_rows[:15]
    frames = [rows for _, rows in frame.groupby("class")] if "class" in frame else [frame]
    scores = [
        [frame_score(each, row, leaf, seen_levels(model)) for each in frames]
        for row, leaf in zip(X.to_dict("records"), page.apply(X), strict=True)
    ]
    np.testing.assert_allclose(INVERSE[model.loss.link](np.array(scores)), model.predict(X), rtol=1e-10)
    assert ("factor" in frame) == (model.loss.link == "log")
    if "factor" in frame:
        assert all(float(f"{factor:.3g}") == factor for factor in frame["factor"].dropna())


def test_numbers_are_counted(customers):
    tree = nidt.TreeRegressor(leaf_model="constant", max_leaves=3, validation_fraction=0).fit(*customers)
    assert tree.rules().n_numbers == 3 + 2
    make = PageMaker(tree)
    curves = [
        make.line("bmi", 4, own_missing=True),
        make.composite(["age", "bmi", "smoker"], 2),
        make.table("region", [0, 1, 1, 2, 3, 0]),
    ]
    base, splits, offsets = 1, 2, 2
    assert (
        make.estimator_with(curves).rules().n_numbers == base + splits + offsets + (4 + 2) + (1 + 2 + 2) + 2
    )
    linear = nidt.TreeRegressor(max_leaves=2).fit(*customers).rules()
    assert linear.n_numbers == (linear.to_frame()["kind"] != "unseen").sum() + len(linear) - 1


def test_the_page_says_whether_it_is_the_whole_model(quick, customers, tmp_path):
    fitted = quick(algorithm="published", max_leaves=2).fit(*customers)
    make, model = PageMaker(fitted), fitted.model_
    kept = {
        "full_leaves": np.zeros((model.tree.n_leaves, 1 + model.network.width, 1)),
        "page_weights": np.ones((model.tree.n_leaves, 1, 1)),
    }
    cases = {
        "whole model. A neural correction would gain 0.004 in R2": {"full_leaves": None},
        "typically 140 and at most 650 in charges. It gains 0.004 in R2 (standard error 0.003)": kept,
        "Its cap is 70 in charges": kept | {"max_correction": 70.0},
        "Its gain was not measured": kept | {"correction": CorrectionSummary(0, 0, 0, 1, 2)},
    }
    for expected, changes in cases.items():
        text = " ".join(str(make.estimator_with([make.line("age", 3)], **changes).rules()).split())
        assert expected in text and ("whole model" in text) == (changes["full_leaves"] is None)
    make.estimator_with([make.line("age", 3)], **kept).report(tmp_path / "report.html", *customers)
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "typically 140 and at most 650" in report and "whole model" not in report


def test_constraints_are_listed(customers):
    constraint = nidt.Bounds(upper=9000)
    make = PageMaker(nidt.TreeRegressor(max_leaves=2, constraints=[constraint]).fit(*customers))
    text = " ".join(str(make.estimator_with([]).rules()).split())
    assert f"enforced after the formula: {constraint}." in text


@pytest.mark.parametrize("kind", ["log", "softmax"])
def test_the_picture_draws_each_curve_and_marks_a_row(kind, customers):
    page, row = mixed_page(kind, customers), widened(customers[0])[:1]
    model, figure = page.model_, page.plot(row)
    curves, values = [each.curve for each in page.rules().curves if each.entries], model.encode(row)
    assert len({axes.get_ylim() for axes in figure.axes[1:]}) == 1
    for curve, axes in zip(curves, figure.axes[1:], strict=True):
        marks = [line.get_ydata() for line in axes.lines if line.get_gid() == "mark"]
        is_served = model.tree.leaves_under(curve.node)[page.apply(row)[0]]
        np.testing.assert_allclose(marks, curve.at(values) if is_served else [])
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [each.get_window_extent(renderer) for each in (*figure.axes[0].texts, *figure.axes[1:])]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)


def test_a_page_without_curves_is_its_base(customers):
    tree = nidt.TreeRegressor(max_leaves=1, loss="poisson").fit(*customers)
    page = PageMaker(tree).estimator_with([], correction=None)
    base = f"{page.predict(customers[0])[0]:.3g}"
    assert str(page.rules()) == f"charges = {base}\n\nThis page is the whole model."
    assert page.rules().n_numbers == 1 and len(page.plot(customers[0][:1]).axes) == 1


def test_the_report_holds_the_page_with_names_escaped(customers, tmp_path):
    name = "<script>$a$</script>"
    X = customers[0].rename(columns={"age": name}).replace({"region": {"north": "<img src=x>"}})
    make = PageMaker(nidt.TreeRegressor(max_leaves=2).fit(X, customers[1]), 900)
    curves = [make.line(name, 3), make.composite([name, "bmi"], 3), make.table("region", [0, 1, 2, 3, 0, 0])]
    page = make.estimator_with(curves)
    page.report(tmp_path / "report.html", X, customers[1])
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert name in html.unescape(report) and 'id="table-3"' in report
    assert "<script" not in report and "<img src=x" not in report and "The page is the whole model" in report
