"""How often the 95% bands of `effects` hold the true effect, on generated tables whose truth is known."""

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from benchmarks.options import parse_options
from benchmarks.report import publish
from nidt import NIDTClassifier, NIDTRegressor

TASKS = ["regression", "classification", "poisson"]
N_ROWS, LEVEL_AMOUNTS = 4_000, {"a": 0.0, "b": 0.5, "c": -0.4, "d": 0.1}


def draw_rows(rng: np.random.Generator, count: int) -> pd.DataFrame:
    numbers = {name: rng.uniform(-1, 1, count) for name in ("line", "bend", "wave", "left", "right")}
    return pd.DataFrame(numbers).assign(group=rng.choice([*LEVEL_AMOUNTS], count, p=[0.5, 0.3, 0.15, 0.05]))


def true_mean(X: pd.DataFrame, task: str) -> np.ndarray:
    score = 0.8 * X["line"] + 1.2 * X["bend"].clip(lower=0) + 0.5 * np.sin(3 * X["wave"])
    score += X["group"].map(LEVEL_AMOUNTS) + np.tanh(X["left"] - 0.5 * X["right"])
    return {"regression": score, "classification": expit(score), "poisson": np.exp(score - 1)}[
        task
    ].to_numpy()


def simulate(task: str, seed: int) -> pd.DataFrame:
    """A line for each value of each column, from a whole new fit that chooses its own structure."""
    rng = np.random.default_rng(seed)
    X, others = draw_rows(rng, N_ROWS), draw_rows(rng, 2_000)
    mean = true_mean(X, task)
    if task == "classification":
        model = NIDTClassifier(random_state=seed).fit(X, rng.random(N_ROWS) < mean)
    elif task == "poisson":
        model = NIDTRegressor(loss="poisson", random_state=seed).fit(X, rng.poisson(mean))
    else:
        model = NIDTRegressor(random_state=seed).fit(X, rng.normal(mean, 1 + 0.5 * X["line"]))
    lines = model.effects()
    lines["truth"] = [
        true_mean(others.assign(**{each.column: each.value}), task).mean() for each in lines.itertuples()
    ]
    for _, column in lines.groupby("column"):
        lines.loc[column.index, "truth"] -= np.average(column["truth"], weights=column["rows"])
    return lines.assign(covered=(lines["low"] <= lines["truth"]) & (lines["truth"] <= lines["high"]))


def main() -> None:
    options, records = parse_options("effect_bands", __doc__, TASKS, splits=20), []
    with threadpool_limits(1):
        for task in options.tables:
            for seed in range(options.splits):
                covered = simulate(task, seed).groupby("column")["covered"].mean()
                records.append({"table": task, "seed": seed, **covered, "all": covered.mean()})
    results = pd.DataFrame(records)
    publish(results, results.drop(columns="seed").groupby("table", sort=False).mean(), [], [], options)


if __name__ == "__main__":
    main()
