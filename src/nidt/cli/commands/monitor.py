from pathlib import Path
from typing import Annotated

import typer

from nidt.cli import console
from nidt.cli.commands.certify import VIOLATED
from nidt.cli.options import ExposureColumn, FileFormat, ModelFile, TargetColumn, WeightColumn, reads_tables


@reads_tables
def monitor(
    model_file: ModelFile,
    data: Annotated[Path, typer.Argument(metavar="TABLE", help="New rows, with or without the target.")],
    *,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of text.")] = False,
    sensitive: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Also show this column's gaps. Repeatable.")
    ] = None,
    target: TargetColumn = None,
    weight: WeightColumn = None,
    exposure: ExposureColumn = None,
    file_format: FileFormat,
) -> None:
    """Compare a table's rows with those that a model trained on. Exits with 3 on an alert."""
    import itertools

    import nidt
    from nidt.cli.batches import BatchReader
    from nidt.cli.inputs import located
    from nidt.cli.reading import read_batches
    from nidt.data.tables import read_table
    from nidt.estimators.monitoring import tally_rows
    from nidt.evaluation.monitor import Watch, judge

    model, sheets = nidt.load(model_file).model_, read_batches(data, file_format)
    first = next(sheets)
    reader = BatchReader(
        model, first, target=target, weight=weight, exposure=exposure, extra=sensitive, option="--sensitive"
    )
    watch, total = None, None
    for sheet in itertools.chain([first], sheets):
        features, outcomes = reader.features(sheet), reader.outcomes(sheet)
        if reader.weighs_nothing(outcomes):
            continue
        with located(data, features):
            watch = watch or Watch.over(
                model, read_table(features), reader.extra, is_weighted=bool(weight or exposure)
            )
            tally = tally_rows(watch, features, outcomes)
        total = tally if total is None else total + tally
    if watch is None or total is None:
        raise ValueError(f"{data} has no row with any weight or exposure.")
    found = judge(watch, total)
    if as_json:
        console.say_json(found.to_json())
    else:
        console.say(str(found))
    if not found.passed:
        raise typer.Exit(VIOLATED)
