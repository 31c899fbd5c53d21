"""The container of every format: a safetensors file with a description, named arrays and their checksum."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from nidt.files import atomic_path
from nidt.model.arrays import require
from nidt.version import __version__

MAX_FILE_BYTES = 2**30

Arrays = dict[str, np.ndarray]


class NewerFormatError(Exception):
    """Its argument is the file's format version."""


def write(path: str | os.PathLike[str], version: int, description: str, arrays: Arrays) -> None:
    # safetensors scrambles an array that is stored in any other order.
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    header = {
        "format": "nidt",
        "format_version": str(version),
        "written_by": __version__,
        "model": description,
        "sha256": checksum(description, arrays),
    }
    content = _with_sorted_header(safetensors.numpy.save(arrays, header))
    _require_size("This model", len(content))
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def locate(path: str | os.PathLike[str]) -> Path:
    """The file, once it is known to be readable and not too large."""
    file = Path(path).expanduser()
    with file.open("rb"):  # for Python's own errors about missing files, folders and permissions
        _require_size(str(path), file.stat().st_size)
    return file


def read(file: Path, *, newest: int) -> tuple[int, str, Arrays]:
    """The format version, the description and the arrays."""
    try:
        with safetensors.safe_open(file, "np") as opened:
            header = opened.metadata() or {}
            require(header.get("format") == "nidt", "it holds something else")
            if (version := int(header["format_version"])) > newest:
                raise NewerFormatError(version)
            require(version >= 1, f"there is no format {version}")
            names = opened.keys()
            types = {opened.get_slice(name).get_dtype() for name in names}
            require(types <= {"F64", "I64", "BOOL"}, "an array has the wrong type")
            arrays = {name: opened.get_tensor(name) for name in names}
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from None
    require(header["sha256"] == checksum(header["model"], arrays), "its checksum does not match")
    return version, header["model"], arrays


def find_array(arrays: Arrays, name: object) -> np.ndarray:
    if not (isinstance(name, str) and name in arrays):
        raise ValueError(f"array {name!r} is absent")
    return arrays[name]


def checksum(description: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].ravel().data)
    return digest.hexdigest()


def _with_sorted_header(content: bytes) -> bytes:
    """safetensors writes its header's keys in a random order, so equal models would differ as files."""
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps(json.loads(content[8:end]), sort_keys=True, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)  # keeps the arrays aligned
    return len(header).to_bytes(8, "little") + header + content[end:]


def _require_size(what: str, n_bytes: int) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise ValueError(f"{what} is larger than {MAX_FILE_BYTES >> 30} GiB, the limit for a model file.")
