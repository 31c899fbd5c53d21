"""What WordNet knows about classes: the sense that each one means, and the concepts above it."""

import re
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from nidt.nbdt.hierarchy import Hierarchy

# True of nearly everything, or jargon for the plainer concept next to it.
VACUOUS = frozenset(
    f"{word}.n.{sense:02d}"
    for word, sense in [
        ("entity", 1),
        ("physical_entity", 1),
        ("abstraction", 6),
        ("object", 1),
        ("whole", 2),
        ("thing", 12),
        ("matter", 3),
        ("solid", 1),
        ("causal_agent", 1),
        ("psychological_feature", 1),
        ("attribute", 2),
        ("relation", 1),
        ("group", 1),
        ("instrumentality", 3),
        ("chordate", 1),
        ("placental", 1),
    ]
)
NEIGHBOURS, CLOSEST = 12, 3  # a sense is judged by the closest few of the classes around it
FIRST_SENSE_BONUS = 0.1  # WordNet lists common senses first; the nth gets an nth of this

_ID = re.compile(r"n\d{8}")

Synset = Any  # NLTK has no type annotations


class Concept(NamedTuple):
    depth: int
    key: str
    word: str


def concepts(hierarchy: Hierarchy, ids: Sequence[str | None] | None = None) -> list[frozenset[Concept]]:
    """For each class, all that it is a kind of. The set is empty where WordNet does not know the class."""
    return [
        frozenset(
            Concept(above.max_depth(), above.name(), above.lemma_names()[0].replace("_", " "))
            for above in (_lineage(sense) if sense else ())
            if above.name() not in VACUOUS
        )
        for sense in senses(hierarchy, ids)
    ]


def senses(hierarchy: Hierarchy, ids: Sequence[str | None] | None = None) -> list[Synset | None]:
    """Each class's synset: the one that its id gives, or the sense of its name that suits its neighbours."""
    classes = hierarchy.classes
    if ids is None:
        ids = [name if _ID.fullmatch(name) else None for name in classes]
    elif isinstance(ids, str) or len(ids) != len(classes):
        raise ValueError(f"ids must list a WordNet id, or None, for each of the {len(classes):,} classes.")
    reader = load()
    options = [
        _look_up_name(reader, name) if given is None else [_look_up_id(reader, given, name)]
        for name, given in zip(classes, ids, strict=True)
    ]
    return [
        _choose(candidates, [options[other] for other in _neighbours(hierarchy, leaf)])
        if candidates
        else None
        for leaf, candidates in enumerate(options)
    ]


def load() -> Any:
    """NLTK's reader, or an error that says what to install."""
    try:
        from nltk.corpus import wordnet
    except ImportError as error:
        raise ImportError(
            "WordNet names need NLTK. Run: pip install '.[wordnet]' && python -m nltk.downloader wordnet"
        ) from error
    try:
        wordnet.ensure_loaded()
    except LookupError:
        raise LookupError(
            "NLTK has no WordNet data. Run: python -m nltk.downloader wordnet, "
            "or set NLTK_DATA to a folder that holds corpora/wordnet."
        ) from None
    return wordnet


def _look_up_id(reader: Any, given: str, name: str) -> Synset:
    from nltk.corpus.reader.wordnet import WordNetError

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # how NLTK reports an unknown offset
            if _ID.fullmatch(given):
                return reader.synset_from_pos_and_offset("n", int(given[1:]))
            return reader.synset(given)
    except (UserWarning, WordNetError, TypeError, ValueError, KeyError):
        raise ValueError(
            f"WordNet has no id {given!r}, given for the class {name!r}. "
            "An id looks like 'n02084071' or 'dog.n.01'."
        ) from None


def _look_up_name(reader: Any, name: str) -> list[Synset]:
    """The senses that most of a name's comma-separated synonyms share, or else those of its last word."""
    person, insult = reader.synset("person.n.01"), reader.synset("unwelcome_person.n.01")

    def nouns(words: list[str]) -> list[Synset]:
        found = reader.synsets("_".join(words), "n") if words and not words[-1].isdigit() else []
        found = [sense for sense in found if not sense.instance_hypernyms()] or found  # a crane before Crane
        found = [sense for sense in found if insult not in _lineage(sense)] or found  # "skunk"
        if found and person not in _lineage(found[0]):  # a later sense that is a person is often slang
            return [sense for sense in found if person not in _lineage(sense)]
        return found

    synonyms = [synonym.replace("_", " ").split() for synonym in name.split(",")]
    found = [sense for words in synonyms for sense in nouns(words)] or nouns(synonyms[0][-1:])
    most = max(map(found.count, found), default=0)
    return [sense for sense in dict.fromkeys(found) if found.count(sense) == most]


def _neighbours(hierarchy: Hierarchy, leaf: int) -> list[int]:
    """The other classes, nearest in the hierarchy first."""
    found, node = {leaf: None}, leaf
    while node != hierarchy.root and len(found) <= NEIGHBOURS:
        node = int(hierarchy.parent[node])
        found |= dict.fromkeys(hierarchy.members(node))
    return list(found)[1 : NEIGHBOURS + 1]


def _choose(candidates: list[Synset], neighbours: list[list[Synset]]) -> Synset:
    def score(rank: int) -> float:
        likeness = [
            max((_likeness(candidates[rank], other) for other in each), default=0.0) for each in neighbours
        ]
        return sum(sorted(likeness)[-CLOSEST:]) / CLOSEST + FIRST_SENSE_BONUS / (rank + 1)

    return candidates[max(range(len(candidates)), key=score)]


def _likeness(one: Synset, other: Synset) -> float:
    first, second = _lineage(one), _lineage(other)
    return 2 * len(first & second) / (len(first) + len(second))


@cache
def _lineage(sense: Synset) -> frozenset[Synset]:
    return frozenset(above for path in sense.hypernym_paths() for above in path)
