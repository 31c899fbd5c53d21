from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nidt.cli import console
from nidt.cli.commands.fit import DEFAULT_HOLDOUT

if TYPE_CHECKING:
    from nidt.cli.inputs import Examples

_READABLE_NAMES = {
    "bp": "blood_pressure",
    "s1": "cholesterol",
    "s2": "ldl",
    "s3": "hdl",
    "s4": "cholesterol_to_hdl",
    "s5": "log_triglycerides",
    "s6": "glucose",
}


def demo(
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save the model here.")] = None,
) -> None:
    """Fit a model to a built-in table of diabetes patients, and print it."""
    import nidt
    from nidt.cli import scoring
    from nidt.cli.writing import check_destination

    if out:
        check_destination(out)
    rows = _diabetes()
    console.say(f"Predicting how far diabetes progresses in a year, for {len(rows)} patients.\n")
    estimator = nidt.NIDTRegressor(categorical=["sex"], random_state=0, verbose=True)
    scores = scoring.score_trial(estimator, rows, DEFAULT_HOLDOUT, seed=0)
    model = scoring.fitted(estimator, rows)
    if out:
        model.save(out)
        console.note(f"Saved the model to {out}.")
    console.say(f"{model.rules()}\n")
    scores.print()
    console.say("\nNow try your own table: nidt fit table.csv --target COLUMN --out model.nidt")


def _diabetes() -> "Examples":
    from sklearn.datasets import load_diabetes

    from nidt.cli.inputs import Examples

    features, target = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    # The source does not say which code is which sex, so the codes stay.
    features = features.rename(columns=_READABLE_NAMES).astype({"sex": int})
    return Examples(features, target.rename("progression"))
