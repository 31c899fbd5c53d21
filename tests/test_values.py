"""A value means the same in any container, type or spelling."""

import datetime
import decimal
import pickle
import zoneinfo

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nidt
from nidt.data.dates import to_days, zone_of
from nidt.data.errors import RowError
from nidt.data.kinds import kind_of
from nidt.data.labels import merge_spellings
from nidt.data.numbers import to_numbers, widened

pytestmark = pytest.mark.filterwarnings("ignore:.*spellings of one label")
LONG = 2**60 + 1


def table(seed, rows=120):
    """Levels are equally frequent, so that only their keys can order them."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "price": rng.uniform(10, 5000, rows).round(2),
            "rate": rng.integers(1, 999, rows) / 1000,
            "town": rng.permutation(np.resize(["alba", "Bad Ems", "côme"], rows)),
            "member": rng.permutation(np.resize(["yes", "no"], rows)),
            "seen": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 500, rows), "D"),
        }
    )
    X.loc[::17, "price"] = np.nan
    y = X.price.fillna(0) / 1000 * (X.member == "yes") + X.rate + (X.town == "alba") + X.seen.dt.month / 9
    return X, y + rng.normal(0, 0.1, rows)


def written(pattern, swap=False):
    marks = str.maketrans(".,", ",.") if swap else {}
    return lambda cells: cells.map(lambda value: pattern.format(value).translate(marks), na_action="ignore")


DRESSES = {
    "price": [
        lambda cells: cells.astype("float32"),
        lambda cells: cells.astype("Float32"),
        lambda cells: cells.map(lambda value: decimal.Decimal(f"{value:.2f}"), na_action="ignore"),
        written("{}"),
        written("${:,.2f}"),
        written("{:,.2f} €", swap=True),
    ],
    "rate": [lambda cells: cells.astype("float32"), written("{:.1%}"), written("{}", swap=True)],
    "town": [
        lambda cells: cells.astype("category"),
        lambda cells: cells.str.swapcase(),
        lambda cells: cells.mask(cells.index % 3 == 0, cells.str.upper().str.replace(" ", "  ") + " "),
        lambda cells: cells.str.normalize("NFD"),
    ],
    "member": [
        lambda cells: cells == "yes",
        lambda cells: cells.str[0].str.upper(),
        lambda cells: cells.mask(cells.index % 2 == 0, (cells == "yes").astype(str)),
    ],
    "seen": [
        lambda cells: cells.astype(str),
        lambda cells: cells.dt.date,
        lambda cells: cells.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda cells: cells.dt.strftime("%Y-%m-%dT%H:%MZ"),
    ],
}
CONTAINERS = [
    lambda X: X,
    pl.from_pandas,
    pa.Table.from_pandas,
    lambda X: pa.Table.from_pandas(X).to_pandas(types_mapper=pd.ArrowDtype),
]


@pytest.mark.filterwarnings("error::nidt.model.drift.DriftWarning")
@pytest.mark.parametrize("seed", range(24))
def test_any_container_type_and_spelling_gives_the_same_model(seed):
    rng, (X, y) = np.random.default_rng(seed), table(seed)
    dressed = X.assign(**{name: ways[rng.integers(len(ways))](X[name]) for name, ways in DRESSES.items()})
    dressed = CONTAINERS[seed % len(CONTAINERS)](dressed)
    plain, other = (nidt.TreeRegressor(max_leaves=3).fit(each, y) for each in (X, dressed))
    assert plain.score(X, y) > 0.7
    assert_array_equal(other.model_.formulas, plain.model_.formulas)
    assert_array_equal(plain.predict(dressed), plain.predict(X))
    if other.model_.schema.columns[-1].zone is None:  # or X's times would be read in that zone
        assert_array_equal(other.predict(X), plain.predict(X))


def test_a_float32_is_the_decimal_that_it_prints_as():
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 2**32, 20_000, dtype=np.uint32).view(np.float32)
    everyday = rng.normal(size=40_000) * 10.0 ** rng.integers(-14, 9, 40_000)
    edges = [0, np.inf, np.nan, *(10.0 ** np.arange(-14, 9)), *(2.0 ** np.arange(-40, 30))]
    singles = np.concatenate([any_bits[np.isfinite(any_bits)], everyday, edges], dtype=np.float32)
    assert_array_equal(widened(singles), [float(str(value)) for value in singles])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,5", "7.804", "12"], [1234.5, 7804, 12]),
        (["1,234.5", "1,200", None], [1234.5, 1200, np.nan]),
        (["$1,200", "-$950", "($3)", "0"], [1200, -950, -3, 0]),
        (["12.3%", "5 %", "0"], [0.123, 0.05, 0]),
        (["1 234,5", "1'000"], [1234.5, 1000]),
        (["7.804", "nan", ""], [7.804, np.nan, np.nan]),
        (["Yes", "no", True], [1, 0, 1]),
        ([datetime.timedelta(hours=36), "2 days 06:00:00"], [1.5, 2.25]),
    ],
)
def test_written_numbers(cells, expected):
    assert_array_equal(to_numbers(np.array(cells, object), "x"), expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["950", "1,200"], "'1,200' in row 1.*may mean 1.2 or 1200"),
        (["1.200 €"], "may mean 1.2 or 1200"),
        (["1.5", "2.5", "3,5"], "'3,5' in row 2.*not a number"),
        (["31", "no"], "'no' in row 1"),
        (["5%", "12"], "'12' in row 1.*% sign"),
        (["1", "1,2,3"], "row 1"),
    ],
)
def test_doubtful_numbers_are_refused_with_their_row(cells, message):
    with pytest.raises(RowError, match=message) as caught:
        to_numbers(np.array(cells, object), "x")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.row, str(copy)) == (len(cells) - 1, str(caught.value))


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([str(code) for code in range(100, 140)], "category"),
        (["02134", "10001", "?"], "category"),
        (["0", "1", "2", "3+"] * 5, "category"),
        ([f"1.{minor}" for minor in range(1, 13)], "category"),
        (["1.2.3", "1.2.4", "2.0.0-beta", "main", "dev"], "category"),
        (["None", "1", "2"], "category"),
        (["30 days", "60 days"], "category"),
        (["0", "1", "2", "?"] * 5, "number"),
        (["0", "1", "2"] * 20 + ["x"], "number"),
        (["1,5", "2,5"], "number"),
        (["2024-01-31", "soon", "2024-02-01"], "date"),
        (["31/01/2024"], "date"),
        (["", None], "ignored"),
    ],
)
def test_the_kind_of_a_column_of_text(cells, kind):
    assert kind_of(pd.Series(cells), "x") == kind


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_stray_mark_among_numbers_is_refused(container):
    X = pd.DataFrame({"age": [*map(str, range(20, 60)), "?"]})
    with pytest.raises(ValueError, match=r"'age' has '\?' in row 40.*categorical"):
        nidt.TreeRegressor().fit(container(X), np.arange(41))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "levels",
    [
        pd.Series([f"0{2130 + step}" for step in range(12)]),
        pd.Series([LONG, LONG + 1, LONG + 2], dtype="Int64"),
        pd.Series(pd.date_range("2024-01-01", periods=3)),
        pd.Series(pd.date_range("2024-01-01", periods=3, tz="Europe/Paris")),
        pd.Series([0.1, 27.9, 3.3], dtype="float32"),
    ],
    ids=["postcodes", "long integers", "days", "zoned times", "float32"],
)
def test_levels_match_across_containers_and_beside_a_null(container, levels):
    X, y = pd.DataFrame({"c": levels.repeat(10)}), np.arange(len(levels)).repeat(10)
    declared = None if levels.dtype.kind == "O" else ["c"]
    new = pd.DataFrame({"c": levels.reindex(range(len(levels) + 1))})
    for train, test in ((X, container(new)), (container(X.reset_index(drop=True)), new)):
        model = nidt.TreeRegressor(leaf_model="constant", max_leaves=12, categorical=declared).fit(train, y)
        assert_allclose(model.predict(test)[:-1], np.arange(len(levels)), atol=1e-9)


def test_exact_labels_keep_spellings_apart():
    X, y = pd.DataFrame({"grade": ["a", "A", "?"] * 20}), [0.0, 10, 20] * 20
    assert_allclose(
        nidt.TreeRegressor(leaf_model="constant", exact_labels=True).fit(X, y).predict(X), y, atol=1e-9
    )
    with pytest.warns(UserWarning, match="'grade'.*merged.*exact_labels"):
        assert nidt.TreeRegressor().fit(X, y).model_.schema.columns[0].levels == ("A",)


def test_classes_merge_by_the_same_rule():
    merged = merge_spellings(np.array(["yes", "Yes ", "N", "no", "no", "yes"]), "y")
    assert merged.tolist() == ["yes", "yes", "no", "no", "no", "yes"]


def test_a_time_without_a_zone_does_not_borrow_one():
    cells = pd.Series(["1970-01-02T02:00+02:00", "1970-01-03 00:00", pd.Timestamp("1970-01-04", tz="UTC")])
    assert_array_equal(to_days(cells, "x"), [1, 2, 3])
    assert_array_equal(to_days(cells, "x", zone="+06:00"), [1, 1.75, 3])
    assert zone_of(cells) is None


@pytest.mark.parametrize("zone", [zoneinfo.ZoneInfo("Europe/Paris"), dateutil.tz.gettz("Europe/Paris")])
def test_a_zone_is_known_by_its_name_across_summer_time(zone):
    cells = np.array([datetime.datetime(2024, month, 1, tzinfo=zone) for month in (1, 7)])
    assert zone_of(cells) == "Europe/Paris"


def bounded_rows(X, when, **settings):
    limit = nidt.Bounds(when=when, lower=100)
    model = nidt.TreeRegressor(max_leaves=1, constraints=[limit], **settings)
    return model.fit(X, np.arange(len(X)) % 7).predict(X) >= 100


@pytest.mark.parametrize("container", [*CONTAINERS, lambda X: X.astype(str)])
@pytest.mark.parametrize(
    "zone", ["Asia/Tokyo", "America/Lima", datetime.timezone(datetime.timedelta(hours=-3))]
)
def test_conditions_compare_as_the_frame_does(container, zone):
    X = pd.DataFrame({"at": pd.date_range("2023-12-31", periods=48, freq="h", tz=zone)})
    X["dose"] = (np.arange(48) / 10).astype("float32")
    expected = (X["at"] >= "2024-01-01") & (X["dose"] <= 2.7)
    assert_array_equal(bounded_rows(container(X), "at >= '2024-01-01' and dose <= 2.7"), expected)


def test_rules_show_times_in_the_zone_of_their_column(tmp_path):
    X = pd.DataFrame({"at": pd.date_range("2024-07-01 20:00", periods=60, freq="min", tz="Europe/Paris")})
    nidt.TreeRegressor(leaf_model="constant", max_leaves=2).fit(X, X.index > 30).save(tmp_path / "m.nidt")
    assert "at <= 2024-07-01 20:3" in str(nidt.load(tmp_path / "m.nidt").rules())


def test_a_condition_names_a_long_integer_exactly():
    X = pd.DataFrame({"id": LONG + np.arange(30) % 3})
    assert_array_equal(bounded_rows(X, f"id == {LONG}", categorical=["id"]), X["id"] == LONG)


def test_a_column_in_a_condition_keeps_its_rare_levels():
    X = pd.DataFrame({"shop": ["main"] * 40 + [f"kiosk {number}" for number in range(50)]})
    assert_array_equal(bounded_rows(X, "shop != 'main'"), X["shop"] != "main")
    limit = nidt.Bounds(when="shop == 'main'", lower=0)
    model = nidt.TreeRegressor(constraints=[limit]).fit(X, np.arange(90))
    assert len(model.model_.schema.columns[0].levels) == 51
