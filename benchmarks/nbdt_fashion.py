"""A small network trained from scratch with the tree supervision loss, against its plain twin."""

import argparse
import gzip
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from benchmarks.options import RESULTS, Options
from benchmarks.report import Target, publish
from nidt.nbdt import NBDT, TreeSupervisionLoss

CLASSES = [
    "T-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
]
SEEDS, EPOCHS, BATCH = 3, 4, 128


def read(folder: Path, split: str) -> tuple[Tensor, Tensor]:
    def payload(name: str, header: int) -> Tensor:
        content = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header))

    return payload("images-idx3", 16).view(-1, 1, 28, 28) / 128 - 1, payload("labels-idx1", 8).long()


def make_network(seed: int) -> nn.Module:
    torch.manual_seed(seed)
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 5, stride=2, padding=2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 64), nn.ReLU(), nn.Linear(64, len(CLASSES))),
    ).to(memory_format=torch.channels_last)


def train(network: nn.Module, loss: Callable[..., Tensor], images: Tensor, labels: Tensor, seed: int) -> None:
    generator = torch.Generator().manual_seed(seed)
    batches = [
        rows for _ in range(EPOCHS) for rows in torch.randperm(len(labels), generator=generator).split(BATCH)
    ]
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=len(batches))
    for step, rows in enumerate(batches):
        optimiser.zero_grad()
        loss(network(images[rows]), labels[rows], step / len(batches)).backward()
        optimiser.step()
        schedule.step()


def measure(training: tuple[Tensor, Tensor], images: Tensor, labels: Tensor, seed: int) -> dict[str, float]:
    """The twins share their first weights and their batches. The trained plain one gives the hierarchy."""
    plain = make_network(seed)
    train(plain, lambda logits, targets, _: nn.functional.cross_entropy(logits, targets), *training, seed)
    untuned = NBDT(plain, CLASSES)
    tree = NBDT(make_network(seed), hierarchy=untuned.hierarchy)
    train(tree.classifier, TreeSupervisionLoss(tree), *training, seed)
    with torch.no_grad():
        predictions = {
            "plain twin": plain(images).argmax(1),
            "plain twin as a soft tree": untuned.predict(images),
            "soft": tree.predict(images),
            "hard": tree.predict(images, hard=True),
        }
    return {name: 100 * float((each == labels).double().mean()) for name, each in predictions.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.nbdt_fashion", description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of Fashion-MNIST's four .gz files")
    folder = parser.parse_args().folder
    torch.set_num_threads(1)
    training, test = read(folder, "train"), read(folder, "t10k")
    results = pd.DataFrame({"seed": seed} | measure(training, *test, seed) for seed in range(SEEDS))
    summary = results.drop(columns="seed").mean().to_frame("fashion-mnist").T
    lost = summary["plain twin"] - summary["soft"]
    target = Target("Points of accuracy behind the plain twin", lost, ["fashion-mnist"], "mean", at_most=0.5)
    publish(
        results,
        summary,
        [target],
        [],
        Options(folder, ["fashion-mnist"], SEEDS, RESULTS / "nbdt_fashion.csv"),
    )


if __name__ == "__main__":
    main()
