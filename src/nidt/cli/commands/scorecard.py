from pathlib import Path
from typing import Annotated

import typer

from nidt.cli import console
from nidt.cli.options import ModelFile


def scorecard(
    model_file: ModelFile,
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the scorecard.")],
    base_points: Annotated[float, typer.Option(metavar="POINTS", help="The points at the base odds.")] = 600,
    base_odds: Annotated[float, typer.Option(metavar="ODDS", help="To 1, against the positive class.")] = 50,
    points_to_double: Annotated[float, typer.Option(metavar="POINTS", help="That double the odds.")] = 20,
    formula: Annotated[bool, typer.Option("--formula", help="Leave out any neural correction.")] = False,
) -> None:
    """Turn a classifier's page of bands into whole points, print it and save it."""
    import nidt
    from nidt.cli.writing import check_destination

    check_destination(out, model_file)
    model = nidt.load(model_file)
    if not isinstance(model, nidt.NIDTClassifier):
        raise ValueError(f"{model_file} is no classifier with a page, so it has no scorecard.")
    card = model.scorecard(base_points, base_odds, points_to_double, formula_only=formula)
    card.save(out)
    console.say(str(card.rules()))
    console.note(f"Saved the scorecard to {out}.")
