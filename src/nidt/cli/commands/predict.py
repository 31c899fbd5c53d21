from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nidt.cli import console
from nidt.cli.options import FileFormat, ModelFile, reads_tables

if TYPE_CHECKING:
    import pandas as pd

    from nidt.cli.reading import Sheet


@reads_tables
def predict(
    model_file: ModelFile,
    data: Annotated[Path, typer.Argument(metavar="TABLE", help="New rows: CSV, TSV, .gz, .xlsx or Parquet.")],
    *,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv or .tsv file. Default: standard output.")
    ] = None,
    formula: Annotated[
        bool, typer.Option("--formula", help="Use the printed page or formulas, with no neural correction.")
    ] = False,
    interval: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="Add the ends of an interval, such as 0.9.")
    ] = None,
    exposure: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="For a rate model, add each row's expected total.")
    ] = None,
    reasons: Annotated[
        int | None, typer.Option(metavar="K", min=1, max=100, help="Add up to K reasons for each decision.")
    ] = None,
    reason_codes: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Your codes and wording for the reasons.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy a column to the output. Repeatable.")
    ] = None,
    file_format: FileFormat,
) -> None:
    """Write a prediction for each row of a table, in the same order."""
    import nidt
    from nidt.cli import inputs
    from nidt.cli.reading import read_batches
    from nidt.cli.reasons import ReasonColumns
    from nidt.cli.writing import check_destination, write_table
    from nidt.editing.loading import load_saved
    from nidt.losses import ClassLoss, has_exposure
    from nidt.model.outputs import PREDICTION, output_table, refuse_clashes

    if out:
        check_destination(out, model_file, data, reason_codes)
    model = load_saved(model_file).model  # an estimator would import scikit-learn, which is slow
    heading, loss = "formula" if formula else PREDICTION, model.loss
    if exposure is not None and not has_exposure(loss):
        raise ValueError("--exposure needs a model that was fitted with it.")
    if exposure is None and has_exposure(loss):
        console.note("Predictions are rates per unit of exposure. For totals, pass --exposure COLUMN.")
    if interval is not None and isinstance(loss, ClassLoss):
        raise ValueError("--interval is for regression. A classifier gives each class's probability.")
    if interval is not None and formula:
        raise ValueError("--interval surrounds the model's prediction, so it cannot go with --formula.")
    if reasons and formula:
        raise ValueError("--reasons explains the model's prediction, so it cannot go with --formula.")
    if reason_codes and not reasons:
        raise ValueError("--reason-codes needs --reasons.")
    reason_columns = ReasonColumns(model, reasons, reason_codes) if reasons else None
    estimator: Any = None if interval is None else nidt.load(model_file)
    rows = inputs.NewRows(model, data)

    def answer(sheet: "Sheet") -> "pd.DataFrame":
        kept = list(dict.fromkeys(sheet.find(name, "--keep") for name in keep or ()))
        features = rows.features(sheet)
        with inputs.located(data, features):
            results = output_table(
                model,
                model.predict(features, formula_only=formula),
                heading=heading,
                exposure=None if exposure is None else rows.amounts(sheet, exposure, "exposure"),
                intervals=None if interval is None else estimator.predict_interval(features, interval),
            )
            if reason_columns:
                results |= reason_columns.of(features)
        refuse_clashes(kept, results, option="--keep")
        return sheet.cells[kept].assign(**results)

    written = write_table(map(answer, read_batches(data, file_format)), out)
    rows.warn()
    if out:
        console.note(f"Wrote {console.count(written, 'prediction')} to {out}.")
