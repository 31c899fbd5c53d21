from pathlib import Path
from typing import Annotated

import typer

from nidt.cli import console
from nidt.cli.options import FileFormat, ModelFile, reads_tables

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
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The true outcomes. Default: the model's target.")
    ] = None,
    weight: Annotated[str | None, typer.Option(metavar="COLUMN", help="Weights of the rows.")] = None,
    file_format: FileFormat,
) -> None:
    """Check a model's constraints and their price on a table. Exits with 3 if one is violated."""
    import nidt
    from nidt.cli import inputs
    from nidt.cli.parsing import infer_kind
    from nidt.cli.reading import fold, read_sheet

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
        certificate = model.certify(
            rows.features, rows.target, sample_weight=rows.weights, confidence=confidence, sensitive=names
        )
    if as_json:
        console.say_json(certificate.to_json())
    else:
        console.say(str(certificate))
    if not certificate.passed:
        raise typer.Exit(VIOLATED)
