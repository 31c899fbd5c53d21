"""Which constraint made the guard move a prediction.

The guard holds the prediction in a row's state s at or above v[t] - D[s, t] for every state t, where v is the
predictions or a lower bound (see `model.guard`). The t that asks most is the cause, and the FlipGaps
in whose columns s and t differ are the ones that carried it. Upper bounds are the mirror image.
"""

import msgspec
import numpy as np

from nidt.model.fitted import Model, in_chunks
from nidt.model.guard import Guard, applies
from nidt.wording import printable


def flip_causes(model: Model, values: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Text for each row, empty where `moved`, of shape (rows, outputs), is zero."""
    guard, rows = model.guard, np.flatnonzero(moved.any(axis=1))
    causes = np.full(len(values), "", object)
    if len(guard.flips) == 1:
        causes[rows] = printable(str(guard.flips[0]))
    elif len(rows):
        bare = msgspec.structs.replace(model, guarded=False)

        def by_state(chunk: np.ndarray) -> np.ndarray:
            variants = [bare.parts(variant).prediction for variant in guard.in_variants(chunk)]
            return np.stack(variants, axis=1)[:, guard.variants[1]]

        row_state = guard.state_of(values[rows])
        pull = (in_chunks(by_state, values[rows]) * np.sign(moved[rows])[:, None, :]).max(axis=2)
        causes[rows] = _flips_between(guard, row_state, np.argmax(pull - _allowed(guard)[row_state], axis=1))
    return causes


def bound_causes(model: Model, values: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Text for each row, empty where `moved`, of shape (rows, outputs), is zero."""
    guard, rows = model.guard, np.flatnonzero(moved[:, 0])
    causes = np.full(len(values), "", object)
    if not len(rows):
        return causes
    names, allowed = np.array([printable(str(bound)) for bound, _ in guard.bounds], object), _allowed(guard)

    def name(chunk: np.ndarray) -> np.ndarray:
        cells, each = values[chunk], np.arange(len(chunk))
        row_state = guard.state_of(cells)
        asked = np.empty((len(chunk), len(guard.states), len(names)))
        for index, (bound, condition) in enumerate(guard.bounds):
            holds = True if condition is None else applies(bound, guard.truth(condition, cells, True))
            edge = np.where(moved[chunk] > 0, bound.low, -bound.high)
            asked[:, :, index] = np.where(holds, edge - allowed[row_state], -np.inf)
        most = asked.max(axis=2)
        is_direct = most[each, row_state] == most.max(axis=1)
        state = np.where(is_direct, row_state, most.argmax(axis=1))
        cause = names[asked[each, state].argmax(axis=1)]
        return np.where(is_direct, cause, cause + ", through " + _flips_between(guard, row_state, state))

    causes[rows] = in_chunks(name, rows)
    return causes


def _allowed(guard: Guard) -> np.ndarray:
    """D, of shape (states, states)."""
    alone = np.where(np.eye(len(guard.states), dtype=bool), 0.0, -np.inf)
    return -guard.above(np, alone[:, :, None])[:, :, 0]


def _flips_between(guard: Guard, row_state: np.ndarray, other: np.ndarray) -> np.ndarray:
    states = np.nan_to_num(guard.states, nan=-1)
    text = np.full(len(row_state), "", object)
    for flip, (axes, _) in zip(guard.flips, guard.gaps, strict=True):
        differs = (states[row_state] != states[other])[:, list(axes)].any(axis=1)
        text[differs & (text != "")] += " and "
        text[differs] += printable(str(flip))
    return text
