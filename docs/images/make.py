"""Draw the README's picture again: python -m docs.images.make DATA_FOLDER"""

import argparse
from pathlib import Path

import nidt
from benchmarks.datasets import load

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the benchmarks' data folder")
    X, y = load("insurance", parser.parse_args().data)
    model = nidt.NIDTRegressor(max_leaves=3, max_terms=3, random_state=0).fit(X, y)
    model.plot().savefig(Path(__file__).with_name("tree.png"), dpi=160)
