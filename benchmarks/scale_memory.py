"""Print the peak bytes of one fit, table included. It has a process to itself, as a peak cannot be reset."""

import sys
from pathlib import Path

from benchmarks.scale_tables import make_table
from nidt import NIDTRegressor


def peak_resident_bytes() -> int:
    """Linux only. `getrusage` would not do: its peak starts from that of the parent process."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(fields["VmHWM"].split()[0])


if __name__ == "__main__":
    NIDTRegressor(random_state=0).fit(*make_table("narrow", int(sys.argv[1])))
    print(peak_resident_bytes())
