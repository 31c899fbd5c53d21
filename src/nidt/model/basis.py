"""The columns that a linear function of the encoded table is built from."""

from functools import cached_property

import numpy as np

from nidt.model.arrays import Array, Fitted, namespace, require, require_array

RAMP, LEVEL, MISSING = range(3)
BLANK = -1.0  # the code of a missing level


class Basis(Fitted, frozen=True):
    """Each piece reads one table column, and gives `(raw - center) / scale`.

    RAMP     raw is the value clamped to [low, high], or `center` where it is missing
    LEVEL    raw is 1 where the level's code is in [low, high], else 0; a missing level has code `BLANK`
    MISSING  raw is 1 where the value is missing, else 0

    Pieces are sorted by kind, so that each kind is one slice.
    """

    column: np.ndarray
    kind: np.ndarray
    low: np.ndarray
    high: np.ndarray
    center: np.ndarray
    scale: np.ndarray

    def __post_init__(self) -> None:
        require_array("basis.column", self.column, "i", None)
        require_array("basis.kind", self.kind, "i", len(self))
        for name in ("low", "high", "center", "scale"):
            require_array(f"basis.{name}", getattr(self, name), "f", len(self))
        require((np.diff(self.kind, prepend=RAMP, append=MISSING) >= 0).all(), "basis.kind is out of order")
        require((self.scale > 0).all() and (self.low <= self.high).all(), "basis has an empty range")

    def __len__(self) -> int:
        return len(self.column)

    def select(self, pieces: np.ndarray) -> "Basis":
        return Basis(*(getattr(self, name)[pieces] for name in self.__struct_fields__))

    def expand(self, values: Array) -> Array:
        """Shape (rows, pieces)."""
        xp = namespace(values)
        ramps, levels = self._slices
        low, high, center = xp.asarray(self.low), xp.asarray(self.high), xp.asarray(self.center)
        cells = xp.take(values, xp.asarray(self.column), axis=1)
        numbers, codes = cells[:, ramps], cells[:, levels]
        codes = xp.where(xp.isnan(codes), BLANK, codes)
        clamped = xp.minimum(xp.maximum(numbers, low[ramps]), high[ramps])
        raw = [
            xp.where(xp.isnan(numbers), center[ramps], clamped),
            xp.astype((codes >= low[levels]) & (codes <= high[levels]), xp.float64),
            xp.astype(xp.isnan(cells[:, levels.stop :]), xp.float64),
        ]
        return (xp.concat(raw, axis=1) - center) / xp.asarray(self.scale)

    @cached_property
    def _slices(self) -> tuple[slice, slice]:
        first_level, first_missing = np.searchsorted(self.kind, [LEVEL, MISSING]).tolist()
        return slice(0, first_level), slice(first_level, first_missing)
