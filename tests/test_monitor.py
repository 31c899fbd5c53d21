import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from random_pages import with_model

import nidt
from nidt.data.tables import read_table
from nidt.editing.revision import revised
from nidt.estimators.monitoring import tally_rows
from nidt.estimators.outcomes import Outcomes, encode_outcomes
from nidt.evaluation.metrics import measure
from nidt.evaluation.monitor import Watch, judge
from nidt.evaluation.rows import Rows
from nidt.model.linear import LinearForm
from nidt.wording import percent

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


def draw(n_rows, seed):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, n_rows)
    X = pd.DataFrame(
        {
            "age": age,
            "tenure": (age - 18) * rng.uniform(0.5, 1, n_rows),
            "income": np.where(rng.random(n_rows) < 0.05, np.nan, rng.lognormal(10, 0.8, n_rows)),
            "noise": rng.normal(10, 8, n_rows),
            "bonus": (rng.random(n_rows) < 0.06) * rng.lognormal(7, 1, n_rows).round(),
            "sex": pd.Categorical.from_codes(rng.integers(2, size=n_rows), ["f", "m"]),
        }
    )
    y = age / 15 - X["tenure"] / 30 + (X["sex"] == "m") + rng.normal(0, 0.5, n_rows)
    return X, y.rename("risk")


def alerted(found):
    frame = found.to_frame()
    return frame.loc[frame["alert"] & (frame["kind"] == "column"), "name"].tolist()


@pytest.fixture(scope="module")
def tree():
    return nidt.TreeRegressor().fit(*draw(1500, 0))


@pytest.fixture(scope="module")
def banded():
    X, y = draw(1500, 0)
    return nidt.NIDTClassifier(shape="bands", max_correction=0, network=nidt.Ensemble(effort=0.1)).fit(
        X, y > 3
    )


def test_false_alarms_are_rare_after_small_wide_weighted_tables_of_many_levels():
    def hard(n_rows, rng):
        X, y = draw(n_rows, rng)
        X[[f"x{j}" for j in range(12)]] = rng.lognormal(0, 2, (n_rows, 12)) * (rng.random((n_rows, 12)) < 0.1)
        X["shop"], X["town"] = rng.integers(60, size=n_rows), rng.zipf(1.3, n_rows) % 500
        return X, y, X["age"] * rng.lognormal(-4, 1, n_rows)

    rng, passed = np.random.default_rng(0), []
    for _ in range(5):
        model = nidt.TreeRegressor(leaf_model="constant", categorical=["shop", "town"]).fit(*hard(300, rng))
        for X, y, weight in (hard(n_rows, rng) for n_rows in (200, 200, 1000, 5000)):
            passed += [model.monitor(X, y, sample_weight=weight).passed, model.monitor(X).passed]
    assert np.mean(passed) > 0.95


@pytest.mark.parametrize("name", ["age", "income", "noise", "bonus"])
def test_wrong_units_are_caught_in_200_rows(tree, name):
    for seed, (factor, shift) in enumerate([(1000, 0), (0.01, 0), (12, 0), (2.2, 0), (1.8, 32), (365, 0)], 1):
        X, _ = draw(200, seed)
        assert alerted(tree.monitor(X.assign(**{name: X[name] * factor + shift}))) == [name]


def test_a_difference_must_be_material(tree):
    X, y = draw(100_000, 1)
    assert tree.monitor(X.assign(noise=X["noise"] + 1), y + 0.03).passed
    assert alerted(tree.monitor(X[:5000].assign(noise=X["noise"] + 4))) == ["noise"]


