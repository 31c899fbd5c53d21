import datetime
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import nidt
from nidt import Bounds, FlipGap, GroupGap, Monotone, TreeClassifier

DAYS = pd.to_datetime(["2021-03-01", "2020-01-01"])
LABELS = {
    "text": lambda codes: np.array(["yes", "no"])[codes],
    "text of numbers": lambda codes: pd.Series(np.array(["01", "1"])[codes]),
    "bool": lambda codes: codes == 1,
    "nullable bool": lambda codes: pd.Series(codes == 1, dtype="boolean"),
    "int": lambda codes: np.array([2**53 + 1, -7])[codes],
    "float": lambda codes: codes * 2.0,
    "datetime": lambda codes: pd.Series(DAYS[codes]),
    "nanoseconds": lambda codes: DAYS.to_numpy("datetime64[ns]")[codes],
    "zoned": lambda codes: pd.Series(DAYS.tz_localize("UTC")[codes]),
    "date": lambda codes: [datetime.date(2020, 1, 1 + code) for code in codes],
    "categorical": lambda codes: pd.Series(pd.Categorical.from_codes(codes, ["b", "a", "unused"])),
    "polars": lambda codes: pl.Series(np.array(["yes", "no"])[codes], dtype=pl.Categorical),
    "polars date": lambda codes: pl.Series(DAYS.to_numpy("datetime64[D]")[codes]),
}


def outcomes(n_classes, n_rows=400):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3)).astype(np.float32).astype(float)  # as scikit-learn's trees read it
    return X, (1.5 * X[:, :n_classes] + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)


@pytest.fixture(scope="module", params=["page", "corrected", "linear", "constant"])
def make(request):
    if request.param in ("page", "corrected"):
        cap = "auto" if request.param == "page" else None
        return partial(nidt.NIDTClassifier, network=nidt.Ensemble(effort=0.1), max_correction=cap)
    return lambda **settings: TreeClassifier(leaf_model=request.param, **settings)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_leaf_is_a_logistic_regression(n_classes):
    X, y = outcomes(n_classes)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = TreeClassifier(algorithm="published", max_depth=0, alpha=5).fit(X, y)
    peer = LogisticRegression(C=1 / 5, tol=1e-8).fit(X, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=3e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, {0: 3.0, 1: 0.5}])
def test_constant_leaves_are_cart(n_classes, class_weight):
    X, y = outcomes(n_classes)
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    model = TreeClassifier(leaf_model="constant", class_weight=class_weight).fit(X, y, weight)
    peer = DecisionTreeClassifier(max_leaf_nodes=8, class_weight=class_weight).fit(X, y, weight)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-6)


def test_balanced_classes_weigh_the_same():
    X, y = outcomes(3)
    model = TreeClassifier(leaf_model="constant", class_weight="balanced").fit(X, y)
    peer = DecisionTreeClassifier(max_leaf_nodes=8, class_weight="balanced").fit(X, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("kind", LABELS)
def test_labels_keep_their_meaning(kind, tmp_path):
    X, _ = outcomes(2, 60)
    y = LABELS[kind]((X[:, 0] > 0).astype(int))
    model = TreeClassifier(leaf_model="constant", class_weight={np.asarray(y)[0]: 2.0}).fit(X, y)
    assert_array_equal(model.predict(X), np.asarray(y))
    model.save(tmp_path / "model.nidt")
    loaded = nidt.load(tmp_path / "model.nidt")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.certify(X, y).to_json() == model.certify(X, y).to_json()
    if isinstance(model.classes_.tolist()[0], datetime.date) or model.classes_.dtype.kind == "M":
        assert_array_equal(pd.to_datetime(loaded.predict(X)), pd.to_datetime(np.asarray(y)))
    else:
        assert repr(loaded.predict(X).tolist()) == repr(model.predict(X).tolist())


def test_the_threshold_moves_decisions_and_not_probabilities(make, tmp_path):
    X, y = outcomes(2)
    make(threshold=0.15).fit(X, y).save(tmp_path / "model.nidt")
    model, plain = nidt.load(tmp_path / "model.nidt"), make().fit(X, y)
    assert_array_equal(model.predict_proba(X), plain.predict_proba(X))
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 0.15)
    assert model.predict(X).sum() > plain.predict(X).sum()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_of_one_row_stays_rare(make, n_classes):
    X, y = outcomes(n_classes - 1, 100)
    y[0] = n_classes - 1
    probabilities = make().fit(X, y).predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert 0 < probabilities[:, -1].mean() < 0.05


