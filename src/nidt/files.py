"""Writing files without ever leaving half of one."""

import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_drafts: dict[Path, int] = {}  # temporary files, each with the id of the process that is writing it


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
    with _draft(temporary):
        temporary.touch(exist_ok=False)
        if final.exists():
            shutil.copymode(final, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(final)


@contextmanager
def _draft(path: Path) -> Iterator[None]:
    """Remove the file when the block ends, even by SIGTERM, which by default skips every `finally`.

    A program's own handler is left in place, and only the main thread may set one.
    """
    handles_signal = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    )
    _drafts[path] = os.getpid()
    try:
        if handles_signal:
            signal.signal(signal.SIGTERM, _remove_drafts_and_terminate)
        yield
    finally:
        path.unlink(missing_ok=True)
        del _drafts[path]
        if handles_signal and signal.getsignal(signal.SIGTERM) is _remove_drafts_and_terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _remove_drafts_and_terminate(number: int, _frame: object) -> None:
    for path, writer in list(_drafts.items()):
        if writer == os.getpid():  # a forked worker inherits the handler, but not the files
            with suppress(OSError):
                path.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # a container's first process ignores signals that it does not handle
