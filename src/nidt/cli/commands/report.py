from pathlib import Path
from typing import Annotated

import typer

from nidt.cli import console
from nidt.cli.options import FileFormat, ModelFile, reads_tables


@reads_tables
def report(
    model_file: ModelFile,
    data: Annotated[Path, typer.Argument(metavar="TABLE", help="Held-out rows, with the target.")],
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file to write.")],
    sensitive: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Show errors by this column. Repeatable.")
    ] = None,
    level: Annotated[float, typer.Option(metavar="SHARE", help="Of the prediction intervals.")] = 0.9,
    include_rows: Annotated[
        bool, typer.Option("--include-rows", help="Show tiny groups and the rows with the largest errors.")
    ] = False,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The true outcomes. Default: the model's target.")
    ] = None,
    weight: Annotated[str | None, typer.Option(metavar="COLUMN", help="Weights of the rows.")] = None,
    file_format: FileFormat,
) -> None:
    """Write one HTML file with a model's tree, accuracy, certificate and errors by group."""
    import nidt
    from nidt.cli import inputs
    from nidt.cli.parsing import infer_kind
    from nidt.cli.reading import fold, read_sheet
    from nidt.cli.writing import check_destination

    check_destination(out, model_file, data)
    model = nidt.load(model_file)
    target = target or model.model_.target
    sheet = inputs.with_target(read_sheet(data, file_format), target)
    kinds = inputs.kinds_of(model.model_.schema, audit=True)
    spellings, names = {fold(name): name for name in kinds}, []
    for given in sensitive or ():
        found = sheet.find(given, "--sensitive")
        names.append(name := found if found in kinds else spellings.get(fold(found), found))
        if kinds.get(name, "ignored") == "ignored":
            kinds[name] = infer_kind(sheet, found)
    rows = inputs.examples(sheet, kinds, target=target, weight=weight)
    inputs.warn_of_odd_rows(model.model_.schema, sheet, rows.features)
    with inputs.located(data, rows.features):
        model.report(
            out,
            rows.features,
            rows.target,
            sample_weight=rows.weights,
            sensitive=names,
            level=level,
            include_rows=include_rows,
        )
    console.note(f"Wrote a report on {console.count(len(rows), 'row')} to {out}.")
