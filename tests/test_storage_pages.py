"""Pages in the model file, whole and damaged."""

import copy

import numpy as np
import pytest
from fixtures.make import HERE, read_inputs
from numpy.testing import assert_array_equal
from random_pages import with_curves, with_model, with_page
from test_fuzz import ODD_NUMBERS, ODD_VALUES, is_refused_or_works, named, places
from test_storage import parts_of, rewrite

import nidt
from nidt.model.summaries import CorrectionSummary
from nidt.storage import FORMAT_VERSION

FOLDER = HERE / f"format-{FORMAT_VERSION}"

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::nidt.model.drift.DriftWarning")


@pytest.fixture
def path(tmp_path):
    """A file with a line, a table and a composite."""
    estimator = with_page(nidt.load(FOLDER / "tweedie.nidt"))
    curves = estimator.model_.page.curves
    table = next(each for each in curves if not hasattr(each, "knots"))
    with_curves(estimator, curves[0], table, curves[-2]).save(tmp_path / "page.nidt")
    return tmp_path / "page.nidt"


@pytest.mark.parametrize("corrected", [False, True])
def test_a_loaded_page_is_the_saved_one(corrected, tmp_path):
    estimator, X = with_page(nidt.load(FOLDER / "ensemble.nidt"), corrected=corrected), read_inputs(FOLDER)
    estimator = with_model(estimator, correction=CorrectionSummary(0.02, 0.005, 100, 1.5, 7.0))
    estimator.save(tmp_path / "page.nidt")
    loaded = nidt.load(tmp_path / "page.nidt")
    assert_array_equal(loaded.model_.predict(X), estimator.model_.predict(X))
    assert loaded.model_.has_correction == corrected
    assert loaded.model_.correction.largest == 7
    loaded.save(tmp_path / "again.nidt")
    assert (tmp_path / "again.nidt").read_bytes() == (tmp_path / "page.nidt").read_bytes()


def test_an_unknown_kind_of_term_in_a_curve_asks_for_an_upgrade(path):
    header, saved, arrays = parts_of(path)
    saved["model"]["page"]["curves"][2]["inputs"][1]["kind"] = "spline"
    rewrite(path, header, saved, arrays)
    with pytest.raises(ValueError, match="a kind of term that this nidt does not know: 'spline'"):
        nidt.load(path)


@pytest.mark.parametrize(
    ("at", "field", "change", "problem"),
    [
        (0, "knots", lambda knots: knots[::-1], "out of order"),
        (0, "knots", lambda knots: 5e-324 * np.arange(len(knots)), "slopes are not finite"),
        (0, "heights", lambda heights: np.tile(heights, 2), "curve"),
        (0, "weights", lambda weights: 2 * weights, "does not fit its inputs"),
        (1, "entry", lambda entry: entry[1:], "does not fit the column"),
        (1, "entry", lambda entry: entry - 1, "out of range"),
        (1, "amounts", lambda amounts: amounts * np.nan, "not finite"),
        (2, "weights", lambda weights: weights[1:], "has shape"),
    ],
)
def test_a_curve_with_unfit_arrays_is_refused(at, field, change, problem, path):
    header, saved, arrays = parts_of(path)
    name = saved["model"]["page"]["curves"][at][field]
    rewrite(path, header, saved, arrays | {name: np.ascontiguousarray(change(arrays[name]))})
    with pytest.raises(ValueError, match=f"damaged.*{problem}"):
        nidt.load(path)


def test_a_damaged_description_of_a_page_is_refused_or_works(path):
    (header, original, arrays), rng, loaded = parts_of(path), np.random.default_rng(0), set()
    odd_values = [*ODD_VALUES, 1, 3, 4, "level", "slope", "missing", "table", "line"]
    for at in range(len(list(places(original["model"]["page"])))):
        for choice in rng.permutation(len(odd_values))[:4]:
            saved = copy.deepcopy(original)
            node, key = list(places(saved["model"]["page"]))[at]
            node[key] = odd_values[choice]
            rewrite(path, header, saved, arrays)
            with named((at, key, node[key])):
                loaded.add(is_refused_or_works(path))
    assert loaded == {True, False}


def test_a_damaged_array_of_a_page_is_refused_or_works(path):
    (header, saved, arrays), loaded = parts_of(path), set()
    for node, key in places(saved["model"]["page"]):
        if not isinstance(name := node[key], str) or name not in arrays:
            continue
        array = arrays[name]
        changed = [array[:0], array[1:], array[..., 1:], array[::-1], array.T, array.astype("f4")]
        for value in ODD_NUMBERS[array.dtype.kind]:
            changed.append(array.copy())
            changed[-1].flat[-1] = value
        for each in changed:
            rewrite(path, header, saved, arrays | {name: np.ascontiguousarray(each)})
            with named((key, each)):
                loaded.add(is_refused_or_works(path))
    assert loaded == {True, False}
