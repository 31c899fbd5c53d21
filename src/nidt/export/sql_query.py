"""A query as a chain of steps, each of which names some values and passes on those still needed."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nidt.export.sql_dialects import Dialect


class _Step(NamedTuple):
    topic: str
    values: dict[str, str]


class Query:
    """Values get made-up names, so that a user's names appear only in the first step and the result."""

    def __init__(self, dialect: Dialect, table: Sequence[str]) -> None:
        self.dialect = dialect
        self._table = table
        self._steps = [_Step("input", {})]
        self._names: dict[str, str] = {}
        self._step_of: dict[str, int] = {}
        self._counts: Counter[str] = Counter()

    def cell(self, column: str) -> str:
        # Without the table's alias, SQLite would read the name of an absent column as text.
        return self._define(0, f"source.{self.dialect.name(column)}")

    def let(self, topic: str, expression: str) -> str:
        """The name of a value, which is calculated once however often it is asked for."""
        if expression in self._names:
            return self._names[expression]
        if re.fullmatch(r"[a-z]+_\d+", expression):
            return expression
        first = 1 + max((self._step_of.get(name, 0) for name in _names_in(expression)), default=0)
        for number in range(first, len(self._steps)):
            if self._steps[number].topic == topic:
                return self._define(number, expression)
        self._steps.append(_Step(topic, {}))
        return self._define(len(self._steps) - 1, expression)

    def select(self, results: Mapping[str, str]) -> str:
        needed, blocks = _names_in(*results.values()), []
        earlier = set(self._names.values())
        for number, step in reversed(list(enumerate(self._steps))):
            earlier -= step.values.keys()
            own = {name: value for name, value in step.values.items() if name in needed}
            if own or not number:
                passed = sorted(needed & earlier)
                self._require_room(len(passed) + len(own))
                lines = [", ".join(passed)] * bool(passed) + [f"{own[name]} AS {name}" for name in own]
                blocks.append((step.topic, ",\n    ".join(lines) or "1 AS one"))
                needed |= _names_in(*own.values())
        source, steps = ".".join(map(self.dialect.name, self._table)) + " AS source", []
        for number, (topic, columns) in enumerate(reversed(blocks), 1):
            name = f"nidt_{number}_{topic}"
            if [name] == [part.lower() for part in self._table]:
                raise ValueError(f"The table cannot be called {name!r}, which is a step of the query.")
            # A planner that merged the steps would copy each expression into all its uses.
            steps.append(f"{name} AS MATERIALIZED (\n  SELECT\n    {columns}\n  FROM {source}\n)")
            source = name
        final = ",\n    ".join(f"{value} AS {self.dialect.name(name)}" for name, value in results.items())
        return "WITH " + ",\n".join(steps) + f"\nSELECT\n    {final}\nFROM {source}\n"

    def _define(self, number: int, expression: str) -> str:
        if expression not in self._names:
            step = self._steps[number]
            self._names[expression] = name = f"{step.topic}_{self._counts[step.topic]}"
            self._counts[step.topic] += 1
            step.values[name], self._step_of[name] = expression, number
        return self._names[expression]

    def _require_room(self, columns: int) -> None:
        if columns > self.dialect.most_columns:
            raise ValueError(
                f"The query needs {columns:,} columns at once, and {self.dialect.title} allows "
                f"{self.dialect.most_columns:,}. Use fewer columns, classes or FlipGap levels."
            )


def _names_in(*expressions: str) -> set[str]:
    """Text that only looks like a name is found too, which at worst passes on a spare value."""
    return set(re.findall(r"\b[a-z]+_\d+\b", " ".join(expressions)))
