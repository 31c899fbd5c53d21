from typing import Annotated

import typer

from nidt.cli import console
from nidt.cli.options import ModelFile


def show(
    model_file: ModelFile,
    table: Annotated[bool, typer.Option("--table", help="Print the rules as a table.")] = False,
) -> None:
    """Print a saved model's tree and formulas."""
    import nidt

    rules = nidt.load(model_file).rules()
    if table:
        frame = rules.to_frame()
        cells = frame.astype(object).where(frame.notna(), "").map(_cell)
        console.table(list(frame.columns), cells.to_numpy(), figures=frame.select_dtypes("number").columns)
    else:
        console.say(str(rules))


def _cell(value: object) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)
