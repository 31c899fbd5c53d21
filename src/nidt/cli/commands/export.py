from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from nidt.cli import console
from nidt.cli.options import ExposureColumn, FileFormat, ModelFile, TargetColumn, WeightColumn, reads_tables


class Form(str, Enum):
    sql = "sql"
    onnx = "onnx"
    xlsx = "xlsx"


@reads_tables
def export(
    model_file: ModelFile,
    *,
    to: Annotated[
        Form,
        typer.Option(
            help="sql leaves out any neural correction; onnx is the whole model; xlsx can be edited."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    dialect: Annotated[
        str | None, typer.Option(metavar="NAME", help="For SQL: duckdb (the default), postgres or sqlite.")
    ] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="For SQL: the table to read. Default: input.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="For SQL: a column to pass on. Repeatable.")
    ] = None,
    formula: Annotated[
        bool, typer.Option("--formula", help="For xlsx: the page alone, with no neural correction.")
    ] = False,
    data: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="For xlsx: rows to show actual against expected for.")
    ] = None,
    target: TargetColumn = None,
    weight: WeightColumn = None,
    exposure: ExposureColumn = None,
    file_format: FileFormat,
) -> None:
    """Write a model as a SQL query, an ONNX file or a workbook, to run without Python."""
    import nidt
    from nidt.cli.writing import check_destination
    from nidt.files import atomic_path

    for_sql = _given(to is Form.sql, "--to sql", dialect=dialect, table=table, keep=keep)
    _given(to is Form.xlsx, "--to xlsx", formula=formula or None, data=data)
    _given(data is not None, "--data", target=target, weight=weight, exposure=exposure)
    check_destination(out, model_file, data)
    model = nidt.load(model_file)
    if to is Form.onnx:
        model.to_onnx(out)
    elif to is Form.sql:
        with atomic_path(out) as temporary:
            temporary.write_text(model.to_sql(**for_sql), encoding="utf-8", newline="")
    elif not hasattr(model, "to_workbook"):
        raise ValueError(f"{model_file} is a plain tree, and only a page can be written as a workbook.")
    elif data is None:
        model.to_workbook(out, formula_only=formula)
    else:
        from nidt.cli import inputs
        from nidt.cli.reading import read_sheet

        sheet = read_sheet(data, file_format)
        rows, _ = inputs.audit_examples(
            model.model_, sheet, target=target, weight=weight, exposure=exposure, sensitive=None
        )
        amounts = {"sample_weight": rows.weights, "exposure": rows.exposure}
        with inputs.located(data, rows.features):
            model.to_workbook(out, rows.features, rows.target, formula_only=formula, **amounts)
    console.note(f"Wrote {out}.")


def _given(is_allowed: bool, companion: str, **options: Any) -> dict[str, Any]:
    """The options that were given, which go only with the companion."""
    given = {name: value for name, value in options.items() if value is not None}
    if given and not is_allowed:
        raise ValueError(f"--{next(iter(given))} goes only with {companion}.")
    return given
