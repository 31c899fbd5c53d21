import copy
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.metrics import r2_score

import nidt
from nidt.cli import main
from nidt.evaluation.rows import audit_rows
from nidt.explain.typeset import measured
from nidt.report.privacy import equal_bins, pooled_edges
from nidt.report.summary import summarize


def summary_of(model, X, y, weight=None, **options):
    options = {"sensitive": None, "level": 0.9, "include_rows": False} | options
    weight = np.ones(len(y)) if weight is None else weight
    return summarize(
        audit_rows(model.model_, X, y.to_numpy()[:, None], weight, weight),
        estimator="",
        settings={},
        **options,
    )


@pytest.fixture
def page(tmp_path):
    def write(model, X, y, **options):
        model.report(tmp_path / "report.html", X, y, **options)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write


@pytest.fixture(scope="module")
def small(customers):
    return nidt.TreeRegressor(max_leaves=2).fit(*customers)


def test_figures_agree_with_the_public_methods(informed, new_customers):
    X, y = new_customers
    weight = np.random.default_rng(0).integers(0, 4, len(y)).astype(float)
    summary = summary_of(informed, X, y, weight, sensitive="region", level=0.8)
    predictions = [informed.predict(X), informed.predict_formula(X), informed.predict_network(X)]
    expected = [r2_score(y, each, sample_weight=weight) for each in predictions]
    assert [row["R2"] for row in summary.accuracy.scores.values()][:3] == pytest.approx(expected)
    assert summary.accuracy.network_distance.relative == pytest.approx(expected[0] / expected[2])
    assert summary.accuracy.network_distance.largest == pytest.approx(
        abs(predictions[0] - predictions[2])[weight > 0].max()
    )

    inside, error = y.between(*informed.predict_interval(X, 0.8).T), abs(y - predictions[0])
    regions = X["region"].fillna("(missing)")
    slices = [(each, regions == each.name) for each in summary.sensitive[0].groups.slices]
    slices += [(card.slice, informed.apply(X) == leaf) for leaf, card in enumerate(summary.cards)]
    assert sum(bool(each.figures) for each, _ in slices) >= 6
    for each, chosen in slices:
        assert each.rows == (weight[chosen] > 0).sum()
        if each.figures:
            covered, mae = (np.average(of[chosen], weights=weight[chosen]) for of in (inside, error))
            assert each.figures["MAE"] == measured(mae)
            assert abs(float(each.figures["Outcomes inside it"][:-1]) - 100 * covered) < 0.501


def test_every_kind_of_model_gets_a_card_for_each_leaf(fitted, new_customers, page):
    text = page(fitted, *new_customers)
    assert text.count('class="card"') == fitted.get_n_leaves()
    assert ("Network alone" in text) == hasattr(fitted, "predict_network")
    assert "The model trained on" not in text
    assert all(
        f'<th scope="row">{name}' in text.partition('<section id="inputs"')[2] for name in new_customers[0]
    )


def test_a_correction_that_is_off_goes_unmentioned(quick, customers, new_customers, page):
    model = quick(max_correction=0, constraints=[nidt.Monotone("age")]).fit(*customers)
    text = page(model, *new_customers).replace("max_correction=0", "")
    assert "correction" not in text.lower()
    assert "Formulas alone" not in text and "Network alone" in text


def test_a_column_that_only_the_correction_reads_is_marked(informed, new_customers, page):
    model, age = copy.copy(informed), informed.model_.schema.position("age")
    tree, whole = model.model_.tree, model.model_.page
    curves = tuple(curve for curve in whole.curves if age not in curve.columns)
    columns = np.where(tree.column == age, model.model_.schema.position("bmi"), tree.column)
    model.model_ = replace(
        model.model_, page=replace(whole, curves=curves), tree=replace(tree, column=columns)
    )
    listing = page(model, *new_customers).partition('<section id="inputs"')[2]
    assert re.findall(r'"row">(\w+) <small class="caution">only through the correction', listing) == ["age"]


def test_training_rows_are_called_out(small, customers, page):
    assert "The model trained on" in page(small, *customers)


def test_a_lone_person_shows_only_when_asked_for(customers, new_customers, page):
    model = nidt.TreeRegressor(max_leaves=2, constraints=[nidt.GroupGap("region", at_most=5000)])
    model.fit(*customers)
    X, y = (each.copy() for each in new_customers)
    X.loc[0, "region"], y[0] = "atlantis", 777_700.0
    traces = re.compile(r"\(other\)|77\d,\d\d\d")  # the group, its outcome, and its gap from the others
    assert not traces.search(text := page(model, X, y))
    assert "withheld for having fewer than 10 rows" in text
    assert {"(other)", "777,700"} <= set(traces.findall(page(model, X, y, include_rows=True)))


def groups_apart(sizes):
    """Only the last group's rows lie far from the others."""
    rng, group = np.random.default_rng(sum(sizes)), np.repeat(list("abc")[: len(sizes)], sizes)
    X = pd.DataFrame({"group": group, "x": rng.normal(size=len(group))})
    X.loc[len(X) - sizes[-1] :, "x"] += 2
    return X, 3 * X["x"] + rng.normal(size=len(X))


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ([200, 8], "is withheld, since no two groups have 10 rows each"),
        ([100, 100, 8], "without the groups of fewer than 10 rows"),
        ([200], "is unknown, since these rows hold fewer than two groups"),
    ],
)
def test_a_gap_that_leaves_out_a_tiny_group_does_not_pass_for_a_small_one(sizes, words, page):
    limit = nidt.GroupGap("group", at_most=50, feature=False)
    model = nidt.TreeRegressor(max_leaves=1, constraints=[limit]).fit(*groups_apart([100, 100, 100]))
    text = page(model, *groups_apart(sizes))
    first_screen, _, rest = text.partition("<nav>")
    assert words in first_screen and words in rest
    assert not re.search(r"(is|up to) 0(?![.\d]\d)", text)


