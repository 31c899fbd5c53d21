import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import nidt
from nidt.files import atomic_path
from nidt.storage import container


@pytest.fixture
def path(informed, tmp_path):
    informed.save(tmp_path / "model.nidt")
    return tmp_path / "model.nidt"


def parts_of(path):
    with safetensors.safe_open(path, "np") as file:
        header = file.metadata()
    return header, json.loads(header["model"]), safetensors.numpy.load(path.read_bytes())


def rewrite(path, header, saved, arrays):
    """With a fresh checksum, so that the checks behind it are reached."""
    header = header | {"model": json.dumps(saved), "sha256": container.checksum(json.dumps(saved), arrays)}
    safetensors.numpy.save_file(arrays, path, header)


def test_a_loaded_model_is_the_saved_one(fitted, new_customers, tmp_path):
    X, _ = new_customers
    fitted.save(tmp_path / "model.nidt")
    loaded = nidt.load(tmp_path / "model.nidt")
    assert type(loaded) is type(fitted)
    assert loaded.get_params() == fitted.get_params()
    assert str(loaded.rules()) == str(fitted.rules())
    assert_array_equal(loaded.feature_names_in_, X.columns)
    assert_allclose(loaded.predict(X), fitted.predict(X), rtol=1e-12)


def test_equal_models_are_equal_files(make, fitted, customers, tmp_path):
    fitted.save(tmp_path / "first.nidt")
    make().fit(*customers).save(tmp_path / "refitted.nidt")
    nidt.load(tmp_path / "first.nidt").save(tmp_path / "loaded.nidt")
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_another_process_saves_the_same_bytes(path):
    script = "import sys, nidt.storage as s; s.save(s.load(sys.argv[1]), sys.argv[2])"
    subprocess.run([sys.executable, "-c", script, path, copy := path.with_name("copy.nidt")], check=True)
    assert copy.read_bytes() == path.read_bytes()


def test_reading_a_file_imports_no_training_library(path):
    script = (
        "import sys, nidt.storage; nidt.storage.load(sys.argv[1]);"
        "print(*{'torch', 'numba', 'sklearn'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", script, path], text=True).split()


def test_settings_of_numpy_types_are_saved(numbers, tmp_path):
    model = nidt.TreeRegressor(max_leaves=np.int64(3), categorical=np.array([3]), l1_ratio=np.float32(0.5))
    model.fit(numbers[0].round(1), numbers[1]).save(tmp_path / "model.nidt")
    loaded = nidt.load(tmp_path / "model.nidt")
    assert (loaded.max_leaves, loaded.categorical, loaded.l1_ratio) == (3, [3], 0.5)


def test_the_network_of_a_loaded_model_can_be_reused(path, informed, customers):
    X, y = customers
    model = nidt.NIDTRegressor(network=nidt.load(path).network_, max_correction=None)
    assert_allclose(model.fit(X, y).predict(X), informed.predict(X))


def test_loading_and_predicting_import_neither_torch_nor_numba(path, informed):
    row = [40, 31.5, "south", True, "2021-05-01"]
    script = (
        f"import sys, nidt; model = nidt.load(sys.argv[1]); str(model.rules()); model.embed([{row}]);"
        f"print(model.predict([{row}])[0], *{{'torch', 'numba'}} & set(sys.modules))"
    )
    prediction, *imported = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert not imported
    assert float(prediction) == pytest.approx(informed.predict([row])[0])


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:100],
        lambda data: data[:-1],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b"south", b"mouth"),
        lambda data: b"age,bmi\n1,2\n",
        lambda data: safetensors.numpy.save({"weight": np.ones(3)}),
    ],
)
def test_damaged_bytes_are_refused(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"model\.nidt is damaged or is not a nidt model"):
        nidt.load(path)


@pytest.mark.parametrize(
    ("part", "name", "value", "message"),
    [
        ("tree", "column", 99, "out of range"),
        ("tree", "column", -1, "out of range"),
        ("tree", "level_start", 10**6, "out of range"),
        ("tree", "right", 0, "do not form a tree"),
        ("tree", "left", 999, "do not form a tree"),
        ("tree", "threshold", np.nan, "not finite"),
        ("basis", "scale", 0, "empty range"),
        ("network", "bias", np.inf, "not finite"),
    ],
)
def test_impossible_values_are_refused(path, part, name, value, message):
    header, saved, arrays = parts_of(path)
    arrays[saved["model"][part][name]][0] = value
    rewrite(path, header, saved, arrays)
    with pytest.raises(ValueError, match=message):
        nidt.load(path)


