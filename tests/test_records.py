"""The file format changes only when its records do.

A failure here means that a runtime class changed. See "Changing the model format" in docs/architecture.md.
"""

from typing import get_args

import msgspec
import msgspec.inspect as types
import pytest
from fixtures.make import HERE
from test_storage import parts_of

import nidt
from nidt import storage
from nidt.model.terms import Term
from nidt.storage import records

FILES = sorted((HERE / f"format-{storage.FORMAT_VERSION}").glob("*.nidt"))
# Files hold these, so a kind's fields never change. A new kind needs no entry until a fixture holds it.
TERM_FIELDS = {
    "slope": {"column": int, "low": float, "high": float, "if_missing": float, "codes": tuple[float, ...]},
    "log": {"column": int, "low": float, "high": float, "if_missing": float, "codes": tuple[float, ...]},
    "level": {"column": int, "first": int, "last": int, "with_missing": bool},
    "unseen": {"column": int, "first": int, "last": int, "with_missing": bool},
    "missing": {"column": int, "codes": tuple[float, ...]},
}


def fields_and_choices(node, place=""):
    """The path of every field below a type, with every tag and every allowed word."""
    if isinstance(node, types.StructType):
        place += f"({node.tag})" if node.tag else ""
        for field in node.fields:
            yield f"{place}.{field.encode_name}"
            if field.name != "terms" and (node.tag, field.name) != ("line", "inputs"):
                yield from fields_and_choices(field.type, f"{place}.{field.encode_name}")
    elif isinstance(node, types.UnionType):
        for member in node.types:
            yield from fields_and_choices(member, place)
    elif isinstance(node, types.CollectionType):
        yield from fields_and_choices(node.item_type, place)
    elif isinstance(node, types.LiteralType):
        yield from (f"{place}={word}" for word in node.values)


def kinds_in(node):
    if isinstance(node, dict):
        yield from (term["kind"] for term in node.get("terms", ()))
        if node.get("type") == "line":
            yield from (term["kind"] for term in node["inputs"])
        yield from kinds_in(list(node.values()))
    elif isinstance(node, list):
        for item in node:
            yield from kinds_in(item)


def test_records_and_runtime_classes_have_the_same_fields_and_choices():
    stored, runtime = (
        set(fields_and_choices(types.type_info(top))) for top in (records.Saved, storage.Saved)
    )
    assert {".model.network.packs.activation=elu", ".model.loss(tweedie).power"} <= stored
    assert {".model.page.curves(line).inputs", ".model.network.inputs.scored"} <= stored
    assert stored == runtime - {".model.embedder"}


def test_no_field_of_a_record_is_optional():
    classes = [*records.Record.__subclasses__(), *records.Variant.__subclasses__()]
    assert [each for each in classes if each.__struct_defaults__] == []


@pytest.mark.parametrize("kind", TERM_FIELDS)
def test_a_stored_kind_of_term_keeps_its_fields(kind):
    (term_class,) = (each for each in get_args(Term) if each.__struct_config__.tag == kind)
    assert {field.encode_name: field.type for field in msgspec.structs.fields(term_class)} == TERM_FIELDS[
        kind
    ]


def test_the_kinds_of_term_in_fixtures_are_pinned():
    assert {kind for path in FILES for kind in kinds_in(parts_of(path)[1])} == set(TERM_FIELDS)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_saving_a_fixture_again_writes_the_same_description_and_arrays(path, tmp_path):
    storage.save(storage.load(path), tmp_path / "model.nidt")
    assert parts_of(tmp_path / "model.nidt")[0]["sha256"] == parts_of(path)[0]["sha256"]


def test_a_runtime_field_without_a_record_cannot_be_saved(tmp_path):
    class Wider(storage.Saved, frozen=True):
        colour: str = "red"

    model = nidt.load(FILES[0]).model_
    with pytest.raises(ValueError, match="colour"):
        storage.save(Wider("TreeRegressor", {}, model), tmp_path / "model.nidt")
    assert not list(tmp_path.iterdir())