def test_a_bound_on_a_few_people_does_not_say_how_far_it_moved_them(page):
    limit = nidt.Bounds(when="group == 'c'", upper=-20)
    model = nidt.TreeRegressor(max_leaves=1, constraints=[limit]).fit(*groups_apart([100, 100, 3]))
    X, y = groups_apart([100, 99, 2])
    traces = re.compile(r"moved 2 of|on 2 rows|to 2 rows")
    assert not traces.search(text := page(model, X, y))
    assert "moved fewer than 10 predictions" in text
    assert len(traces.findall(page(model, X, y, include_rows=True))) == 3


def test_a_few_blanks_are_not_called_a_withheld_period(small, new_customers, page):
    text = page(small, *new_customers, period=[None] * 4 + [2023, 2024] * 98)
    assert "Fewer than 10 rows are in no period" in text and "period is withheld" not in text


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_shifted_probabilities_are_called_out(class_weight, page):
    X, y = groups_apart([100, 100])
    text = page(nidt.TreeClassifier(max_leaves=1, class_weight=class_weight).fit(X, y > 5), X, y > 5)
    assert ("not real chances" in text.partition("<nav>")[0]) == (class_weight is not None)


def test_a_number_is_said_to_be_tried_only_at_its_groups_medians(small, new_customers):
    age, region = summary_of(small, *new_customers, sensitive=["age", "region"]).sensitive
    assert "middle value" in age.notes[-1] and "middle value" not in region.notes[-1]


@pytest.mark.parametrize("n_rows", [10, 19, 45, 1000])
def test_no_bin_is_tiny(n_rows):
    values = np.random.default_rng(n_rows).standard_cauchy(n_rows).round(1)
    assert np.bincount(np.searchsorted(pooled_edges(values, 10), values, side="right")).min() >= 10
    assert min(map(len, equal_bins(values, 10))) >= 10


def test_a_level_beyond_the_calibration_rows_is_explained(small, new_customers, page):
    assert "No intervals are shown" in page(small, *new_customers, level=0.9999)


def test_bad_input_is_named_and_leaves_no_file(small, new_customers, page, tmp_path):
    X, y = new_customers
    with pytest.raises(ValueError, match="level must lie"):
        page(small, X, y, level=90)
    with pytest.raises(ValueError, match="at least 10 rows"):
        page(small, X[:3], y[:3])
    with pytest.raises(ValueError, match="Did you mean 'region'"):
        page(small, X, y, sensitive="regoin")
    with pytest.raises(ValueError, match=r"period names 'joind'.*Did you mean 'joined'"):
        page(small, X, y, period="joind")
    with pytest.raises(ValueError, match="one value for each of its 200 rows"):
        page(small, X, y, period=[2023, 2024])
    with pytest.raises(ValueError, match="200 different values"):
        page(small, X, y, period=np.arange(200))
    assert not list(tmp_path.iterdir())


def test_fingerprints_follow_the_contents(informed, small, new_customers, tmp_path):
    X, y = new_customers
    informed.save(tmp_path / "model.nidt")
    hashes = summary_of(informed, X, y).hashes
    assert summary_of(nidt.load(tmp_path / "model.nidt"), X[X.columns[::-1]], y).hashes == hashes
    assert not set(summary_of(small, X, y + 1).hashes.values()) & set(hashes.values())


def test_saving_and_pickling_keep_the_fingerprint_and_text_of_constraints(customers, tmp_path):
    constraints = [
        nidt.Bounds(lower=20, upper=9e4),
        nidt.FlipGap("smoker", 5000),
        nidt.GroupGap("region", 9000),
    ]
    model = nidt.TreeRegressor(constraints=constraints).fit(*customers)
    model.save(tmp_path / "model.nidt")
    for again in (nidt.load(tmp_path / "model.nidt"), pickle.loads(pickle.dumps(model))):
        assert summary_of(again, *customers).hashes == summary_of(model, *customers).hashes
        assert repr(again.rules()) == repr(model.rules())


def test_the_command_writes_the_same_report(small, new_customers, page, tmp_path):
    X, y = new_customers
    model, table, out = (tmp_path / name for name in ("model.nidt", "test.csv", "out.html"))
    small.save(model)
    X = X.assign(sold=pd.date_range("2024-01-01", periods=len(X)))
    X.assign(charges=y).to_csv(table, index=False)
    options = ["--sensitive", "Region", "--period", "Sold"]
    assert main(["report", str(model), str(table), *options, "--out", str(out)]) == 0
    shown = (
        text.partition("SHA-256")[0]
        for text in (out.read_text("utf-8"), page(small, X, y, sensitive="region", period="sold"))
    )
    (text,) = set(shown)
    assert "Scores by period: sold" in text and "2024 Q3" in text
    assert main(["report", str(model), str(table), "--out", str(table)]) == 1
