"""Accuracy of an NBDT against the flat linear head that it starts from, on frozen DINOv2 features."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from threadpoolctl import threadpool_limits

from benchmarks.nbdt_features import load
from benchmarks.options import RESULTS, Options
from benchmarks.report import Target, publish
from nidt.nbdt import NBDT, Hierarchy

ALLOWED_LOSS = {"cifar10": 0.5, "cifar100": 1.5}
SEEDS = 3


def fit_flat_head(features: np.ndarray, labels: np.ndarray) -> torch.nn.Linear:
    """Fit a logistic regression, with the penalty chosen on a quarter of the training rows."""
    split = StratifiedShuffleSplit(1, test_size=0.25, random_state=0)
    search = GridSearchCV(
        LogisticRegression(max_iter=500, tol=1e-3), {"C": [3e-4, 1e-3, 3e-3, 1e-2]}, cv=split
    )
    best = search.fit(features, labels).best_estimator_
    head = torch.nn.Linear(*best.coef_.T.shape)
    head.load_state_dict({"weight": torch.tensor(best.coef_), "bias": torch.tensor(best.intercept_)})
    return head


def score(predicted: torch.Tensor, labels: torch.Tensor, hierarchy: Hierarchy) -> dict[str, float]:
    """Return the accuracy, and how often a mistake is on the right side of the root, in percent."""
    branch = torch.tensor([hierarchy.path(leaf)[1] for leaf in range(len(hierarchy.classes))])
    wrong = predicted != labels
    chance = (branch.bincount()[branch[labels[wrong]]] - 1) / (len(branch) - 1)
    shares = {
        "accuracy": ~wrong,
        "mistakes in the right branch": branch[predicted[wrong]] == branch[labels[wrong]],
        "by chance": chance,
    }
    return {name: 100 * float(share.double().mean()) for name, share in shares.items()}


def measure(data: dict[str, np.ndarray]) -> list[dict]:
    features, labels, is_test = (torch.from_numpy(data[key]) for key in ("features", "labels", "is_test"))
    train, test = (features[~is_test], labels[~is_test]), features[is_test]
    head = fit_flat_head(train[0].numpy(), train[1].numpy())
    untuned = NBDT(head, data["classes"].tolist())
    records = []
    for seed in range(SEEDS):
        trees = {"before": untuned}
        for name, settings in {"after, labels alone": {"distil": 0}, "after": {}}.items():
            tree = NBDT(head, hierarchy=untuned.hierarchy)
            trees[name] = tree.fine_tune([train], random_state=seed, **settings)
        predictions = {"flat head": head(test).argmax(1)}
        for name, tree in trees.items():
            predictions |= {
                f"soft, {name}": tree.predict(test),
                f"hard, {name}": tree.predict(test, hard=True),
            }
        records += [
            {"seed": seed, "model": name} | score(predicted, labels[is_test], untuned.hierarchy)
            for name, predicted in predictions.items()
        ]
    return records


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.nbdt_cifar", description=__doc__)
    parser.add_argument("folder", type=Path, help="the data folder, holding images/")
    parser.add_argument("cache", type=Path, help="a folder to keep the features in")
    given = parser.parse_args()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        results = pd.DataFrame(
            {"table": name} | record
            for name in ALLOWED_LOSS
            for record in measure(load(given.folder / "images", given.cache, name))
        )
    summary = results.drop(columns="seed").groupby(["table", "model"], sort=False).mean()
    accuracy = summary["accuracy"].unstack()
    lost = accuracy["flat head"] - accuracy["soft, after"]
    targets = [
        Target("Points of accuracy behind the flat head", lost, [name], "highest", at_most=limit)
        for name, limit in ALLOWED_LOSS.items()
    ]
    options = Options(given.folder, list(ALLOWED_LOSS), SEEDS, RESULTS / "nbdt_cifar.csv")
    publish(results, summary.reset_index("model"), targets, ["transformers"], options)


if __name__ == "__main__":
    main()
