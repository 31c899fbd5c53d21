"""Files written by earlier versions give the results that they gave then."""

import json
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
from fixtures.make import HERE, outputs, read_inputs
from numpy.testing import assert_allclose

import nidt
from nidt.constraints import Constraint
from nidt.losses import Link, Loss
from nidt.model.network import Encoding
from nidt.networks import Activation
from nidt.storage import FORMAT_VERSION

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


def test_fixtures_are_not_overwritten_by_accident():
    result = subprocess.run([sys.executable, HERE / "make.py"], capture_output=True, text=True)
    assert result.returncode == 1
    assert "--force" in result.stderr
