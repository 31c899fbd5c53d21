"""From a table's rows to the context of a fit. Constraints that cannot hold are refused here."""

from dataclasses import replace

import numpy as np

from nidt.constraints import Monotone
from nidt.model.guard import Guard
from nidt.model.sketch import sketch_rows
from nidt.training.columns import summarize_columns
from nidt.training.constraints.conflicts import refuse_conflicts, refuse_unsupported
from nidt.training.constraints.schema import columns_named
from nidt.training.context import FitContext
from nidt.training.controls import read_controls
from nidt.training.data import Data
from nidt.training.holdout import hold_out
from nidt.training.observations import as_observations, fill_rare_missing
from nidt.training.ordering import content_ordering
from nidt.training.roles import assign_roles
from nidt.training.settings import Settings


def prepare(given: Data, settings: Settings, *, fills_rare_missing: bool) -> FitContext:
    schema, loss = given.schema, settings.loss
    refuse_unsupported(settings.constraints, loss)
    data = as_observations(given, loss, settings.seed)
    sketch = sketch_rows(schema, given.values[given.fit_rows], data.values[data.fit_rows])
    if fills_rare_missing:
        data = fill_rare_missing(data, _untested_columns(data, settings))
    scaling = loss.scaling(data.target[data.fit_rows], data.loss_weight[data.fit_rows])
    if (j := schema.offset) is not None:
        mean = np.average(data.values[data.fit_rows, j], weights=data.loss_weight[data.fit_rows])
        scaling = scaling._replace(start=scaling.start - mean / scaling.scale)
    columns = summarize_columns(data)

    roles = assign_roles(schema, settings.constraints, guarded=settings.guard)
    guard = Guard(schema, settings.constraints, columns)
    refuse_conflicts(guard, data)
    guard.require_decided(data.values, data.row_numbers)

    features, row_keys = content_ordering(data, loss.working_target(data.target, scaling), roles.features)
    controls = read_controls(schema, settings, roles, columns)
    # A split would read a code as a quantity, or cut a column elsewhere than the user did.
    may_split = set(roles.splits) - controls.special - set(controls.points)
    roles = replace(roles, features=features, splits=[j for j in features if j in may_split])
    return FitContext(
        data,
        hold_out(data, settings, row_keys),
        settings,
        roles,
        controls,
        scaling,
        columns,
        guard,
        sketch,
        row_keys,
    )


def _untested_columns(data: Data, settings: Settings) -> list[int]:
    """The columns that no condition or group looks at. The others must keep their missing values."""
    tests = [each for each in settings.constraints if not isinstance(each, Monotone)]
    tested = {name for each in tests for name in columns_named(each)}
    return [j for j, name in enumerate(data.schema.names) if name not in tested]
