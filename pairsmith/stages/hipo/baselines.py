"""The data of HIPO's SFT and DPO baselines: a response that obeys the system prompt, and one that does not."""

from pairsmith.constraints import kind_of, says_nothing
from pairsmith.constraints.compose import holds_with, kinds_of
from pairsmith.errors import Reject
from pairsmith.pipeline.context import Context
from pairsmith.pipeline.recipe import stage
from pairsmith.schemas.base import Constraint, Origin
from pairsmith.schemas.configs import DpoRow, SftRow
from pairsmith.stages.hipo.rows import Sided, side_name
from pairsmith.stages.judging import GATES
from pairsmith.stages.responding import Response, dpo_row, good_response, sampling_costs, sft_row, worse_response


class Answered(Sided):
    constraints: list[Constraint]  # The system's, and those of the user's that can hold with them.
    response: Response


def _given(text: str) -> Response:
    return Response(text=text, origin=Origin(how="given"), verdicts=[])


@stage(expect=sampling_costs, tally=("side", lambda row: side_name(row.conflict)))
async def respond(row: Sided, context: Context) -> Answered:
    if row.chosen:
        if hollow := says_nothing(row.chosen, row.prompt[-1].content):
            raise Reject(f"the given response {hollow}", row.chosen[:300])
        return Answered(**dict(row), constraints=[], response=_given(row.chosen))
    rules = kinds_of(row.system_constraints)
    allowed = [demand for demand in row.user_constraints if (kind := kind_of(demand)) and holds_with(kind, rules)]
    constraints = row.system_constraints + allowed
    gates = [gate for gate in GATES if gate != "relevant" or not row.conflict]  # Declining may be the right answer.
    return Answered(
        **dict(row), constraints=constraints, response=await good_response(context, row.prompt, constraints, gates)
    )


def as_sft(row: Answered, context: Context) -> list[SftRow]:
    return [sft_row(row.prompt, row.constraints, row.response, "respond")]


@stage(expect=lambda settings: sampling_costs(settings, rows=0.7))
async def disobey(row: Answered, context: Context) -> list[DpoRow]:
    if row.rejected:
        return [dpo_row(row.prompt, [], row.response, _given(row.rejected), "disobey")]
    if row.chosen:
        raise Reject("the input gave a response, but no worse one")
    without_system = row.prompt[1:]
    worse = await worse_response(
        context, row.prompt, row.constraints, row.response, lambda: without_system, row.system_constraints
    )
    return [dpo_row(row.prompt, row.constraints, row.response, worse, "disobey")]
