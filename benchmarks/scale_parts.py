"""The parts of the scale benchmark. Each yields cells, which prepare and measure nothing until asked to."""

import compileall
import os
import subprocess
import sys
import time
import timeit
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd

import nidt
from benchmarks.datasets import PAPER, load
from benchmarks.explain_speed import explain_fully
from benchmarks.measure import timed_fit
from benchmarks.peers import ReferenceLightGBM
from benchmarks.readable_peers import within_cpu_limit
from benchmarks.scale_tables import COLUMNS, make_table
from benchmarks.splits import split
from nidt import Bounds, FlipGap, GroupGap, Monotone, NIDTClassifier, NIDTRegressor

SMALLEST_PAPER_TABLES = ["housing", "airfoil", "life-exp"]
PREDICT_DEPENDENCIES = "numpy, pandas, typer, narwhals, msgspec, safetensors.numpy, array_api_compat"
FIRST_FIT = (
    "import nidt; from benchmarks.scale_tables import make_table; "
    "nidt.NIDTRegressor(random_state=0).fit(*make_table('narrow', 200))"
)
EBM_LIMIT = 40  # times our fit
THREAD_ROWS = 100_000
MEGABYTE = 1e6


@dataclass(frozen=True)
class Plan:
    folder: Path | None
    rows: list[int]
    variants_up_to: int
    wide_up_to: int
    commands_up_to: int
    memory_rows: int
    scratch: Path


class Cell(NamedTuple):
    table: str
    rows: int
    call: str
    measure: Callable[[], float]
    unit: str = "s"


class Case:
    """A generated table, with the model and files that its cells share."""

    def __init__(self, shape: str, rows: int, scratch: Path) -> None:
        self.shape, self.rows, self.folder = shape, rows, Path(mkdtemp(dir=scratch))

    @cached_property
    def table(self) -> tuple[pd.DataFrame, pd.Series]:
        return make_table(self.shape, self.rows)

    @property
    def model(self) -> Any:
        return default_fit(self.shape, self.rows)[0]

    @cached_property
    def model_file(self) -> Path:
        self.model.save(self.folder / "model.nidt")
        return self.folder / "model.nidt"

    @cached_property
    def csv(self) -> Path:
        pd.concat(self.table, axis="columns").to_csv(self.folder / "table.csv", index=False)
        return self.folder / "table.csv"

    def cell(self, call: str, measure: Callable[["Case"], float], unit: str = "s") -> Cell:
        return Cell(self.shape, self.rows, call, partial(measure, self), unit)


@cache
def default_fit(shape: str, rows: int) -> tuple[Any, float]:
    """The model and its seconds. Several parts need them, and the fit is the costly step."""
    model = NIDTRegressor(random_state=0)
    return model, timed_fit(model, *make_table(shape, rows))


