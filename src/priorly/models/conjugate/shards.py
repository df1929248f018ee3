"""A conjugate model's statistics over some rows, which add up to those over all of them."""

from dataclasses import dataclass

import numpy as np

from priorly.distributions.families import Statistics
from priorly.errors import PriorlyError
from priorly.io.streaming.checkpoints import statistic
from priorly.models.conjugate import batch
from priorly.models.conjugate.scan import WORD
from priorly.numerics.arrays import Array


@statistic("GroupedStatistics", {"statistics": "", "groups": "", "fingerprint": ""})
@dataclass(frozen=True, eq=False)
class GroupedStatistics:
    """`groups` label the first axis of `statistics`, if they have one."""

    statistics: Statistics
    groups: Array | None
    fingerprint: int

    def __add__(self, other: "GroupedStatistics") -> "GroupedStatistics":
        own, theirs, groups = self.statistics, other.statistics, None
        if (self.groups is None) != (other.groups is None):
            raise PriorlyError("one fit has groups and the other has none, so they cannot merge")
        if self.groups is not None and other.groups is not None:
            alike = self.groups.dtype.kind == other.groups.dtype.kind
            both = np.concatenate([self.groups, other.groups], dtype=None if alike else object)
            codes, groups = batch.encode(both, None)
            own = own.placed(codes[: len(self.groups)], len(groups))
            theirs = theirs.placed(codes[len(self.groups) :], len(groups))
        if np.shape(own.total) != np.shape(theirs.total):
            raise PriorlyError("the two fits differ in their columns, so they cannot merge")
        with np.errstate(over="ignore", invalid="ignore"):
            total = batch.check_finite(own + theirs)
        return GroupedStatistics(total, groups, (self.fingerprint + other.fingerprint) % WORD)
