"""Writing files without ever leaving half of one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and vanishes if not."""
    final = Path(path).expanduser()
    if final.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if final.exists() and not final.is_file():  # a device or a pipe is written to, never replaced
        yield final
        return
    final = final.resolve()
    if not final.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {final.parent} does not exist.")
    temporary = final.with_name(f".{uuid.uuid4().hex[:12]}.{final.name[-100:]}")
    try:
        temporary.touch(exist_ok=False)
        if final.exists():
            shutil.copymode(final, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)
