"""What changes between two models on the same rows: scores, totals, and who moves how far."""

from nidt.evaluation.compare.comparison import Comparison, compare_pair
from nidt.evaluation.compare.pair import Pair, common_loss

__all__ = ["Comparison", "Pair", "common_loss", "compare_pair"]
