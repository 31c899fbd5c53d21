"""The model that an edited Page sheet describes."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from nidt.editing.workbook.cells import CellError
from nidt.editing.workbook.changes import Changes, Typed, is_locked
from nidt.editing.workbook.layout import POSITION, is_held
from nidt.editing.workbook.units import from_position, is_same, to_amount
from nidt.explain.branches import node_paths
from nidt.model.curves import Bands, Line, Page, Table
from nidt.model.fitted import Model
from nidt.model.linear import LinearForm
from nidt.model.terms import Slope

Group = list[Typed]  # the rows that show one amount; none for an amount that the sheet does not show


class Edits:
    """`after` has the sheet's numbers and locks, and none of the summaries of `before`."""

    def __init__(self, before: Model, tables: Sequence[Changes]) -> None:
        self.before, self.tables, self._form = before, tables, LinearForm(before)
        self._curves, self._amounts, self._tree = (
            list(self._form.curves),
            self._form.amounts.copy(),
            before.tree,
        )
        self._groups: list[Group] = [[] for _ in self._amounts]
        self._regrouped: dict[int, list[Group]] = {}  # of the curves that are made anew
        for table in tables:
            try:
                self._apply(table)
            except CellError:
                raise
            except ValueError as error:
                raise CellError(table.edited_cells, f"{error}.") from None
        self.groups, locked = self._groups_and_locks()
        formulas = np.zeros_like(before.formulas)
        formulas[:, 0] = self._amounts[self._form.of_leaves]
        self.after = replace(
            before,
            tree=self._tree,
            formulas=formulas,
            page=Page(self._amounts[0], tuple(self._curves)),
            locked=locked if locked.any() else None,
            background=None,
            covariance=None,
            experience=(),
        )
        self._require_reachable()

    def lock_sentences(self) -> Iterator[str]:
        """A changed amount's lock goes without saying."""
        was_locked, locked = self._form.locked(), LinearForm(self.after).locked()
        for group, is_now_locked in zip(self.groups, locked.tolist(), strict=True):
            for typed in group:
                if typed.was and not typed.is_changed and was_locked[typed.was.entry] != is_now_locked:
                    yield f"{'Locked' if is_now_locked else 'Unlocked'} {typed.name}."
                    break

    def _apply(self, table: Changes) -> None:
        at, rows = table.block.curve, [*table.steps, *table.fixed]
        if table.block.kind == "splits":
            threshold = self._tree.threshold.copy()
            for typed in rows:
                if typed.is_moved and typed.was and typed.position is not None:
                    threshold[typed.was.slot] = from_position(typed.was.column, typed.position)
            self._tree = replace(self._tree, threshold=threshold)
        elif at is None or not table.edited_cells:
            for typed in rows:
                if typed.was and (entry := typed.was.entry) is not None:
                    self._groups[entry].append(typed)
                    self._amounts[entry] = self._amount(typed)
        elif isinstance(curve := self._curves[at], Table):
            self._curves[at] = self._table(at, curve, table)
        elif isinstance(curve, Bands):
            self._curves[at] = self._bands(at, curve, table)
        elif table.block.kind == "weights":
            pairs = zip(table.fixed, curve.weights.tolist(), strict=True)
            weights = [typed.value if typed.is_changed else weight for typed, weight in pairs]
            self._curves[at] = replace(curve, weights=np.array(weights, float))
        else:
            self._curves[at] = self._line(at, curve, table)

    def _amount(self, typed: Typed) -> float:
        """A number that its table already showed keeps the digits that a cell cannot hold."""
        assert typed.value is not None
        if typed.same_entry is not None:
            return float(self._form.amounts[typed.same_entry, 0])
        return to_amount(self.before, typed.value, is_base=bool(typed.was and typed.was.entry == 0))

    def _positions(self, table: Changes, old: np.ndarray, first_slot: int) -> np.ndarray:
        return np.array(
            [
                from_position(table.column, typed.position or 0.0)
                if typed.is_moved or typed.was is None
                else old[(typed.was.slot or 0) - first_slot]
                for typed in table.steps
            ],
            float,
        )

    def _table(self, at: int, curve: Table, table: Changes) -> Table:
        """A changed level joins the group that shows its number. The group of no effect comes first."""
        unchanged: dict[int | None, Group] = {}
        for typed in table.fixed:
            if typed.was and typed.value is not None and not typed.is_changed:
                unchanged.setdefault(typed.was.entry, []).append(typed)
        groups = list(unchanged.values())
        for typed in (each for each in table.fixed if each.is_changed):
            alike = (group for group in groups if is_same(typed.value or 0.0, group[0].value or 0.0))
            if group := next(alike, None):
                group.append(typed)
            else:
                groups.append([typed])
        groups.sort(key=lambda group: (self._amount(group[0]) != 0, group[0].was and group[0].was.entry))
        entry = np.full(len(curve.entry), -1, np.int64)
        for number, group in enumerate(groups):
            entry[[typed.was.slot or 0 for typed in group if typed.was]] = number
        entry[entry < 0] = entry[0]  # the guard reads these values as the first level
        return replace(curve, entry=entry, amounts=self._regroup(at, groups))

    def _bands(self, at: int, curve: Bands, table: Changes) -> Bands:
        """A code or a blank that shared a band's amount goes on sharing it while their numbers are equal."""
        rows = [table.fixed[0], *table.steps, *table.fixed[1:]]
        keys: list[Hashable] = [
            (typed.was.entry, self._amount(typed)) if typed.was else slot for slot, typed in enumerate(rows)
        ]
        groups: dict[Hashable, Group] = {}
        for key, typed in zip(keys, rows, strict=True):
            groups.setdefault(key, []).append(typed)
        entry = np.array(list(map(list(groups).index, keys)), np.int64)
        amounts, edges = self._regroup(at, list(groups.values())), self._positions(table, curve.edges, 1)
        return replace(curve, entry=entry, amounts=amounts, edges=edges)

    def _line(self, at: int, curve: Line, table: Changes) -> Line:
        rows = [*table.steps, *(typed for typed in table.fixed if typed.value is not None)]
        amounts, knots = (
            self._regroup(at, [[typed] for typed in rows]),
            self._positions(table, curve.knots, 0),
        )
        inputs = curve.inputs
        if not curve.is_composite and not is_held(
            curve
        ):  # the sheet shows no range, so none may cut it short
            slope = inputs[0]
            assert isinstance(slope, Slope)
            inputs = (
                replace(slope, low=min(slope.low, float(knots[0])), high=max(slope.high, float(knots[-1]))),
            )
        return replace(
            curve,
            inputs=inputs,
            knots=knots,
            heights=amounts[: len(knots)],
            missing=None if curve.missing is None else amounts[len(knots)],
            special=None if curve.special is None else amounts[len(amounts) - len(curve.own_codes) :],
        )

    def _regroup(self, at: int, groups: list[Group]) -> np.ndarray:
        self._regrouped[at] = groups
        return np.array([[self._amount(group[0])] for group in groups])

    def _groups_and_locks(self) -> tuple[list[Group], np.ndarray]:
        """In the order of the new model's `LinearForm`."""
        old = list(zip(self._groups, self._form.locked().tolist(), strict=True))
        new = old[:1]
        for at, entries in enumerate(self._form.of_curve):
            new += (
                [(group, False) for group in self._regrouped[at]] if at in self._regrouped else old[entries]
            )
        new += old[self._form.of_leaves]
        locked = [is_locked(group) if group else was_locked for group, was_locked in new]
        return [group for group, _ in new], np.array(locked, bool)

    def _require_reachable(self) -> None:
        splits = (table for table in self.tables if table.block.kind == "splits")
        moved = [typed for table in splits for typed in table.fixed if typed.is_moved]
        if not moved:
            return
        for old, new in zip(node_paths(self.before), node_paths(self.after), strict=True):
            for was, branch in zip(old, new, strict=True):
                if was.low < was.high and branch.low >= branch.high:
                    name = branch.column.name
                    cells = [
                        each.cells[POSITION]
                        for each in moved
                        if each.was and each.was.column == branch.column
                    ]
                    raise CellError(
                        cells, f"with this threshold, no value of {name!r} could reach one of the leaves."
                    )
