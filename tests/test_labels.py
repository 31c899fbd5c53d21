import datetime
import decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from nidt.data.labels import label_key, label_of, usual_spellings
from nidt.data.schema import Column


@pytest.mark.parametrize(
    "values",
    [
        ["New York", " new  YORK", "new\u00a0york"],
        ["Málaga", "Ma\u0301laga", "MÁLAGA".encode()],
        [True, np.True_, "TRUE", "Yes", "y", 1, 1.0],
        [False, "no", "N", 0, -0.0],
        [27.9, np.float32(27.9), decimal.Decimal("27.90"), "2.79e1"],
        [datetime.date(2024, 1, 31), np.datetime64("2024-01-31", "ns"), "2024-01-31T09:00+09:00"],
        [pd.Timedelta(days=2), np.timedelta64(48, "h"), datetime.timedelta(2)],
    ],
)
def test_spellings_of_one_value_share_a_key(values):
    assert len({label_key(label_of(value)) for value in values}) == 1


def test_numbers_keep_every_digit_in_any_decimal_context():
    generator = np.random.default_rng(0)
    texts = [f"{generator.integers(-(2**62), 2**62)}.50e{generator.integers(-30, 30)}" for _ in range(200)]
    with decimal.localcontext(decimal.Context(prec=2, capitals=0)):
        assert [Fraction(label_key(text)) for text in texts] == list(map(Fraction, texts))


@pytest.mark.parametrize(
    ("labels", "n_levels"),
    [
        (["yes", "Y", "True", "no", "N", "unknown"], 3),
        (["N", "n", "S", "E", "W", "no"], 5),
        (["0", "1", "2", "N", "no"], 5),
        (["01", "1", "1.1", "1.10"], 4),
    ],
)
def test_only_spellings_of_one_level_are_merged(labels, n_levels):
    usual = usual_spellings(dict.fromkeys(labels, 1))
    column = Column("x", "category", tuple(dict.fromkeys(usual.values())))
    assert len(column.levels) == n_levels
    assert {label: column.levels[column.code(label)] for label in labels} == usual


@pytest.mark.parametrize(
    ("levels", "label"),
    [
        (("N", "S", "E", "W"), False),
        (("NO", "SE"), "0"),
        (("0", "1", "2"), "N"),
        (("ab", "AB"), "Ab"),
        (("1.1", "1.10"), "1.100"),
    ],
)
def test_a_label_is_not_guessed(levels, label):
    assert Column("x", "category", levels).code(label) == len(levels)