def fastest(call: Callable[..., Any], *arguments: Any, repeats: int = 5, seconds: float = 1) -> float:
    """The least wall-clock time of up to `repeats` calls. None is started after `seconds`."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < seconds:
        times.append(timeit.timeit(partial(call, *arguments), number=1))
    return min(times)


def python(*arguments: object, **environment: str) -> str:
    command, root = [sys.executable, *map(str, arguments)], Path(__file__).parents[1]
    done = subprocess.run(command, cwd=root, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def time_process(*arguments: object) -> float:
    return fastest(python, *arguments, repeats=10, seconds=2)


def time_predict_command(case: Case) -> float:
    return time_process("-m", "nidt", "predict", case.model_file, case.csv, "--out", case.folder / "out.csv")


def time_fit_command(case: Case) -> float:
    return time_process("-m", "nidt", "fit", case.csv, "--target", "y", "--out", case.folder / "new.nidt")


def time_default_fit(case: Case) -> float:
    return default_fit(case.shape, case.rows)[1]


def time_fit(case: Case, target: Callable[[pd.Series], pd.Series] | None = None, **settings: Any) -> float:
    X, y = case.table
    y = target(y) if target else y
    estimator = NIDTRegressor if y.dtype.kind == "f" else NIDTClassifier
    return timed_fit(estimator(random_state=0, **settings), X, y)


VARIANTS = {
    "fit, two classes": partial(time_fit, target=lambda y: y > y.median()),
    "fit, five classes": partial(time_fit, target=lambda y: pd.qcut(y, 5, labels=False)),
    "fit, Poisson": partial(time_fit, target=lambda y: np.floor(np.exp(y / 3)), loss="poisson"),
    "fit, Bounds": partial(time_fit, constraints=[Bounds(lower=-2), Bounds(when="x1 > 1", upper=4)]),
    "fit, Monotone": partial(time_fit, constraints=[Monotone("x1")]),
    "fit, FlipGap": partial(time_fit, constraints=[FlipGap("x0", at_most=0.1)]),
    "fit, GroupGap": partial(time_fit, constraints=[GroupGap("x0", at_most=0.1)]),
}
USES: dict[str, Callable[[Case], float]] = {
    "predict": lambda case: fastest(case.model.predict, case.table[0]),
    "predict_interval": lambda case: fastest(case.model.predict_interval, case.table[0]),
    "explain": lambda case: fastest(explain_fully, case.model, case.table[0]),
    "certify": lambda case: fastest(case.model.certify, *case.table),
    "report": lambda case: fastest(case.model.report, case.folder / "report.html", *case.table),
    "save": lambda case: fastest(case.model.save, case.folder / "saved.nidt"),
    "load": lambda case: fastest(nidt.load, case.model_file),
    "to_sql": lambda case: fastest(case.model.to_sql),
    "to_onnx": lambda case: fastest(case.model.to_onnx, case.folder / "model.onnx"),
}


def startup(plan: Plan) -> Iterator[Cell]:
    compileall.compile_dir(nidt.__path__[0], quiet=1)  # as pip does, except for an editable install
    small = Case("narrow", 200, plan.scratch)
    commands = {
        "import numpy": ("-c", "import numpy"),
        "import torch": ("-c", "import torch"),
        "import nidt": ("-c", "import nidt"),
        "import NIDTRegressor": ("-c", "from nidt import NIDTRegressor"),
        "import predict's dependencies": ("-c", f"import {PREDICT_DEPENDENCIES}"),
        "nidt --help": ("-m", "nidt", "--help"),
    }
    for call, arguments in commands.items():
        yield Cell(small.shape, small.rows, call, partial(time_process, *arguments))
    yield small.cell("nidt predict", time_predict_command)

    @cache
    def first_fits() -> list[float]:
        """The first process fills the cache that the second one reads."""
        fit = partial(python, "-c", FIRST_FIT, NUMBA_CACHE_DIR=str(small.folder / "kernels"))
        return timeit.repeat(fit, number=1, repeat=2)

    yield small.cell("first fit, empty cache", lambda _: first_fits()[0])
    yield small.cell("first fit, cached", lambda _: first_fits()[1])


def calls(plan: Plan) -> Iterator[Cell]:
    warnings.filterwarnings("ignore", "This model has a neural correction")
    first = Case("narrow", 200, plan.scratch)
    for use in ("report", "to_onnx"):  # their first call imports large libraries
        USES[use](first)
    sizes = [(shape, rows) for shape in COLUMNS for rows in plan.rows]
    for shape, rows in sorted(sizes, key=lambda size: COLUMNS[size[0]] * size[1]):
        if shape == "wide" and rows > plan.wide_up_to:
            continue
        measures = {"fit": time_default_fit, **USES}
        if rows <= plan.commands_up_to:
            measures |= {"nidt fit": time_fit_command, "nidt predict": time_predict_command}
        if rows <= plan.variants_up_to:
            measures |= VARIANTS
        case = Case(shape, rows, plan.scratch)
        yield from (case.cell(call, measure) for call, measure in measures.items())


def fit(plan: Plan) -> Iterator[Cell]:
    tenth, whole = (Case("narrow", max(plan.rows) // share, plan.scratch) for share in (10, 1))
    yield tenth.cell("NIDT", time_default_fit)
    yield whole.cell("NIDT", time_default_fit)
    yield whole.cell("LightGBM", lambda case: timed_fit(ReferenceLightGBM(), *case.table))


def threads(plan: Plan) -> Iterator[Cell]:
    if joblib.cpu_count() < 2:
        print("Skipping the threads: only one core is available.", file=sys.stderr)
        return
    case = Case("narrow", min(THREAD_ROWS, max(plan.rows)), plan.scratch)
    yield case.cell("one thread", time_default_fit)
    yield case.cell("two threads", partial(time_fit, n_jobs=2))


def predict(plan: Plan) -> Iterator[Cell]:
    """The batch is a table's test rows."""

    @cache
    def fitted(table: str, name: str) -> Any:
        X, _, y, _ = split(*load(table, plan.folder), seed=0)
        return {"NIDT": NIDTRegressor, "LightGBM": ReferenceLightGBM}[name](random_state=0).fit(X, y)

    def time_rows(table: str, name: str, X: pd.DataFrame) -> float:
        return fastest(fitted(table, name).predict, X, repeats=50, seconds=0.2)

    for table in PAPER:
        batch = split(*load(table, plan.folder), seed=0)[1]
        for size, X in {"batch": batch, "one row": batch[:1]}.items():
            for name in ("NIDT", "LightGBM"):
                yield Cell(table, len(batch), f"{name}, {size}", partial(time_rows, table, name, X))


