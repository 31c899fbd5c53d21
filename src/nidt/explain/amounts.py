"""What a row reads off a page."""

import numpy as np

from nidt.model.curves import Curve
from nidt.model.fitted import Model


def as_read(model: Model, values: np.ndarray) -> np.ndarray:
    return model.as_read(values)


def curves_in_leaf(model: Model, leaf: int) -> list[Curve]:
    curves = () if model.page is None else model.page.curves
    return [curve for curve in curves if model.tree.leaves_under(curve.node)[leaf]]
