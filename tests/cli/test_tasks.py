import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import nidt

TASKS = {
    "lapsed": ([], "classification into 'no', 'yes', since 'lapsed' holds labels. Override with --task regr"),
    "flag": ([], "classification into 'False', 'True'"),
    "code": ([], "classification into '2', '10', since 'code' has two values"),
    "tier": ([], "classification into '=low', 'high', 'mid'"),
    "claims": (["--exposure", "years"], "regression with poisson loss."),
    "cost": (["--loss", "huber", "--target-transform", "log", "--l1-ratio", 0.5], "regression with huber"),
}


def policies(n, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=n).round(3), "sex": rng.choice(["f", "m"], n)})
    risk, years = (
        frame["x"] + (frame["sex"] == "m") + rng.logistic(0, 0.5, n),
        rng.uniform(0.2, 2, n).round(2),
    )
    return frame.assign(
        years=years,
        lapsed=np.where(risk > 1, "yes", "no"),
        flag=risk > 1,
        code=np.where(risk > 1, 10, 2),
        tier=np.array(["=low", "mid", "high"])[np.digitize(risk, [0, 1])],
        claims=rng.poisson(years * np.exp(frame["x"] / 3 - 1)),
        cost=np.exp(risk).round(4) + 1,
    )


@pytest.fixture
def fit(run, tmp_path):
    def call(target, *options):
        names = ["x", "sex", "years", target]
        policies(400, 0)[names].to_csv(tmp_path / "train.csv", index=False)
        policies(200, 1)[names].to_csv(tmp_path / "new.csv", index=False)
        common = "--target", target, "--model", "linear", "--out", tmp_path / "m.nidt"
        return run("fit", tmp_path / "train.csv", *common, *options)

    return call


@pytest.fixture
def files(tmp_path):
    return tmp_path / "m.nidt", tmp_path / "new.csv"


def scores(outcome):
    return [float(figure) for figure in re.search(r"^model (.*)", outcome.out, re.MULTILINE)[1].split()]


@pytest.mark.parametrize("target", TASKS)
def test_every_command_works_for_every_task(run, fit, files, tmp_path, target):
    options, said = TASKS[target]
    assert f"Task: {said}" in fit(target, *options).err
    audit = ["--sensitive", "sex", *(options if target == "claims" else [])]
    for command in (
        ["show", files[0]],
        ["show", files[0], "--table"],
        ["predict", *files],
        ["explain", *files],
        ["explain", *files, "--table"],
        ["certify", *files, *audit],
        ["report", *files, *audit, "--include-rows", "--out", tmp_path / "r.html"],
    ):
        outcome = run(*command)
        assert outcome.code == 0, (command, outcome.err)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert ("<h2>Calibration" in page, "90% interval" in page) == (target != "cost", target == "cost")


def test_a_classifier_is_scored_and_applied_at_its_threshold(run, fit, files):
    outcome = fit("lapsed", "--threshold", 0.3, "--class-weight", "yes=2", "--test", files[1])
    model, new = nidt.load(files[0]), policies(200, 1)
    truth, probability = new["lapsed"] == "yes", model.predict_proba(new)[:, 1]
    expected = [
        metrics.roc_auc_score(truth, probability),
        np.mean(truth == (probability > 0.3)),
        metrics.log_loss(truth, probability),
    ]
    assert scores(outcome) == pytest.approx(expected, abs=6e-4)
    assert model.class_weight == {"yes": 2}
    table = pd.read_csv(io.StringIO(run("predict", *files).out))
    assert list(table) == ["prediction", "probability_no", "probability_yes"]
    assert list(table["prediction"]) == list(model.predict(new))
    np.testing.assert_allclose(table["probability_yes"], probability)


def test_labels_cannot_run_in_a_spreadsheet(run, fit, files):
    fit("tier", "--holdout", 0)
    assert set(pd.read_csv(io.StringIO(run("predict", *files).out))["prediction"]) == {"'=low", "mid", "high"}


def test_rates_are_scored_and_totalled_by_exposure(run, fit, files):
    outcome = fit("claims", "--exposure", "years", "--test", files[1])
    model, new = nidt.load(files[0]), policies(200, 1)
    pair, years = (new["claims"] / new["years"], model.predict(new)), new["years"]
    expected = [
        metrics.d2_tweedie_score(*pair, sample_weight=years, power=1),
        metrics.mean_poisson_deviance(*pair, sample_weight=years),
    ]
    assert scores(outcome) == pytest.approx(expected, abs=6e-4)
    assert "years" not in model.feature_names_in_
    table = pd.read_csv(io.StringIO(run("predict", *files, "--exposure", "years").out))
    np.testing.assert_allclose(table["total"], model.predict(new, exposure=years))
    assert "--exposure" in run("certify", *files).err
    assert json.loads(run("certify", *files, "--exposure", "years", "--json").out)["per_exposure"]


def test_few_whole_numbers_get_a_hint_and_an_override(fit, files):
    assert "--task classification; if they are counts" in fit("claims").err
    assert fit("claims", "--task", "classification").code == 0
    assert list(nidt.load(files[0]).classes_) == sorted(set(policies(400, 0)["claims"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--task", "classification", "--loss", "huber"], "--loss is for regression"),
        (["--exposure", "years", "--threshold", 0.2], "cannot go with --exposure"),
        (["--loss", "gamma", "--tweedie-power", 1.2], "needs --loss tweedie"),
        (["--class-weight", "maybe=2"], "a label from 'no', 'yes'"),
    ],
)
def test_options_that_do_not_fit_are_refused(fit, options, message):
    outcome = fit("lapsed", *options)
    assert outcome.code == 1
    assert message in outcome.err
