import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, r2_score, roc_auc_score

import nidt


def draw(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=n_rows), "b": rng.normal(size=n_rows)})
    X["region"] = pd.Categorical.from_codes(rng.integers(3, size=n_rows), ["north", "south", "west"])
    score = X["a"] + 0.3 * X["b"] + (X["region"] == "west")
    years = rng.uniform(0.2, 2, n_rows)
    outcomes = {
        "amount": score + rng.normal(size=n_rows),
        "count": rng.poisson(years * np.exp(score / 2)),
        "label": np.where(score + rng.logistic(size=n_rows) > 1, "bad", "good"),
    }
    return X, outcomes, years


@pytest.fixture(scope="module")
def pairs():
    """The old models do not read the region."""
    X, y, years = draw(1500, 0)
    tables = X[["a", "b"]], X
    return {
        "amount": [nidt.TreeRegressor().fit(each, y["amount"]) for each in tables],
        "count": [
            nidt.TreeRegressor(loss="poisson").fit(each, y["count"], exposure=years) for each in tables
        ],
        "label": [
            nidt.TreeClassifier(positive_class=label, threshold=0.4).fit(each, y["label"])
            for each, label in zip(tables, ("bad", "good"), strict=True)
        ],
    }


@pytest.mark.parametrize("task", ["amount", "count", "label"])
def test_intervals_cover_the_true_difference_and_are_no_wider_than_need_be(pairs, task):
    def scores(n_rows, seed):
        X, y, years = draw(n_rows, seed)
        sizes = {"exposure": years} if task == "count" else {"sample_weight": years}
        return nidt.compare(*pairs[task], X, y[task], **sizes).scores

    truth, samples = scores(60_000, 1)["change"].to_numpy(), [scores(400, seed) for seed in range(2, 52)]
    low, change, high = (np.array([each[name] for each in samples]) for name in ("low", "change", "high"))
    assert (((low <= truth) & (truth <= high)).mean(axis=0) >= 0.86).all()
    assert (high - low).mean(axis=0) / (2 * 1.96) == pytest.approx(change.std(axis=0), rel=0.5)


def test_totals_changes_and_segments_match_plain_sums(pairs):
    X, y, years = draw(1000, 1)
    X.index += 7
    found = nidt.compare(*pairs["count"], X, y["count"], exposure=years, by=["region", "a"])
    old, new = (model.predict(X, exposure=years) for model in pairs["count"])
    assert found.totals.loc[0, ["old", "new", "actual"]].tolist() == pytest.approx(
        [old.sum(), new.sum(), y["count"].sum()]
    )
    pd.testing.assert_series_equal(found.changes["change"], pd.Series(new / old - 1, X.index, name="change"))
    bands = found.dislocation.set_index("name")["rows"]
    assert bands.sum() == 1000 and bands["up by over 25%"] == (new > 1.25 * old).sum() > 0
    is_west, top = X["region"] == "west", found.segments.iloc[0]
    assert (top["column"], top["name"]) == ("region", "west")
    assert top["change"] == pytest.approx(new[is_west].sum() / old[is_west].sum() - 1)
    assert found.by.groupby("column")["rows"].agg(["size", "sum"]).to_numpy().tolist() == [
        [4, 1000],
        [3, 1000],
    ]
    assert set(found.to_frame()["table"]) == {"scores", "totals", "dislocation", "segments", "by"}
    assert "region: west" in str(found) and "better" in str(found)


def test_classifiers_may_name_different_positive_classes(pairs):
    X, y, _ = draw(1000, 1)
    found, is_bad = nidt.compare(*pairs["label"], X, y["label"]), y["label"] == "bad"
    scores = found.scores.set_index("name")
    for side, model in zip(("old", "new"), pairs["label"], strict=True):
        bad, decisions = model.predict_proba(X)[:, 0], model.predict(X)
        expected = [roc_auc_score(is_bad, bad), np.mean(decisions == y["label"]), log_loss(is_bad, bad)]
        assert scores[side].tolist() == pytest.approx(expected)
        assert found.changes[side].to_numpy() == pytest.approx(bad)
        assert found.changes[f"{side}_decision"].tolist() == decisions.tolist()
    old, new = (model.predict(X) for model in pairs["label"])
    assert (
        found.swaps.set_index("name").loc["bad to good", "rows"] == ((old == "bad") & (new == "good")).sum()
    )
    assert "bad to good" in str(found)


