from pathlib import Path
from typing import Annotated

import typer

from nidt.cli import console
from nidt.cli.options import ExposureColumn, FileFormat, ModelFile, TargetColumn, WeightColumn, reads_tables


@reads_tables
def report(
    model_file: ModelFile,
    data: Annotated[Path, typer.Argument(metavar="TABLE", help="Held-out rows, with the target.")],
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file to write.")],
    sensitive: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Show errors by this column. Repeatable.")
    ] = None,
    period: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Show the scores by this column of dates or labels.")
    ] = None,
    level: Annotated[float, typer.Option(metavar="SHARE", help="Of the prediction intervals.")] = 0.9,
    include_rows: Annotated[
        bool, typer.Option("--include-rows", help="Show tiny groups and the rows with the largest errors.")
    ] = False,
    target: TargetColumn = None,
    weight: WeightColumn = None,
    exposure: ExposureColumn = None,
    file_format: FileFormat,
) -> None:
    """Write one HTML file with a model's page, accuracy, certificate and errors by group."""
    import nidt
    from nidt.cli import inputs
    from nidt.cli.reading import read_sheet
    from nidt.cli.writing import check_destination

    check_destination(out, model_file, data)
    model = nidt.load(model_file)
    sheet = read_sheet(data, file_format)
    extra = list(sensitive or ())
    if period is not None:
        extra.append(sheet.find(period, "--period"))
    rows, names = inputs.audit_examples(
        model.model_, sheet, target=target, weight=weight, exposure=exposure, sensitive=extra
    )
    period_name = None if period is None else names.pop()
    with inputs.located(data, rows.features):
        model.report(
            out,
            rows.features,
            rows.target,
            sample_weight=rows.weights,
            exposure=rows.exposure,
            sensitive=names,
            period=period_name,
            level=level,
            include_rows=include_rows,
        )
    console.note(f"Wrote a report on {console.count(len(rows), 'row')} to {out}.")
