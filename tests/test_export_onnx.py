import importlib
import json
import sys

import numpy as np
import pandas as pd
import pytest
from random_pages import odd_customers, with_curves, with_model, with_page
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler
from spellings import SPELLINGS, spelt

import nidt
from nidt import Bounds, FlipGap, GroupGap, Monotone
from nidt.data.schema import Column

ndx = pytest.importorskip("ndonnx")
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
write_onnx = importlib.import_module("nidt.export.onnx").write_onnx
level_codes = importlib.import_module("nidt.export.onnx_levels").level_codes

pytestmark = pytest.mark.filterwarnings("ignore::nidt.model.drift.DriftWarning")

BRIEF = nidt.Ensemble(effort=0.1)


@pytest.fixture
def export(tmp_path):
    def export(estimator):
        write_onnx(estimator.model_, tmp_path / "model.onnx")
        onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(tmp_path / "model.onnx", options)

    return export


def run(session, X):
    columns, feed = json.loads(session.get_modelmeta().custom_metadata_map["columns"]), {}
    for given in session.get_inputs():
        cells = X[columns[given.name]]
        if given.type == "tensor(string)":
            feed[given.name] = cells.fillna("").to_numpy(object)
        else:
            feed[given.name] = (
                Column("", "date").encode(cells) if cells.dtype.kind == "M" else cells.to_numpy(float)
            )
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feed), strict=True))


def awkward(estimator, X):
    """X, then rows with gaps, unseen levels, infinities, and values on and just above each threshold."""
    tree, names = estimator.model_.tree, estimator.model_.schema.names
    changes = [(name, None) for name in names]
    changes += [("region", level) for level in ("atlantis", "NORTH")] + [("age", 40), ("age", 60)]
    changes += [(name, value) for name in ("age", "bmi") for value in (np.inf, -np.inf, 1e300, 0)]
    for column, threshold in zip(tree.column[~tree.is_leaf], tree.threshold[~tree.is_leaf], strict=True):
        if names[column] in ("age", "bmi"):
            changes += [(names[column], threshold), (names[column], np.nextafter(threshold, np.inf))]
    X = X.astype({"smoker": float})
    changed = [
        X[:40].assign(**{name: value}).astype({name: X[name].dtype if name != "age" else float})
        for name, value in changes
    ]
    return pd.concat([X, *changed], ignore_index=True)


def assert_matches(estimator, session, X, scale):
    found = run(session, X)
    np.testing.assert_array_equal(found["leaf"], estimator.apply(X))
    if hasattr(estimator, "classes_"):
        np.testing.assert_allclose(found["probabilities"], estimator.predict_proba(X), rtol=0, atol=1e-12)
        np.testing.assert_array_equal(estimator.classes_[found["decision"]], estimator.predict(X))
    else:
        np.testing.assert_allclose(found["prediction"], estimator.predict(X), rtol=0, atol=1e-11 * scale)


LIMITS = [
    Bounds(when="bmi / age ** 0.5 > 4.1 and not region == 'north'", upper=7000.1, if_missing="apply"),
    Bounds(when="abs(bmi - 30) < age or joined >= '2021-01-01'", lower=4000.1, if_missing="skip"),
    FlipGap("region", at_most=300.1),
]
REGRESSORS = {
    "constant": nidt.TreeRegressor(leaf_model="constant"),
    "stump": nidt.TreeRegressor(max_leaves=1),
    "huber log": nidt.TreeRegressor(loss="huber", target_transform="log"),
    "sqrt": nidt.TreeRegressor(target_transform="sqrt"),
    "tweedie": nidt.TreeRegressor(loss="tweedie", constraints=[Bounds(upper=9000.1)]),
    "limits": nidt.TreeRegressor(constraints=LIMITS),
    "bins": nidt.TreeRegressor(
        constraints=[FlipGap("age", at_most=200, bins=[40, 60]), FlipGap("smoker", at_most=500)]
    ),
    "groups": nidt.TreeRegressor(constraints=[GroupGap("region", at_most=300)]),
    "ensemble": nidt.NIDTRegressor(network=BRIEF, max_correction=150.1),
    "page": nidt.NIDTRegressor(network=BRIEF, max_correction=0, constraints=LIMITS),
    "monotone": nidt.NIDTRegressor(
        network=BRIEF, max_correction=None, constraints=[Monotone("bmi"), FlipGap("smoker", at_most=900)]
    ),
    **{
        activation: nidt.NIDTRegressor(
            network=nidt.MLP(width=8, max_epochs=3, activation=activation),
            algorithm="published",
            max_leaves=3,
        )
        for activation in ("relu", "elu", "tanh", "silu")
    },
}
CLASSIFIERS = {
    "shares": (3, nidt.TreeClassifier(leaf_model="constant")),
    "threshold": (2, nidt.TreeClassifier(threshold=0.3, constraints=[Bounds(upper=0.9)])),
    "flipped": (3, nidt.TreeClassifier(constraints=[FlipGap("region", at_most=0.05)])),
    "informed": (3, nidt.NIDTClassifier(network=BRIEF, max_correction=None)),
    "page": (2, nidt.NIDTClassifier(network=BRIEF, max_correction=0)),
}


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors_match(name, export, customers, new_customers):
    X, y = customers
    estimator = REGRESSORS[name].fit(X, y)
    session, rows = export(estimator), awkward(estimator, new_customers[0])
    assert_matches(estimator, session, rows, y.std())
    assert_matches(estimator, session, rows[:1], y.std())
    assert run(session, rows[:0])["prediction"].shape == (0,)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers_match(name, export, customers, new_customers):
    (X, y), (n_classes, estimator) = customers, CLASSIFIERS[name]
    estimator.fit(X, np.array(["low", "mid", "top"])[pd.qcut(y, n_classes, labels=False)])
    session = export(estimator)
    assert_matches(estimator, session, awkward(estimator, new_customers[0]), 1)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list(estimator.classes_)


