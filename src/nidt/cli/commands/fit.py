from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from nidt.cli import console
from nidt.cli.model_options import (
    LossName,
    ModelKind,
    Shape,
    Transform,
    build_estimator,
    implied_task,
    loss_settings,
    page_settings,
)
from nidt.cli.options import ExposureColumn, FileFormat, Task, reads_tables

DEFAULT_HOLDOUT = 0.2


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
    offset: Annotated[str | None, _column("A known part of each score, on the link's scale.")] = None,
    target_transform: Annotated[Transform | None, typer.Option(help="Fit the target on this scale.")] = None,
    positive_class: Annotated[
        str | None,
        typer.Option(
            metavar="LABEL", help="The class whose probability is modelled. Default: the last of two."
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="PROBABILITY", help="Decide for the positive class above this. Default: 0.5."),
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
        Path | None, typer.Option(metavar="FILE", help="A TOML file of constraints that the model must keep.")
    ] = None,
    model: Annotated[
        ModelKind,
        typer.Option(
            help="nidt is a page of curves and a tree; linear a tree of formulas; cart of constants."
        ),
    ] = ModelKind.nidt,
    shape: Annotated[
        Shape | None, typer.Option(help="bands makes every curve a table. Default: lines.")
    ] = None,
    bands: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=V,V,...", help="Your own edges or points. Repeatable.")
    ] = None,
    special: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=V,V,...", help="Values that are codes. Repeatable.")
    ] = None,
    include: Annotated[list[str] | None, _column("Keep a column on the page. Repeatable.")] = None,
    base_level: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=LEVEL", help="The level with no amount. Repeatable.")
    ] = None,
    max_numbers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Most numbers on the page. Default: 150.")
    ] = None,
    max_composites: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Most weighted sums of columns on the page. Default: 10."),
    ] = None,
    max_leaves: Annotated[int, typer.Option(metavar="N", min=1, help="Most leaves in the tree.")] = 8,
    max_terms: Annotated[
        int, typer.Option(metavar="N", min=0, help="Most curves for one leaf, or columns in its formula.")
    ] = 6,
    max_depth: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Most conditions on the way to a leaf.")
    ] = None,
    max_correction: Annotated[
        str | None,
        typer.Option(
            metavar="auto|always|SIZE",
            help="Keep the neural correction only if it clearly gains (auto, the default), always, "
            "or capped at a size in the page's units; 0 for none.",
        ),
    ] = None,
    l1_ratio: Annotated[
        float, typer.Option(metavar="SHARE", min=0, max=1, help="The lasso's share of the penalty.")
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
    """Fit a model to a table, print it and its held-out score, and save it."""
    if holdout is not None and not 0 <= holdout < 1:
        raise ValueError(f"--holdout must be at least 0 and below 1, not {holdout:g}.")
    if holdout and test:
        raise ValueError("Pass either --test or --holdout, not both.")
    of_page = page_settings(
        model,
        {
            "max_numbers": max_numbers,
            "max_composites": max_composites,
            "max_correction": max_correction,
            "device": None if device == "cpu" else device,
            "shape": shape and shape.value,
        },
        {
            "--bands": bands,
            "--special": special,
            "--include": include,
            "--base-level": base_level,
            "--offset": offset,
        },
    )
    by_task: dict[Task, dict[str, Any]] = {
        Task.regression: {
            "--loss": loss,
            "--tweedie-power": tweedie_power,
            "--exposure": exposure,
            "--target-transform": target_transform,
        },
        Task.classification: {
            "--positive-class": positive_class,
            "--threshold": threshold,
            "--class-weight": class_weight or None,
        },
    }
    task = implied_task(task, by_task)
    settings = loss_settings(loss, tweedie_power, exposure, target_transform)

    from nidt.cli import inputs, scoring, targets
    from nidt.cli.constraint_file import read_constraints
    from nidt.cli.controls import controls
    from nidt.cli.reading import read_sheet
    from nidt.cli.training_table import find_columns, read_training_table
    from nidt.cli.writing import check_destination

    check_destination(out, data, test, constraints)
    declared = read_constraints(constraints) if constraints else []
    sheet = read_sheet(data, file_format)
    named = find_columns(
        sheet,
        target=target,
        weight=weight,
        exposure=exposure,
        groups=groups,
        ignore=ignore or (),
        categorical=categorical or (),
        date=date or (),
    )
    table = read_training_table(sheet, named, task, declared, exact_labels=exact_labels)
    rows = table.rows
    if test:
        if test.exists() and test.samefile(data):
            raise ValueError("--test names the training file, which would not give a held-out score.")
        test_rows = table.read_test_rows(read_sheet(test, file_format))
    console.note(table.describe())
    console.note(targets.describe_task(settings, table.target, rows.target, table.task_reason))

    of_page |= controls(sheet, bands=bands, special=special, include=include, base_level=base_level)
    if offset is not None:
        rows = replace(rows, offset=sheet.find(offset, "--offset"))
    if positive_class is not None:
        settings["positive_class"] = positive_class
    if threshold is not None:
        settings["threshold"] = threshold
    if class_weight:
        settings["class_weight"] = targets.class_weights(class_weight, rows.target)
    settings |= {
        "l1_ratio": l1_ratio,
        "max_leaves": max_leaves,
        "max_terms": max_terms,
        "max_depth": max_depth,
        "categorical": table.categories or None,
        "exact_labels": exact_labels,
        "constraints": declared or None,
        "random_state": seed,
        "n_jobs": jobs,
    }
    estimator = build_estimator(model, table.target.task, settings | of_page)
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
        scores.matched_to(final.model_).print()
    console.note(f"Saved the model to {out}.")
