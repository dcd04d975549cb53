"""What a running build tells whoever is watching."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pairsmith.schemas.manifest import StageRecord
from pairsmith.schemas.models import Usage


class Progress(NamedTuple):
    stages: Sequence[StageRecord]
    usage: Usage
    spent: float
    seconds_left: float | None


Watcher = Callable[[Progress], None]


def share_done(records: Sequence[StageRecord], inputs: int, slow: set[str]) -> float:
    """The mean, over the `slow` stages, of the share of its rows that each has finished."""
    share = {records[0].name: records[0].kept / inputs}
    for record in records[1:]:
        before = min(share[parent] for parent in record.parents if parent in share)
        share[record.name] = before * (
            (record.kept + record.rejected) / record.rows_in if record.rows_in else before == 1
        )
    counted = [share[name] for name in slow] or list(share.values())[-1:]
    return sum(counted) / len(counted)
