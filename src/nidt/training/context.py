"""What is settled before anything is fitted."""

from dataclasses import dataclass

import numpy as np

from nidt.losses import Scaling
from nidt.model.guard import Guard
from nidt.model.sketch import RowSketch
from nidt.model.summaries import ColumnSummary
from nidt.training.controls import Controls
from nidt.training.data import Data
from nidt.training.holdout import Holdout
from nidt.training.roles import Roles
from nidt.training.settings import Settings


@dataclass(frozen=True)
class FitContext:
    data: Data
    holdout: Holdout
    settings: Settings
    roles: Roles
    controls: Controls
    scaling: Scaling
    columns: ColumnSummary
    guard: Guard  # with every constraint, even if the model is to go without a guard
    sketch: RowSketch
    row_keys: np.ndarray  # sort the rows that are fitted by their contents