@pytest.mark.parametrize("n_classes", [2, 3])
def test_separable_classes_are_separated(make, n_classes):
    X, y = outcomes(n_classes, 150)
    X[:, 0] = y + X[:, 0] / 20
    model = make().fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert_allclose(model.predict_proba(X * 1e100).sum(axis=1), 1)


@pytest.mark.parametrize("supplied", [False, True])
@pytest.mark.parametrize("limits", [[], [GroupGap(2, at_most=0.02)]], ids=str)
def test_a_large_table_keeps_its_size_and_its_group_gap(make, cap_rows, limits, supplied):
    cap_rows(300)
    X, y = outcomes(2, 1500)
    X[:, 2] = X[:, 0] + X[:, 2] > 0
    validation = {"X_val": X[:100] + np.eye(X.shape[1])[0] / 100, "y_val": y[:100]} if supplied else {}
    model = make(class_weight="balanced", constraints=limits).fit(X, y, **validation)
    assert model.model_.summary.weight.sum() == pytest.approx(len(X))
    assert not limits or np.ptp(pd.Series(model.predict_proba(X)[:, 1]).groupby(X[:, 2]).mean()) <= 0.02
    assert model.score(X, y) > 0.65


def test_spellings_of_a_class_are_one_class():
    X, y = outcomes(2)
    labels = np.where(y, np.resize(["yes", "yes", "Yes "], len(y)), "no")
    with pytest.warns(UserWarning, match="merged"):
        model = TreeClassifier().fit(X, labels)
    assert model.classes_.tolist() == ["no", "yes"]
    assert model.score(X, labels) == TreeClassifier().fit(X, y).score(X, y)
    weighted = [
        TreeClassifier(class_weight={key: 5}).fit(X, labels).predict_proba(X) for key in ("Yes", "yes")
    ]
    assert_array_equal(*weighted)
    assert len(TreeClassifier(exact_labels=True).fit(X, labels).classes_) == 3


def test_a_failed_refit_leaves_the_old_model_whole():
    X, y = outcomes(3)
    model = TreeClassifier().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="groups"):
        model.fit(X, np.where(y, "a", "b"), groups=[1])
    assert_array_equal(model.predict(X), before)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.fit(X, y > 0).classes_.tolist() == [False, True]


@pytest.mark.parametrize(
    ("settings", "y", "arguments", "message"),
    [
        ({}, [1, 1, 1], {}, "1 class"),
        ({}, [0, 0, 1], {"sample_weight": [1, 1, 0]}, "1 class"),
        ({}, range(201), {}, "201 classes"),
        ({}, [0.5, 1, 2], {}, "use a regressor"),
        ({}, pd.Series(["a", 1, 1]), {}, "mixed types"),
        ({}, ["a", None, "b"], {}, "missing value.* row 1"),
        ({}, [0, 1, 1], {"exposure": 1}, "exposure is for regressors"),
        ({}, [0, 1, 1], {"X_val": np.eye(3), "y_val": [0, 1, 2]}, "not one of the classes"),
        ({"threshold": 1}, [0, 1, 1], {}, "threshold"),
        ({"threshold": 0.3}, [0, 1, 2], {}, "threshold needs two classes"),
        ({"class_weight": "even"}, [0, 1, 1], {}, "class_weight must be None"),
        ({"class_weight": {0: 0}}, [0, 1, 1], {}, "class_weight must be positive"),
        ({"class_weight": {"maybe": 2}}, [0, 1, 1], {}, "class_weight"),
        ({"constraints": [Bounds(upper=50)]}, [0, 1, 1], {}, "from 0 to 1"),
        ({"constraints": [Bounds(upper=0.5)]}, [0, 1, 2], {}, "only FlipGap"),
        ({"constraints": [Monotone(0)]}, [0, 1, 2], {}, "only FlipGap"),
        ({"constraints": [FlipGap(1, 0.1), GroupGap(0, 0.1)]}, [0, 1, 2], {}, "only FlipGap"),
        ({"constraints": [GroupGap(0, 0.1, among="positives")]}, [0, 1, 1], {}, "1 group"),
    ],
)
def test_refusals(settings, y, arguments, message):
    with pytest.raises(ValueError, match=message):
        TreeClassifier(**settings).fit(np.eye(len(y), 3), y, **arguments)
