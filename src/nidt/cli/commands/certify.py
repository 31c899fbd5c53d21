from pathlib import Path
from typing import Annotated

import typer

from nidt.cli import console
from nidt.cli.options import ExposureColumn, FileFormat, ModelFile, TargetColumn, WeightColumn, reads_tables

VIOLATED = 3


@reads_tables
def certify(
    model_file: ModelFile,
    data: Annotated[Path, typer.Argument(metavar="TABLE", help="Held-out rows, with the target.")],
    *,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of text.")] = False,
    confidence: Annotated[float, typer.Option(metavar="LEVEL", help="For statistical verdicts.")] = 0.95,
    sensitive: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Also show this column's gaps. Repeatable.")
    ] = None,
    target: TargetColumn = None,
    weight: WeightColumn = None,
    exposure: ExposureColumn = None,
    file_format: FileFormat,
) -> None:
    """Check a model's constraints and their price on a table. Exits with 3 if one is violated."""
    import nidt
    from nidt.cli import inputs
    from nidt.cli.reading import read_sheet

    model = nidt.load(model_file)
    sheet = read_sheet(data, file_format)
    rows, names = inputs.audit_examples(
        model.model_, sheet, target=target, weight=weight, exposure=exposure, sensitive=sensitive
    )
    with inputs.located(data, rows.features):
        certificate = model.certify(
            rows.features,
            rows.target,
            sample_weight=rows.weights,
            exposure=rows.exposure,
            confidence=confidence,
            sensitive=names,
        )
    if as_json:
        console.say_json(certificate.to_json())
    else:
        console.say(str(certificate))
    if not certificate.passed:
        raise typer.Exit(VIOLATED)
