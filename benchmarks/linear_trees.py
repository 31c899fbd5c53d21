"""Fit time and test R2 of one tree of depth 4 with dense linear leaves, against CLARITree and linear-tree."""

from benchmarks.datasets import PAPER_OVER_5000_ROWS
from benchmarks.measure import compare, mean_over_splits
from benchmarks.options import parse_options
from benchmarks.peers import claritree_greedy, linear_tree
from benchmarks.report import Target, publish
from nidt import TreeRegressor

DEPTH = 4
MODELS = {
    "nidt": lambda seed: TreeRegressor(
        max_depth=DEPTH, max_leaves=2**DEPTH, max_terms=None, random_state=seed, n_jobs=1
    ),
    "CLARITree Greedy": lambda seed: claritree_greedy(DEPTH),
    "linear-tree": lambda seed: linear_tree(DEPTH),
}
SPEED_UPS = {"CLARITree Greedy": 10, "linear-tree": 150}


def main() -> None:
    tables = PAPER_OVER_5000_ROWS
    options = parse_options("linear_trees", __doc__, tables)
    results = compare(MODELS, options.tables, options.folder, options.splits)

    r2 = mean_over_splits(results, "r2")
    seconds = mean_over_splits(results, "fit_seconds")
    targets = []
    for peer, wanted in SPEED_UPS.items():
        speed_up = seconds[peer] / seconds["nidt"]
        targets += [
            Target(f"Speed-up over {peer}", speed_up, tables, "geometric mean", at_least=wanted),
            Target(f"R2 minus {peer}'s", r2["nidt"] - r2[peer], tables, "mean", at_least=0),
        ]
    summary = r2.add_suffix(" R2").join(seconds.add_suffix(" s"))
    publish(results, summary, targets, ["claritree", "linear-tree"], options)


if __name__ == "__main__":
    main()
