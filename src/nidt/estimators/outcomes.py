"""Checking the target, weights and exposure that come with a table, and encoding them for a loss."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from nidt.data.errors import RowError
from nidt.data.schema import Column, label_of, to_numbers
from nidt.losses import ClassLoss, Loss, Tweedie, has_exposure

LARGEST = 1e150  # the square of a number below this is still a float
_LOSS_OF_POWER = {1.0: "poisson", 2.0: "gamma"}


class Outcomes(NamedTuple):
    """The target, weights and exposure as the user passed them."""

    y: Any
    sample_weight: Any
    exposure: Any


def encode_outcomes(
    loss: Loss, given: Outcomes, n_rows: int, suffix: str = ""
) -> tuple[np.ndarray, np.ndarray]:
    """The encoded target and the weights. Under exposure, these are a rate and its exposure.

    `suffix` completes the arguments' names in messages, as in "sample_weight_val".
    """
    weight = read_weights(given.sample_weight, n_rows, f"sample_weight{suffix}")
    target = encode_target(loss, given.y, weight)
    if has_exposure(loss) != (given.exposure is not None):
        fitted = "with exposure, so it needs" if has_exposure(loss) else "without exposure, so it takes no"
        raise ValueError(f"The model is fitted {fitted} exposure{suffix}.")
    if given.exposure is None:
        return target, weight
    exposure = read_exposure(given.exposure, n_rows)
    if not (weight * exposure).any():
        raise ValueError(f"exposure{suffix} is zero in every row.")
    if (impossible := (exposure == 0) & (target[:, 0] > 0) & (weight > 0)).any():
        raise RowError("exposure is zero", impossible.argmax(), ", where y is not.")
    rate = target / np.where(exposure > 0, exposure, 1.0)[:, None]
    return rate, read_weights(weight * exposure, n_rows)


def read_row_weights(loss: Loss, given: Outcomes, n_rows: int) -> np.ndarray:
    """The weights times any exposure, for rows that need have no outcomes."""
    weight = read_weights(given.sample_weight, n_rows)
    if given.exposure is None:
        return weight
    if not has_exposure(loss):
        raise ValueError("The model is fitted without exposure, so it takes no exposure.")
    if not (weight := weight * read_exposure(given.exposure, n_rows)).any():
        raise ValueError("exposure is zero in every row.")
    return weight


def encode_target(loss: Loss, y: Any, weight: np.ndarray) -> np.ndarray:
    """Shape (rows, outputs). A row of weight zero may hold a value that the loss does not accept."""
    return _class_indicators(loss, y, weight) if isinstance(loss, ClassLoss) else _amounts(loss, y, weight)


def _amounts(loss: Loss, y: Any, weight: np.ndarray) -> np.ndarray:
    target = finite_numbers(y, "y")
    require_rows("y", target, len(weight))
    if loss.link == "identity":
        return target[:, None]
    if isinstance(loss, Tweedie):
        refuses_zero, setting = loss.power == 2, f"loss={_LOSS_OF_POWER.get(loss.power, 'tweedie')!r}"
    else:
        refuses_zero, setting = loss.link == "log", f"target_transform={loss.link!r}"
    if (bad := (target <= 0 if refuses_zero else target < 0) & (weight > 0)).any():
        needs = f", but {setting} needs values {'above' if refuses_zero else 'of at least'} zero."
        raise RowError(f"y is {target[bad.argmax()]:g}", bad.argmax(), needs)
    return target[:, None]


def _class_indicators(loss: ClassLoss, y: Any, weight: np.ndarray) -> np.ndarray:
    labels = read_labels(y)
    require_rows("y", labels, len(weight))
    codes = class_codes(labels, loss)
    if (unknown := (codes == len(loss.classes)) & (weight > 0)).any():
        problem = f", which is not one of the classes {list(loss.classes)}."
        raise RowError(f"y has {labels[unknown.argmax()]!r}", unknown.argmax(), problem)
    indicated = [1] if loss.is_binary else range(len(loss.classes))
    return (codes[:, None] == np.array(indicated)).astype(float)


def class_codes(labels: np.ndarray, loss: ClassLoss) -> np.ndarray:
    """Each label's position among the classes, or their number if it is none of them."""
    codes = pd.Index(loss.classes, dtype=object).get_indexer(pd.Index(labels, dtype=object))
    if (codes >= 0).all():
        return codes
    classes = Column("y", "category", tuple(map(label_of, loss.classes)))
    respelt = classes.encode(pd.Series([*labels], dtype=object))  # such as "Yes" for "yes", or 1 for "1"
    return np.where(codes < 0, np.nan_to_num(respelt, nan=len(loss.classes)).astype(int), codes)


def read_labels(y: Any) -> np.ndarray:
    labels = vector(y, "y")
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported as labels.")
    if (missing := pd.isna(labels)).any():
        raise RowError("y contains NaN (a missing value)", missing.argmax())
    return pd.Series(labels).infer_objects().to_numpy() if labels.dtype.kind == "O" else labels


def vector(values: Any, name: str, *, quiet: bool = False) -> np.ndarray:
    if values is None:
        raise ValueError(f"The model requires {name} to be passed, but the target {name} is None.")
    array = np.asarray(values)
    if array.ndim not in (1, 2) or (array.ndim == 2 and array.shape[1] != 1):
        raise ValueError(f"{name} should be a 1d array, got an array of shape {array.shape} instead.")
    return column_or_1d(array, warn=name == "y" and not quiet) if array.ndim == 2 else array


def finite_numbers(values: Any, name: str) -> np.ndarray:
    numbers = to_numbers(vector(values, name), name)
    if len(bad := np.flatnonzero(~(np.abs(numbers) < LARGEST))):
        problem = "NaN (a missing value)" if np.isnan(numbers[bad[0]]) else "infinity or a value too large"
        raise RowError(f"{name} contains {problem}", bad[0], f"; {len(bad)} in all.")
    return numbers


def read_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    sample_weight = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weight = finite_numbers(sample_weight, name)
    require_rows(name, weight, n_rows)
    if (weight < 0).any():
        raise RowError(f"{name} is negative", np.argmax(weight < 0))
    if not weight.any():
        raise ValueError(f"Every sample weight is zero: {name} needs at least one non-zero number.")
    return weight


def read_exposure(exposure: Any, n_rows: int) -> np.ndarray:
    numbers = finite_numbers(np.full(n_rows, exposure) if np.isscalar(exposure) else exposure, "exposure")
    require_rows("exposure", numbers, n_rows)
    if (numbers < 0).any():
        raise RowError("exposure is negative", np.argmax(numbers < 0))
    return numbers


def require_rows(name: str, array: np.ndarray, n_rows: int) -> None:
    if len(array) != n_rows:
        raise ValueError(f"{name} has {len(array):,} rows, but its table has {n_rows:,}.")
