import io

import numpy as np
import pandas as pd
import pytest

import nidt


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"months": rng.integers(-1, 40, 300), "plan": rng.choice(["<=5", "open"], 300)})
    rows["known"] = rng.normal(size=300).round(2)
    rows["status"] = np.where(rows["months"] / 8 - 2 + rng.logistic(size=300) > 0, "bad", "good")
    rows.to_csv(path := tmp_path_factory.mktemp("loans") / "loans.csv", index=False)
    return path, rows


def test_from_options_to_a_scorecard_its_points_and_a_refit(run, loans, tmp_path):
    (path, rows), (page, card, later) = (
        loans,
        (tmp_path / f"{name}.nidt" for name in ("page", "card", "later")),
    )
    options = "--shape bands --bands months=10,20.5 --special Months=-1 --include plan --base-level plan=<=5"
    options += " --positive-class bad --max-correction 0 --holdout 0 --ignore known"
    assert run("fit", path, "--target", "status", "--out", page, *options.split()).code == 0
    printed = " ".join(run("scorecard", page, "--out", card, "--base-points", 300).out.split())
    assert all(
        text in printed for text in ("under 10:", "from 20.5:", "code -1:", "plan <=5: 0", "300 at odds")
    )
    written = pd.read_csv(io.StringIO(run("predict", card, path).out))
    assert written["points"].tolist() == nidt.load(card).points(rows).tolist()
    assert "keeping" in run("refit", card, path, "--out", later, "--lock", "plan").out
    assert run("report", later, path, "--out", tmp_path / "report.html").code == 0
    report = (tmp_path / "report.html").read_text()
    assert all(
        text in report for text in ("10 to under 20.5", "The total is the points", "Refitted to 300 rows")
    )


def test_an_offset_is_a_column_of_every_later_table(run, loans, tmp_path):
    (path, rows), model = loans, tmp_path / "model.nidt"
    assert (
        run("fit", path, "--target", "months", "--offset", "known", "--holdout", 0, "--out", model).code == 0
    )
    written = pd.read_csv(io.StringIO(run("predict", model, path).out))["prediction"]
    np.testing.assert_allclose(written - rows["known"], nidt.load(model).predict(rows, offset=0))
    assert run("report", model, path, "--out", tmp_path / "report.html").code == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [("--bands months", "an equals sign"), ("--model cart --include plan", "takes no --include")],
)
def test_a_wrong_option_is_named(run, loans, tmp_path, options, message):
    assert (
        message in run("fit", loans[0], "--target", "status", "--out", tmp_path / "m", *options.split()).err
    )
