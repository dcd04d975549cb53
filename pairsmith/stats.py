"""Estimates with their counts and 95% intervals."""

import math
import statistics
from collections.abc import Iterable, Mapping

from pydantic import BaseModel

Z_95 = statistics.NormalDist().inv_cdf(0.975)


class Estimate(BaseModel):
    """`value` is None when nothing was counted, and the interval when too little was."""

    value: float | None
    low: float | None
    high: float | None
    count: int

    def percent(self) -> str:
        if self.value is None:
            return "n/a"
        interval = "" if self.low is None else f"{self.low:.1%} to {self.high:.1%}, "
        return f"{self.value:.1%} ({interval}n={self.count:,})"


def ranked(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    """The commonest first, and equals by name, so that the order in which they were counted does not show."""
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def proportion(hits: float, count: int) -> Estimate:
    """A share, with Wilson's interval."""
    if not count:
        return Estimate(value=None, low=None, high=None, count=0)
    share, spread = hits / count, Z_95**2 / count
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(share * (1 - share) * spread + spread**2 / 4) / (1 + spread)
    return Estimate(value=share, low=max(0.0, centre - half), high=min(1.0, centre + half), count=count)


def mean(values: Iterable[float]) -> Estimate:
    """A mean, with the normal interval."""
    sample = list(values)
    if len(sample) < 2:
        return Estimate(value=sample[0] if sample else None, low=None, high=None, count=len(sample))
    centre, half = statistics.fmean(sample), Z_95 * statistics.stdev(sample) / math.sqrt(len(sample))
    return Estimate(value=centre, low=centre - half, high=centre + half, count=len(sample))