@pytest.mark.parametrize(
    "edit",
    [
        lambda saved: saved["model"].pop("tree"),
        lambda saved: saved["model"].update(formulas="absent"),
        lambda saved: saved["model"]["basis"]["terms"][0].pop("kind"),
        lambda saved: saved["model"]["basis"]["terms"][0].update(column="age"),
        lambda saved: saved["model"]["schema"]["columns"][0].pop("exact"),
        lambda saved: saved["model"]["schema"]["columns"].pop(),
        lambda saved: saved.update(estimator="Other"),
        lambda saved: saved["parameters"].update(colour="red"),
        lambda saved: saved["parameters"].update(loss=[]),
    ],
)
def test_a_wrong_description_is_refused(path, edit):
    header, saved, arrays = parts_of(path)
    fields = set(saved["model"])
    edit(saved)
    assert set(saved["model"]) <= fields  # an unknown field would be refused before the check in question
    rewrite(path, header, saved, arrays)
    with pytest.raises(ValueError, match="damaged"):
        nidt.load(path)


@pytest.mark.parametrize("field", ["network", "full_leaves"])
def test_a_network_and_the_formulas_that_use_it_come_together(path, field):
    header, saved, arrays = parts_of(path)
    assert saved["model"][field] is not None
    saved["model"][field] = None
    rewrite(path, header, saved, arrays)
    with pytest.raises(ValueError, match="damaged") as refusal:
        nidt.load(path)
    assert "unknown field" not in str(refusal.value)


def test_the_shape_of_every_array_is_checked(path):
    header, saved, arrays = parts_of(path)
    rewrite(path, header, saved, arrays)
    nidt.load(path)
    for name, array in arrays.items():
        rewrite(path, header, saved, arrays | {name: array[None]})
        with pytest.raises(ValueError, match="damaged"):
            nidt.load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    header, saved, arrays = parts_of(path)
    rewrite(path, header | {"format_version": "99"}, saved, arrays)
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        nidt.load(path)


@pytest.mark.parametrize("in_network", [False, True])
def test_an_unknown_kind_of_term_is_named(path, in_network):
    header, saved, arrays = parts_of(path)
    owner = saved["model"]["network"]["inputs"] if in_network else saved["model"]
    owner["basis"]["terms"][-1] = {"kind": "spiral", "turns": 3}
    rewrite(path, header, saved, arrays)
    with pytest.raises(ValueError, match=r"model\.nidt has a kind of term .*: 'spiral'\. Upgrade"):
        nidt.load(path)


@pytest.mark.parametrize(("column", "value"), [("region", -1), ("region", 99), ("joined", 1e18)])
def test_a_value_that_its_column_cannot_hold_is_refused(path, customers, column, value):
    header, saved, arrays = parts_of(path)
    arrays[saved["model"]["columns"]["typical"]][customers[0].columns.get_loc(column)] = value
    rewrite(path, header, saved, arrays)
    with pytest.raises(ValueError, match=f"values for '{column}' do not fit"):
        nidt.load(path)


def test_a_split_on_missing_dates_is_kept(customers, tmp_path):
    X = customers[0][["joined"]]
    nidt.TreeRegressor(leaf_model="constant").fit(X, X["joined"].isna() * 1.0).save(tmp_path / "model.nidt")
    assert_allclose(nidt.load(tmp_path / "model.nidt").predict(X), X["joined"].isna(), atol=0.1)


def test_the_size_limit_holds_for_saving_and_loading(path, informed, monkeypatch):
    monkeypatch.setattr(container, "MAX_FILE_BYTES", path.stat().st_size - 1)
    for action in (nidt.load, informed.save):
        with pytest.raises(ValueError, match="the limit for a model file"):
            action(path)


def test_a_failed_write_keeps_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(OSError, match="full"), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise OSError("The disk is full.")
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_bad_paths_are_explained(informed, tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        informed.save(tmp_path / "absent" / "model.nidt")
    with pytest.raises(IsADirectoryError):
        informed.save(tmp_path)
    with pytest.raises(FileNotFoundError):
        nidt.load(tmp_path / "absent.nidt")


def test_a_leaf_with_levels_is_refused(customers, tmp_path):
    X, y = customers
    nidt.TreeRegressor(leaf_model="constant").fit(X[["region"]], y).save(path := tmp_path / "model.nidt")
    header, saved, arrays = parts_of(path)
    arrays[saved["model"]["tree"]["level_start"]][-1] = 1
    rewrite(path, header, saved, arrays)
    with pytest.raises(ValueError, match="a leaf has"):
        nidt.load(path)


def test_a_leaf_without_class_shares_is_refused(numbers, tmp_path):
    model = nidt.TreeClassifier(leaf_model="constant").fit(numbers[0], np.digitize(numbers[1], [-1, 2]))
    model.save(path := tmp_path / "model.nidt")
    header, saved, arrays = parts_of(path)
    arrays[saved["model"]["formulas"]][0] = 0
    rewrite(path, header, saved, arrays)
    with pytest.raises(ValueError, match="classes' shares"):
        nidt.load(path)


def test_a_model_file_is_not_saved_under_a_workbooks_name(numbers, tmp_path):
    with pytest.raises(ValueError, match="to_workbook"):
        nidt.TreeRegressor().fit(*numbers).save(tmp_path / "tariff.xlsx")
