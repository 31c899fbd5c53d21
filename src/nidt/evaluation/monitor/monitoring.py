"""What `monitor` returns: findings that print themselves."""

import msgspec
import pandas as pd

from nidt.evaluation.monitor.results import Findings
from nidt.evaluation.monitor.text import describe

RATES = ("blank", "unseen", "out_of_range")


class Monitoring(Findings, frozen=True):
    """Print it, test `passed`, or call `to_frame` or `to_json` for every figure."""

    def to_frame(self) -> pd.DataFrame:
        """A row for the prediction, the leaves and each column: those with alerts first, then by effect."""
        records = []
        for each in self.stability:
            record = {"kind": each.kind, "name": each.name, "psi": each.psi, "effect": each.effect}
            for name in RATES:
                rate = getattr(each, name)
                record |= {name: rate and rate.observed, f"{name}_expected": rate and rate.expected}
            records.append(record | {"alert": bool(each.alerts), "message": " ".join(each.alerts)})
        frame = pd.DataFrame(records)
        return frame.astype(dict.fromkeys(frame.columns[2:-2], float))

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self), indent=2).decode()

    def __repr__(self) -> str:
        return describe(self)
