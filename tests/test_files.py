"""A process that is terminated while it writes leaves nothing behind."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from nidt.files import atomic_path

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals")

WRITER = """
import os, signal, sys
from nidt.files import atomic_path
{before}
with atomic_path("outer") as outer, atomic_path("inner") as inner:
    outer.write_text("new")
    {during}
"""
TERMINATE = "signal.raise_signal(signal.SIGTERM)"


@posix_only
@pytest.mark.parametrize(
    ("before", "during", "code", "files"),
    [
        ("", TERMINATE, -signal.SIGTERM, {"outer": "old"}),
        ("signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))", TERMINATE, 7, {"outer": "old"}),
        ("signal.signal(signal.SIGTERM, lambda *_: None)", TERMINATE, 0, {"outer": "new", "inner": ""}),
        ("", f"os.wait() if os.fork() else {TERMINATE}", 0, {"outer": "new", "inner": ""}),
    ],
    ids=["no handler", "a handler that exits", "a handler that carries on", "a forked worker"],
)
def test_sigterm_leaves_no_temporary_file(tmp_path, before, during, code, files):
    (tmp_path / "outer").write_text("old")
    done = subprocess.run([sys.executable, "-c", WRITER.format(before=before, during=during)], cwd=tmp_path)
    assert done.returncode == code
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_any_thread_may_write_and_the_handler_is_put_back(tmp_path):
    def write(name):
        with atomic_path(tmp_path / name) as draft:
            draft.write_text(name)

    handler = signal.getsignal(signal.SIGTERM)
    write("main")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(write, "worker").result()
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["main", "worker"]
    assert signal.getsignal(signal.SIGTERM) is handler
