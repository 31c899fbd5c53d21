import io
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, r2_score

import nidt
from nidt.cli import reading, scoring

PAGE = ("--target", "cost", "--ignore", "id")
LINEAR = (*PAGE, "--model", "linear")


def claims(n, seed):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": [f"{i:05}" for i in range(n)],
            "age": generator.integers(18, 80, n),
            "bmi": generator.normal(27, 4, n).round(1),
            "region": generator.choice(["EU", "NA", "Asia"], n),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(0, 999, n), "D"),
        }
    )
    slope = np.where(frame["region"] == "NA", 9, 2)
    frame["cost"] = (slope * frame["age"] + 3 * frame["bmi"] + generator.normal(0, 5, n)).round(2)
    frame.loc[::17, "bmi"] = np.nan
    return frame


def saved(frame, path):
    frame.to_csv(path, index=False)
    return path


def table_of(outcome):
    assert outcome.code == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out), dtype={"id": str})


def printed_scores(outcome, name="model"):
    assert outcome.code == 0, outcome.err
    figures = re.search(rf"^{name} +(\S+) +(\S+)$", outcome.out, re.MULTILINE).groups()
    return [float(figure.replace(",", "")) for figure in figures]


def assert_refused(outcome, message):
    assert outcome.code != 0
    assert outcome.out == ""
    assert re.fullmatch(rf"error: .*{message}.*\n", outcome.err), outcome.err


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("commands")


@pytest.fixture(scope="module")
def train(folder):
    return saved(claims(300, seed=0), folder / "train.csv")


@pytest.fixture(scope="module")
def new(folder):
    return saved(claims(40, seed=1), folder / "new.csv")


@pytest.fixture(scope="module")
def model(run, folder, train):
    assert run("fit", train, *LINEAR, "--out", folder / "linear.nidt").code == 0
    return folder / "linear.nidt"


def test_fit_and_predict_match_the_library(run, model, new):
    frame = claims(300, seed=0)
    direct = nidt.TreeRegressor(random_state=0).fit(frame.drop(columns=["id", "cost"]), frame["cost"])
    expected = direct.predict(claims(40, seed=1).drop(columns=["id", "cost"]))
    np.testing.assert_allclose(table_of(run("predict", model, new))["prediction"], expected, rtol=1e-12)
    assert run("show", model).out.strip() == str(direct.rules()).strip()


def test_test_scores_are_those_of_the_saved_model(run, train, new, tmp_path):
    out = tmp_path / "model.nidt"
    outcome = run("fit", train, *PAGE, "--max-correction", "always", "--test", new, "--out", out)
    fitted, rows = nidt.load(out), claims(40, seed=1)
    for name, predict in [
        ("model", fitted.predict),
        ("page alone", fitted.predict_formula),
        ("network alone", fitted.predict_network),
    ]:
        expected = [measure(rows["cost"], predict(rows)) for measure in (r2_score, mean_absolute_error)]
        assert printed_scores(outcome, name) == pytest.approx(expected, abs=6e-4)
    formulas = table_of(run("predict", out, new, "--formula"))["formula"]
    np.testing.assert_allclose(formulas, fitted.predict_formula(rows), rtol=1e-12)


@pytest.mark.parametrize(("text", "setting"), [("auto", "auto"), ("always", None), ("0", 0), ("2.5", 2.5)])
def test_the_pages_options_reach_the_fit(run, train, tmp_path, text, setting):
    options = ["--max-numbers", 12, "--max-composites", 0, "--max-correction", text, "--holdout", 0]
    outcome = run("fit", train, *PAGE, *options, "--out", tmp_path / "m.nidt")
    fitted = nidt.load(tmp_path / "m.nidt")
    assert (fitted.max_numbers, fitted.max_composites, fitted.max_correction) == (12, 0, setting)
    assert fitted.rules().n_numbers <= 12
    assert outcome.out == f"{fitted.rules()}\n"


@pytest.mark.parametrize(
    ("trial_cap", "final_cap", "name", "remark"),
    [(None, 0, "model", "scored without it"), (0, None, "page alone", "kept no correction")],
)
def test_a_trial_that_differs_in_its_correction_is_scored_as_a_page(
    run, train, tmp_path, monkeypatch, trial_cap, final_cap, name, remark
):
    caps, fits, fit = iter([trial_cap, final_cap]), [], scoring.fitted

    def fit_with_next_cap(estimator, rows):
        fits.append((fit(estimator.set_params(max_correction=next(caps)), rows), rows.target.index))
        return fits[-1][0]

    monkeypatch.setattr(scoring, "fitted", fit_with_next_cap)
    outcome = run("fit", train, *PAGE, "--max-numbers", 5, "--out", tmp_path / "m.nidt")
    (trial, trial_rows), (_, all_rows) = fits
    held = claims(300, seed=0)[~all_rows.isin(trial_rows)]
    expected = r2_score(held["cost"], trial.predict_formula(held))
    assert printed_scores(outcome, name)[0] == pytest.approx(expected, abs=6e-4)
    assert re.findall(r"^(model|page alone)  ", outcome.out, re.MULTILINE) == [name]
    assert remark in outcome.out


