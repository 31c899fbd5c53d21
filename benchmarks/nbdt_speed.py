"""Time of the tree's inference and loss against a loop over the nodes, from logits at batch 128."""

import argparse
import timeit
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, nll_loss

from benchmarks.options import RESULTS, Options
from benchmarks.report import Target, publish
from nidt.nbdt import NBDT, TreeSupervisionLoss

BATCH, CLASS_COUNTS = 128, (10, 100, 1000)


def loop_over_nodes(logits: Tensor, nodes: list[list[Tensor]]) -> Tensor:
    """Return log path probabilities, given for each inner node the classes under each of its children."""
    paths = torch.zeros_like(logits)
    for groups in nodes:
        branches = torch.stack([logits[:, members].mean(1) for members in groups], 1).log_softmax(1)
        for child, members in enumerate(groups):
            paths[:, members] += branches[:, child, None]
    return paths


def milliseconds(call: Callable[[], object], repeats: int) -> float:
    return 1000 * min(timeit.repeat(call, number=1, repeat=repeats))


def measure(classes: int) -> list[dict]:
    torch.manual_seed(0)
    tree = NBDT(torch.nn.Linear(256, classes))
    hierarchy, loss = tree.hierarchy, TreeSupervisionLoss(tree)
    nodes = [
        [torch.tensor(hierarchy.members(child)) for child in each] for each in hierarchy.children[classes:]
    ]
    logits, labels = torch.randn(BATCH, classes), torch.randint(classes, (BATCH,))
    tracked = logits.clone().requires_grad_()

    def loop_loss() -> Tensor:
        return cross_entropy(tracked, labels) + nll_loss(loop_over_nodes(tracked, nodes), labels)

    tasks = {
        "inference": (lambda: tree.router(logits, "mean"), lambda: loop_over_nodes(logits, nodes)),
        "loss and backward": (
            lambda: torch.autograd.grad(loss(tracked, labels), tracked),
            lambda: torch.autograd.grad(loop_loss(), tracked),
        ),
    }
    records = []
    for task, (ours, loop) in tasks.items():
        torch.testing.assert_close(ours(), loop())
        times = {"nidt ms": milliseconds(ours, 50), "loop ms": milliseconds(loop, 10)}
        records.append(
            {"task": task, "classes": classes, **times, "speed-up": times["loop ms"] / times["nidt ms"]}
        )
    return records


def main() -> None:
    argparse.ArgumentParser(prog="python -m benchmarks.nbdt_speed", description=__doc__).parse_args()
    torch.set_num_threads(1)
    results = pd.DataFrame(record for classes in CLASS_COUNTS for record in measure(classes))
    summary = results.set_index("task")
    speed_up = summary.loc[summary["classes"] == 1000, "speed-up"]
    targets = [
        Target("Speed-up at 1,000 classes", speed_up, [task], "lowest", at_least=100)
        for task in speed_up.index
    ]
    publish(results, summary, targets, [], Options(Path(), [], 1, RESULTS / "nbdt_speed.csv"))


if __name__ == "__main__":
    main()
