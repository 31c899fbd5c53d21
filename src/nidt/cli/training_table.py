"""Reading the table of `nidt fit` by the roles that its options give the columns, and a test table alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nidt.cli import inputs
from nidt.cli.console import count, listing
from nidt.cli.constraint_file import audited_columns, refuse_left_out
from nidt.cli.options import Task
from nidt.cli.reading import Sheet
from nidt.cli.targets import Target, choose_target
from nidt.constraints import Constraint
from nidt.data.kinds import Kind
from nidt.data.labels import merge_spellings
from nidt.data.schema import Column

_ADVICE = "To read the column as labels use --categorical; to leave it out, --ignore."


@dataclass(frozen=True)
class NamedColumns:
    """The columns that options name, as the file spells them."""

    target: str
    weight: str | None
    exposure: str | None
    groups: str | None
    ignored: list[str]
    stated_kinds: dict[str, Kind]

    def left_out(self, audited: set[str]) -> dict[str, str]:
        """The columns that are no features, each with the option that says so."""
        options = dict.fromkeys(self.ignored, "--ignore") | {self.weight: "--weight", self.groups: "--groups"}
        left_out = {name: option for name, option in options.items() if name and name not in audited}
        left_out[self.target] = "--target"
        if self.exposure:
            left_out[self.exposure] = "--exposure"
        return left_out


@dataclass(frozen=True)
class TrainingTable:
    rows: inputs.Examples
    target: Target
    task_reason: str  # why the task was inferred; empty if an option chose it
    columns: dict[str, Column]
    named: NamedColumns
    audited: set[str]

    @property
    def categories(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.kind == "category"]

    def describe(self) -> str:
        n_features = len(self.columns.keys() - self.audited)
        text = (
            f"Read {count(len(self.rows), 'row')} and {count(n_features, 'feature')} from {self.rows.path}."
        )
        return f"{text} Categories: {listing(self.categories)}." if self.categories else text

    def read_test_rows(self, sheet: Sheet) -> inputs.Examples:
        """A score does not need the columns that are only audited, so a test table may lack them."""
        return inputs.examples(
            inputs.with_target(sheet, self.target),
            self.columns | {name: Column(name, "ignored") for name in self.audited},
            target=self.target,
            weight=self.named.weight,
            exposure=self.named.exposure,
        )


def find_columns(
    sheet: Sheet,
    *,
    target: str,
    weight: str | None,
    exposure: str | None,
    groups: str | None,
    ignore: Sequence[str],
    categorical: Sequence[str],
    date: Sequence[str],
) -> NamedColumns:
    target = sheet.find(target, "--target")
    weight = None if weight is None else sheet.find(weight, "--weight")
    exposure = None if exposure is None else sheet.find(exposure, "--exposure")
    groups = None if groups is None else sheet.find(groups, "--groups")
    ignored = [sheet.find(name, "--ignore") for name in ignore]
    stated_kinds: dict[str, Kind] = {sheet.find(name, "--categorical"): "category" for name in categorical}
    stated_kinds |= {sheet.find(name, "--date"): "date" for name in date}
    if target in (weight, exposure, groups, *ignored, *stated_kinds):
        raise ValueError(f"{target!r} is the target, so no other option can name it.")
    return NamedColumns(target, weight, exposure, groups, ignored, stated_kinds)


def read_training_table(
    sheet: Sheet,
    named: NamedColumns,
    task: Task | None,
    constraints: Sequence[Constraint],
    *,
    exact_labels: bool,
) -> TrainingTable:
    target, task_reason = choose_target(sheet, named.target, task)
    sheet = inputs.with_target(sheet, target)
    audited = audited_columns(constraints)
    left_out = named.left_out(audited)
    refuse_left_out(constraints, left_out)
    columns = inputs.infer_columns(sheet, exclude=left_out, stated=named.stated_kinds)
    rows = inputs.examples(
        sheet,
        columns,
        target=target,
        weight=named.weight,
        exposure=named.exposure,
        groups=named.groups,
        advice=_ADVICE,
    )
    if target.kind == "labels" and not exact_labels:
        classes = rows.target.copy()
        classes[:] = merge_spellings(classes.to_numpy(), f"Column {target.name!r}")
        rows = replace(rows, target=classes)
    return TrainingTable(rows, target, task_reason, columns, named, audited)
