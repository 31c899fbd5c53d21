"""Reading a file for a fitted model, where the target and the columns that are no features are optional."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nidt.cli.inputs import add_columns, amounts, columns_of, read_features, require_exposure
from nidt.cli.reading import Sheet
from nidt.cli.targets import model_target
from nidt.data.labels import fold
from nidt.estimators.outcomes import Outcomes
from nidt.model.fitted import Model


class BatchReader:
    """The `first` batch settles which columns are read, and as what. `option` named the `extra` ones."""

    def __init__(
        self,
        model: Model,
        first: Sheet,
        *,
        target: str | None,
        weight: str | None,
        exposure: str | None,
        extra: Sequence[str] | None,
        option: str,
    ) -> None:
        present, schema = set(map(fold, first.names)), model.schema
        self._columns = {
            name: column
            for name, column in columns_of(schema, audit=True).items()
            if column.feature or fold(name) in present
        }
        self.extra = add_columns(self._columns, first, extra, option)
        self._weight, self._exposure = weight, exposure
        self._marks: dict[str, str] = {}
        self.target = None
        if target is not None or fold(model.target) in present - set(map(fold, schema.names)):
            self.target = model_target(target or model.target, model.loss)
            if self.target.read(first).notna().any():
                require_exposure(model, exposure)

    def features(self, sheet: Sheet) -> pd.DataFrame:
        return read_features(sheet, self._columns, marks=self._marks)

    def outcomes(self, sheet: Sheet) -> Outcomes:
        return Outcomes(
            None if self.target is None else self.target.read(sheet, self._marks),
            None if self._weight is None else amounts(sheet, self._weight, "weight", self._marks),
            None if self._exposure is None else amounts(sheet, self._exposure, "exposure", self._marks),
        )

    @staticmethod
    def weighs_nothing(outcomes: Outcomes) -> bool:
        factors = [each for each in (outcomes.sample_weight, outcomes.exposure) if each is not None]
        return not np.prod(factors, axis=0).any()
