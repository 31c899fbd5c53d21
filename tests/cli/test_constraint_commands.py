import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nidt
from nidt.cli.constraint_file import read_constraints

LIMITS = """
[[constraint]]
type = "Bounds"
when = "bmi >= 30"
lower = 80
[[constraint]]
type = "FlipGap"
column = "age"
bins = [40, 60]
at_most = 5
[[constraint]]
type = "GroupGap"
column = "region"
at_most = 10
feature = false
"""


def people(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.uniform(18, 80, 400).round(1), "bmi": rng.normal(27, 4, 400).round(1)})
    frame["region"] = rng.choice(["north", "south"], 400)
    return frame.assign(cost=(frame["age"] / 4 + 3 * frame["bmi"] + rng.normal(0, 2, 400)).round(2))


def saved(frame, folder, **options):
    frame.to_csv(folder / "rows.csv", index=False, **options)
    return folder / "rows.csv"


@pytest.fixture(scope="module")
def fit(run):
    def call(folder, limits, *options, rows=None):
        (folder / "limits.toml").write_text(limits)
        files = ("--out", folder / "model.nidt", "--constraints", folder / "limits.toml")
        data = saved(people(0) if rows is None else rows, folder)
        return run("fit", data, "--target", "cost", "--model", "linear", *files, *options)

    return call


@pytest.fixture(scope="module")
def model_file(fit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    outcome = fit(folder, LIMITS, "--ignore", "region")
    assert outcome.code == 0 and "held out of a trial fit" in outcome.out, outcome.err
    return folder / "model.nidt"


def test_certify_as_text_and_json(run, model_file, tmp_path):
    data = saved(people(1).assign(Clinic=["a", "b"] * 200), tmp_path)
    outcome = run("certify", model_file, data)
    assert (outcome.code, outcome.err) == (0, "") and "2 proved, 1 supported" in outcome.out
    found = json.loads(run("certify", model_file, data, "--json", "--sensitive", "clinic").out)
    assert found["passed"] and list(found["sensitive"]) == ["age", "region", "Clinic"]


def test_a_violation_exits_with_three(run, model_file, tmp_path):
    rows = people(1)
    rows["region"] = np.where(rows["bmi"] > 27, "north", "south")
    outcome = run("certify", model_file, saved(rows, tmp_path))
    assert outcome.code == 3 and "VIOLATED" in outcome.out


def test_predict_reads_bins_as_numbers_and_skips_audited_columns(run, model_file, tmp_path):
    rows = people(1).drop(columns="region")
    outcome = run("predict", model_file, saved(rows, tmp_path, sep=";", decimal=","), "--decimal", ",")
    assert (outcome.code, outcome.err) == (0, "")
    predictions = pd.read_csv(io.StringIO(outcome.out))["prediction"]
    np.testing.assert_allclose(predictions, nidt.load(model_file).predict(rows))


def test_a_test_file_needs_no_audited_column(fit, tmp_path):
    people(1).drop(columns="region").to_csv(tmp_path / "test.csv", index=False)
    assert "Scored on the 400 rows" in fit(tmp_path, LIMITS, "--test", tmp_path / "test.csv").out


@pytest.mark.parametrize("command", ["fit", "predict", "certify"])
def test_an_undecided_condition_names_the_line(run, fit, model_file, tmp_path, command):
    rows = people(1)
    rows.loc[7, "bmi"] = np.nan
    outcome = (
        fit(tmp_path, LIMITS, rows=rows)
        if command == "fit"
        else run(command, model_file, saved(rows, tmp_path))
    )
    assert outcome.code == 1 and re.search(r"rows.csv, line 9: Bounds.*'bmi' is missing", outcome.err)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (LIMITS.replace("at_most = 5", "atmost = 5"), "constraint 2: .*atmost"),
        (LIMITS.replace("= 80", '= "80"'), "constraint 1: .*`lower`"),
        (LIMITS.replace("= 10", "= -1"), "constraint 3: .*at_most must be"),
        (LIMITS.replace('"Bounds"', '"bounds"'), "constraint 1: .*GroupGap"),
        (LIMITS.replace("[[constraint]]", "[[limit]]"), "unknown field `limit`"),
        ("type = ", "is not TOML"),
        (LIMITS.replace("feature = false", ""), "--ignore leaves out.*feature = false"),
    ],
    ids=range(7),
)
def test_bad_files_are_refused(fit, tmp_path, limits, message):
    outcome = fit(tmp_path, limits, "--ignore", "region")
    assert outcome.code == 1 and re.search(message, outcome.err), outcome.err


def test_the_guide_has_a_valid_file(tmp_path):
    guide = (Path(__file__).parents[2] / "docs" / "constraints.md").read_text(encoding="utf-8")
    (tmp_path / "limits.toml").write_text(re.search(r"```toml\n(.*?)```", guide, re.DOTALL)[1])
    assert read_constraints(tmp_path / "limits.toml")[1] == nidt.Monotone(["age", "bmi"])
