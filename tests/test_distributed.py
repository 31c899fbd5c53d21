import copy
import importlib
import os
import sys
import time
from unittest import mock

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV, cross_val_score

import nidt
from nidt.distributed import fit, fitting, monitor, on_cluster, predict, refit
from nidt.distributed.partitions import as_frame
from nidt.model.linear import LinearForm


@pytest.fixture(scope="module")
def cluster():
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


@pytest.fixture(scope="module")
def model(quick, customers):
    return quick(max_leaves=3, network=nidt.Ensemble(effort=0.02)).fit(*customers)


@pytest.fixture(scope="module")
def rows(new_customers):
    X = new_customers[0]
    return X.assign(id=np.arange(len(X)), note="unused")


@pytest.fixture(scope="module")
def folder(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    for number, (start, stop) in enumerate([(0, 1), (1, 1), (1, 120), (120, 200)]):
        rows[start:stop].to_parquet(folder / f"part{number}.parquet", index=False)
    return folder


def crash_once(marker):
    """Makes a function that ends the first worker process to call it, with no chance to clean up."""
    test_process = os.getpid()

    def crash():
        assert os.getpid() != test_process
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return
        os._exit(1)

    return crash


def test_parquet_folder_gives_the_same_predictions(client, model, rows, folder):
    result = predict(model, folder, keep="id").compute()
    assert list(result) == ["id", "prediction"]
    np.testing.assert_array_equal(result["id"], rows["id"])
    np.testing.assert_allclose(result["prediction"], model.predict(rows), rtol=1e-12)


def test_classifier_gives_classes_and_probabilities(client, customers, rows, folder, tmp_path):
    X, y = customers
    model = nidt.TreeClassifier(max_leaves=2).fit(X, pd.qcut(y, 3, ["low", "mid", "top"]).astype(str))
    predict(model, folder).to_parquet(tmp_path)
    result = pd.read_parquet(tmp_path)
    assert result.pop("prediction").tolist() == model.predict(rows).tolist()
    assert list(result) == ["probability_low", "probability_mid", "probability_top"]
    np.testing.assert_allclose(result, model.predict_proba(rows), rtol=1e-12)


def test_kept_ids_stay_intact_beside_a_null(model, rows, tmp_path):
    ids = {
        "long": [2**60 + 1, None, 3],
        "short": pa.array([1, None, 3], pa.int32()),
        "text": ["007", "8", "9"],
    }
    table = pa.table({**{name: pa.array(rows[name][:3]) for name in rows}, **ids})
    pq.write_table(table, tmp_path / "rows.parquet")
    result = predict(model, tmp_path / "rows.parquet", keep=list(ids)).compute(scheduler="sync")
    assert [list(map(str, result[name])) for name in ids] == [
        [str(2**60 + 1), "<NA>", "3"],
        ["1", "<NA>", "3"],
        ["007", "8", "9"],
    ]


def test_an_odd_column_gets_one_warning_for_all_partitions(model, rows):
    result = predict(model, dd.from_pandas(rows.assign(region="moon"), npartitions=4))
    with pytest.warns(UserWarning, match="'region'.*'moon'") as caught:
        result.compute(scheduler="threads")
    assert len(caught) == 1


def test_a_workers_warning_reaches_the_client(client, model, rows):
    with pytest.warns(UserWarning, match="'region'.*'moon'"):
        predict(model, dd.from_pandas(rows.assign(region="moon"), npartitions=4)).compute()
        client.submit(time.sleep, 0.3).result()  # warnings travel apart from results


def test_reads_only_needed_columns_and_only_when_computed(model, rows):
    asked = []

    def read(start, columns=None):
        asked.append(columns)
        return rows[start : start + 100][columns or list(rows)]

    result = predict(model, dd.from_map(read, [0, 100], meta=rows[:0]), keep=["id"])
    assert asked == []
    result.compute(scheduler="sync")
    assert [set(columns) for columns in asked] == [set(rows) - {"note"}] * 2


def test_model_is_one_node_of_the_graph(model, rows):
    graph = predict(model, dd.from_pandas(rows, npartitions=10)).optimize().dask
    assert sum(b"nidt.model.fitted" in cloudpickle.dumps(task) for task in graph.values()) == 1


def test_refit_leaves_a_pending_result_alone_and_arrays_match_by_position(numbers):
    X, y = numbers
    model = nidt.TreeRegressor(max_leaves=2).fit(X, y)
    expected, result = model.predict(X), predict(model, dd.from_array(X, 100, columns=list("abcd")))
    model.fit(X, -y)
    np.testing.assert_allclose(result.compute(scheduler="sync")["prediction"], expected, rtol=1e-12)


def test_bad_input_is_refused_before_computing(model, rows, tmp_path):
    frame = dd.from_pandas(rows.assign(prediction=0), npartitions=2)
    for arguments, keep, message in [
        ((model, frame.drop(columns="bmi")), (), r"lacks: \['bmi'\]"),
        ((model, frame), "ID", "Did you mean 'id'"),
        ((model, frame), "prediction", "also a column of results"),
        ((model, rows), (), r"such as model\.predict"),
        ((model, tmp_path), (), "No files satisfy"),
        (("model.nidt", frame), (), r"nidt\.load"),
        ((nidt.TreeRegressor(), frame), (), "not fitted"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            predict(*arguments, keep=keep)
    with pytest.raises(TypeError, match=r"nidt\.distributed\.predict"):
        model.predict(frame)


def test_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "nidt.distributed")
    monkeypatch.setitem(sys.modules, "dask.dataframe", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[dask\]"'):
        importlib.import_module("nidt.distributed")


def test_scoring_survives_a_killed_worker(client, model, rows, tmp_path):
    crash = crash_once(tmp_path / "crashed")

    def read(start):
        if start == 100:
            crash()
        return rows[start : start + 20]

    result = predict(model, dd.from_map(read, range(0, 200, 20), meta=rows[:0])).compute()
    assert (tmp_path / "crashed").exists()
    pd.testing.assert_series_equal(
        result["prediction"], pd.Series(model.predict(rows), name="prediction"), rtol=1e-12
    )


def test_cross_validation_and_tuning_survive_a_killed_worker(client, numbers, tmp_path):
    crash = crash_once(tmp_path / "crashed")

    def score(model, X, y):
        crash()  # at the first score, before tasks have spread the data among the workers
        return model.score(X, y)

    tree, grid = nidt.TreeRegressor(max_leaves=2, leaf_model="constant"), {"max_leaves": [2, 3, 4]}
    with on_cluster(client):
        scores = cross_val_score(tree, *numbers, cv=3, n_jobs=-1)
        search = GridSearchCV(tree, grid, scoring=score, cv=3, n_jobs=-1).fit(*numbers)
    assert (tmp_path / "crashed").exists()
    np.testing.assert_array_equal(scores, cross_val_score(tree, *numbers, cv=3))
    expected = GridSearchCV(tree, grid, cv=3).fit(*numbers).cv_results_["mean_test_score"]
    np.testing.assert_array_equal(search.cv_results_["mean_test_score"], expected)


@pytest.fixture(scope="module")
def policies():
    """Sorted by region, so that no partition is like the whole."""
    rng, n_rows = np.random.default_rng(0), 9000
    table = pd.DataFrame({"age": rng.uniform(18, 80, n_rows), "years": rng.uniform(0.2, 1, n_rows)})
    table["region"] = np.sort(rng.choice(["north", "south", "west"], n_rows))
    table["fleet"] = np.where(table["age"] + rng.normal(0, 20, n_rows) > 50, "a", "b")
    rate = np.exp(1 - table["age"] / 60 + 0.5 * (table["region"] == "west"))
    return table.assign(claims=rng.poisson(rate * table["years"]))


def amounts(model):
    return LinearForm(model.model_).amounts


def test_a_refit_from_partitions_equals_one_in_memory_though_a_worker_dies(client, quick, policies, tmp_path):
    X, y, years = policies[["age", "region", "fleet"]], policies["claims"], policies["years"]
    limits = [nidt.Monotone("age", increasing=False), nidt.GroupGap("fleet", 0.3, feature=False)]
    small = quick(loss="poisson", constraints=limits, max_correction=0)
    small.fit(X[::9], y[::9], exposure=years[::9])
    crash = crash_once(tmp_path / "crashed")

    def read(start):
        if start == 3000 and (tmp_path / "sampled").exists():
            crash()
        return policies[start : start + 3000]

    def mark(*arguments):
        (tmp_path / "sampled").touch()
        return original(*arguments)

    frame, original = dd.from_map(read, [0, 3000, 6000, 9000], meta=policies[:0]), fitting.total_over
    with mock.patch.object(fitting, "total_over", mark):
        found = refit(copy.copy(small), frame, "claims", exposure="years", sample_rows=1000)
    expected = copy.copy(small).refit(X, y, exposure=years)
    assert (tmp_path / "crashed").exists() and found.history_ == ["Refitted to 9,000 rows."]
    assert not np.allclose(amounts(found), amounts(small))
    np.testing.assert_allclose(amounts(found), amounts(expected), rtol=1e-9)
    for own, theirs in zip(found.model_.experience, expected.model_.experience, strict=True):
        np.testing.assert_allclose(own, theirs)
    means = pd.Series(found.predict(X) * years).groupby(X["fleet"]).sum() / years.groupby(X["fleet"]).sum()
    assert np.ptp(means) <= 0.3


def test_a_fit_to_parquet_balances_on_all_rows(quick, policies, tmp_path):
    dd.from_pandas(policies, npartitions=3).to_parquet(tmp_path, write_index=False)
    unfitted = quick(loss="poisson")
    with dask.config.set(scheduler="sync"):
        model = fit(unfitted, tmp_path, "claims", exposure="years", sample_rows=800)
    assert not hasattr(unfitted, "model_") and list(model.feature_names_in_) == ["age", "region", "fleet"]
    assert model.predict(policies) @ policies["years"] == pytest.approx(policies["claims"].sum(), rel=2e-3)


def test_class_weights_act_in_every_partition(policies):
    table = policies.assign(claims=np.where(policies["claims"] > 1, "many", "few")).drop(columns="years")
    X, y = table.drop(columns="claims"), table["claims"]
    small = nidt.NIDTClassifier(
        network=nidt.Ensemble(effort=0.05), class_weight={"many": 3}, max_correction=0
    )
    small.fit(X[::9], y[::9])
    with dask.config.set(scheduler="sync"):
        found = refit(copy.copy(small), dd.from_pandas(table, npartitions=3), "claims", sample_rows=2000)
    np.testing.assert_allclose(
        found.predict_proba(X), copy.copy(small).refit(X, y).predict_proba(X), atol=0.01
    )


def test_monitoring_partitions_equals_monitoring_in_memory(client, model, new_customers, tmp_path):
    X, y = new_customers
    table = X.assign(age=12 * X["age"], outcome=y, weight=(X.index >= 50) * 0.5)
    dd.from_pandas(table, npartitions=4).to_parquet(tmp_path, write_index=False)
    found = monitor(model, tmp_path, "outcome", sample_weight="weight", sensitive="region")
    expected = model.monitor(table, y, sample_weight=table["weight"], sensitive="region")
    assert found.alerts == expected.alerts and "check its units" in found.alerts[0]
    assert found.accuracy.scores == pytest.approx(expected.accuracy.scores)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())


def test_what_cannot_be_fitted_from_partitions_is_refused(policies):
    frame, page = dd.from_pandas(policies, npartitions=2), nidt.NIDTRegressor()
    for arguments, message in [
        ((nidt.TreeRegressor(), frame, "claims"), "must be a NIDTRegressor"),
        ((nidt.NIDTRegressor(max_correction=None), frame, "claims"), "correction cannot"),
        ((page, frame, "Claims"), "Did you mean 'claims'"),
        ((page, frame, frame["claims"]), "name of a column"),
        ((page, frame[frame["age"] < 0], "claims"), "no rows"),
    ]:
        with dask.config.set(scheduler="sync"), pytest.raises((TypeError, ValueError), match=message):
            fit(*arguments)


@pytest.fixture
def in_process():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(scope="module")
def rates(quick, policies):
    few = policies[::9]
    return quick(loss="poisson", max_correction=0).fit(few[["age"]], few["claims"], exposure=few["years"])


def test_a_partition_of_whole_weights_among_fractions_counts_no_repeats(in_process, rates, policies):
    table = policies.assign(weight=np.where(policies.index == 8999, 0.5, 100.0))
    frame, roles = dd.from_pandas(table, npartitions=3), {"sample_weight": "weight", "exposure": "years"}
    found = refit(copy.copy(rates), frame, "claims", sample_rows=1000, **roles)
    expected = copy.copy(rates).refit(
        table[["age"]], table["claims"], table["weight"], exposure=table["years"]
    )
    assert found.history_ == expected.history_ == ["Refitted to 9,000 rows."]
    ratio = np.trace(found.model_.covariance[0]) / np.trace(expected.model_.covariance[0])
    assert 0.5 < ratio < 2  # one is estimated from the sample


def test_a_partition_without_weight_is_skipped_unless_it_has_claims(in_process, rates, policies):
    table = policies[:400].assign(weight=1.0)
    table.loc[:99, "weight"], table.loc[100:199, ["years", "claims"]] = 0, 0
    roles = {"target": "claims", "sample_weight": "weight", "exposure": "years"}
    found = refit(copy.copy(rates), dd.from_pandas(table, npartitions=2), **roles)
    assert found.history_ == ["Refitted to 200 rows."]
    table.loc[150, "claims"] = 1
    for call in (refit, monitor):
        with pytest.raises(ValueError, match="exposure is zero in row 50"):
            call(copy.copy(rates), dd.from_pandas(table, npartitions=4), **roles)


def test_a_gap_holds_for_groups_that_a_random_sample_would_miss(in_process, quick, policies):
    table = policies[["age", "fleet"]].assign(cost=policies["age"] + policies["years"])
    table.loc[[table["age"].idxmin(), table["age"].idxmax()], "fleet"] = ["young", "old"]
    page = quick(constraints=[nidt.GroupGap("fleet", 30, feature=False)])
    model = fit(page, dd.from_pandas(table, npartitions=3), "cost", sample_rows=300)
    assert np.ptp(pd.Series(model.predict(table)).groupby(table["fleet"]).mean()) <= 30


def test_a_rare_class_is_kept_and_balanced_on_all_rows(in_process, policies):
    table = pd.DataFrame({0: policies["age"], 1: np.where(policies["claims"] > 0, "some", "none")})
    table.loc[table[0].nsmallest(4).index, 1] = "rare"
    page = nidt.NIDTClassifier(network=nidt.Ensemble(effort=0.05), class_weight="balanced")
    model = fit(page, dd.from_pandas(table, npartitions=3), 1, sample_rows=300)
    assert list(model.classes_) == ["none", "rare", "some"]
    by_class = pd.DataFrame(model.predict_proba(table[[0]])).groupby(table[1]).mean()
    np.testing.assert_allclose(by_class.mean(), 1 / 3, atol=0.01)


def test_a_target_that_the_model_reads_is_refused(rates, policies):
    for call in (refit, monitor):
        with pytest.raises(ValueError, match="'age', which the model reads"):
            call(rates, dd.from_pandas(policies, npartitions=2), "age", exposure="years")


def test_a_column_that_the_first_file_lacks_is_not_passed_over(policies, tmp_path):
    policies[:50].drop(columns="age").to_parquet(tmp_path / "a.parquet")
    policies[50:100].to_parquet(tmp_path / "b.parquet")
    with pytest.raises(ValueError, match=r"column 'age', which .*a\.parquet lacks"):
        fit(nidt.NIDTRegressor(), tmp_path, "claims")


def test_a_file_can_be_read_any_number_of_times(in_process, tmp_path):
    pd.DataFrame({"id": [1]}).to_parquet(tmp_path / "one.parquet")
    (part,) = as_frame(tmp_path).to_delayed()
    for _ in range(200):
        part.compute()
    assert as_frame(tmp_path).compute()["id"].dtype == "Int64"
