"""The groups of each GroupGap in outline, so that a changed page's gaps can be estimated without rows."""

import math

from nidt.constraints import GroupGap
from nidt.model.arrays import Fitted, require
from nidt.model.population import Population


class GroupOutline(Fitted, frozen=True):
    constraint: GroupGap
    mean: float  # of what the constraint averages, under the page alone
    population: Population

    def _check(self) -> None:
        require(math.isfinite(self.mean), "a group has no mean")
