"""The model file: a safetensors container whose header describes the model in JSON. It holds no code."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from nidt import __version__
from nidt.files import atomic_path
from nidt.model.arrays import require
from nidt.model.fitted import Model
from nidt.storage.upgrades import upgrade

FORMAT_VERSION = 2
MAX_FILE_BYTES = 2**30


class Saved(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    estimator: str
    parameters: dict[str, Any]
    model: Model


def save(saved: Saved, path: str | os.PathLike[str]) -> None:
    if saved.model.embedder is not None:
        raise ValueError(
            "This model runs your own module or transformer, and a model file holds data only. "
            "It can only be pickled: use pickle.dump or joblib.dump."
        )
    description, arrays = _take_apart(saved)
    header = {
        "format": "nidt",
        "format_version": str(FORMAT_VERSION),
        "written_by": __version__,
        "model": description,
        "sha256": _digest(description, arrays),
    }
    content = _with_sorted_header(safetensors.numpy.save(arrays, header))
    _require_size("This model", len(content))
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def load(path: str | os.PathLike[str]) -> Saved:
    file = Path(path).expanduser()
    with file.open("rb"):  # for Python's own errors about missing files, folders and permissions
        _require_size(str(path), file.stat().st_size)
    try:
        with safetensors.safe_open(file, "np") as opened:
            header = opened.metadata() or {}
            if header.get("format") != "nidt":
                raise ValueError("it holds something else")
            if (version := int(header["format_version"])) > FORMAT_VERSION:
                raise NotImplementedError(version)
            require(version >= 1, f"there is no format {version}")
            names = opened.keys()
            types = {opened.get_slice(name).get_dtype() for name in names}
            require(types <= {"F64", "I64", "BOOL"}, "an array has the wrong type")
            arrays = {name: opened.get_tensor(name) for name in names}
        if header["sha256"] != _digest(header["model"], arrays):
            raise ValueError("its checksum does not match")
        description = upgrade(msgspec.json.decode(header["model"]), arrays, version)
        saved = msgspec.convert(description, Saved, dec_hook=lambda _, name: _array(arrays, name))
        _check_loss(saved)
        return saved
    except NotImplementedError as newer:
        raise ValueError(
            f"{path} has model format {newer}, and this nidt reads up to format {FORMAT_VERSION}. "
            "Upgrade nidt."
        ) from None
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged or is not a nidt model: {problem}.") from None


def _with_sorted_header(content: bytes) -> bytes:
    """safetensors writes its header's keys in a random order, so equal models would differ as files."""
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps(json.loads(content[8:end]), sort_keys=True, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)  # keeps the arrays aligned
    return len(header).to_bytes(8, "little") + header + content[end:]


def _require_size(what: str, n_bytes: int) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise ValueError(f"{what} is larger than {MAX_FILE_BYTES >> 30} GiB, the limit for a model file.")


def _check_loss(saved: Saved) -> None:
    # Other settings are checked by the next fit, but scikit-learn's tags read this one on every call.
    require(isinstance(saved.parameters.get("loss", ""), str), "its loss setting is not a name")
    if saved.model.loss.link == "share" and saved.model.n_outputs > 1:
        require((saved.model.formulas[:, 0].sum(axis=1) > 0.5).all(), "a leaf lacks its classes' shares")


def _take_apart(value: Any) -> tuple[str, dict[str, np.ndarray]]:
    """JSON in which each array is replaced by its name, and the arrays by name."""
    arrays: dict[str, np.ndarray] = {}

    def name_array(item: Any) -> Any:
        if isinstance(item, np.generic):
            return item.item()
        name = str(len(arrays))
        arrays[name] = np.ascontiguousarray(item)  # safetensors scrambles any other order
        return name

    return msgspec.json.encode(value, enc_hook=name_array).decode(), arrays


def _array(arrays: dict[str, np.ndarray], name: Any) -> np.ndarray:
    require(isinstance(name, str) and name in arrays, f"array {name!r} is absent")
    return arrays[name]


def _digest(description: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
