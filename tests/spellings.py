"""Category columns, each as its levels and other cells to score, for the tests of both exports."""

import numpy as np
import pandas as pd

from nidt import TreeRegressor

FLAGS = [
    " YES ",
    "y",
    "True",
    "1",
    "1.0",
    "N",
    "\tfalse\n",
    "0",
    "nO",
    "maybe",
    "2",
    "01",
    "N/A",
    " null",
    "",
]
SPELLINGS = {
    "words": (["yes", "no"], FLAGS),
    "letters": (["Y", "N", "U"], FLAGS),
    "bits": (["1", "0"], FLAGS),
    "compass": (["N", "S", "E", "W"], FLAGS),
    "spacing": (
        ["New York", "NewYork", "a (b) [c].*"],
        ["new   york ", "NEW\xa0\tYORK", "\u3000newyork", "new yo rk", "A  (B) [C].*", "a (b) [c]xx", "?"],
    ),
    "alphabets": (
        ["Émile", "Москва", "STRASSE", "İzmir", "οδός", "m²"],
        ["éMILE", "E\u0301MILE", "Emile", "мОСКВА", "Straße", "İZMIR", "izmir", "ΟΔΌΣ", "M²", "m2"],
    ),
    "numbers": (
        ["7", "2.5", "0.5", "-30", "1.1", "1.10"],
        ["007", "+7.00", "2.50", ".5", "-30.0", "-3", "1.100", "70", "0_7", "true"],
    ),
    "long numbers": (
        [str(10**18 + 1), str(10**18 + 2), str(10**18)],
        [f"{10**18 + 2}.0", f"0{10**18 + 1}", str(10**18 + 3), "1"],
    ),
    "days": (["2024-01-31", "2024-02-01"], ["2024-01-31 00:00:00", "2024-02-01T00:00:00Z", "2024-02-02"]),
    "exact": (["ab", "AB", "c", "N/A"], [" ab", "AB ", "Ab", "C", "n/a", "null"]),
}


def one_value_a_level(levels, *, exact=False):
    """A model that tells apart each level of the column `c`, a gap and an unseen level."""
    cells = pd.Series([*levels, None] * 30, dtype=object)
    target = np.arange(len(cells)) % (len(levels) + 1) * 10.0
    settings = {"exact_labels": True} if exact else {}
    model = TreeRegressor(max_leaves=1, max_terms=None, categorical=["c"], **settings)
    model.fit(pd.DataFrame({"c": cells}), target**1.5)
    assert len(model.model_.schema.columns[0].levels) == len(levels)
    return model


def spelt(name):
    levels, others = SPELLINGS[name]
    cells = pd.Series([*levels, *others, "unheard of", None], dtype=object)
    return one_value_a_level(levels, exact=name == "exact"), pd.DataFrame({"c": cells})
