"""How many cores a container's CPU quota is worth."""

import math
from pathlib import Path

# The quota and its period, in microseconds, under versions 2 and 1 of Linux's control groups.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def within_quota(cores: int, groups: Path = Path("/sys/fs/cgroup")) -> int:
    """`cores`, or fewer if the quota allows fewer to run all the time."""
    for names in _QUOTA_FILES:
        try:
            quota, period = map(int, " ".join((groups / n).read_text() for n in names).split())
        except (OSError, ValueError):
            # No such control group, or a quota of "max".
            continue
        if quota > 0:
            return min(cores, math.ceil(quota / period))
    return cores
