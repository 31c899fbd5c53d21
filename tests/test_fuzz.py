"""Damaged model files and conditions give a ValueError or something that works, and nothing else.

Set NIDT_FUZZ_SCALE to run that many times more cases.
"""

import contextlib
import faulthandler
import json
import os
import random

import numpy as np
import pytest
from fixtures.make import HERE, outputs, read_inputs
from test_storage import parts_of, rewrite

import nidt
from nidt.constraints.binding import bind
from nidt.constraints.parser import parse
from nidt.storage import FORMAT_VERSION

SCALE = int(os.environ.get("NIDT_FUZZ_SCALE", "1"))
FOLDER = HERE / f"format-{FORMAT_VERSION}"
X = read_inputs(FOLDER)

ODD_VALUES = [None, True, 0, -1, 2, 10**30, 0.5, 1e308, -1e308, 1e-320, "", "0", "7", "age", "a\nb", [], {}]
ODD_VALUES += [[[]], ["a", "a"], [1, "a"], {"type": "dict"}, "number", "date", "category", "ignored"]
ODD_NUMBERS = {
    "f": [0, -1, 0.5, 1e4, 1e18, 1e308, -1e308, 1e-320, np.nan, np.inf],
    "i": [0, 1, 2, 3, 4, -1, 2**63 - 1, -(2**63)],
    "b": [True, False],
}
WORDS = ["age", "bmi", "region", "smoker", "joined", "`age`", "_0", "_9", "é", "None", "True", "abs", "if"]
WORDS += ["and", "or", "not", "in", "is", "<", ">=", "==", "!=", "+", "-", "*", "/", "**", "'north'", '"']
WORDS += ["'2021-01-01'", "'9999-99-99'", "0", "1.", "1e308", "1e-999", "9" * 400, "0x1f", "'''", "\ud800"]
WORDS += [*"()[]{},.:;'`#\\\n\t\0"]
CONDITIONS = [
    "age >= 65 and not smoker",
    "region in [ 'north' , 'east' ] or bmi is None",
    "18 <= abs ( age - bmi ** 2 ) / 3 < 40",
    "not ( joined > '2021-01-01' or region != 'west' )",
]

each_model = pytest.mark.parametrize(
    "source", sorted(HERE.glob("format-*/*.nidt")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # absurd numbers overflow


@pytest.fixture(autouse=True)
def no_hang():
    faulthandler.dump_traceback_later(120 * SCALE, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


@contextlib.contextmanager
def named(case):
    try:
        yield
    except Exception as error:
        raise AssertionError(f"{case!r} raised {error!r}") from error


def is_refused_or_works(path):
    """Whether the file loaded."""
    try:
        model = nidt.load(path)
    except ValueError as error:
        assert "damaged" in str(error) and str(path) in str(error)
        return False
    assert str(model.rules())
    try:
        prediction = model.predict(X)
    except ValueError as error:  # a sound model, but of other columns, or one that overflows on these rows
        assert any(cause in str(error) for cause in ("olumn", "features", "not finite", "be decided"))
        return True
    assert len(prediction) == len(model.apply(X)) == len(X)
    assert str(model.explain(X[6:10]))
    return True


def places(node):
    """Every container and key within some JSON."""
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 6)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@each_model
def test_damaged_bytes_are_refused_or_change_nothing(source, tmp_path):
    original, path = source.read_bytes(), tmp_path / "model.nidt"
    expected = outputs(nidt.load(source), X)
    header_end = 8 + int.from_bytes(original[:8], "little")
    for seed in range(60 * SCALE):
        rng, data = random.Random(f"{source.stem} {seed}"), bytearray(original)
        at = rng.randrange(rng.choice([header_end, len(data)]))
        flipped = bytes([data[at] ^ 1 << rng.randrange(8)])
        data[at : at + rng.choice([0, 1, 1, 1, 8, len(data)])] = rng.choice([b"", flipped, rng.randbytes(8)])
        path.write_bytes(data)
        with named(seed):
            try:
                model = nidt.load(path)
            except ValueError as error:
                assert str(path) in str(error)
            else:
                np.testing.assert_equal(outputs(model, X), expected)


@each_model
def test_a_damaged_description_is_refused_or_works(source, tmp_path):
    (header, original, arrays), path, loaded = parts_of(source), tmp_path / "model.nidt", set()
    for seed in range(50 * SCALE):
        rng, saved = random.Random(f"{source.stem} {seed}"), json.loads(json.dumps(original))
        spots = list(places(saved))
        (node, key), (other, other_key) = rng.choice(spots), rng.choice(spots)
        case = (seed, key, node[key])
        if rng.random() < 0.15:
            del node[key]
        else:
            node[key] = rng.choice([*ODD_VALUES, *[json.loads(json.dumps(other[other_key]))] * 6])
        rewrite(path, header, saved, arrays)
        with named(case):
            loaded.add(is_refused_or_works(path))
    assert loaded == {True, False}


@each_model
def test_a_damaged_array_is_refused_or_works(source, tmp_path):
    (header, saved, arrays), path, loaded = parts_of(source), tmp_path / "model.nidt", set()
    fields = {node[key]: key for node, key in places(saved["model"]) if isinstance(node[key], str)}
    for seed in range(30 * SCALE):
        rng = random.Random(f"{source.stem} {seed}")
        name = rng.choice(sorted(arrays))
        array, value = arrays[name].copy(), rng.choice(ODD_NUMBERS[arrays[name].dtype.kind])
        if array.size and rng.random() < 0.6:
            array.flat[rng.choice([rng.randrange(array.size), slice(None)])] = value
        else:
            other_type = array.astype(rng.choice(["f4", "f8", "i8", "u1", "?"]))
            array = rng.choice([array[:0], array[1:], array[..., 1:], array[::-1], array.T, other_type])
        rewrite(path, header, saved, arrays | {name: np.ascontiguousarray(array)})
        with named((seed, fields.get(name), value)):
            loaded.add(is_refused_or_works(path))
    assert loaded == {True, False}


def test_a_damaged_condition_is_refused_or_decides_rows():
    model, n_decided = nidt.load(FOLDER / "bounds_flip_gap.nidt").model_, 0
    values = model.encode(X)
    for seed in range(5000 * SCALE):
        rng = random.Random(seed)
        words = rng.choice(CONDITIONS).split()
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(words))
            words[at : at + rng.randrange(2)] = [rng.choice(WORDS) * rng.choice([1, 1, 1, 1, 2, 300])]
        text = rng.choice([" ", " ", ""]).join(words)
        with named(text):
            try:
                expression = parse(text)
            except ValueError as error:
                assert str(error).startswith("Cannot read the condition")
                continue
            try:
                expression = bind(expression, model.schema)
            except ValueError as error:
                assert "'" in str(error)  # it quotes the column or value at fault
                continue
            truth = model.guard.truth(expression, values)
            assert len(truth.true) == len(X) and not (truth.true & truth.false).any()
            n_decided += 1
    assert n_decided > 20
