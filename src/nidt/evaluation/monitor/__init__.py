"""Holding new rows to those of training. `Watch.tally` sums a block of rows, and `judge` reads the total."""

from nidt.evaluation.monitor.monitoring import Monitoring
from nidt.evaluation.monitor.tally import Known, Tally, Watch
from nidt.evaluation.monitor.verdicts import judge

__all__ = ["Known", "Monitoring", "Tally", "Watch", "judge"]