def test_figures_match_plain_ones_and_columns_are_ranked_by_effect(tree):
    (old, _), (X, _) = draw(1500, 0), draw(2000, 1)
    X = X.assign(age=X["age"] + 30, noise=X["noise"].mask(X.index < 500), sex=X["sex"].astype(object))
    X.loc[:199, "sex"] = "x"
    found = tree.monitor(X)
    frame = found.to_frame().set_index("name")
    assert alerted(found)[0] == "age" and set(alerted(found)) == {"age", "noise", "sex"}
    assert frame.loc["noise", "blank"] == 0.25 and frame.loc["sex", "unseen"] == 0.1
    assert frame.loc["age", "out_of_range"] == pytest.approx((X["age"] > 79).mean())
    assert frame["effect"].sum() == pytest.approx(tree.predict(X).mean() - tree.predict(old).mean(), abs=0.01)
    X = X.assign(age=X["age"] - 27)
    before, after, found = tree.predict(old), tree.predict(X), tree.monitor(X)
    frame = found.to_frame().set_index("name")
    deciles = np.quantile(before, np.arange(1, 10) / 10)
    shares = np.bincount(np.searchsorted(deciles, after)) / len(after)
    assert frame.loc["prediction", "psi"] == pytest.approx((shares - 0.1) @ np.log(shares / 0.1), rel=0.05)
    assert [each.observed for each in found.leaves] == pytest.approx(
        np.bincount(tree.apply(X), minlength=tree.get_n_leaves()) / len(X)
    )
    assert json.loads(found.to_json())["alerts"] == list(found.alerts)
    assert "is blank in 25% of rows" in str(found)


@pytest.mark.parametrize("task", ["squared", "poisson", "two classes", "three classes"])
def test_scores_match_those_of_whole_arrays_and_broken_outcomes_alert(task):
    def rows(seed):
        (X, y), rng = draw(2000, seed), np.random.default_rng(seed)
        if task == "poisson":
            return X, rng.poisson((years := rng.uniform(0.1, 2, len(y))) * np.exp(y / 2)), years
        return X, y if task == "squared" else np.digitize(y, [3] if task == "two classes" else [2, 3]), None

    model = nidt.TreeClassifier() if "classes" in task else nidt.TreeRegressor()
    X, y, exposure = rows(0)
    model.set_params(**{"loss": task} if task == "poisson" else {}).fit(X, y, exposure=exposure)
    X, y, exposure = rows(1)
    found = model.monitor(X, y, sample_weight=(weight := np.arange(2000) % 3), exposure=exposure)
    encoded = encode_outcomes(model.model_.loss, Outcomes(y, weight, exposure), len(X))
    whole = measure(Rows(model.model_, model.model_.encode(X), *encoded), model.model_.predict(X))
    assert found.passed and found.accuracy.scores == pytest.approx(whole, rel=1e-4)
    assert model.monitor(X).passed
    assert "advantage" in model.monitor(X, np.roll(y, 1), exposure=exposure).alerts[-1]
    assert "averages" in model.monitor(X, y * (np.arange(2000) % 3 > 0), exposure=exposure).alerts[0]


def test_tallies_add_up_and_outcomes_may_be_missing(tree):
    X, y = draw(900, 1)
    y, watch = (
        y.mask(y.index < 400),
        Watch.over(tree.model_, read_table(X), ["sex", "age"], is_weighted=False),
    )
    first, second = (
        tally_rows(watch, X[a:b], Outcomes(y[a:b], None, None)) for a, b in ((0, 300), (300, 900))
    )
    found, whole = judge(watch, first + second), tree.monitor(X, y, sensitive=["sex", "age"])
    pd.testing.assert_frame_equal(found.to_frame(), whole.to_frame())
    assert str(found) == str(whole) and found.accuracy.rows == 500
    means = pd.Series(tree.predict(X)).groupby(X["sex"], observed=True).mean()
    assert [each.mean for each in found.gaps[0].groups] == pytest.approx(means.tolist())


