"""The scores that the report and the command line show."""

from typing import Any

from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

REGRESSION = {"R2": r2_score, "MAE": mean_absolute_error, "RMSE": root_mean_squared_error}


def measure(names: tuple[str, ...], target: Any, prediction: Any, weight: Any) -> dict[str, float]:
    return {name: float(REGRESSION[name](target, prediction, sample_weight=weight)) for name in names}


def figure(value: float) -> str:
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.3f}" if abs(value) >= 0.01 else f"{value:.3g}"