def test_a_page_is_tabulated_in_full_and_explained_in_its_own_words(run, train, new, tmp_path):
    out = tmp_path / "m.nidt"
    run("fit", train, *PAGE, "--loss", "gamma", "--holdout", 0, "--out", out)
    fitted, shown = nidt.load(out), run("show", out, "--table").out
    numbers = {float(word) for word in shown.split() if re.fullmatch(r"-?[\d.]+(e-\d+)?", word)}
    assert set(fitted.rules().to_frame()["coefficient"]) <= numbers
    assert not re.search(r"\(\)|,\)|\('|\(\d+, |<NA>|nan", shown)
    expected = fitted.explain(claims(40, seed=1))[3].to_text()
    assert run("explain", out, new, "--row", 3).out == f"{expected}\n"


@pytest.mark.parametrize("grouped", [False, True])
def test_the_trial_fit_never_sees_the_scored_rows(run, tmp_path, monkeypatch, grouped):
    frame = claims(100, seed=0).assign(clinic=np.arange(100) % 10)
    fits, scored = [], []
    fit, score = scoring.fitted, scoring.score
    monkeypatch.setattr(scoring, "fitted", lambda model, rows: fits.append(rows) or fit(model, rows))
    monkeypatch.setattr(scoring, "score", lambda m, rows, text: scored.append(rows) or score(m, rows, text))
    options = ["--groups", "clinic"] if grouped else []
    outcome = run("fit", saved(frame, tmp_path / "t.csv"), *LINEAR, *options, "--out", tmp_path / "m.nidt")

    (trial, final), (held,) = fits, scored
    assert (len(trial), len(held), len(final)) == (80, 20, 100)
    assert set(trial.target.index).isdisjoint(held.target.index)
    assert "20 random rows" in outcome.out
    if grouped:
        assert set(trial.groups).isdisjoint(held.groups)
        assert "clinic" not in final.features


def test_holdout_zero_saves_the_same_model_without_a_score(run, train, model, tmp_path):
    outcome = run("fit", train, *LINEAR, "--holdout", 0, "--out", tmp_path / "m.nidt")
    assert outcome.out == run("show", model).out


def test_rows_without_a_target_are_counted_and_ids_named(run, tmp_path):
    frame = claims(100, seed=0).assign(id=lambda rows: "claim " + rows["id"])
    frame.loc[[3, 4], "cost"] = np.nan
    data, out = saved(frame, tmp_path / "t.csv"), tmp_path / "m.nidt"
    outcome = run("fit", data, "--target", "cost", "--model", "cart", "--out", out)
    assert re.search(r"Left out 2 rows with no 'cost' \(first: .*line 5\)", outcome.err)
    assert outcome.err.count("warning: Column 'id' is ignored") == 1
    assert len(table_of(run("predict", out, saved(frame.drop(columns="id"), data)))) == 100


def test_weights_reach_the_fit(run, tmp_path):
    frame = pd.DataFrame({"x": [1, 2] * 10, "w": [3, 1] * 10, "y": [0, 7, 0, 9] * 5})
    data, out = saved(frame, tmp_path / "t.csv"), tmp_path / "m.nidt"
    run("fit", data, "--target", "y", "--weight", "w", "--model", "cart", "--max-leaves", 1, "--out", out)
    np.testing.assert_allclose(table_of(run("predict", out, data))["prediction"], 2)


def test_predict_matches_columns_by_name_in_any_batch_size(run, model, new, tmp_path, monkeypatch):
    expected = table_of(run("predict", model, new, "--keep", "id"))
    frame = claims(40, seed=1).iloc[:, ::-1].assign(region=lambda rows: rows["region"].str.lower(), extra="x")
    frame = frame.rename(columns={"age": " AGE"})
    frame.to_parquet(tmp_path / "new.parquet")
    monkeypatch.setattr(reading, "BATCH_CELLS", 50)
    for path in (saved(frame, tmp_path / "new.csv"), tmp_path / "new.parquet"):
        pd.testing.assert_frame_equal(table_of(run("predict", model, path, "--keep", "id")), expected)
    assert list(expected["id"]) == list(frame["id"])


def test_an_unseen_category_is_pointed_out(run, model, tmp_path):
    data = saved(claims(3, seed=1).assign(region=["EU", "Mars", "NA"]), tmp_path / "new.csv")
    assert re.search("'region'.*'Mars'.*line 3", run("predict", model, data).err)


