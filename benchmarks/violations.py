"""How often limits are broken: ours on a million perturbed rows, the paper's method on held-out rows.

Every check here calls only `predict` and pandas, so it does not rely on the guard that it tests.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load
from benchmarks.options import parse_options
from benchmarks.report import Target, publish
from benchmarks.splits import split
from nidt import Bounds, FlipGap, Monotone, NIDTRegressor

N_PERTURBED = 1_000_000
BLOCK = 100_000
ROUNDING = 1e-9  # of the target's standard deviation, allowed in a monotone step
SOLVER_TOLERANCE = 1e-5  # likewise, allowed to the paper's method

# These limits are chosen to bind. They are not advice.
CONSTRAINTS = {
    "student-por": [
        Bounds(lower=0, upper=20),
        Bounds(when="G2 >= 15", lower=15.5, if_missing="skip"),
        FlipGap("sex", at_most=0.01),
        Monotone("G2"),
    ],
    "insurance": [
        Bounds(lower=1500),
        Bounds(when="smoker == 'yes' and bmi >= 30", lower=36_000, if_missing="skip"),
        FlipGap("sex", at_most=50),
        Monotone("age"),
    ],
    "warfarin": [
        Bounds(lower=7),
        Bounds(when="weight / (height / 100) ** 2 >= 30", lower=20, if_missing="skip"),
        FlipGap("race", at_most=1),
        Monotone("age", increasing=False),
    ],
    "california-housing": [
        Bounds(lower=50_000, upper=500_001),
        Bounds(when="median_income > 8", lower=400_000, if_missing="skip"),
        FlipGap("ocean_proximity", at_most=20_000),
        Monotone("median_income"),
    ],
}


def perturb(X: pd.DataFrame, n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Resample rows, then make cells another row's, noisy, far off, infinite, unseen or missing."""
    rows = X.sample(n_rows, replace=True, random_state=rng).reset_index(drop=True)
    for name, cells in X.items():
        fate = rng.random(n_rows)
        column = rows[name].mask(fate < 0.2, rng.choice(cells, n_rows))
        if cells.dtype.kind in "if":
            column = column + cells.std() * rng.normal(size=n_rows) * np.select(
                [fate < 0.05, fate < 0.5], [100, 1]
            )
            column = column.mask(fate > 0.99, rng.choice([-np.inf, np.inf], n_rows))
        else:
            column = column.astype(object).mask(fate > 0.97, "never seen")
        rows[name] = column.mask((fate > 0.94) & (fate < 0.97))
    return rows


def broken(
    predict: Callable, limits: list, X: pd.DataFrame, tolerance: float, step_tolerance: float
) -> np.ndarray:
    """Which rows break a limit, by their own prediction or against a changed copy."""
    rng, own = np.random.default_rng(0), predict(X)
    wrong = ~np.isfinite(own)
    for limit in limits:
        if isinstance(limit, Bounds):
            applies = True if limit.when is None else X.eval(limit.when).to_numpy(bool)
            wrong |= applies & ((own < limit.low - tolerance) | (own > limit.high + tolerance))
        elif isinstance(limit, FlipGap):
            flipped = np.array(
                [predict(X.assign(**{limit.column: value})) for value in X[limit.column].unique()]
            )
            wrong |= np.ptp(np.vstack([flipped, own]), axis=0) > limit.at_most + tolerance
        else:
            raised = predict(X.assign(**{limit.column: X[limit.column] + rng.lognormal(0, 3, len(X))}))
            wrong |= (raised - own) * (1 if limit.increasing else -1) < -step_tolerance
    return wrong


def measure(table: str, X: pd.DataFrame, y: pd.Series) -> dict:
    X_train, X_test, y_train, y_test = split(X, y, 0)
    limits, rng = CONSTRAINTS[table], np.random.default_rng(0)
    ours = NIDTRegressor(constraints=limits).fit(X_train, y_train)
    row = {"table": table, "R2": ours.score(X_test, y_test), "violations": 0, "formula violations": 0}
    for _ in range(N_PERTURBED // BLOCK):
        rows = perturb(X, BLOCK, rng)
        for name, predict in (("violations", ours.predict), ("formula violations", ours.predict_formula)):
            row[name] += int(broken(predict, limits, rows, 0, ROUNDING * y.std()).sum())

    in_paper = [limit for limit in limits if not isinstance(limit, Monotone)]
    paper = NIDTRegressor(constraints=in_paper, algorithm="published", guard=False, max_depth=3, max_bins=25)
    paper.fit(X_train, y_train)
    for name, rows in (("held-out", X_test), ("perturbed", perturb(X, BLOCK, rng))):
        row[f"paper, % of {name} rows"] = (
            100 * broken(paper.predict, in_paper, rows, SOLVER_TOLERANCE * y.std(), 0).mean()
        )
    return row | {"paper R2": paper.score(X_test, y_test)}


def main() -> None:
    tables = list(CONSTRAINTS)
    options = parse_options("violations", __doc__, tables, splits=1)
    with threadpool_limits(1):
        results = pd.DataFrame(measure(table, *load(table, options.folder)) for table in options.tables)
    summary = results.set_index("table")
    count = summary["violations"] + summary["formula violations"]
    publish(
        results,
        summary,
        [Target("Violations in a million rows", count, tables, "highest", at_most=0)],
        [],
        options,
    )


if __name__ == "__main__":
    main()