def test_memory_does_not_grow_with_the_rows(tree, monkeypatch):
    monkeypatch.setattr("nidt.evaluation.monitor.tally.MOST_BLOCK_ROWS", 4096)
    peaks = []
    for X, _ in (draw(20_000, 1), draw(120_000, 1)):
        tracemalloc.start()
        tree.monitor(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 16 * 100_000  # the weights, and not the table's 48 bytes a row


def test_undecided_rows_are_counted_and_a_group_gap_is_watched():
    gap = nidt.GroupGap("sex", at_most=0.1, feature=False)
    model = nidt.TreeRegressor(constraints=[nidt.Bounds(when="age > 70", upper=9), gap]).fit(*draw(1000, 0))
    X, _ = draw(1000, 1)
    assert model.monitor(X).passed and model.monitor(X).gaps[0].limit == 0.1
    assert "lack a column" in model.monitor(X.drop(columns="sex")).notes[0]
    assert "GroupGap" in model.monitor(X.assign(sex=np.where(X["age"] > 48, "m", "f"))).alerts[0]
    for count in (1, 300, 1000):
        found = model.monitor(X.assign(age=X["age"].mask(X.index < count)), X["tenure"] * np.nan)
        assert (found.undecided, found.passed) == (count, count == 1)
        assert "cannot be decided" in str(found)


def test_a_scorecard_an_edit_and_a_refit_raise_no_false_alarm(banded, tmp_path):
    X, y = draw(20_000, 1)
    form = LinearForm(banded.model_)
    amounts = form.amounts * np.random.default_rng(0).uniform(0.5, 1.2, form.amounts.shape)
    amounts[0] += 1
    edited = with_model(banded)
    edited.model_ = revised(banded.model_, form.with_amounts(amounts), ["Edited."])
    for model in (banded.scorecard(), edited):
        model.save(tmp_path / "model.nidt")
        assert nidt.load(tmp_path / "model.nidt").monitor(X, y > 3).alerts == ()
        assert (
            "probability"
            in model.monitor(X[X["age"] > 55]).alerts[-1] + model.monitor(X[X["age"] > 55]).alerts[-2]
        )
    older = X.assign(age=X["age"] + 15)
    refitted = with_model(banded).refit(older[:3000], y[:3000] > 3)
    assert refitted.monitor(older[3000:], y[3000:] > 3).passed and alerted(refitted.monitor(X)) == ["age"]


def test_later_dates_are_no_alert(customers, new_customers):
    model, (X, _) = nidt.TreeRegressor().fit(*customers), new_customers
    for days, expected in ((700, []), (-700, ["joined"])):
        assert alerted(model.monitor(X.assign(joined=X["joined"] + pd.Timedelta(days=days)))) == expected


def test_a_file_of_format_1_is_held_to_its_ranges():
    model = nidt.load(FORMAT_1 / "monotone.nidt")
    columns, summary = model.model_.schema.columns, model.model_.columns
    X = pd.DataFrame({each.name: [None] * 200 for each in columns})
    j = next(j for j, each in enumerate(columns) if each.kind == "number")
    found = model.monitor(X.assign(**{columns[j].name: 1000 * summary.high[j]}))
    assert "outside its training range" in " ".join(found.alerts) and "format 1" in found.notes[0]
    assert found.to_frame().query("kind == 'column'")["psi"].isna().all()


def test_bad_input_is_named(tree):
    X, y = draw(100, 1)
    for arguments, message in [
        ({"X": X[:0]}, "no rows"),
        ({"X": X.drop(columns="age")}, "'age'"),
        ({"X": X, "y": y[:5]}, "y has 5 rows"),
        ({"X": X, "exposure": 1}, "without exposure"),
        ({"X": X, "sensitive": "sx"}, "Did you mean 'sex'"),
    ]:
        with pytest.raises(ValueError, match=message):
            tree.monitor(**arguments)


def test_rows_without_exposure_are_held_to_the_training_rows_counted_once():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, 4000)})
    years = ((X["age"] - 17) / 60) ** 2
    model = nidt.TreeRegressor(loss="poisson").fit(
        X, rng.poisson(years * np.exp(X["age"] / 30)), exposure=years
    )
    same = model.monitor(X)
    assert same.passed and abs(same.to_frame().set_index("name")["effect"]["age"]) < 0.03
    assert alerted(model.monitor(X.sample(2000, weights=years, replace=True, random_state=0))) == ["age"]


