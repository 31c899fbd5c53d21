"""The progress bar of `verbose=True`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from nidt.training.settings import Progress


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Progress]:
    if not (wanted and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield lambda stage, done: None
        return
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=1.0)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)
