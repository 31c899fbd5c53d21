from pathlib import Path
from typing import Annotated

import typer

from nidt.cli import console
from nidt.cli.options import ExposureColumn, FileFormat, ModelFile, TargetColumn, WeightColumn, reads_tables


@reads_tables
def refit(
    model_file: ModelFile,
    data: Annotated[Path, typer.Argument(metavar="TABLE", help="Old rows or new, with the target.")],
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the refitted model.")],
    lock: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Keep this column's amounts. Repeatable.")
    ] = None,
    target: TargetColumn = None,
    weight: WeightColumn = None,
    exposure: ExposureColumn = None,
    file_format: FileFormat,
) -> None:
    """Estimate a page's unlocked amounts again, on the same structure. Print it and save it."""
    import nidt
    from nidt.cli import inputs
    from nidt.cli.reading import read_sheet
    from nidt.cli.writing import check_destination

    check_destination(out, model_file, data)
    model = nidt.load(model_file)
    if not hasattr(model, "refit"):
        raise ValueError(f"{model_file} is a plain tree, and only a page can be refitted.")
    rows, _ = inputs.audit_examples(
        model.model_,
        read_sheet(data, file_format),
        target=target,
        weight=weight,
        exposure=exposure,
        sensitive=None,
    )
    with inputs.located(data, rows.features):
        model.refit(rows.features, rows.target, rows.weights, exposure=rows.exposure, lock=lock)
    model.save(out)
    console.say(str(model.rules()))
    console.note(f"Saved the model to {out}.")
