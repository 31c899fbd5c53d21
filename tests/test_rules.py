"""The printed rules, read back from their text and worked as a person would work them."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nidt
from nidt.data.schema import Column
from nidt.explain.branches import Branch


def split(pattern, text):
    """Split outside quotes."""
    return re.split(rf'(?:{pattern})(?=(?:[^"]*"[^"]*")*[^"]*$)', text)


def quantity(value):
    if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d", value):
        value = pd.Timestamp(value)
    if isinstance(value, pd.Timestamp):
        return (value - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
    return float(str(value).replace(",", ""))


class Reader:
    def __init__(self, text):
        self.leaves, self.ranges, self.fills, self.stand_ins, self.common = [], {}, {}, {}, {}
        self.notes, self.unseen, self.unseen_amounts = "", {}, {}
        for block in re.sub(r"\n {3,}", " ", text).split("\n\n"):
            if block.startswith("Leaf "):
                _, conditions, *lines = block.splitlines()
                equations = [
                    part.strip().split(" = ") for line in lines for part in split(r", (?=P\()", line)
                ]
                self.leaves.append((re.fullmatch(r"  (?:always|if (.*))", conditions)[1], dict(equations)))
            else:
                self.read_notes(block)

    def read_notes(self, notes):
        pattern = r"^  (.+?): (?:(.+) to (.+); )?missing counts as (.+?)( in formulas)?$"
        for name, low, high, fill, formulas_only in re.findall(pattern, notes, re.M):
            if low:
                self.ranges[name], self.fills[name] = (quantity(low), quantity(high)), fill
            if not formulas_only:
                self.stand_ins[name] = fill
        self.common = dict(re.findall(r"^(.+) is rare unless it is (.+)\.$", notes, re.M))
        if found := re.search(r"unseen in training as: (.+)\.$", notes, re.M):
            self.unseen = dict(each.split(" is ") for each in found[1].split("; "))
        self.notes = notes
        self.unseen_amounts = {
            (name, int(leaf)): list(map(quantity, amounts.split(" / ")))
            for name, entries in re.findall(r"^  (.+?): (.+ in leaf \d+)$", notes, re.M)
            for amounts, leaf in (entry.split(" in leaf ") for entry in entries.split("; "))
        }

    def value(self, row, name):
        if isinstance(row[name], bool):
            return "yes" if row[name] else "no"
        return self.stand_ins.get(name) if pd.isna(row[name]) else row[name]

    def holds(self, condition, row, splitting=False):
        if found := re.fullmatch(r"(.+?) is (not |neither )?(.+)", condition):
            name, negated, listed = found.groups()
            if listed == "rare":
                negated, listed = True, self.common[name]
            value = self.value(row, name)
            if splitting and value == "unseen":
                value = self.unseen.get(name, "other")
            levels = {None if word == "missing" else word.strip('"') for word in split(", | n?or ", listed)}
            assert negated != "not " or len(levels) == 1, f"{condition!r} can be read in two ways"
            return ((None if value is None else str(value)) in levels) != bool(negated)
        pattern = r"(?:(.+) < )?(.+?) (<=|>) (.+?)( or missing)?"
        low, name, sign, limit, or_missing = re.fullmatch(pattern, condition).groups()
        if (value := self.value(row, name)) is None:
            return bool(or_missing)
        above_low = low is None or quantity(low) < quantity(value)
        return above_low and (quantity(value) <= quantity(limit)) == (sign == "<=")

    def leaf(self, row):
        (leaf,) = (  # exactly one rule must apply
            leaf
            for leaf, (conditions, _) in enumerate(self.leaves)
            if not conditions
            or all(self.holds(part.strip("()"), row, True) for part in split(" and ", conditions))
        )
        return leaf

    def predict(self, row, classes=()):
        results = {name: self.work_out(text, row) for name, text in self.leaves[self.leaf(row)][1].items()}
        for (name, leaf), amounts in self.unseen_amounts.items():
            if leaf == self.leaf(row) and row[name] is not pd.NA and row[name] == "unseen":
                (key, result), *_ = results.items()
                results[key] = result * amounts[0] if "multiplies" in self.notes else result + amounts[0]
        first = next(iter(results.values()))
        if "1 / (1 + exp(-log-odds))" in self.notes:
            return 1 / (1 + np.exp(-results[f"log-odds({classes[1]})"]))
        if "exp(score) / the sum of exp(score)" in self.notes:
            odds = np.exp([results[f"score({label})"] for label in classes])
            return odds / odds.sum()
        if len(classes) > 2:
            return [results.get(f"P({label})", 0) for label in classes]
        return max(first, 0) ** 2 if "is the square of the formula" in self.notes else first

    def work_out(self, formula, row):
        if re.match(r"\S+ \* ", formula):
            base, *factors = split(r" \* ", formula)
            return quantity(base) * np.prod([self.factor(factor, row) for factor in factors])
        intercept, *pieces = split(r" (?=[+-] )", formula)
        total = quantity(intercept)
        for piece in pieces:
            if piece.endswith("}"):
                total += self.look_up(piece[2:], row, 0)
            else:
                sign, size, _, term = piece.split(" ", 3)
                total += quantity(sign + size) * self.term(term, row)
        return total

    def factor(self, text, row):
        if text.endswith("}"):
            return self.look_up(text, row, 1)
        base, power = text.split(" ^ ")
        return quantity(base) ** self.term(power, row)

    def look_up(self, text, row, unlisted):
        name, entries = text[:-1].split(" {")
        for key, amount in (split(": ", entry) for entry in split(", ", entries)):
            if self.holds(f"{name} is {key}", row):
                return quantity(amount)
        return unlisted

    def term(self, text, row):
        if found := re.fullmatch(r"\((.+) ([-+/]) (\S+)\)", text):
            left, right = self.term(found[1], row), quantity(found[3])
            return left / right if found[2] == "/" else left + right * int(f"{found[2]}1")
        return self.holds(text[1:-1], row) if text.startswith("[") else self.slope_factor(text, row)

    def slope_factor(self, term, row):
        if found := re.fullmatch(r"(min|max)\((.+), (.+?)\)", term):
            return {"min": min, "max": max}[found[1]](self.slope_factor(found[2], row), quantity(found[3]))
        name = re.sub(r"days\((.*)\)", r"\1", term)
        value = self.fills[name] if pd.isna(row[name]) else row[name]
        return np.clip(quantity(value), *self.ranges[name])


def assert_rules_work_by_hand(model, X, y):
    reader, rows = Reader(str(model.rules())), X.to_dict("records")
    assert_array_equal([reader.leaf(row) for row in rows], model.apply(X))
    by_hand = [reader.predict(row) for row in rows]
    assert_allclose(by_hand, model.predict_formula(X), rtol=0, atol=2e-3 * np.std(y))


@pytest.fixture(scope="module", params=["published", "linear", "constant"])
def tree(request, quick, customers):
    if request.param == "published":
        return quick(algorithm="published", max_depth=2).fit(*customers)
    return nidt.TreeRegressor(leaf_model=request.param).fit(*customers)


def test_rules_give_the_leaf_and_the_formula(tree, customers, new_customers):
    assert_rules_work_by_hand(tree, new_customers[0], customers[1])


def test_rules_cover_extremes_new_levels_and_new_gaps(tree, customers, new_customers):
    X, rng = new_customers[0], np.random.default_rng(0)
    X = X.assign(age=X["age"] * 3 - 100, region=X["region"].replace("west", "unseen")).astype(object)
    assert_rules_work_by_hand(tree, X.mask(rng.random(X.shape) < 0.25), customers[1])


@pytest.mark.parametrize("leaf_model", ["linear", "constant"])
@pytest.mark.parametrize("seed", range(4))
def test_rules_keep_enough_digits_at_any_scale(leaf_model, seed):
    rng = np.random.default_rng(seed)
    u = rng.random((300, 4))
    y = (np.sin(5 * u).sum(axis=1) + 3 * (u[:, 0] > 0.5) * u[:, 1]) * 10.0 ** rng.integers(-9, 9)
    X = pd.DataFrame({"stamp": 1e9 + u[:, 0] * 50, "tiny": u[:, 1] * 1e-7, "debt": u[:, 2] * -1e7})
    X["seen"] = pd.Timestamp("2024-03-01") + pd.to_timedelta((u[:, 3] * 9000).round(), unit="s")
    X = X.mask(rng.random(X.shape) < 0.1 * (seed % 2))
    assert_rules_work_by_hand(nidt.TreeRegressor(leaf_model=leaf_model, max_leaves=12).fit(X, y), X, y)


@pytest.mark.parametrize("leaf_model", ["linear", "constant"])
@pytest.mark.parametrize(
    "levels",
    [
        ["missing", "rare", "not known", "18 - 25", "tea and cake", "this or that", "a, b", None],
        [f"town{number}" for number in range(25)],
    ],
    ids=["levels that read as words of a rule", "many levels"],
)
def test_levels_are_unambiguous(leaf_model, levels):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, len(levels), 600)
    X = pd.DataFrame({"kind": np.array(levels, object)[codes], "size": rng.random(600)})
    y = rng.normal(size=len(levels))[codes] * 3 + X["size"] * (codes % 2) * 4
    model = nidt.TreeRegressor(leaf_model=leaf_model, max_leaves=3 if leaf_model == "linear" else 8).fit(X, y)
    X.loc[0, "kind"] = "unseen"
    assert_rules_work_by_hand(model, X[:150], y)


@pytest.mark.parametrize("falling", [False, True])
def test_monotone_terms_work_by_hand(customers, new_customers, falling):
    X, y = customers
    limit = nidt.Monotone(["age", "bmi", "joined"], increasing=not falling)
    model = nidt.TreeRegressor(constraints=[limit]).fit(X, -y if falling else y)
    terms = model.rules().to_frame().query("kind == 'slope'")
    assert terms["term"].str.startswith("min(max(").any()
    assert ((terms["coefficient"] < 0) == falling).all()
    new = new_customers[0]
    assert_rules_work_by_hand(model, new.assign(age=(new["age"] * 2 - 50).mask(new.index % 9 == 0)), y)


@pytest.mark.parametrize("leaf_model", ["linear", "constant"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_rules_give_probabilities_and_decisions(customers, new_customers, leaf_model, n_classes):
    X, y = customers
    labels = pd.qcut(y, n_classes, labels=list("abcd")[:n_classes]).astype(str)
    threshold = 0.3 if n_classes == 2 else 0.5
    model = nidt.TreeClassifier(leaf_model=leaf_model, threshold=threshold, max_leaves=4).fit(X, labels)
    text, new = str(model.rules()), new_customers[0]
    reader = Reader(text)
    by_hand = np.array([reader.predict(row, model.classes_) for row in new.to_dict("records")])
    expected = model.predict_proba(new, formula_only=True)
    assert_allclose(by_hand, expected[:, 1] if n_classes == 2 else expected, atol=5e-4)
    assert ("b if P(b) > 0.3, else a" if n_classes == 2 else "the likeliest class") in text
    leaves = model.apply(X)
    if leaf_model == "constant":
        assert_array_equal(np.array(re.findall(r"decision: (\w)", text))[leaves], model.predict(X))
        for line in model.rules().to_frame().to_dict("records"):
            assert line["observed"] == pytest.approx((labels[leaves == line["leaf"]] == line["class"]).mean())


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "poisson"},
        {"loss": "tweedie", "constraints": [nidt.Monotone("age", increasing=True)]},
        {"loss": "gamma", "leaf_model": "constant"},
        {"target_transform": "log"},
        {"target_transform": "sqrt", "loss": "huber"},
    ],
    ids=lambda settings: settings.get("target_transform") or settings["loss"],
)
def test_rules_work_by_hand_through_a_link(customers, new_customers, settings):
    X, new = (
        rows.assign(bmi=rows["bmi"] * 1e-7, age=rows["age"] * -1e4) for rows, _ in (customers, new_customers)
    )
    exposure = np.linspace(0.5, 2, len(X)) if settings.get("loss") == "poisson" else None
    model = nidt.TreeRegressor(max_leaves=3, **settings).fit(X, customers[1], exposure=exposure)
    text = str(model.rules())
    reader = Reader(text)
    assert_allclose([reader.predict(row) for row in new.to_dict("records")], model.predict_formula(new), 1e-3)
    assert ("charges per unit of exposure =" in text) == (exposure is not None)


@pytest.mark.parametrize("shares", [(0.8, 0.8), (0.8, 0.2)], ids=["unseen go one way", "both ways"])
def test_two_levels_are_named_and_unseen_values_still_find_their_leaf(shares):
    rng = np.random.default_rng(0)
    old = np.arange(400) % 2 == 0
    smokes = rng.random(400) < np.where(old, *shares)
    X, y = pd.DataFrame({"old": old, "smoker": np.where(smokes, "yes", "no")}), 10.0 * old + smokes
    model = nidt.TreeRegressor(leaf_model="constant").fit(X, y)
    assert not re.search("is not|True|False", str(model.rules()))
    assert_rules_work_by_hand(model, pd.concat([X[:40], X[:2].assign(smoker="unseen")]), y)


def test_a_split_on_being_missing_is_printed():
    X = pd.DataFrame({"income": np.where(np.arange(100) % 4, np.arange(100.0), np.nan)})
    model = nidt.TreeRegressor(leaf_model="constant").fit(X, X["income"].isna())
    assert set(model.rules().to_frame()["conditions"]) == {"income is missing", "income is not missing"}


def test_the_terms_in_the_table_sum_to_the_formula(numbers):
    X, y = numbers
    model, new = nidt.TreeRegressor().fit(X, y), pd.DataFrame(X * 2 - 0.5).add_prefix("x")
    leaves, total = model.apply(new), np.zeros(len(new))
    for term in model.rules().to_frame().itertuples():
        value = 1 if term.kind == "intercept" else new[term.column].clip(term.low, term.high)
        total += (leaves == term.leaf) * term.coefficient * value
    assert_allclose(total, model.predict_formula(new), atol=1e-9)


@pytest.mark.parametrize("name", ["R&D <$>", 'it\'s "so"', "body mass", "年龄"])
def test_names_stay_intact(numbers, name):
    X = pd.DataFrame(numbers[0], columns=[name, "b", "c", "d"])
    rules = nidt.TreeRegressor(max_leaves=2).fit(X, numbers[1]).rules()
    assert f"if {name} <= " in str(rules)


def test_control_characters_do_not_reach_the_terminal():
    X = pd.DataFrame({"a\x1b[2J": ["x\x1b[31m", "y\nz"] * 20})
    text = str(nidt.TreeRegressor(leaf_model="constant").fit(X, pd.Series([0, 1] * 20, name="\x07")).rules())
    assert r"a\x1b[2J" in text
    assert text.replace("\n", "").isprintable()


def test_exceptions_are_listed_with_neither():
    column = Column("job", "category", ("a", "b", "c", "d", "e"))

    def text(exceptions, missing, most=None):
        codes = frozenset(range(6)) - set(exceptions)
        return Branch(column, codes=codes, missing=missing).text(most_levels=most)

    assert text([0], missing=True) == "job is not a"
    assert text([0], missing=False) == "job is neither a nor missing"
    assert text([0, 1, 2], missing=True) == "job is neither a, b nor c"
    assert text([0, 1, 2, 3], missing=False, most=3) == "job is neither a, b, 2 others nor missing"


def test_the_rarest_levels_and_unseen_ones_can_be_worked_by_hand():
    rng = np.random.default_rng(0)
    shop = np.r_[rng.integers(0, 15, 900), rng.integers(0, 40, 1100), 100, 101]
    X, y = (
        pd.DataFrame({"shop": [f"s{each}" for each in shop]}),
        500 * (shop >= 15) + rng.normal(size=len(shop)),
    )
    model = nidt.TreeRegressor(max_leaves=1).fit(X, y)
    coefficient = model.rules().to_frame().set_index("term")["coefficient"]
    assert coefficient.index.is_unique
    by_hand = coefficient[["(intercept)", "shop is rare", "shop is unseen"]].sum()
    assert np.allclose(model.predict(pd.concat([X[-1:], X[:50]]))[0], by_hand)
    assert "shop (likewise a value seen in under 3 rows): " in repr(model.rules())


def test_the_printed_factors_of_a_frame_can_be_rounded_without_moving_the_total():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"year": rng.integers(1990, 2020, 2000), "power": rng.uniform(40, 200, 2000)})
    y = rng.poisson(np.exp(0.0234 * (X["year"] - 2000) + 0.0046 * X["power"]))
    model = nidt.TreeRegressor(loss="poisson", max_leaves=1).fit(X, y)
    base, *slopes = model.rules().to_frame().round({"printed": 3}).itertuples()
    factors = [each.printed ** ((X[each.column] - each.origin) / each.unit) for each in slopes]
    assert (base.printed * np.prod(factors, axis=0)).sum() == pytest.approx(y.sum(), rel=0.01)
