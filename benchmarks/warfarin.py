"""The paper's Table 5 and Figure 2: weekly doses of warfarin. It runs the code of docs/warfarin.md."""

import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from benchmarks.options import RESULTS, parse_options
from benchmarks.paper_baselines import BASELINES, PUBLISHED, fit_baselines
from benchmarks.peers import ReducedEBM, ReferenceLightGBM, cubist
from benchmarks.report import Target, publish
from benchmarks.resumable import ResultFile
from benchmarks.splits import split

DOCS = Path(__file__).resolve().parent.parent / "docs"
POLICY, TUNED = "NIDT, page alone", "NIDT, page alone, tuned"
GRID = {"max_numbers": [30, 150], "loss": ["squared_error", "huber"]}
PEERS = {"LightGBM": ReferenceLightGBM, "EBM": ReducedEBM, "Cubist": cubist}
OPTIMAL_SECONDS = 3
WITHIN, MAE = "% within 7 mg", "MAE"

Predictors = dict[str, Callable[[pd.DataFrame], np.ndarray]]


def run_guide(folder: Path, scratch: str) -> dict[str, Any]:
    """Return the guide's variables. Its files go to `scratch`."""
    page = DOCS / "warfarin.md"
    guide, before = {"DATA_FOLDER": folder.resolve()}, Path.cwd()
    os.chdir(scratch)
    try:
        for code in re.findall(r"^```py\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE):
            exec(compile(code, page.name, "exec"), guide)
    finally:
        os.chdir(before)
    return guide


def fit_ours(policy: Any, X: pd.DataFrame, dose: pd.Series, seed: int) -> Predictors:
    policy = clone(policy).set_params(random_state=seed)
    corrected = clone(policy).set_params(max_correction=None).fit(X, dose)
    models = {
        POLICY: policy.fit(X, dose),
        TUNED: GridSearchCV(policy, GRID, cv=3, scoring="neg_mean_absolute_error").fit(X, dose),
        "NIDT, with correction": corrected,
    }
    return {name: model.predict for name, model in models.items()} | {"Network": corrected.predict_network}


def fit_others(X: pd.DataFrame, dose: pd.Series, seed: int) -> Predictors:
    """They fit the square root too, so that the policy gains nothing from its transform."""
    root = np.sqrt(dose)
    models = fit_baselines(X, root, seed, names=[PUBLISHED, *BASELINES], optimal_seconds=OPTIMAL_SECONDS)
    models |= {name: make_peer(seed).fit(X, root) for name, make_peer in PEERS.items()}
    return {
        name: lambda X, model=model: np.maximum(model.predict(X), 0) ** 2 for name, model in models.items()
    }


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Splits differ more than models do, so each model is also set against the policy on its own splits."""
    policy = results[results["model"] == POLICY].set_index("seed")[WITHIN]
    by_model = results.assign(lead=results[WITHIN] - results["seed"].map(policy)).groupby("model", sort=False)

    def spread(figure: str, digits: int) -> pd.Series:
        return by_model[figure].agg(lambda each: f"{each.mean():.{digits}f} ± {each.std():.{digits}f}")

    return pd.DataFrame(
        {WITHIN: spread(WITHIN, 1), "points over the policy": spread("lead", 1), MAE: spread(MAE, 2)}
    ).assign(splits=by_model.size())


def main() -> None:
    options = parse_options("warfarin", __doc__, ["warfarin"], splits=10)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        guide = run_guide(options.folder, scratch)
        kept = ResultFile(options.out or Path(scratch, "results.csv"), keys=("seed", "model"))
        groups = {POLICY: lambda *rows: fit_ours(guide["policy"], *rows), PUBLISHED: fit_others}
        for first, fit in groups.items():
            for seed in range(options.splits):
                if kept.has(seed=seed, model=first):
                    continue
                print(f"split {seed}: {first} and the like", file=sys.stderr)
                X_train, X_test, dose_train, dose_test = split(guide["X"], guide["dose"], seed)
                kept.append(
                    *(
                        {"seed": seed, "model": name, **guide["score"](dose_test, predict(X_test))}
                        for name, predict in fit(X_train, dose_train, seed).items()
                    )
                )
        results = kept.read()

    asked = results[results["seed"] < options.splits]
    means = asked.groupby("model")[[WITHIN, MAE]].mean()
    targets = [
        Target(f"{name}: {figure}", means.loc[[name], figure], [name], "mean", **limit)
        for name in (POLICY, TUNED)
        for figure, limit in {WITHIN: {"at_least": 57.5}, MAE: {"at_most": 8.15}}.items()
    ]
    publish(results, summarise(asked), targets, ["pystreed", "lightgbm", "interpret-core", "cubist"], options)
    if options.out is not None and options.out.resolve().parent == RESULTS.resolve():
        guide["policy"].plot().savefig(DOCS / "images" / "warfarin.png", dpi=110)


if __name__ == "__main__":
    main()
