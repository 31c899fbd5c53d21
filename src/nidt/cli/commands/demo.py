from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nidt.cli import console
from nidt.cli.commands.fit import DEFAULT_HOLDOUT

if TYPE_CHECKING:
    from nidt import NIDTRegressor
    from nidt.cli.inputs import Examples

TABLE = files("nidt.cli") / "demo_table" / "bike_rentals.csv"
CREDIT = "Data: a sample of Bike Sharing, by Fanaee-T and Gama (2013), UCI repository, CC BY 4.0."


def demo(
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save the model here.")] = None,
) -> None:
    """Fit a model to a built-in table of bike rentals, and print its page."""
    from nidt.cli import scoring
    from nidt.cli.writing import check_destination

    if out:
        check_destination(out)
    rows, estimator = demo_rows(), demo_estimator()
    console.say(f"Predicting bike rentals in Washington, D.C., from {len(rows):,} hours of 2011 and 2012.")
    console.say(f"{CREDIT}\n")
    scores = scoring.score_trial(estimator, rows, DEFAULT_HOLDOUT, seed=0)
    model = scoring.fitted(estimator, rows)
    if out:
        model.save(out)
        console.note(f"Saved the model to {out}.")
    console.say(f"{model.rules()}\n")
    scores.matched_to(model.model_).print()
    console.say("\nNow try your own table: nidt fit table.csv --target COLUMN --out model.nidt")


def demo_estimator() -> "NIDTRegressor":
    """Its page is kept small enough to read at a glance."""
    from nidt import NIDTRegressor

    return NIDTRegressor(
        loss="poisson",
        max_numbers=50,
        max_composites=0,
        max_correction=0,
        max_leaves=2,
        max_terms=1,
        verbose=True,
    )


def demo_rows() -> "Examples":
    import pandas as pd

    from nidt.cli.inputs import Examples

    with TABLE.open("rb") as file:
        table = pd.read_csv(file)
    return Examples(table.drop(columns="rentals"), table["rentals"])
