"""A tree of 16 dense leaves at each lookahead, against CLARITree's own search at depth 4."""

import pandas as pd

from benchmarks import readable_peers
from benchmarks.datasets import PAPER
from benchmarks.options import parse_options
from benchmarks.report import Target, publish
from benchmarks.resumable import ResultFile
from nidt import TreeRegressor

PEER, JUDGED = "CLARITree", "lookahead=2"
MODELS = {
    f"lookahead={levels}": lambda seed, levels=levels: TreeRegressor(
        max_leaves=16, max_terms=None, lookahead=levels, random_state=seed, n_jobs=1
    )
    for levels in range(3)
} | {PEER: readable_peers.MODELS[PEER]}


def main() -> None:
    options = parse_options("lookahead", __doc__, PAPER)
    if options.out is not None:  # readable_peers makes the same slow fits
        earlier = ResultFile(options.out.with_name("readable_peers.csv")).read()
        if rows := earlier[earlier["model"] == PEER].to_dict("records"):
            ResultFile(options.out).append(*rows)
    results = readable_peers.run(MODELS, options)

    all_r2 = readable_peers.means(results, "r2", MODELS, options)
    r2 = all_r2.dropna()
    seconds = readable_peers.means(results, "cpu_seconds", MODELS, options).loc[r2.index]
    limit = readable_peers.CPU_LIMITS[PEER]
    scope = f"on the {len(r2)} of {len(all_r2)} tables that it finished in {limit} s"
    speed_up = seconds[PEER] / seconds[JUDGED]
    targets = [
        Target(f"{JUDGED}: R2 minus {PEER}'s {scope}", r2[JUDGED] - r2[PEER], r2.index, "mean", at_least=0),
        Target(f"{JUDGED}: speed-up over {PEER}", speed_up, r2.index, "geometric mean", at_least=20),
    ]
    summary = [
        pd.concat([r2, r2.mean().to_frame("mean").T]).rename_axis("R2"),
        seconds.rename_axis("CPU seconds"),
    ]
    publish(results, summary, targets, ["claritree"], options)


if __name__ == "__main__":
    main()
