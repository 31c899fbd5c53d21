"""Neural-Backed Decision Trees: any PyTorch classifier, read as a tree of decisions."""

from nidt.nbdt.hierarchy import Hierarchy
from nidt.nbdt.loss import TreeSupervisionLoss
from nidt.nbdt.module import NBDT

__all__ = ["NBDT", "Hierarchy", "TreeSupervisionLoss"]
