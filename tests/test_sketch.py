"""Recognising the training rows without keeping them."""

import numpy as np
import pytest

from nidt.data.schema import Column, Schema
from nidt.model.sketch import sketch_rows

SCHEMA = Schema((Column("a", "number"), Column("b", "number"), Column("c", "number", feature=False)), True)


@pytest.fixture(scope="module")
def rows():
    values = np.random.default_rng(0).normal(size=(40_000, 3))
    values[::7, 1] = np.nan
    return values[:20_000], values[20_000:], sketch_rows(SCHEMA, values[:20_000])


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
