"""How the prediction moves with each column, with the rows behind each value and a band of uncertainty."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from nidt.data.dates import EPOCH, time_zone
from nidt.data.schema import Column
from nidt.data.tables import suggest
from nidt.losses import ClassLoss
from nidt.model.fitted import Model
from nidt.model.linear import LinearForm
from nidt.wording import level_names

MADE_UP_ROWS = (1024, 256, 32)  # the most that fit the evaluations for one column
EVALUATIONS, NETWORK_EVALUATIONS = 100_000, 25_000
GRADIENT_ROWS = 256
LOCAL_SHARE = 0.2  # of the rows: about as many as one stretch of a curve rests on


@dataclass(frozen=True)
class Effect:
    """One column's values in training. The figures have shape (values, outputs)."""

    position: int
    column: Column
    values: np.ndarray  # encoded
    rows: np.ndarray
    effect: np.ndarray
    low: np.ndarray  # NaN if the band is unknown
    high: np.ndarray


def effects(model: Model, columns: Any, level: float) -> Iterator[Effect]:
    """In the order given, or else by importance. They are worked out one at a time."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    if model.embedder is not None and model.has_correction:
        raise ValueError("effects cannot vary the inputs of your own embeddings. Fit with max_correction=0.")
    form, reach = LinearForm(model), float(ndtri((1 + level) / 2))
    assert model.population is not None
    made_up = {count: model.population.made_up_rows(count) for count in MADE_UP_ROWS}
    return (_effect(form, j, made_up, reach) for j in positions_of(model, columns))


def effect_frame(model: Model, columns: Any, level: float) -> pd.DataFrame:
    parts = [pd.DataFrame(columns=["column", "class", "value", "effect", "low", "high", "rows"])]
    for each in effects(model, columns, level):
        values = pd.Series([_as_given(each.column, value) for value in each.values.tolist()], dtype=object)
        for k, (effect, low, high) in enumerate(zip(each.effect.T, each.low.T, each.high.T, strict=True)):
            label = model.loss.classes[k] if isinstance(model.loss, ClassLoss) else None
            band = {"effect": effect, "low": low, "high": high, "rows": each.rows}
            parts.append(pd.DataFrame({"column": each.column.name, "class": label, "value": values, **band}))
    frame = pd.concat(parts[1:] or parts, ignore_index=True)
    return frame if model.n_outputs > 1 else frame.drop(columns="class")


def positions_of(model: Model, columns: Any) -> list[int]:
    schema = model.schema
    if columns is None:
        order = np.argsort(-model.summary.importance, kind="stable").tolist()
        return [j for j in order if schema.columns[j].is_used]
    names = [columns] if isinstance(columns, str) else list(columns)
    for name in names:
        if name not in schema.names:
            raise ValueError(f"columns names {name!r}, which is not a column.{suggest(name, schema.names)}")
    return [schema.position(name) for name in names]


def _effect(form: LinearForm, j: int, made_up: dict[int, np.ndarray], reach: float) -> Effect:
    model = form.model
    values, rows, share = _grid(model, j)
    most = (NETWORK_EVALUATIONS if model.has_correction else EVALUATIONS) / len(values)
    others = made_up[next((count for count in MADE_UP_ROWS if count <= most), MADE_UP_ROWS[-1])]
    has_band = model.covariance is not None
    means = np.empty((len(values), model.n_outputs))
    gradients = np.zeros((model.n_outputs, len(values), form.n_parameters if has_band else 0))
    step = max(model.chunk_rows() // len(others), 1)
    for start in range(0, len(values), step):
        chosen = slice(start, start + step)
        mixed = np.tile(others, (len(values[chosen]), 1, 1))
        mixed[:, :, j] = values[chosen, None]
        predictions = model.parts(mixed.reshape(-1, others.shape[1])).prediction.reshape(*mixed.shape[:2], -1)
        means[chosen] = predictions.mean(axis=1)
        if has_band:
            few = mixed[:, :GRADIENT_ROWS]
            gradient = form.gradient(model.as_read(few.reshape(-1, others.shape[1])))
            slope = model.loss.link_slope(predictions[:, :GRADIENT_ROWS]) / few.shape[1]
            gradients[:, chosen] = np.einsum("vro,vrp->ovp", slope, gradient.reshape(*few.shape[:2], -1))
    margin = np.full(means.shape, np.nan)
    if model.covariance is not None:
        is_apart = np.isnan(values) | (model.schema.columns[j].kind == "category")
        local = np.where(is_apart, share, np.maximum(share, LOCAL_SHARE))
        size = np.abs(gradients).max() or 1.0  # in this unit, no square overflows
        variances = _variances(model.covariance, gradients / size, share, local)
        margin = reach * model.scale * size * np.sqrt(variances)
    changes = means - means[0]  # so that a column with no effect has exactly none
    effect, below, above = changes - share @ changes, margin, margin
    if model.loss.lowest_outcome is not None:
        below = np.minimum(margin, means)
    if isinstance(model.loss, ClassLoss):
        above = np.minimum(margin, 1 - means)
    return Effect(j, model.schema.columns[j], values, rows, effect, effect - below, effect + above)


def _variances(
    covariance: np.ndarray, gradients: np.ndarray, share: np.ndarray, local: np.ndarray
) -> np.ndarray:
    """Of the centred effects, shape (values, outputs).

    A fit leaves out whatever the rows near a value cannot tell from noise. So no variance is put below that
    of a plain mean over the `local` share of the rows, even where the page has no number that could vary.
    """
    overall = (share @ gradients)[:, None]
    of_mean, of_effects = ((each @ covariance * each).sum(axis=2) for each in (overall, gradients - overall))
    return np.maximum(of_effects, of_mean * (1 / local - 1)).clip(0).T


def _grid(model: Model, j: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values to show, their rows, and their shares of the weight."""
    assert model.population is not None
    low, typical, high = model.columns.low[j], model.columns.typical[j], model.columns.high[j]
    is_category = model.schema.columns[j].kind == "category"
    if not model.population.n_rows:
        values = np.arange(high + 1) if is_category else np.unique([*np.linspace(low, high, 20), typical])
        return values, np.full(len(values), np.nan), (values == typical).astype(float)
    histogram = model.population.histogram(j)
    grid = np.array([histogram.value, histogram.rows, histogram.weight / histogram.weight.sum()])
    if not is_category and len(histogram.value) == 2 and histogram.weight[0]:
        # The other values were too rare for a bin, but the model can still read them.
        grid = np.column_stack([grid, *([end, np.nan, 0.0] for end in {low, high} - {histogram.value[0]})])
    values, rows, share = grid[:, np.argsort(grid[0])]
    is_shown = rows != 0
    return values[is_shown], rows[is_shown], share[is_shown]


def _as_given(column: Column, value: float) -> Any:
    """A number, a date or a label, as a table would hold it; None where it is missing."""
    if np.isnan(value):
        return None
    if column.kind == "category":
        return (*level_names(column), "any other")[int(value)]
    if column.kind == "date":
        moment = pd.Timestamp(EPOCH + np.timedelta64(round(value * 86_400), "s"))
        return moment.tz_localize("UTC").tz_convert(time_zone(column.zone)) if column.zone else moment
    return value
