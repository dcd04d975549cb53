"""A response that meets every constraint, and a worse one."""

from pairsmith.pipeline.context import Context
from pairsmith.pipeline.recipe import stage
from pairsmith.schemas.base import Message, user
from pairsmith.schemas.configs import DpoRow, SftRow
from pairsmith.stages.costs import sampling_costs
from pairsmith.stages.picking import with_constraints
from pairsmith.stages.trace.rows import Answered, Instruction
from pairsmith.verify import dpo_row, good_response, sft_row, worse_response

BY_COUNT = ("constraints", lambda row: len(row.constraints))


@stage(expect=sampling_costs, tally=BY_COUNT)
async def respond(row: Instruction, context: Context) -> Answered:
    return Answered(**dict(row), response=await good_response(context.sampling(), row.prompt(), row.constraints))


def as_sft(row: Answered, context: Context) -> list[SftRow]:
    return [sft_row(row.prompt(), row.constraints, row.response, "respond")]


@stage(expect=lambda settings: sampling_costs(settings, samples=1.1, rows=0.9))
async def worsen(row: Answered, context: Context) -> list[DpoRow]:
    def ask_for() -> list[Message]:
        target = context.rng.choice(row.constraints)
        *earlier, last = with_constraints(row.base(), [other for other in row.constraints if other != target])
        request = context.prompts.render("worse", request=last.content, target=target, language=row.language())
        return [*earlier, user(request)]

    worse = await worse_response(context.sampling(), row.prompt(), row.constraints, row.response, ask_for)
    return [dpo_row(row.prompt(), row.constraints, row.response, worse, "worsen")]