def test_earlier_dates_alert_even_beside_later_ones():
    days = np.random.default_rng(0).integers(0, 365, 2000)

    def table(days):
        return pd.DataFrame({"joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, unit="D")})

    model = nidt.TreeRegressor().fit(table(days), days % 2)
    assert alerted(model.monitor(table([1] * 850 + [364] * 150))) == ["joined"]
    assert "or after 2021-12-29" in model.monitor(table(days + 500)).alerts[0]


def test_a_list_of_labels_may_have_blanks_and_a_blank_group_column_is_noted():
    X, y = draw(400, 0)
    labels = np.where(y > 3, "bad", "good").tolist()
    model = nidt.TreeClassifier().fit(X, labels)
    found = model.monitor(X.assign(group=np.nan), [np.nan, *labels[1:]], sensitive="group")
    assert found.accuracy.rows == 399 and "'group' is blank in every row" in found.notes[0]


def coded(n_rows, seed, share=0.03):
    rng = np.random.default_rng(seed)
    late, draws = rng.integers(0, 60, n_rows), rng.random(n_rows)
    late = np.select([draws < share, draws > 0.97], [-9, -8], late)
    return pd.DataFrame({"late": late}), 2 * (late == -9) - late / 50 + rng.normal(0, 0.3, n_rows)


def test_special_codes_are_watched_apart_from_the_numbers_next_to_them():
    model = nidt.NIDTRegressor(
        special={"late": [-9, -8, -7]}, max_leaves=1, max_correction=0, network=nidt.Ensemble(effort=0.1)
    ).fit(*coded(2000, 0))
    assert all(model.monitor(coded(n_rows, seed)[0]).passed for seed, n_rows in enumerate([200, 5000] * 5, 1))
    X = coded(5000, 1)[0]
    for changed in ({-9: -8}, {-9: 0}, {-8: -7}):
        assert alerted(model.monitor(X.replace(changed))) == ["late"]
    tripled = coded(5000, 1, share=0.09)[0]
    assert (
        f"holds the code -9 in {percent((tripled['late'] == -9).mean())}" in model.monitor(tripled).alerts[0]
    )


def test_dates_stuck_on_the_first_day_do_not_pass_for_later_ones(customers):
    X, y = customers
    model, later = nidt.TreeRegressor().fit(X, y), X["joined"].max() + pd.Timedelta(days=5)
    stuck = np.where(np.arange(len(X)) % 2, later, X["joined"].min())
    assert alerted(model.monitor(X.assign(joined=pd.to_datetime(stuck)))) == ["joined"]
    assert alerted(model.monitor(X.assign(joined=later))) == []


def test_a_rise_in_long_tailed_amounts_is_measured_against_their_mean():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(0, 1.3, 24_000).clip(-4, 4)})
    y = np.exp(X["size"] + rng.normal(0, 0.1, len(X)))
    model = nidt.TreeRegressor(target_transform="log").fit(X[:4000], y[:4000])
    assert 0.15 * y.mean() < 0.1 * y.std()
    assert model.monitor(X[4000:], y[4000:]).passed
    assert "but the outcomes" in model.monitor(X[4000:], 1.15 * y[4000:]).alerts[0]


def test_outcomes_that_are_absent_listed_or_all_alike_are_reported_as_they_are():
    X, y = draw(1000, 0)
    labels = pd.Series(np.where(y > 3, "bad", "good"))
    model = nidt.TreeClassifier(positive_class="bad").fit(X, labels)
    assert "Accuracy and calibration are not checked" in str(model.monitor(X))
    assert "not checked" not in str(model.monitor(X, labels))
    assert model.monitor(X, [np.nan, *labels[1:]]).accuracy.rows == 999
    assert model.monitor(X, ["good"] * 1000).accuracy.means[0].actual == 0


def test_outcomes_in_another_order_are_refused(tree):
    X, y = draw(300, 1)
    with pytest.raises(ValueError, match="y has the index of X in another order"):
        tree.monitor(X, y.sort_values())
    assert tree.monitor(X.set_axis(X.index + 1000), y).passed
    assert tree.monitor(X, y.set_axis(X.index % 150)).passed  # as concatenation leaves it


def test_calibration_bands_keep_their_numbers_when_the_lower_ones_are_empty(tree):
    X, y = draw(1000, 1)
    is_high = tree.predict(X) > np.quantile(tree.predict(X), 0.75)
    found = tree.monitor(X[is_high], y[is_high])
    assert [each.number for each in found.accuracy.calibration] == [8, 9, 10] and "band 10" in str(found)
