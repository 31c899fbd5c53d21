import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from nidt.nbdt import NBDT, Hierarchy, wordnet
from nidt.nbdt.naming import name_nodes, node_names, wordnet_names

CLASSES = ["cat", "dog", "deer", "horse", "automobile", "truck", "airplane", "ship"]
GROUPS = [[["cat", "dog"], ["deer", "horse"]], [["automobile", "truck"], ["airplane", "ship"]]]


def flatten(groups):
    return [leaf for each in groups for leaf in flatten(each)] if isinstance(groups, list) else [groups]


def build(groups):
    return Hierarchy.from_taxonomy(groups, flatten(groups))


def inner_names(groups, ids=None):
    return list(name_nodes(build(groups), ids).names[len(flatten(groups)) :])


def random_hierarchy(classes, seed):
    return Hierarchy.induce(np.random.default_rng(seed).normal(size=(len(classes), 6)), classes)


def assert_told_apart(hierarchy, names):
    assert all(names)
    for node, children in enumerate(hierarchy.children):
        assert len({names[each] for each in (node, *children)}) == len(children) + 1


@pytest.fixture(scope="module")
def reader():
    try:
        return wordnet.load()
    except (ImportError, LookupError) as error:
        if os.environ.get("NIDT_REQUIRE_WORDNET"):
            raise
        pytest.skip(str(error))


def test_nodes_are_named_after_members_without_nltk(monkeypatch):
    monkeypatch.setitem(sys.modules, "nltk.corpus", None)
    names = node_names(build(GROUPS))
    assert names[8:11] == ("cat or dog", "deer or horse", "cat, deer and 2 more")
    assert names[-1] == "any class"
    with pytest.raises(ImportError, match=r"\.\[wordnet\]"):
        name_nodes(build(GROUPS))


@pytest.mark.parametrize("count", [2, 10, 100, 1000])
def test_member_names_tell_relatives_apart(count):
    hierarchy = random_hierarchy([f"class {index}" for index in range(count)], seed=count)
    assert_told_apart(hierarchy, node_names(hierarchy))


def test_synonyms_are_dropped_unless_they_tell_classes_apart():
    names = node_names(build(["tench, Tinca tinca", "maillot", "maillot, tank suit"]))
    assert names[:3] == ("tench", "maillot", "maillot, tank suit")


def test_missing_data_says_how_to_get_it():
    pytest.importorskip("nltk")
    code = "import nltk; nltk.data.path.clear(); from nidt.nbdt import wordnet; wordnet.load()"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "python -m nltk.downloader wordnet" in result.stderr.splitlines()[-1]


def test_plain_names_get_their_lowest_common_hypernym(reader):
    expected = ["carnivore", "ungulate", "mammal", "motor vehicle", "craft", "vehicle", "any class"]
    assert inner_names(GROUPS) == expected


@pytest.mark.parametrize("pair", [("beagle", "poodle"), ("oak", "maple"), ("violin", "cello")])
def test_agrees_with_nltk(reader, pair):
    first, second = wordnet.senses(build(list(pair)))
    lowest = first.lowest_common_hypernyms(second)[0]
    assert inner_names(list(pair)) == [lowest.lemma_names()[0].replace("_", " ")]


def test_a_sense_suits_its_neighbours(reader):
    def crane(*others):
        return wordnet.senses(build(["crane", *others]))[0].name()

    assert crane("heron", "stork", "flamingo") == "crane.n.05"
    assert crane("hoist", "winch", "elevator") == "crane.n.04"


def test_animals_are_not_read_as_insults(reader):
    assert inner_names(["skunk", "worm"]) == ["animal"]


def test_ids_settle_the_sense(reader):
    assert inner_names(["a", "b"], ["n02084071", "cat.n.01"]) == ["carnivore"]
    assert inner_names(["a", "cat"], ["dog.n.01", None]) == ["carnivore"]
    assert inner_names(["n02084071", "n02121620"]) == ["carnivore"]


@pytest.mark.parametrize("bad", ["n00000001", "n99999999", "dog", "dog.n.99", "nothing_at_all.n.01", 7])
def test_a_bad_id_names_its_class(reader, bad):
    with pytest.raises(ValueError, match="for the class 'b'"):
        inner_names(["a", "b"], ["dog.n.01", bad])


def test_ids_must_match_the_classes(reader):
    with pytest.raises(ValueError, match="each of the 2 classes"):
        inner_names(["a", "b"], ["dog.n.01"])


def test_vacuous_and_unknown_groups_are_named_after_members(reader):
    names = inner_names([["dog", "democracy"], ["qzx", "LABEL_1"], ["0", "1"]])
    assert names == ["dog or democracy", "qzx or LABEL_1", "0 or 1", "any class"]


def test_a_stray_class_gives_mostly(reader):
    assert inner_names([["beagle", "poodle", "collie", "teapot"], "ship"])[0] == "mostly dog"


def test_a_child_does_not_repeat_its_parent(reader):
    names = inner_names([[["beagle", "poodle"], ["collie", "pug"]], "ship"])
    assert names[:3] == ["beagle or poodle", "collie or pug", "dog"]


@pytest.mark.parametrize("seed", range(5))
def test_wordnet_names_are_true_and_tell_relatives_apart(reader, seed):
    kinds = sorted(reader.synset("carnivore.n.01").closure(lambda each: each.hyponyms()))
    ids = [each.name() for each in kinds if not each.hyponyms()][seed::4]
    hierarchy = random_hierarchy(ids, seed)
    assert_told_apart(hierarchy, name_nodes(hierarchy, ids).names)
    named = [(node, name) for node, name in enumerate(wordnet_names(hierarchy, ids)) if name][len(ids) :]
    assert named
    for node, name in named:
        word = name.removeprefix("mostly ").replace(" ", "_")
        paths = [reader.synset(ids[leaf]).hypernym_paths() for leaf in hierarchy.members(node)]
        share = np.mean([any(word in each.lemma_names() for path in own for each in path) for own in paths])
        assert 0.75 <= share < 1 if name.startswith("mostly ") else share == 1


def test_given_names_stay_unless_overwritten(reader):
    tree = NBDT(torch.nn.Linear(3, 8), CLASSES, hierarchy=[{"pets": CLASSES[:2]}, CLASSES[2:4], CLASSES[4:]])
    assert tree.name_nodes().hierarchy.names[8:11] == ("pets", "ungulate", "vehicle")
    assert tree.name_nodes(overwrite=True).hierarchy.names[8] == "carnivore"
