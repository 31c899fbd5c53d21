from pathlib import Path
from typing import Annotated

import typer

from nidt.cli import console
from nidt.cli.options import ExposureColumn, FileFormat, TargetColumn, WeightColumn, reads_tables


@reads_tables
def compare(
    old_file: Annotated[Path, typer.Argument(metavar="OLD", help="The model in use.")],
    new_file: Annotated[Path, typer.Argument(metavar="NEW", help="An edit of it, or another model.")],
    data: Annotated[Path, typer.Argument(metavar="TABLE", help="Held-out rows, with or without the target.")],
    *,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Break the changes down by this. Repeatable.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each row's change to a .csv or .tsv file.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy a column to that file. Repeatable.")
    ] = None,
    target: TargetColumn = None,
    weight: WeightColumn = None,
    exposure: ExposureColumn = None,
    file_format: FileFormat,
) -> None:
    """Show what a new model changes: scores, totals, and who moves how far."""
    import nidt
    from nidt.cli import inputs
    from nidt.cli.batches import BatchReader
    from nidt.cli.reading import read_sheet
    from nidt.cli.writing import check_destination, write_table
    from nidt.estimators.comparing import compare_tables
    from nidt.evaluation.compare import common_loss
    from nidt.model.outputs import refuse_clashes

    if out:
        check_destination(out, old_file, new_file, data)
    elif keep:
        raise ValueError("--keep needs --out.")
    models = nidt.load(old_file).model_, nidt.load(new_file).model_
    common_loss(*models)  # refuses them before the table is read
    sheet = read_sheet(data, file_format)
    kept = list(dict.fromkeys(sheet.find(name, "--keep") for name in keep or ()))
    old, new = (
        BatchReader(model, sheet, target=target, weight=weight, exposure=exposure, extra=by, option="--by")
        for model in models
    )
    reader = old if old.target else new
    has_outcomes = reader.target is not None and reader.target.read(sheet).notna().any()
    if reader.target and has_outcomes:
        sheet = inputs.with_target(sheet, reader.target)
    tables, outcomes = [old.features(sheet), new.features(sheet)], reader.outcomes(sheet)
    with inputs.located(data, tables[0]):
        outcomes = outcomes if has_outcomes else outcomes._replace(y=None)
        found = compare_tables(models, tables, outcomes, old.extra, sheet.cells.index)
    for model, features in zip(models, tables, strict=True):
        inputs.warn_of_odd_rows(model, data, features.reindex(columns=model.schema.names))
    if out:
        refuse_clashes(kept, found.changes, option="--keep")
        written = write_table([sheet.cells[kept].join(found.changes)], out)
        console.note(f"Wrote {console.count(written, 'change')} to {out}.")
    console.say(str(found))
