from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from nidt.cli import console
from nidt.cli.options import ExposureColumn, FileFormat, Task, reads_tables

DEFAULT_HOLDOUT = 0.2
_ADVICE = "To read the column as labels use --categorical; to leave it out, --ignore."


class ModelKind(str, Enum):
    nidt = "nidt"
    linear = "linear"
    cart = "cart"


class LossName(str, Enum):
    squared_error = "squared_error"
    huber = "huber"
    poisson = "poisson"
    tweedie = "tweedie"
    gamma = "gamma"


class Transform(str, Enum):
    log = "log"
    sqrt = "sqrt"


def _column(text: str) -> Any:
    return typer.Option(metavar="COLUMN", help=text)


@reads_tables
def fit(
    data: Annotated[
        Path, typer.Argument(metavar="TABLE", help="Training rows: CSV, TSV, .gz, .xlsx or Parquet.")
    ],
    *,
    target: Annotated[str, _column("The number or class to predict.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the model.")],
    task: Annotated[Task | None, typer.Option(help="Default: inferred from the target.")] = None,
    loss: Annotated[LossName | None, typer.Option(help="For regression. Default: squared_error.")] = None,
    tweedie_power: Annotated[
        float | None,
        typer.Option(metavar="POWER", min=1, max=2, help="Implies --loss tweedie. Default: 1.5."),
    ] = None,
    exposure: ExposureColumn = None,
    target_transform: Annotated[Transform | None, typer.Option(help="Fit the target on this scale.")] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="PROBABILITY", help="Decide for the second of two classes above this. Default: 0.5."
        ),
    ] = None,
    class_weight: Annotated[
        list[str] | None, typer.Option(metavar="LABEL=WEIGHT", help="Repeatable; or 'balanced'.")
    ] = None,
    ignore: Annotated[list[str] | None, _column("Leave a column out. Repeatable.")] = None,
    categorical: Annotated[list[str] | None, _column("Read a column as labels. Repeatable.")] = None,
    date: Annotated[list[str] | None, _column("Read a column as dates. Repeatable.")] = None,
    exact_labels: Annotated[
        bool, typer.Option("--exact-labels", help="Keep labels such as 'a' and 'A' apart.")
    ] = False,
    weight: Annotated[str | None, _column("Weights of the rows.")] = None,
    groups: Annotated[str | None, _column("Rows that share this value are held out together.")] = None,
    constraints: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML file of limits that the model must keep.")
    ] = None,
    model: Annotated[
        ModelKind, typer.Option(help="nidt has a network; linear has formulas only; cart has constants.")
    ] = ModelKind.nidt,
    max_leaves: Annotated[int, typer.Option(metavar="N", min=1, help="Most leaves in the tree.")] = 8,
    max_terms: Annotated[int, typer.Option(metavar="N", min=0, help="Most columns in a formula.")] = 6,
    max_depth: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Most conditions on the way to a leaf.")
    ] = None,
    max_correction: Annotated[
        float | None,
        typer.Option(metavar="SIZE", min=0, help="Cap on the neural correction, in the formulas' units."),
    ] = None,
    l1_ratio: Annotated[
        float, typer.Option(metavar="SHARE", min=0, max=1, help="The lasso's share of the leaves' penalty.")
    ] = 0.0,
    test: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Score the saved model on this file.")
    ] = None,
    holdout: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help=f"Share of rows that score a trial fit; 0 skips. Default: {DEFAULT_HOLDOUT}.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Random seed.")] = 0,
    jobs: Annotated[int | None, typer.Option(metavar="N", help="Threads to use.")] = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="Where to train, such as cuda.")] = "cpu",
    file_format: FileFormat,
) -> None:
    """Fit a model to a table, print its tree and held-out score, and save it."""
    if holdout is not None and not 0 <= holdout < 1:
        raise ValueError(f"--holdout must be at least 0 and below 1, not {holdout:g}.")
    if holdout and test:
        raise ValueError("Pass either --test or --holdout, not both.")
    if model is not ModelKind.nidt and (max_correction is not None or device != "cpu"):
        raise ValueError(
            f"--model {model.value} has no network, so it takes no --max-correction or --device."
        )
    by_task: dict[Task, dict[str, Any]] = {
        Task.regression: {
            "--loss": loss,
            "--tweedie-power": tweedie_power,
            "--exposure": exposure,
            "--target-transform": target_transform,
        },
        Task.classification: {"--threshold": threshold, "--class-weight": class_weight or None},
    }
    task = _implied_task(task, by_task)
    settings = _loss_settings(loss, tweedie_power, exposure, target_transform)

    import nidt
    from nidt.cli import inputs, limits, scoring, targets
    from nidt.cli.reading import read_sheet
    from nidt.cli.writing import check_destination
    from nidt.data.kinds import Kind
    from nidt.data.labels import merge_spellings
    from nidt.data.schema import Column

    check_destination(out, data, test, constraints)
    declared = limits.read_constraints(constraints) if constraints else []
    sheet = read_sheet(data, file_format)
    target = sheet.find(target, "--target")
    weight = None if weight is None else sheet.find(weight, "--weight")
    exposure = None if exposure is None else sheet.find(exposure, "--exposure")
    groups = None if groups is None else sheet.find(groups, "--groups")
    ignore = [sheet.find(name, "--ignore") for name in ignore or ()]
    stated: dict[str, Kind] = {sheet.find(name, "--categorical"): "category" for name in categorical or ()}
    stated |= {sheet.find(name, "--date"): "date" for name in date or ()}
    if target in (weight, exposure, groups, *ignore, *stated):
        raise ValueError(f"{target!r} is the target, so no other option can name it.")

    outcome, reason = targets.choose_target(sheet, target, task)
    sheet = inputs.with_target(sheet, outcome)
    audited = limits.audited_columns(declared)
    options = dict.fromkeys(ignore, "--ignore") | {weight: "--weight", groups: "--groups"}
    left_out = {name: option for name, option in options.items() if name and name not in audited}
    left_out |= {target: "--target"} | ({exposure: "--exposure"} if exposure else {})
    limits.refuse_left_out(declared, left_out)
    columns = inputs.infer_columns(sheet, exclude=left_out, stated=stated)
    labels = [name for name, column in columns.items() if column.kind == "category"]
    rows = inputs.examples(
        sheet, columns, target=outcome, weight=weight, exposure=exposure, groups=groups, advice=_ADVICE
    )
    if outcome.kind == "labels" and not exact_labels:
        classes = rows.target.copy()
        classes[:] = merge_spellings(classes.to_numpy(), f"Column {target!r}")
        rows = replace(rows, target=classes)
    if test:
        if test.exists() and test.samefile(data):
            raise ValueError("--test names the training file, which would not give a held-out score.")
        test_sheet = inputs.with_target(read_sheet(test, file_format), outcome)
        test_columns = columns | {name: Column(name, "ignored") for name in audited}
        test_rows = inputs.examples(
            test_sheet, test_columns, target=outcome, weight=weight, exposure=exposure
        )
    n_features = len(columns.keys() - audited)
    console.note(
        f"Read {console.count(len(rows), 'row')} and {console.count(n_features, 'feature')} from {data}."
        + (f" Categories: {console.listing(labels)}." if labels else "")
    )

    console.note(targets.describe_task(settings, outcome, rows.target, reason))
    if threshold is not None:
        settings["threshold"] = threshold
    if class_weight:
        settings["class_weight"] = targets.class_weights(class_weight, rows.target)
    settings |= {
        "l1_ratio": l1_ratio,
        "max_leaves": max_leaves,
        "max_terms": max_terms,
        "max_depth": max_depth,
        "categorical": labels or None,
        "exact_labels": exact_labels,
        "constraints": declared or None,
        "random_state": seed,
        "n_jobs": jobs,
    }
    informed, plain = (
        (nidt.NIDTRegressor, nidt.TreeRegressor)
        if outcome.task is Task.regression
        else (nidt.NIDTClassifier, nidt.TreeClassifier)
    )
    estimator = (
        informed(**settings, max_correction=max_correction, device=device, verbose=True)
        if model is ModelKind.nidt
        else plain(**settings, leaf_model="linear" if model is ModelKind.linear else "constant")
    )
    share = 0 if test else DEFAULT_HOLDOUT if holdout is None else holdout
    scores = scoring.score_trial(estimator, rows, share, seed) if share else None
    final = scoring.fitted(estimator, rows)
    final.save(out)
    if test:
        inputs.warn_of_odd_rows(final.model_, test, test_rows.features)
        scores = scoring.score(final.model_, test_rows, f"Scored on the {len(test_rows):,} rows of {test}.")

    console.say(str(final.rules()))
    if scores:
        console.say()
        scores.print()
    console.note(f"Saved the model to {out}.")


def _implied_task(task: Task | None, options: dict[Task, dict[str, Any]]) -> Task | None:
    """An option that only one task takes chooses that task."""
    chosen_by = task and f"--task {task.value}"
    for each, values in options.items():
        for option in (option for option, value in values.items() if value is not None):
            if task not in (None, each):
                raise ValueError(f"{option} is for {each.value}, so it cannot go with {chosen_by}.")
            task, chosen_by = each, chosen_by or option
    return task


def _loss_settings(
    loss: LossName | None, power: float | None, exposure: str | None, transform: Transform | None
) -> dict[str, Any]:
    if power is not None and loss not in (None, LossName.tweedie):
        raise ValueError("--tweedie-power needs --loss tweedie.")
    loss = LossName.tweedie if power is not None else loss or (LossName.poisson if exposure else None)
    given = {
        "loss": loss and loss.value,
        "tweedie_power": power,
        "target_transform": transform and transform.value,
    }
    return {name: value for name, value in given.items() if value is not None}
