from pathlib import Path
from typing import Annotated

import typer

from nidt.cli import console
from nidt.cli.options import ModelFile


def show(
    model_file: ModelFile,
    table: Annotated[bool, typer.Option("--table", help="Print a line for each number, in full.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the model to a .png, .svg or .pdf file.")
    ] = None,
) -> None:
    """Print a saved model's page, or its tree and formulas."""
    import nidt

    estimator = nidt.load(model_file)
    if plot is not None:
        from nidt.draw import save

        save(estimator.plot(), plot)
    rules = estimator.rules()
    if table:
        frame = rules.to_frame()
        cells = frame.astype(object).where(frame.notna(), "").map(_cell)
        console.table(list(frame.columns), cells.to_numpy(), figures=frame.select_dtypes("number").columns)
    else:
        console.say(str(rules))


def _cell(value: object) -> str:
    from nidt.wording import level

    if isinstance(value, tuple):
        return ", ".join(level(each) if isinstance(each, str) else _cell(each) for each in value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