def test_an_empty_row_keeps_its_place_and_is_pointed_out(run, model, tmp_path):
    outcome = run("predict", model, saved(claims(2, seed=1).reindex([0, 9, 1]), tmp_path / "new.csv"))
    assert len(table_of(outcome)) == 3
    assert re.search("Every feature is missing in 1 row .*line 3", outcome.err)


def test_kept_cells_cannot_run_in_a_spreadsheet(run, model, tmp_path):
    frame = claims(5, seed=1).assign(**{"=id": ["=1+1", "@SUM(A1)", "-2+3", "-2", "a,b"]})
    table = table_of(run("predict", model, saved(frame, tmp_path / "new.csv"), "--keep", "=id"))
    assert list(table["'=id"]) == ["'=1+1", "'@SUM(A1)", "'-2+3", "-2", "a,b"]


def test_a_late_error_leaves_the_old_output_alone(run, model, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_CELLS", 12)
    frame = claims(9, seed=1).astype({"age": object})
    frame.loc[8, "age"] = "n/a?"
    data, out = saved(frame, tmp_path / "new.csv"), tmp_path / "out.csv"
    out.write_text("earlier")
    assert_refused(run("predict", model, data, "--out", out), "line 10: 'n/a\\?' in column 'age'")
    assert out.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == {data, out}


def test_inputs_are_never_overwritten(run, model, train, new, tmp_path):
    link = tmp_path / "link.csv"
    link.symlink_to(new)
    for out in (new, link, model):
        assert_refused(run("predict", model, new, "--out", out), "would overwrite an input")
    assert_refused(run("fit", train, *LINEAR, "--out", train), "would overwrite an input")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "cots"], "Did you mean 'cost'"),
        (["--target", "region", "--task", "regression"], "target must be numeric"),
        (["--target", "cost", "--ignore", "bim"], "needed by --ignore.*Did you mean 'bmi'"),
        (["--target", "cost", "--ignore", "cost"], "is the target"),
        (["--target", "cost", "--ignore", "id", "--weight", "bmi"], "line 2: the weight"),
        (["--target", "cost", "--holdout", "20"], "below 1"),
        (["--target", "cost", "--model", "cart", "--max-correction", "1"], "has no network"),
        (["--target", "cost", "--model", "linear", "--max-numbers", "150"], "takes no --max-numbers"),
        (["--target", "cost", "--model", "cart", "--max-composites", "0"], "takes no --max-composites"),
        (["--target", "cost", "--max-correction", "never"], "--max-correction.*auto, always or a number"),
        (["--target", "cost", "--max-correction", "-1"], "--max-correction.*at least 0"),
        (["--target", "cost", "--max-correction", "nan"], "--max-correction.*at least 0"),
        (["--target", "cost", "--max-leaves", "0"], "--max-leaves"),
        (["--targt", "cost"], "--target"),
    ],
)
def test_mistakes_get_one_line(run, train, tmp_path, options, message):
    assert_refused(run("fit", train, *options, "--out", tmp_path / "m.nidt"), message)
    assert not list(tmp_path.iterdir())


def test_wrong_files_get_one_line(run, model, new, tmp_path):
    assert_refused(run("predict", model, tmp_path / "absent.csv"), "absent.csv: No such file")
    assert_refused(run("predict", new, model), "new.csv")
    lacking = saved(claims(3, seed=1).drop(columns="age"), tmp_path / "lacking.csv")
    assert_refused(run("predict", model, lacking), "no column 'age'")


def test_names_cannot_control_the_terminal(run, tmp_path):
    frame = claims(100, seed=0).rename(columns={"age": "[red]a\x1b[2Jge"})
    run("fit", saved(frame, tmp_path / "t.csv"), *LINEAR, "--out", tmp_path / "m.nidt")
    for options in ([], ["--table"]):
        shown = run("show", tmp_path / "m.nidt", *options).out
        assert "[red]a" in shown
        assert "\x1b" not in shown


def test_ctrl_c_is_quiet(run, train, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(reading, "read_sheet", interrupt)
    code, out, err = run("fit", train, *LINEAR, "--out", tmp_path / "m.nidt")
    assert (code, out, err.strip()) == (130, "", "")


def test_a_closed_pipe_is_quiet(model, new):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "nidt", "predict", model, new]
    finished = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (1, b"")


def test_help_imports_nothing_heavy():
    script = "import sys, nidt.cli; nidt.cli.main(['fit', '--help']); sys.exit('numpy' in sys.modules)"
    assert "--target" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_version(run):
    assert run("--version") == (0, f"nidt {nidt.__version__}\n", "")


def test_demo_scores_a_real_model_and_writes_nothing(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = run("demo")
    assert re.search(r"^temperature_C +-?\d+: x", outcome.out, re.MULTILINE)
    assert "if working_day is" in outcome.out
    assert "CC BY 4.0" in outcome.out
    assert 0.8 < printed_scores(outcome, "(?:model|page alone)")[0] < 1
    assert not list(tmp_path.iterdir())
