"""A query as a chain of steps, each of which names some values and passes on those still needed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nidt.export.sql_dialects import Dialect

# Expressions refer to a value by its name between two of these. SQL cannot hold a null character, and
# the dialects refuse it in a user's text, so no level or column can pass for a reference.
_REFERENCE = "\0"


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
        """A reference to a value, which is calculated once however often it is asked for."""
        if expression in self._names:
            return _reference(self._names[expression])
        if name_of(expression) in self._step_of:
            return expression
        first = 1 + max((self._step_of[name] for name in _names_in(expression)), default=0)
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
            defined = {name: value for name, value in step.values.items() if name in needed}
            if defined or not number:
                passed = sorted(needed & earlier)
                self._require_room(len(passed) + len(defined))
                lines = [", ".join(passed)] if passed else []
                lines += [f"{value} AS {name}" for name, value in defined.items()]
                blocks.append((step.topic, ",\n    ".join(lines) or "1 AS one"))
                needed |= _names_in(*defined.values())
        source, steps = ".".join(map(self.dialect.name, self._table)) + " AS source", []
        for number, (topic, columns) in enumerate(reversed(blocks), 1):
            name = f"nidt_{number}_{topic}"
            if [name] == [part.lower() for part in self._table]:
                raise ValueError(f"The table cannot be called {name!r}, which is a step of the query.")
            # A planner that merged the steps would copy each expression into all its uses.
            steps.append(f"{name} AS MATERIALIZED (\n  SELECT\n    {columns}\n  FROM {source}\n)")
            source = name
        final = ",\n    ".join(f"{value} AS {self.dialect.name(name)}" for name, value in results.items())
        statement = "WITH " + ",\n".join(steps) + f"\nSELECT\n    {final}\nFROM {source}\n"
        return statement.replace(_REFERENCE, "")

    def _define(self, number: int, expression: str) -> str:
        if expression not in self._names:
            step = self._steps[number]
            self._names[expression] = name = f"{step.topic}_{self._counts[step.topic]}"
            self._counts[step.topic] += 1
            step.values[name], self._step_of[name] = expression, number
        return _reference(self._names[expression])

    def _require_room(self, columns: int) -> None:
        if columns > self.dialect.most_columns:
            raise ValueError(
                f"The query needs {columns:,} columns at once, and {self.dialect.title} allows "
                f"{self.dialect.most_columns:,}. Use fewer columns, classes or FlipGap levels."
            )


def name_of(reference: str) -> str:
    """The name that a value has in the finished query."""
    return reference.strip(_REFERENCE)


def _reference(name: str) -> str:
    return f"{_REFERENCE}{name}{_REFERENCE}"


def _names_in(*expressions: str) -> set[str]:
    return {name for expression in expressions for name in expression.split(_REFERENCE)[1::2]}
