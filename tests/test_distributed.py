import importlib
import os
import sys
import time

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV, cross_val_score

import nidt
from nidt.distributed import on_cluster, predict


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
        ((model, rows), (), r"call model\.predict"),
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
    monkeypatch.setitem(sys.modules, "dask", None)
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
