"""What a finished model keeps about its rows, for explanations, effects, workbooks and monitoring."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from nidt.constraints import GroupGap
from nidt.model.experience import measure_experience
from nidt.model.fitted import Model, in_chunks
from nidt.model.groups import gap_groups, gap_measure
from nidt.model.outlines import GroupOutline
from nidt.shapley import with_background
from nidt.training.data import Data
from nidt.training.norms import measure_norms
from nidt.training.population import measure_population
from nidt.training.uncertainty import covariance_of

FEWEST_IN_GROUP = 30


def with_summaries(model: Model, given: Data, observations: Data) -> Model:
    """The rows as `given` are described, and the `observations` among them count as evidence."""
    rows = given.fit_rows
    values, weight = given.values[rows], given.weight[rows]
    model = replace(
        model, population=measure_population(given), covariance=covariance_of(model, observations)
    )
    model = replace(model, norms=measure_norms(model, given, observations))
    if model.page is not None and model.n_outputs == 1:
        exposure = given.given_weight[rows]
        experience = measure_experience(model, values, given.target[rows], given.repeats[rows], exposure)
        model = replace(model, experience=experience, groups=tuple(_outlines(model, given)))
    return with_background(model, values, weight)


def _outlines(model: Model, data: Data) -> Iterator[GroupOutline]:
    values, target = data.values[data.fit_rows], data.target[data.fit_rows]
    for constraint in model.constraints:
        if not isinstance(constraint, GroupGap):
            continue
        groups, names = gap_groups(constraint, model.schema, values, target)
        for rows in (np.flatnonzero(groups == group) for group in range(len(names))):
            if len(rows) >= FEWEST_IN_GROUP:
                prediction = in_chunks(
                    lambda chunk: model.parts(chunk, formula_only=True).prediction, values[rows]
                )
                mean = np.average(gap_measure(constraint, model.loss, prediction), weights=data.weight[rows])
                yield GroupOutline(
                    constraint,
                    float(mean),
                    measure_population(dataclasses.replace(data.take(rows), n_supplied=0)),
                )