def test_an_undecidable_bound_gives_nan(export, customers):
    X, y = customers
    known = X["bmi"].notna()
    estimator = nidt.TreeClassifier(constraints=[Bounds(when="bmi > 30", upper=0.8)])
    session = export(estimator.fit(X[known], y[known] > y.median()))
    assert_matches(estimator, session, X[known], 1)
    found = run(session, X[~known])
    assert np.isnan(found["probabilities"]).all()
    assert set(found["decision"]) == {-1}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_are_read_as_python_reads_them(name, export):
    estimator, X = spelt(name)
    assert_matches(estimator, export(estimator), X, 100)


def test_no_spelling_slips_past_a_bound(export):
    X = pd.DataFrame({"smoker": ["yes", "no"] * 50, "age": np.arange(100.0)})
    limit = Bounds(when="smoker == 'yes'", lower=500, if_missing="skip")
    session = export(nidt.TreeRegressor(constraints=[limit]).fit(X, X["age"]))
    found = run(session, pd.DataFrame({"smoker": [" YES ", "yEs", "Y", "true", " No"], "age": 1.0}))
    assert (found["prediction"] >= 500).tolist() == [True, True, True, True, False]


def test_hundreds_of_levels_are_told_apart():
    column = Column("town", "category", tuple(f"Town {number}" for number in range(600)))
    cells = ndx.argument(shape=("rows",), dtype=ndx.utf8)
    graph = ndx.build({"town": cells}, {"code": level_codes(column, cells)})
    shouted = np.array([f"TOWN  {number} " for number in range(601)], object)
    (codes,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"town": shouted})
    np.testing.assert_array_equal(codes, np.arange(601))


def test_hostile_names_and_levels(export):
    rng = np.random.default_rng(0)
    names = ["prediction", "prediction_", "leaf", "_7", "column_0", "always", "a\"; b'\n", "体重 (kg)"]
    X = pd.DataFrame(rng.normal(size=(200, len(names))), columns=names)
    y = X.sum(axis=1) + (codes := rng.integers(0, 5, 200))
    X["<b>"] = np.array(["a", "A", "it's", "Straße", "nan"])[codes]
    estimator = nidt.TreeRegressor(max_terms=None, exact_labels=True).fit(X, y)
    session = export(estimator)
    assert [given.name for given in session.get_inputs()] == [
        "prediction__",
        "prediction_",
        "leaf_",
        *X.columns[3:],
    ]
    assert_matches(estimator, session, X, y.std())


def test_the_optimiser_rounds_no_scalar(export):
    X = pd.DataFrame({"x": np.linspace(0, 2, 101)})
    limit = Bounds(when="x * 1.00000001 > 1", lower=5)
    estimator = nidt.TreeRegressor(constraints=[limit]).fit(X, X["x"])
    assert_matches(estimator, export(estimator), X, 1)


def test_an_embedder_is_refused(numbers, tmp_path):
    estimator = nidt.NIDTRegressor(network=nidt.Embedder(StandardScaler().fit(numbers[0]))).fit(*numbers)
    with pytest.raises(ValueError, match="Embedder cannot be exported"):
        write_onnx(estimator.model_, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ndonnx", None)
    monkeypatch.delitem(sys.modules, "nidt.export.onnx")
    with pytest.raises(ImportError, match=r'pip install "\.\[onnx\]"'):
        importlib.import_module("nidt.export.onnx")


@pytest.mark.parametrize("name", ["stump", "tweedie", "bins", "ensemble"])
def test_pages_match(name, export, customers, new_customers):
    X, y = customers
    fitted = clone(REGRESSORS[name]).fit(X, y)
    estimator = with_page(fitted, corrected=fitted.model_.network is not None)
    session, rows = export(estimator), odd_customers(new_customers[0])
    assert_matches(estimator, session, rows, y.std())
    assert_matches(estimator, session, rows[:1], y.std())
    assert run(session, rows[:0])["prediction"].shape == (0,)


@pytest.mark.parametrize("name", ["threshold", "flipped", "informed"])
def test_classifiers_pages_match(name, export, customers, new_customers):
    (X, y), (n_classes, estimator) = customers, CLASSIFIERS[name]
    fitted = clone(estimator).fit(X, pd.qcut(y, n_classes, labels=False))
    estimator = with_page(fitted, corrected=fitted.model_.network is not None)
    assert_matches(estimator, export(estimator), odd_customers(new_customers[0]), 1)


def test_a_page_without_a_correction_leaves_its_network_out(export, tmp_path, customers, new_customers):
    X, y = customers
    estimator = with_page(nidt.NIDTRegressor(network=BRIEF).fit(X, y))
    assert_matches(estimator, export(estimator), odd_customers(new_customers[0]), y.std())
    write_onnx(with_model(estimator, network=None).model_, tmp_path / "bare.onnx")
    assert (tmp_path / "bare.onnx").stat().st_size == (tmp_path / "model.onnx").stat().st_size
    bare = with_curves(estimator)
    assert_matches(bare, export(bare), new_customers[0], y.std())
