"""Recognising the training rows without keeping them."""

import numpy as np
import pytest
from msgspec.structs import replace

from nidt.data.schema import Column, Schema
from nidt.model.sketch import sketch_rows

SCHEMA = Schema((Column("a", "number"), Column("b", "number"), Column("c", "number", feature=False)), True)


@pytest.fixture(scope="module")
def rows():
    values = np.random.default_rng(0).normal(size=(40_000, 3))
    values[::7, 1] = np.nan
    return values[:20_000], values[20_000:], sketch_rows(SCHEMA, values[:20_000], values[:20_000])


def test_the_same_rows_are_known_in_any_order_and_without_audit_columns(rows):
    seen, _, sketch = rows
    assert sketch.share_seen(SCHEMA, seen[::-1].astype(np.float32).astype(float) * [1, 1, 0]) == 1


@pytest.mark.parametrize("share", [0.3, 0.6, 1.0])
def test_the_share_of_training_rows_is_estimated(rows, share):
    seen, new, sketch = rows
    mixed = np.vstack([seen[: int(10_000 * share)], new[: int(10_000 * (1 - share))]])
    assert sketch.share_seen(SCHEMA, mixed) == pytest.approx(share, abs=0.12)


def test_new_rows_and_single_rows_raise_no_alarm(rows):
    seen, new, sketch = rows
    assert {sketch.share_seen(SCHEMA, part) for part in [new, *np.split(new, 20), seen[:1], new[:0]]} == {0}


@pytest.mark.parametrize("n_kinds", [5, 300, 5_000, 20_000, 100_000])
@pytest.mark.parametrize(("n_seen", "n_new"), [(10_000, 5_000), (500, 20_000)])
def test_rows_that_recur_naturally_are_not_training_rows(n_kinds, n_seen, n_new):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        kinds, frequency = rng.normal(size=(n_kinds, 3)), rng.lognormal(0, seed % 3, n_kinds)
        seen, new = (rng.choice(kinds, size, p=frequency / frequency.sum()) for size in (n_seen, n_new))
        assert sketch_rows(SCHEMA, seen, seen).share_seen(SCHEMA, new) == 0


def test_training_rows_are_known_among_rows_that_recur():
    rng = np.random.default_rng(0)
    seen = rng.choice(rng.normal(size=(20_000, 3)), 10_000)
    assert sketch_rows(SCHEMA, seen, seen).share_seen(SCHEMA, seen[:5_000]) > 0.8


@pytest.mark.parametrize("repeats", [2, 3, np.arange(20_000) % 2 + 1], ids=["twice", "thrice", "some"])
def test_rows_are_known_after_training_on_copies_of_them(rows, repeats):
    seen, new, _ = rows
    sketch = sketch_rows(SCHEMA, seen.repeat(repeats, axis=0), seen)
    assert sketch.share_seen(SCHEMA, seen[:10_000]) > 0.8
    assert sketch.share_seen(SCHEMA, new) == 0


def test_a_sketch_of_single_rows_only_still_works(rows):
    seen, new, sketch = rows
    older = replace(sketch, counts_repeated=False)
    assert [older.share_seen(SCHEMA, part) > 0.8 for part in (seen, seen[:5_000], new)] == [True, True, False]