def prediction_megabytes(case: Case) -> float:
    """The most that is allocated at once, less the predictions. Every size uses the same model."""
    model, X = default_fit(case.shape, 1_000)[0], case.table[0]
    tracemalloc.start()
    try:
        predictions = model.predict(X)
        return (tracemalloc.get_traced_memory()[1] - predictions.nbytes) / MEGABYTE
    finally:
        tracemalloc.stop()


def fit_megabytes(case: Case) -> float:
    return int(python("-m", "benchmarks.scale_memory", case.rows)) / MEGABYTE


def memory(plan: Plan) -> Iterator[Cell]:
    for share in (10, 1):
        case = Case("narrow", max(plan.rows) // share, plan.scratch)
        yield case.cell("predict, working memory", prediction_megabytes, "MB")
    yield Case("narrow", plan.memory_rows, plan.scratch).cell("fit, peak", fit_megabytes, "MB")


def ebm(plan: Plan) -> Iterator[Cell]:
    """In CPU seconds, so EBM gets one process where its default is nearly one for each core."""
    from interpret.glassbox import ExplainableBoostingRegressor

    def cpu_seconds(model: Any, table: str) -> dict[str, float]:
        X, _, y, _ = split(*load(table, plan.folder), seed=0)
        return {"seconds": timeit.timeit(partial(model.fit, X, y), number=1, timer=time.process_time)}

    @cache
    def ours(table: str) -> float:
        return cpu_seconds(NIDTRegressor(random_state=0), table)["seconds"]

    def theirs(table: str) -> float:
        limit, model = EBM_LIMIT * ours(table), ExplainableBoostingRegressor(n_jobs=1, random_state=0)
        return (within_cpu_limit(partial(cpu_seconds, model, table), limit) or {"seconds": limit})["seconds"]

    for table in SMALLEST_PAPER_TABLES:
        rows = len(split(*load(table, plan.folder), seed=0)[0])
        yield Cell(table, rows, "NIDT", partial(ours, table), "CPU s")
        yield Cell(table, rows, "EBM", partial(theirs, table), "CPU s")


# The costliest come last, so that a run that is cut short has judged the most targets.
PARTS = {part.__name__: part for part in (startup, predict, threads, fit, ebm, calls, memory)}
