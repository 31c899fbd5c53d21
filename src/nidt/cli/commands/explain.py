from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nidt.cli import console
from nidt.cli.options import FileFormat, ModelFile, reads_tables

if TYPE_CHECKING:
    from nidt.explain.explanation import Explanation

SHOWN_ROWS = 5


@reads_tables
def explain(
    model_file: ModelFile,
    data: Annotated[Path, typer.Argument(metavar="TABLE", help="Rows: CSV, TSV, .gz, .xlsx or Parquet.")],
    *,
    row: Annotated[
        list[int] | None,
        typer.Option(
            metavar="N", min=0, help="Explain this row; the first below the header is 0. Repeatable."
        ),
    ] = None,
    table: Annotated[bool, typer.Option("--table", help="Print CSV with one line for each part.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write that table to a .csv or .tsv file.")
    ] = None,
    file_format: FileFormat,
) -> None:
    """Show how each prediction is made up: its leaf, its columns, any correction and constraints."""
    import numpy as np

    import nidt
    from nidt.cli import inputs
    from nidt.cli.reading import read_batches
    from nidt.cli.writing import check_destination, write_table

    if out:
        check_destination(out, model_file, data)
    model, as_table = nidt.load(model_file), table or out is not None
    wanted = row or (None if as_table else list(range(SHOWN_ROWS)))

    def explanations() -> Iterator["Explanation"]:
        n_rows, rows = 0, inputs.NewRows(model.model_, data)
        for sheet in read_batches(data, file_format):
            numbers = n_rows + np.arange(len(sheet.cells))
            n_rows += len(numbers)
            if wanted:
                if len(numbers) and numbers[0] <= max(wanted):
                    rows.learn_notation(sheet)
                chosen = np.isin(numbers, wanted)
                sheet, numbers = replace(sheet, cells=sheet.cells[chosen]), numbers[chosen]
            if len(numbers):
                features = rows.features(sheet)
                with inputs.located(data, features):
                    explanation = model.explain(features)
                yield replace(explanation, rows=numbers)
        rows.warn()
        if row and max(row) >= n_rows:
            raise ValueError(f"--row {max(row)}: {data} has {console.count(n_rows, 'row')}, counted from 0.")
        if wanted and not row and n_rows > SHOWN_ROWS:
            console.note(
                f"Showing {SHOWN_ROWS} of {n_rows:,} rows. Choose with --row, or get all with --table."
            )

    if not as_table:
        batches = list(explanations())
        texts = [text for each in batches for text in each.row_texts()]
        console.say("\n\n".join([*texts, *(each.baseline_note for each in batches[:1])]))
        return
    written = write_table((each.to_frame() for each in explanations()), out)
    if out:
        console.note(f"Wrote {console.count(written, 'line')} to {out}.")
