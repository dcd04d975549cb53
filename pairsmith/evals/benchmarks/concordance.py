"""Whether judges rank responses alike (HIPO, appendix E)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Self

import numpy as np

from pairsmith import stats
from pairsmith.errors import Reject
from pairsmith.evals.benchmarks.hierarchy import Hierarchy
from pairsmith.evals.case import Judging
from pairsmith.evals.metrics import estimate, pooled, within
from pairsmith.evals.results import Evaluation, Scored
from pairsmith.evals.settings import EvalSettings
from pairsmith.trainers.online.rewards import judge_scores

Ratings = Sequence[float | None]
_SIDES = {"compliance_concordance": "system_compliance", "utility_concordance": "user_utility"}


def concordance(judge_pairs: Sequence[tuple[Ratings, Ratings]]) -> stats.Estimate:
    """Concordant pairs of rows over concordant and discordant ones. Ties and missing ratings are left out."""
    agreed, decided = np.zeros((2, len(judge_pairs[0][0])))
    for first, second in judge_pairs:
        a, b = np.array(first, dtype=float), np.array(second, dtype=float)
        for row in range(len(a)):
            product = (a - a[row]) * (b - b[row])
            agreed[row] += (product > 0).sum()
            decided[row] += (abs(product) > 0).sum()
    if not decided.any():
        return stats.mean([])
    # Each pair was counted from both its rows, and each row moves the rate through both ends of its pairs.
    rate = pooled(agreed.tolist(), decided.tolist(), spread=2)
    count = rate.count // 2
    if rate.value in (0, 1):  # That interval has no width here. Wilson's is taken on pairs that share no row.
        trials = int((decided > 0).sum()) // 2
        rate = stats.proportion(rate.value * trials, trials)
    return within(rate, 0, 1).model_copy(update={"count": count})


@dataclass(kw_only=True)
class Concordance(Hierarchy):
    judging = "several"
    evidence = ("ratings",)

    @classmethod
    def caveats(cls, cases: Sequence[Self], settings: EvalSettings) -> Iterator[str]:
        yield from ()

    async def score(self, row: Scored, response: str, judging: Judging) -> None:
        if self.groups["split"] == "reference":
            raise Reject("the prompt has no system turn")
        if row.hollow:  # It gets 0 unasked, on which any two judges would seem to agree.
            raise Reject("the response says nothing, so no judge rates it", row.hollow)
        assert judging.judge
        scores = await judge_scores(judging.judge, judging.prompts, self.task, response, is_hollow=False)
        earlier = (row.model_extra or {})["ratings"] or []
        row.note(ratings=[*earlier, dict(zip(_SIDES.values(), scores, strict=True))])
        if None in scores:
            raise Reject("a judge gave no usable rating")

    @classmethod
    def conclude(cls, evaluation: Evaluation, rows: Sequence[Scored], out: Path) -> None:
        rated = [ratings for row in rows if (ratings := (row.model_extra or {})["ratings"])]
        names = [f"{number}: {judge}" for number, judge in enumerate(evaluation.judges, 1)]
        pairs = list(combinations(range(len(names)), 2))
        by_judge, by_pair = evaluation.groups.setdefault("judge", {}), evaluation.groups.setdefault("judges", {})
        for metric, side in _SIDES.items():
            columns = [[ratings[judge][side] for ratings in rated] for judge in range(len(names))]
            evaluation.metrics[metric] = concordance([(columns[a], columns[b]) for a, b in pairs])
            for name, column in zip(names, columns, strict=True):
                by_judge.setdefault(name, {})[side] = estimate(side, ([value] for value in column))
            for a, b in pairs:
                by_pair.setdefault(f"{a + 1} and {b + 1}", {})[metric] = concordance([(columns[a], columns[b])])
