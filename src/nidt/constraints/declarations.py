"""The constraints that a model can be held to, as declarations. Training and the guard enforce them."""

import itertools
import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Literal

import msgspec
from msgspec.structs import force_setattr

from nidt.constraints.parser import parse


class _Constraint(
    msgspec.Struct,
    frozen=True,
    tag_field="type",
    forbid_unknown_fields=True,
    omit_defaults=True,
    repr_omit_defaults=True,
):
    def _number(self, name: str, *, optional: bool = False, lowest: float = -math.inf) -> None:
        value = getattr(self, name)
        if value is None and optional:
            return
        if (
            isinstance(value, bool)
            or not isinstance(value, Real)
            or not math.isfinite(value)
            or value < lowest
        ):
            wanted = "a finite number" + (f" of at least {lowest}" if lowest > -math.inf else "")
            raise ValueError(f"{type(self).__name__}: {name} must be {wanted}, not {value!r}.")
        force_setattr(self, name, value if type(value) is int else float(value))

    def _choice(self, name: str, *choices: str) -> None:
        if (value := getattr(self, name)) not in choices:
            listed = f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
            raise ValueError(f"{type(self).__name__}: {name} must be {listed}, not {value!r}.")
        # msgspec tells a default by identity, so an equal string from a file or a pickle would be printed.
        force_setattr(self, name, choices[choices.index(value)])


class Bounds(_Constraint, frozen=True, kw_only=True):
    """Keep predictions within [lower, upper] wherever `when` holds, for every input.

    Parameters
    ----------
    lower, upper : float, optional
        In the units of the prediction. Give at least one.
    when : str, optional
        A condition such as "smoker == 'yes' and `Weight (kg)` / height ** 2 >= 30".
    if_missing : {"error", "apply", "skip"}, default="error"
        What to do with a row in which a missing value leaves the condition undecided.
    """

    when: str | None = None
    lower: int | float | None = None
    upper: int | float | None = None
    if_missing: Literal["error", "apply", "skip"] = "error"

    def __post_init__(self) -> None:
        self._number("lower", optional=True)
        self._number("upper", optional=True)
        if self.lower is None and self.upper is None:
            raise ValueError("Bounds needs lower, upper or both.")
        if self.low > self.high:
            raise ValueError(f"{self} is impossible: lower is above upper.")
        self._choice("if_missing", "error", "apply", "skip")
        if self.when is not None:
            if not isinstance(self.when, str):
                raise ValueError(f"Bounds: when must be text, such as 'age >= 65', not {self.when!r}.")
            parse(self.when)

    @property
    def low(self) -> float:
        return -math.inf if self.lower is None else float(self.lower)

    @property
    def high(self) -> float:
        return math.inf if self.upper is None else float(self.upper)


class _OnColumns(_Constraint, frozen=True):
    column: str | Sequence[str]

    def __post_init__(self) -> None:
        given: Any = self.column
        names = list(given) if hasattr(given, "__iter__") and not isinstance(given, str) else [given]
        names = [f"x{n}" if isinstance(n, Integral) and not isinstance(n, bool) else n for n in names]
        if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise ValueError(
                f"{type(self).__name__} needs a column's name or a list of names, not {given!r}."
            )
        force_setattr(self, "column", str(names[0]) if len(names) == 1 else tuple(map(str, names)))

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if isinstance(self.column, str) else tuple(self.column)

    def _flag(self, name: str) -> None:
        if getattr(self, name) not in (True, False):
            raise ValueError(
                f"{type(self).__name__}: {name} must be True or False, not {getattr(self, name)!r}."
            )
        force_setattr(self, name, bool(getattr(self, name)))


class Monotone(_OnColumns, frozen=True):
    """Predictions never fall (or, with `increasing=False`, never rise) as a column rises.

    This holds for every input, with the other columns held fixed. `column` may be a list.
    """

    increasing: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._flag("increasing")

    def __repr__(self) -> str:
        return f"Monotone(column={self.column!r}, increasing={self.increasing})"


class _Gap(_OnColumns, frozen=True):
    at_most: int | float
    bins: Sequence[float] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._number("at_most", lowest=0)
        try:
            edges = (math.nan,) if isinstance(self.bins, str) else tuple(map(float, self.bins))
        except (TypeError, ValueError):
            edges = (math.nan,)
        if not all(low < high for low, high in itertools.pairwise((-math.inf, *edges, math.inf))):
            raise ValueError(
                f"{type(self).__name__}: bins must be rising edges, such as [30, 50], not {self.bins!r}."
            )
        if edges and len(self.columns) > 1:
            raise ValueError(f"{type(self).__name__}: bins needs a single column.")
        force_setattr(self, "bins", edges)


class FlipGap(_Gap, frozen=True):
    """Changing only a row's value in `column` moves its prediction by at most `at_most`, for every input.

    Other columns can still carry the same information; `GroupGap` bounds what they add up to.

    Parameters
    ----------
    column : str or list of str
        With a list, the constraint holds for any change to any of them at once.
    at_most : float
        In the units of the prediction.
    bins : list of float, optional
        Edges that cut a continuous column into ranges. The model then sees only the range.
    """


class GroupGap(_Gap, frozen=True):
    """The mean predictions of the groups in `column` differ by at most `at_most`.

    This is met on the training rows; `certify` says how sure it is on others.

    Parameters
    ----------
    column : str or list of str
        With a list, each combination of values is a group.
    at_most : float
    bins : list of float, optional
        Edges that cut a continuous column into groups.
    feature : bool, default=True
        If False, the column is read only by `fit` and `certify`, and is not needed to predict.
    on : {"predictions", "decisions"}, default="predictions"
        For a binary classifier: mean probabilities, or the shares of rows above the threshold.
    among : {"all", "positives"}, default="all"
        For a binary classifier: "positives" counts only rows truly of the second class, which with
        `on="decisions"` is equal opportunity.
    """

    feature: bool = True
    on: Literal["predictions", "decisions"] = "predictions"
    among: Literal["all", "positives"] = "all"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._flag("feature")
        self._choice("on", "predictions", "decisions")
        self._choice("among", "all", "positives")


Constraint = Bounds | Monotone | FlipGap | GroupGap
