"""What a finished model keeps about its rows, for explanations, effects and monitoring."""

from msgspec.structs import replace

from nidt.model.fitted import Model
from nidt.shapley import with_background
from nidt.training.data import Data
from nidt.training.population import measure_population
from nidt.training.uncertainty import covariance_of


def with_summaries(model: Model, given: Data, observations: Data) -> Model:
    """The rows as `given` are described, and the `observations` among them count as evidence."""
    model = replace(
        model, population=measure_population(given), covariance=covariance_of(model, observations)
    )
    return with_background(model, given.values[given.fit_rows], given.weight[given.fit_rows])
