"""What the estimators hand back, and the table of results that is built from it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nidt
from nidt.model.outputs import output_table, refuse_clashes


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (3, 5, 8)])
def test_the_table_holds_what_a_classifier_predicts(numbers, labels):
    X, y = numbers
    classifier = nidt.TreeClassifier().fit(X, np.array(labels)[pd.qcut(y, len(labels), labels=False)])
    model = classifier.model_
    table = pd.DataFrame(output_table(model, model.predict(X)))
    assert list(table) == ["prediction", *(f"probability_{label}" for label in labels)]
    assert_array_equal(table["prediction"], classifier.predict(X))
    assert_array_equal(table.iloc[:, 1:], classifier.predict_proba(X))
    empty = pd.DataFrame(output_table(model, model.predict(X[:0])))
    assert empty.dtypes.equals(table.dtypes)


def test_a_kept_column_may_not_hide_a_result():
    with pytest.raises(ValueError, match="--keep names 'prediction', which is also a column of results"):
        refuse_clashes(["id", "prediction"], {"prediction": []}, option="--keep")


def test_predict_formula_takes_exposure(quick, numbers):
    X, _ = numbers
    rng = np.random.default_rng(0)
    years = rng.uniform(0.5, 2, len(X))
    claims = rng.poisson(years * np.exp(X[:, 0]))
    model = quick(loss="poisson").fit(X, claims, exposure=years)
    assert_allclose(model.predict_formula(X, exposure=years), years * model.predict_formula(X))
    with pytest.raises(ValueError, match="fitted without exposure"):
        nidt.TreeRegressor().fit(X, claims).predict_formula(X, exposure=years)


def test_results_are_of_the_exported_classes(numbers):
    X, y = numbers
    model = nidt.TreeRegressor(constraints=[nidt.Bounds(upper=5)]).fit(X[:200], y[:200])
    assert isinstance(model.rules(), nidt.Rules)
    assert isinstance(model.explain(X[:1]), nidt.Explanation)
    assert isinstance(model.certify(X[200:], y[200:]), nidt.Certificate)
