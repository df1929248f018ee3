"""What every benchmark shares: timing, peak memory, and the row that it prints."""

import math
import statistics
import subprocess
import sys
import time
from typing import Any, NamedTuple


class Timed(NamedTuple):
    seconds: float  # the median
    result: Any  # of the run that took the median time


class Row(NamedTuple):
    """One comparison. `ratio` is above 1 where priorly is ahead."""

    workload: str
    peer: str
    ours: str
    theirs: str
    ratio: float

    def __str__(self):
        ratio = "" if math.isnan(self.ratio) else f"{self.ratio:.3g}x"
        return f"| {self.workload} | {self.ours} | {self.peer}: {self.theirs} | {ratio} |"


def timed(function, repeats, warm_up=True):
    """Time `function(seed)` for seeds from 0, after one untimed run that warms every cache."""
    if warm_up:
        function(repeats)
    runs = []
    for seed in range(repeats):
        started = time.perf_counter()
        result = function(seed)
        runs.append(Timed(time.perf_counter() - started, result))
    middle = statistics.median_low(run.seconds for run in runs)
    return next(run for run in runs if run.seconds == middle)


def compare(workload, peer, ours, theirs, quality=lambda result: "", their_quality=None):
    """A row from two timings, with each side's quality beside its time."""
    sides = zip((ours, theirs), (quality, their_quality or quality), strict=True)
    texts = [f"{run.seconds:.3g} s, {judge(run.result)}".rstrip(", ") for run, judge in sides]
    return Row(workload, peer, *texts, theirs.seconds / ours.seconds)


def in_new_process(program, **options):
    """Run Python source. Gives what it printed, and its peak memory in GB (Linux)."""
    peak = "\nprint(next(l for l in open('/proc/self/status') if 'VmHWM' in l).split()[1])"
    done = subprocess.run(
        [sys.executable, "-c", program + peak],
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        **options,
    )
    *lines, kilobytes = done.stdout.splitlines()
    return "\n".join(lines), int(kilobytes) * 1024 / 1e9
