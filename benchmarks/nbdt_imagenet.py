"""ResNet-50 as a neural-backed tree, with no fine-tuning: the names of its nodes, and its accuracy."""

import argparse
import zipfile
from pathlib import Path

import pandas as pd
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification

from benchmarks.options import RESULTS
from benchmarks.report import describe_machine
from nidt.files import atomic_path
from nidt.nbdt import NBDT, Hierarchy
from nidt.nbdt.naming import MOSTLY, name_nodes, top_down, wordnet_names
from nidt.nbdt.wordnet import senses

MODEL = "microsoft/resnet-50"
BATCH = 8


def logits_of(tree: NBDT, archive: zipfile.ZipFile, files: list[str]) -> torch.Tensor:
    processor, parts = AutoImageProcessor.from_pretrained(MODEL), []
    for start in range(0, len(files), BATCH):
        images = [Image.open(archive.open(name)).convert("RGB") for name in files[start : start + BATCH]]
        parts.append(tree.logits(**processor(images, return_tensors="pt")))
    return torch.cat(parts)


def accuracies(hierarchy: Hierarchy, logits: torch.Tensor) -> pd.DataFrame:
    """The trees read the kept logits through an identity layer, so that the network runs only once."""
    identity = torch.nn.Linear(len(logits), len(logits), bias=False)
    torch.nn.init.eye_(identity.weight)
    predictions = {"network": logits.argmax(1)}
    for rule in ("mean", "logsumexp"):
        tree = NBDT(identity, hierarchy=hierarchy, rule=rule)
        predictions[f"{rule}, soft"] = tree.predict(logits)
        predictions[f"{rule}, hard"] = tree.predict(logits, hard=True)
    truth = torch.arange(len(logits))
    rows = [(name, f"{(each == truth).float().mean():.1%}") for name, each in predictions.items()]
    return pd.DataFrame(rows, columns=["prediction", "accuracy"])


def count_names(hierarchy: Hierarchy, ids: list[str] | None) -> dict[str, object]:
    inner = top_down(hierarchy)
    from_wordnet = [name for name in wordnet_names(hierarchy, ids)[len(hierarchy.classes) :] if name]
    mostly = sum(name.startswith(MOSTLY) for name in from_wordnet)
    names, parent = name_nodes(hierarchy, ids).names, hierarchy.parent

    def repeats(node: int) -> bool:
        relatives = (parent[node], *hierarchy.children[parent[node]])
        return any(names[other] == names[node] for other in relatives if other != node)

    return {
        "given": "ids" if ids else "class names",
        "named": f"{sum(bool(names[node]) for node in inner)} of {len(inner)}",
        "by WordNet": f"{len(from_wordnet)} ({len(from_wordnet) / len(inner):.1%})",
        'of those, "mostly"': mostly,
        "after members": len(inner) - len(from_wordnet),
        "same as parent or sibling": sum(map(repeats, inner[1:])),
    }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.nbdt_imagenet", description=__doc__)
    parser.add_argument("folder", type=Path, help="the data folder, holding images/imagenet_samples_256.zip")
    if not (path := parser.parse_args().folder / "images" / "imagenet_samples_256.zip").is_file():
        parser.error(f"{path} does not exist")
    torch.set_num_threads(1)
    tree = NBDT(AutoModelForImageClassification.from_pretrained(MODEL).eval())
    with zipfile.ZipFile(path) as archive:
        files = sorted(archive.namelist())  # <WordNet id>_<name>.jpg, one for each class in class order
        ids = [name[:9] for name in files]
        names = pd.DataFrame([count_names(tree.hierarchy, ids), count_names(tree.hierarchy, None)])
        accuracy = accuracies(tree.hierarchy, logits_of(tree, archive, files))
    pairs = zip(senses(tree.hierarchy), senses(tree.hierarchy, ids), strict=True)
    agreed = sum(chosen == true for chosen, true in pairs)
    parts = [
        names.to_markdown(index=False),
        f"From class names alone, {agreed:,} of {len(ids):,} classes get the sense that their id gives.",
        accuracy.to_markdown(index=False),
        "The samples, one a class, may be training images: they compare rules and are not held out.",
        describe_machine(["transformers", "nltk"]),
    ]
    print(report := "\n\n".join(parts))
    with atomic_path(RESULTS / "nbdt_imagenet.md") as temporary:
        temporary.write_text(report + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
