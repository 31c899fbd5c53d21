"""Files written by earlier versions give the results that they gave then."""

import json
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
from fixtures.make import HERE, outputs, read_inputs, training_rows
from numpy.testing import assert_allclose
from sklearn.base import clone
from test_storage import parts_of, rewrite

import nidt
from nidt.constraints import Constraint
from nidt.losses import Link, Loss
from nidt.model.curves import Curve
from nidt.model.network import Encoding
from nidt.model.terms import Log
from nidt.networks import Activation
from nidt.storage import FORMAT_VERSION
from nidt.storage.upgrades import STEPS

FILES = sorted(HERE.glob("format-*/*.nidt"))


@pytest.mark.parametrize("saved_again", [False, True], ids=["as written", "saved again"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_gives_its_stored_results(path, saved_again, tmp_path):
    model, X = nidt.load(path), read_inputs(path.parent)
    if saved_again:
        model.save(tmp_path / "model.nidt")
        model = nidt.load(tmp_path / "model.nidt")
    found = outputs(model, X)
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        if np.array(expected).dtype.kind == "f":
            assert_allclose(found[name], expected, rtol=0, atol=1e-9 * np.abs(expected).max(), err_msg=name)
        else:
            assert found[name].tolist() == expected, name


def test_the_current_format_has_a_fixture_of_every_kind():
    estimators = [nidt.load(path) for path in FILES if path.parent.name == f"format-{FORMAT_VERSION}"]
    models = [estimator.model_ for estimator in estimators]
    packs = [pack for model in models if model.has_correction for pack in model.network.packs]
    assert {type(each).__name__ for each in estimators} == {
        name for name in nidt.__all__ if name.endswith(("Regressor", "Classifier"))
    }
    assert {type(model.loss) for model in models} == set(get_args(Loss))
    assert {model.loss.link for model in models} == set(get_args(Link))
    assert {type(limit) for model in models for limit in model.constraints} == set(get_args(Constraint))
    assert {pack.activation for pack in packs} == set(get_args(Activation))
    assert {pack.encoding for pack in packs} == set(get_args(Encoding))


@pytest.mark.parametrize("is_corrected", [False, True])
def test_the_current_format_has_pages_with_every_kind_of_curve(is_corrected):
    models = [nidt.load(path).model_ for path in FILES if path.parent.name == f"format-{FORMAT_VERSION}"]
    pages = [model.page for model in models if model.page and model.has_correction == is_corrected]
    curves = [curve for page in pages for curve in page.curves]
    assert {type(curve) for curve in curves} == set(get_args(Curve))
    assert any(curve.node for curve in curves)
    assert any(isinstance(term, Log) for curve in curves for term in getattr(curve, "inputs", ()))


def test_every_format_has_fixtures_and_an_upgrade_to_the_next():
    assert {path.parent.name for path in FILES} == {f"format-{n + 1}" for n in range(FORMAT_VERSION)}
    assert len(STEPS) == FORMAT_VERSION - 1


def edited_format_1(name, edit, folder):
    header, saved, arrays = parts_of(HERE / "format-1" / f"{name}.nidt")
    edit(saved, arrays)
    rewrite(folder / "model.nidt", header, saved, arrays)
    return folder / "model.nidt"


@pytest.mark.parametrize(
    ("name", "kept", "dropped"),
    [
        (
            "gamma",
            {"l1_ratio": 0.5, "lookahead": 3, "min_samples_split": 7},
            {"alpha": 3, "tweedie_power": 1.2},
        ),
        ("tweedie", {"loss": "tweedie", "tweedie_power": 1.2}, {"alpha": 3}),
        ("constant", {"leaf_model": "constant"}, {"l1_ratio": 0.5, "lookahead": 1, "min_samples_split": 2}),
        ("constant", {"leaf_model": "linear", "max_terms": 0}, {"l1_ratio": 0.5, "lookahead": 1}),
        ("gamma", {"leaf_model": "constant", "lookahead": 1}, {"l1_ratio": 0.5}),
        ("log_target", {"algorithm": "published", "alpha": 3, "l1_ratio": 0.5}, {"lookahead": 1}),
    ],
)
def test_format_1_loses_only_the_settings_that_had_no_effect(name, kept, dropped, tmp_path):
    path = edited_format_1(name, lambda saved, _: saved["parameters"].update(kept | dropped), tmp_path)
    model = nidt.load(path)
    defaults = {key: type(model)().get_params()[key] for key in dropped}
    assert {key: model.get_params()[key] for key in kept | dropped} == kept | defaults
    X, y = training_rows()
    assert clone(model).fit(X, y).score(X, y) > 0.3


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda saved, _: saved.update(model=[]), "'model' is not a JSON object"),
        (lambda saved, _: saved.update(parameters=None), "'parameters' is not a JSON object"),
        (lambda saved, _: saved["model"].pop("fulls"), "it lacks 'fulls'"),
        (lambda saved, _: saved["model"].update(embedder="print"), "it has an embedder"),
        (lambda saved, _: saved["model"].update(constraints=3), "'constraints' is not a list"),
        (lambda saved, _: saved["model"]["schema"]["columns"].append("age"), "an entry of 'columns'"),
        (lambda saved, _: saved["model"]["network"].update(slopes=0), "'slopes' is not a JSON object"),
        (lambda saved, _: saved["model"]["basis"].update(low=[1]), r"array \[1\] is absent"),
        (lambda saved, _: saved["model"]["basis"].update(low=saved["model"]["formulas"]), "low has shape"),
        (lambda saved, arrays: arrays[saved["model"]["basis"]["kind"]].fill(3), "no term of kind 3"),
        (lambda saved, arrays: arrays[saved["model"]["basis"]["high"]].fill(np.inf), "high is not finite"),
    ],
)
def test_damage_to_a_format_1_file_is_named(edit, message, tmp_path):
    with pytest.raises(ValueError, match=f"damaged or is not a nidt model: .*{message}"):
        nidt.load(edited_format_1("monotone", edit, tmp_path))


def test_fixtures_are_not_overwritten_by_accident():
    result = subprocess.run([sys.executable, HERE / "make.py"], capture_output=True, text=True)
    assert result.returncode == 1
    assert "--force" in result.stderr
