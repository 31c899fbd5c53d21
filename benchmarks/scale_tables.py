"""Generated tables of any length, with a nonlinear target."""

import numpy as np
import pandas as pd

COLUMNS = {"narrow": 20, "wide": 500}
LEVELS = 5_000


def make_table(shape: str, n_rows: int, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Return float64 columns, of which `x0` is 0 or 1. The last column of a wide table is a category."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((COLUMNS[shape] - (shape == "wide"), n_rows))
    x[0] = x[0] > 0
    y = 0.5 * x[0] + x[1] + np.sin(2 * x[2]) + x[3] * x[4] + np.abs(x[5]) + (x[6] > 0.5) * x[7]
    y += 0.7 ** np.arange(1, 9) @ x[8:16] + 0.5 * rng.standard_normal(n_rows)
    X = pd.DataFrame(x.T, columns=[f"x{column}" for column in range(len(x))], copy=False)
    if shape == "wide":
        codes = rng.integers(LEVELS, size=n_rows)
        y += 0.5 * rng.standard_normal(LEVELS)[codes]
        X["place"] = pd.Categorical.from_codes(codes, [f"place_{code}" for code in range(LEVELS)])
    return X, pd.Series(y, name="y")
