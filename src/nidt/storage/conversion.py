"""From a fitted model to records and back. Fields are matched by name, and each side refuses a stray one."""

from collections.abc import Iterator
from typing import Any, get_args

import msgspec
import numpy as np

from nidt.model.arrays import require
from nidt.model.experience import n_slots
from nidt.model.fitted import Model
from nidt.model.linear import LinearForm
from nidt.model.terms import Term
from nidt.shapley.nodes import NodeGame, node_games
from nidt.storage import records
from nidt.storage.container import Arrays, find_array


class Saved(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    estimator: str
    parameters: dict[str, Any]
    model: Model


class UnknownTermError(Exception):
    """Its argument is the term's kind, quoted."""


def to_record(saved: Saved) -> tuple[records.Saved, Arrays]:
    if saved.model.embedder is not None:
        raise ValueError(
            "This model runs your own module or transformer, and a model file holds data only. "
            "It can only be pickled: use pickle.dump or joblib.dump."
        )
    arrays: Arrays = {}
    description = _describe(saved, arrays)
    del description["model"]["embedder"]
    return msgspec.convert(description, records.Saved), arrays


def from_record(record: records.Saved, arrays: Arrays) -> Saved:
    description = msgspec.to_builtins(record)
    try:
        saved = msgspec.convert(description, Saved, dec_hook=lambda _, name: find_array(arrays, name))
    except OverflowError:
        raise ValueError("a number is out of range") from None
    except msgspec.ValidationError:
        _require_known_kinds(record)
        raise
    # Other settings are checked by the next fit, but scikit-learn's tags read this one on every call.
    require(isinstance(saved.parameters.get("loss", ""), str), "its loss setting is not a name")
    if saved.model.loss.link == "share" and saved.model.n_outputs > 1:
        require((saved.model.formulas[:, 0].sum(axis=1) > 0.5).all(), "a leaf lacks its classes' shares")
    _require_fitting_summaries(saved.model)
    return saved


def _require_fitting_summaries(model: Model) -> None:
    """These take too long to check for each of the many models that a fit makes."""
    if model.background is not None:
        games, nodes = node_games(model) or [], model.background.nodes
        fits = len(games) == len(nodes) and all(map(NodeGame.fits, games, nodes))
        require(fits, "the averages that explain it do not fit its tree")
    if model.locked is not None:
        require(len(model.locked) == len(LinearForm(model).amounts), "its locks do not fit its amounts")
    if model.experience:
        sizes = [*map(n_slots, model.page.curves if model.page else ()), model.tree.n_leaves]
        require(list(map(len, model.experience)) == sizes, "its experience does not fit its tables")
    if model.covariance is not None:
        require(len(model.covariance[0]) == LinearForm(model).n_parameters, "its covariance does not fit")


def _describe(value: Any, arrays: Arrays) -> Any:
    """The value as plain data. Each array moves to `arrays` and leaves its name.

    `msgspec.to_builtins` would omit a constraint's defaults, which a later version may change.
    """
    if isinstance(value, msgspec.Struct):
        config = value.__struct_config__
        tag = {config.tag_field: config.tag} if config.tag_field else {}
        return tag | _describe(msgspec.structs.asdict(value), arrays)
    if isinstance(value, dict):
        return {key: _describe(item, arrays) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_describe(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = value
        return name
    return value.item() if isinstance(value, np.generic) else value


def _require_known_kinds(record: records.Saved) -> None:
    known = {kind.__struct_config__.tag for kind in get_args(Term)}
    for term in _terms_in(record):
        if isinstance(kind := term.get("kind"), str) and kind not in known:
            raise UnknownTermError(repr(kind))


def _terms_in(value: object) -> Iterator[records.Term]:
    if isinstance(value, records.Basis):
        yield from value.terms
    elif isinstance(value, records.Line):
        yield from value.inputs
    elif isinstance(value, records.Record):
        yield from _terms_in(msgspec.structs.astuple(value))
    elif isinstance(value, tuple):
        for item in value:
            yield from _terms_in(item)
