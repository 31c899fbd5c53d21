"""`nidt predict` as a real process, and on long files."""

import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import nidt
from nidt.cli import reading

UNNEEDED = ["torch", "numba", "sklearn", "scipy", "matplotlib", "jinja2", "openpyxl", "chardet"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path, x = tmp_path_factory.mktemp("streaming") / "model.nidt", np.arange(50.0)
    nidt.TreeRegressor(max_leaves=2).fit(pd.DataFrame({"x": x}), x**2).save(path)
    return path


def long_file(folder, rows):
    (folder / "rows.csv").write_text("id,x\n" + "".join(f"{row:07},{row % 50}\n" for row in range(rows)))
    return folder / "rows.csv"


def test_memory_does_not_grow_with_the_file(run, model, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_CELLS", 2000)
    peaks = []
    for rows in (3000, 3000, 24_000):  # the first run pays for imports
        data = long_file(tmp_path, rows)
        tracemalloc.start()
        outcome = run("predict", model, data, "--keep", "id", "--out", tmp_path / "out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert outcome.code == 0
    assert peaks[2] < 2 * peaks[1]


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes and signals")
@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_being_stopped_leaves_no_file_and_no_message(model, tmp_path, stop, code):
    source = tmp_path / "rows.csv"
    os.mkfifo(source)
    command = [sys.executable, "-m", "nidt", "predict", model, source, "--out", tmp_path / "out.csv"]
    process = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
    )
    with source.open("w"):  # returns once the command has begun its output and waits for rows
        assert len(list(tmp_path.iterdir())) == 2
        process.send_signal(stop)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.strip()) == (code, b"")
    assert list(tmp_path.iterdir()) == [source]


def test_a_reader_may_stop_early_and_training_libraries_stay_unloaded(model, tmp_path):
    script = f"import sys, nidt.cli; code = nidt.cli.main();sys.exit(sys.modules.keys() & {UNNEEDED} or code)"
    command = [sys.executable, "-c", script, "predict", model, long_file(tmp_path, 30_000)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"prediction"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)
