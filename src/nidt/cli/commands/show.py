from pathlib import Path
from typing import Annotated

import typer

from nidt.cli import console
from nidt.cli.options import ModelFile


def show(
    model_file: ModelFile,
    table: Annotated[bool, typer.Option("--table", help="Print the rules as a table.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the tree to a .png, .svg or .pdf file.")
    ] = None,
) -> None:
    """Print a saved model's tree and formulas."""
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
    return f"{value:.7g}" if isinstance(value, float) else str(value)