def test_scorecards_move_in_points():
    X, y, _ = draw(600, 0)
    settings = {"shape": "bands", "max_correction": 0, "network": nidt.Ensemble(effort=0.1)}
    card = nidt.NIDTClassifier(positive_class="bad", **settings).fit(X, y["label"]).scorecard()
    other = card.scorecard().refit(X[:300], y["label"][:300])
    found = nidt.compare(card, other, X, y["label"])
    assert found.changes["change"].tolist() == (other.points(X) - card.points(X)).tolist()
    assert "Change in points" in str(found) and "100% of these rows trained the old model" in str(found)


def test_a_model_does_not_differ_from_itself_and_outcomes_are_optional(pairs):
    X, y, _ = draw(200, 1)
    model = pairs["amount"][1]
    found = nidt.compare(model, model, X, y["amount"])
    assert found.scores["old"][0] == pytest.approx(r2_score(y["amount"], model.predict(X)))
    assert set(found.scores["verdict"]) == {"same"} and found.segments.empty
    assert found.dislocation.set_index("name").loc["no change", "share"] == 1
    assert "no scores" in str(nidt.compare(*pairs["count"], X[:1]))


def test_what_cannot_be_compared_is_refused(pairs):
    X, y, _ = draw(200, 1)
    amount, count, label = (models[0] for models in pairs.values())
    for old, new, keywords, message in [
        (amount, label, {}, "classifier cannot be compared with a regressor"),
        (amount, count, {}, "rates"),
        (label, nidt.TreeClassifier().fit(X, X["region"]), {}, "different classes"),
        (amount, amount, {"by": "regio"}, "Did you mean 'region'"),
        (amount, amount, {"offset": 0}, "Neither model"),
        (count, count, {"y": y["count"]}, "needs exposure"),
        (amount, nidt.TreeRegressor(), {}, "not fitted"),
        (amount, "new.nidt", {}, "nidt.load"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            nidt.compare(old, new, X, **keywords)


def test_totals_of_rates_say_what_they_count(pairs):
    X, _, years = draw(100, 1)
    assert "one unit of exposure" in nidt.compare(*pairs["count"], X).notes[0]
    assert not nidt.compare(*pairs["count"], X, exposure=years).notes


def test_a_special_code_is_a_segment_of_its_own():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"late": np.where(rng.random(1500) < 0.03, -9, rng.integers(0, 60, 1500))})
    is_code, y = X["late"] == -9, X["late"] / 50 + rng.normal(0, 0.1, 1500)
    new = nidt.NIDTRegressor(
        special={"late": [-9]}, max_leaves=1, max_correction=0, network=nidt.Ensemble(effort=0.1)
    ).fit(X, y + 2 * is_code)
    found = nidt.compare(nidt.TreeRegressor().fit(X, y), new, X)
    first = found.segments.iloc[0]
    assert (first["name"], first["rows"]) == ("-9", is_code.sum())
    assert first["change"] == pytest.approx(found.changes["change"][is_code].mean())


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_many_dates_are_cut_into_quarters(pairs, zone):
    X = draw(400, 1)[0].assign(start=pd.date_range("2024-01-01", periods=400, tz=zone))
    found = nidt.compare(*pairs["amount"], X, by="start")
    assert found.by["rows"].tolist() == [100] * 4 and found.by["name"][0].startswith("2024-01-01")
    assert np.allclose(found.by["change"], found.changes["change"].to_numpy().reshape(4, 100).mean(axis=1))


def test_an_undefined_score_names_its_cause(pairs):
    assert "outcomes do not vary" in str(nidt.compare(*pairs["label"], draw(100, 1)[0], ["good"] * 100))


def test_exposure_in_another_order_is_refused(pairs):
    X, _, years = draw(100, 1)
    with pytest.raises(ValueError, match="exposure has the index of X in another order"):
        nidt.compare(*pairs["count"], X, exposure=pd.Series(years).sort_values())
