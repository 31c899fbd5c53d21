"""Works out a row's scores from a printed page, as a person would. It uses nothing from nidt."""

import math
import re

import numpy as np
import pandas as pd

AMOUNT = r"[-+x]?\d[\d,.]*(?:e[-+]\d+)?"


def figure(text):
    """A number, or a date as days."""
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return (pd.Timestamp(text) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return float(text.replace(",", ""))


def amount(text):
    return math.log(figure(text[1:])) if text.startswith("x") else figure(text)


def split(text, separator):
    """At the separators that are not in quotes."""
    return re.split(rf'(?:{separator})(?=(?:[^"`]*["`][^"`]*["`])*[^"`]*$)', text)


def column_of(term):
    return re.sub(r"^(?:days|ln)\((.*)\)$", r"\1", term).strip("`")


def plain(value):
    if pd.isna(value):
        return None
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return figure(str(value)) if isinstance(value, pd.Timestamp) else value


def matches(key, value):
    if key == "missing" or value is None:
        return key == "missing" and value is None
    if isinstance(value, str):
        return key.strip('"') == value and key != "any other"
    if bounds := re.fullmatch(r"under (\S+)|(\S+) to under (\S+)|(\S+) and over", key):
        return float(bounds[2] or bounds[4] or "-inf") <= value < float(bounds[1] or bounds[3] or "inf")
    return figure(key) == value


class Reader:
    def __init__(self, text, seen, classes=(None,)):
        """`seen` has the levels that training met, by column."""
        self.seen, self.classes = seen, list(classes)
        self.prose = " ".join(text.split())
        self.curves, self.offsets, self.sums, self.ranges = [], [], {}, {}
        head, *lines = re.split(
            r"(?m)^(?:Between two points|A level that is not|P\(|This page|The model adds)", text
        )[0].splitlines()
        if len(classes) > 1:
            self.base = self._amounts(lines.pop(0).removeprefix("base"))
        else:
            base = figure(head.split(" = ")[1].split()[0])
            self.base = np.array([math.log(base) if "factor" in head else base])
        self._read_body(lines)
        for item in self._listed("counts as the nearer end:"):
            name, limits = re.fullmatch(r"(.+) (\S+ to .*)", item).groups()
            self.ranges[name.strip("`")] = limits

    def _listed(self, heading):
        found = re.search(re.escape(heading) + r" (.*?)\.( |$)", self.prose)
        return found[1].split("; ") if found else []

    def _amounts(self, text):
        return np.array([amount(cell.split(": ")[-1]) for cell in re.split("  +", text.strip())])

    def _read_body(self, lines):
        path, rows, weights, sums, target = [], [], [], [], None
        for line in filter(None, lines):
            if line.startswith(("Each of ", "Composite ")):
                target = weights
            elif re.match("[A-Z]+ = ", line) or (sums and line.startswith(" ")):
                sums.append(line)
            elif re.match(" *(if|and|else|always)( |$)", line):
                condition, _, leaf = line.partition("  Leaf ")
                path = self._step(path, len(line) - len(line.lstrip()), condition.strip())
                if leaf:
                    self.offsets.append((path, self._amounts(re.split("of (?:rows|exposure)", leaf)[1])))
            else:
                for part in split(line.strip(), r"  \|  "):
                    self._read_row(rows if target is None else target, split(part, "  +"), path)
        for path, name, k, cells in rows:
            self.curves.append((path, name.strip("`"), k, cells))
        for _, name, _, cells in weights:
            for cell in cells:
                if ": " in cell:
                    self.sums.setdefault(cell.split(": ")[0], []).append((figure(cell.split(": ")[1]), name))
                else:
                    self.ranges[column_of(name)] = cell
        for line in "\n".join(sums).replace("\n  ", " ").splitlines():
            name, terms = line.split(" = ", 1)
            pairs = (term.split(" * ", 1) for term in split(terms, r" (?=[-+] \d)"))
            self.sums[name] = [(figure(weight.replace(" ", "")), term) for weight, term in pairs]

    def _step(self, path, margin, text):
        """A path lists (margin, condition, whether it must hold)."""
        above = [step for step in path if step[0] < margin]
        if text.startswith("else"):
            above += [(margin, condition, False) for at, condition, _ in path if at == margin]
        condition = re.sub("^(else if|if|and|else|always) ?", "", text)
        return [*above, (margin, condition, True)] if condition else above

    def _read_row(self, rows, cells, path):
        if re.search(rf": {AMOUNT}$|,$|^missing.* as |^held within", cells[0]):
            earlier = rows[-1][3]
            earlier += [f"{earlier.pop()} {cells[0]}", *cells[1:]] if earlier[-1].endswith(",") else cells
            return
        name = rows[-1][1] if cells[0].startswith("for ") else cells.pop(0)
        k = self.classes.index(cells.pop(0)[4:]) if len(self.classes) > 1 else 0
        rows.append((path, name, k, cells))

    def scores(self, row):
        row, total = {name: plain(value) for name, value in row.items()}, self.base.copy()
        reached = [offset for path, offset in self.offsets if self._passes(path, row)]
        assert len(reached) == min(len(self.offsets), 1)
        total += sum(reached)
        for path, name, k, cells in self.curves:
            if self._passes(path, row):
                value = self._sum(name, row) if name in self.sums else row[name]
                total[k] += self._table(cells, value) if name in self.seen else self._line(cells, value)
        for item in self._listed("also takes:") + self._listed("also takes, class by class:"):
            name, amounts = re.fullmatch(rf"(.+?) ({AMOUNT}(?: / .*)?)", item).groups()
            if row[name] is not None and row[name] not in self.seen[name]:
                total += [amount(each) for each in amounts.split(" / ")]
        return total

    def _passes(self, path, row):
        return all(self._holds(condition, row) == must for _, condition, must in path)

    def _holds(self, condition, row):
        if found := re.fullmatch(r"(.+) (<=|>) (.+?)( or missing)?", condition):
            value = row[found[1]]
            return bool(found[4]) if value is None else (value <= figure(found[3])) == (found[2] == "<=")
        name, negated, options = re.fullmatch(r"(.+?) is (not |neither )?(.*)", condition).groups()
        value, options = row[name], split(options, ", | n?or ")
        if isinstance(value, str) and value not in self.seen[name]:
            stand_ins = dict(item.split(" is ") for item in self._listed("unseen in training as:"))
            value = stand_ins.get(name, "other")
        if name not in self.seen:
            return (value is None) != bool(negated)
        return any(matches(option, value) for option in options) != bool(negated)

    def _sum(self, name, row):
        total = 0.0
        for weight, term in self.sums[name]:
            if test := re.fullmatch(r"\[(.+) is (.+)\]", term):
                total += weight * matches(test[2], row[test[1]])
                continue
            column = column_of(term)
            low, high, keys, stand_in = re.fullmatch(
                r"(.+) to (.+?), (.+) as (.+)", self.ranges[column]
            ).groups()
            if any(matches(key, row[column]) for key in keys.split(" or ")):
                value = figure(stand_in)
            else:
                value = min(max(row[column], figure(low)), figure(high))
            total += weight * (math.log(value) if term.startswith("ln(") else value)
        return total

    def _table(self, cells, value):
        entries = {
            key: amount(cell.rpartition(": ")[2])
            for cell in cells
            for key in split(cell.rpartition(": ")[0], ", ")
        }
        return next(
            (each for key, each in entries.items() if matches(key, value)), entries.get("any other", 0.0)
        )

    def _line(self, cells, value):
        points = []
        for cell in cells:
            if cell.startswith("missing"):
                keys, how, result = re.split("(: | as )", cell)
                if any(matches(key, value) for key in keys.split(" or ")):
                    if how == ": ":
                        return amount(result)
                    value = figure(result)
            elif cell.startswith("held within "):
                value = np.clip(value, *map(figure, cell.removeprefix("held within ").split(" to ")))
            else:
                key, result = cell.split(": ")
                points.append((figure(key), amount(result)))
        return np.interp(value, *zip(*points, strict=True))
