from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from nidt.cli import console
from nidt.cli.options import ModelFile


class Form(str, Enum):
    sql = "sql"
    onnx = "onnx"


def export(
    model_file: ModelFile,
    *,
    to: Annotated[Form, typer.Option(help="sql leaves out any neural correction; onnx is the whole model.")],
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
) -> None:
    """Write a model as a SQL query or an ONNX file, to run without Python."""
    import nidt
    from nidt.cli.writing import check_destination
    from nidt.files import atomic_path

    options = {"dialect": dialect, "table": table, "keep": keep}
    given = {name: value for name, value in options.items() if value is not None}
    if given and to is not Form.sql:
        raise ValueError(f"--{next(iter(given))} goes only with --to sql.")
    check_destination(out, model_file)
    model = nidt.load(model_file)
    if to is Form.onnx:
        model.to_onnx(out)
    else:
        with atomic_path(out) as temporary:
            temporary.write_text(model.to_sql(**given), encoding="utf-8", newline="")
    console.note(f"Wrote {out}.")
