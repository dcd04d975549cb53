"""Which failure is set against which good response, so that length does not give the label away."""

from typing import TYPE_CHECKING, Any

from pairsmith.constraints.compose import breaks_a_limit_on_length
from pairsmith.errors import Reject
from pairsmith.pipeline.context import Context
from pairsmith.pipeline.recipe import Expect, stage, table_stage
from pairsmith.schemas.base import Record
from pairsmith.schemas.configs import DpoRow
from pairsmith.stages.onpolicy.responses import Improved
from pairsmith.stages.trace.rows import Instruction
from pairsmith.verify import Response, dpo_row

if TYPE_CHECKING:
    import polars as pl


class Pair(Record):
    chosen: Response
    rejected: Response
    is_about_length: bool

    def lean(self) -> int:
        """1 if the longer side wins, and -1 if the shorter does. 0 if neither, or if a rule on length decides."""
        difference = len(self.chosen.text) - len(self.rejected.text)
        return 0 if self.is_about_length else (difference > 0) - (difference < 0)

    def gap(self) -> float:
        shorter, longer = sorted(len(side.text) for side in (self.chosen, self.rejected))
        return 1 - shorter / longer


class Paired(Instruction):
    pairs: list[Pair]  # The one whose sides are nearest in length, and perhaps the nearest that leans the other way.
    source: str
    picked: int = 0


@stage(expect=lambda _: Expect(0.65))
def pair(row: Improved, context: Context) -> Paired:
    failures = [each for each in row.failures() if not row.revised or each.text == row.revised]
    if not failures:
        raise Reject(
            "the policy always passes" if all(each.passed for each in row.samples) else "no sample surely fails"
        )
    pairs = [
        Pair(
            chosen=good, rejected=bad.as_response(), is_about_length=breaks_a_limit_on_length(row.constraints, bad.text)
        )
        for bad in failures
        for good in row.good
    ]
    # An edit stands beside what it was made from, unless another failure is needed to even the lengths out.
    first = min(pairs, key=lambda each: (each.chosen.unedited != each.rejected.text, each.gap()))
    others = sorted((each for each in pairs if each.lean() * first.lean() < 0), key=Pair.gap)
    fields = {name: getattr(row, name) for name in Instruction.model_fields}
    return Paired(**fields, pairs=[first, *others[:1]], source=row.source)


def _leans(row: Paired, context: Context) -> dict[str, Any]:
    return {"lean": row.pairs[0].lean(), "has_choice": len(row.pairs) > 1, "cost": row.pairs[-1].gap()}


@table_stage(_leans)
def even_lengths(frame: "pl.DataFrame", context: Context) -> dict[int, dict[str, int]]:
    """As many prompts take their second pair as bring the longer side's wins to a half. None is dropped."""
    import polars as pl

    surplus = int(frame["lean"].sum())
    can_turn = pl.col("has_choice") & (pl.col("lean") * surplus > 0)
    turned = frame.with_row_index("place").filter(can_turn).sort("cost", "place").head(abs(surplus) // 2)
    return {place: {"picked": 1} for place in turned["place"]}


def as_dpo(row: Paired, context: Context) -> list[DpoRow]:
    picked = row.pairs[row.picked]
    context.rules.count_rejected_side(row.constraints, picked.rejected.text, picked.rejected.verdicts)
    return [dpo_row(row.prompt(), row.constraints, picked.chosen, picked.rejected, row.source)]
