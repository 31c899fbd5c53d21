"""The model file: a safetensors container whose header describes the model in JSON. It holds no code."""

import hashlib
import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from nidt import __version__
from nidt.files import atomic_path
from nidt.model.fitted import Model

FORMAT_VERSION = 1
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
    with atomic_path(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, header))


def load(path: str | os.PathLike[str]) -> Saved:
    file = Path(path).expanduser()
    with file.open("rb"):  # for Python's own errors about missing files, folders and permissions
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{path} is larger than {MAX_FILE_BYTES >> 30} GiB, the limit for a model file.")
    try:
        with safetensors.safe_open(file, "np") as opened:
            header = opened.metadata() or {}
            if header.get("format") != "nidt":
                raise ValueError("it holds something else")
            if (version := int(header["format_version"])) > FORMAT_VERSION:
                raise NotImplementedError(version)
            arrays = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        if header["sha256"] != _digest(header["model"], arrays):
            raise ValueError("its checksum does not match")
        return msgspec.json.decode(header["model"], type=Saved, dec_hook=lambda _, name: _array(arrays, name))
    except NotImplementedError as newer:
        raise ValueError(
            f"{path} has model format {newer}, and this nidt reads up to format {FORMAT_VERSION}. "
            "Upgrade nidt."
        ) from None
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged or is not a nidt model: {problem}.") from None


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
    if (
        not isinstance(name, str)
        or name not in arrays
        or arrays[name].dtype not in (np.float64, np.int64, bool)
    ):
        raise ValueError(f"array {name!r} is absent or has the wrong type")
    return arrays[name]


def _digest(description: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
