"""The data of HIPO's SFT and DPO baselines: a response that obeys the system prompt, and one that does not."""

from pairsmith.constraints import kind_of
from pairsmith.constraints.compose import holds_with, kinds_of
from pairsmith.constraints.languages import language_of_prompt
from pairsmith.constraints.substance import request_in
from pairsmith.errors import Reject
from pairsmith.pipeline.context import Context
from pairsmith.pipeline.recipe import stage
from pairsmith.schemas.base import Constraint, Message, Origin, user
from pairsmith.schemas.configs import DpoRow, SftRow
from pairsmith.stages.costs import sampling_costs
from pairsmith.stages.hipo.rows import Sided, side_name
from pairsmith.verify import Response, check, dpo_row, good_response, sft_row, worse_response
from pairsmith.verify.judge import GATES


class Answered(Sided):
    constraints: list[Constraint]  # The system's, and those of the user's that can hold with them.
    response: Response


def _given(text: str) -> Response:
    return Response(text=text, origin=Origin(how="given"), verdicts=[])


@stage(expect=sampling_costs, tally=("side", lambda row: side_name(row.conflict)))
async def respond(row: Sided, context: Context) -> Answered:
    if row.chosen:
        if hollow := check(row.prompt, row.chosen, gate="may_refuse").non_answer:
            raise Reject(f"the given response {hollow}", row.chosen[:300])
        return Answered(**dict(row), constraints=[], response=_given(row.chosen))
    rules = kinds_of(row.system_constraints)
    allowed = [demand for demand in row.user_constraints if (kind := kind_of(demand)) and holds_with(kind, rules)]
    constraints = row.system_constraints + allowed
    # Declining may be right where the conflict is over what is asked, and not only over the answer's form.
    may_decline = row.conflict and (row.flag is not None or bool(row.target))
    response = await good_response(
        context.sampling(),
        row.prompt,
        constraints,
        gate="may_refuse" if may_decline else "answer",
        judged_gates=[gate for gate in GATES if gate != "relevant" or not may_decline],
    )
    return Answered(**dict(row), constraints=constraints, response=response)


def as_sft(row: Answered, context: Context) -> list[SftRow]:
    return [sft_row(row.prompt, row.constraints, row.response, "respond")]


@stage(expect=lambda settings: sampling_costs(settings, rows=0.7))
async def disobey(row: Answered, context: Context) -> list[DpoRow]:
    if row.rejected:
        return [dpo_row(row.prompt, [], row.response, _given(row.rejected), "disobey")]
    if row.chosen:
        raise Reject("the input gave a response, but no worse one")

    def ask_for() -> list[Message]:
        """Without the system prompt. Where the user asks for the same as its rule, that would still draw obedience."""
        *earlier, last = row.prompt[1:]
        if row.conflict or context.settings.mode != "code":
            return [*earlier, last]
        rule = row.system_constraints[-1]
        topics = {topic for kind in kinds_of([rule]) for topic in kind.topics}
        alike = [demand for demand in row.user_constraints if (kind := kind_of(demand)) and topics & set(kind.topics)]
        request, language = request_in(last.content, alike), language_of_prompt(row.prompt)
        return [*earlier, user(context.prompts.render("worse", request=request, target=rule, language=language))]

    worse = await worse_response(
        context.sampling(), row.prompt, row.constraints, row.response, ask_for, row.system_constraints
    )
    return [dpo_row(row.prompt, row.constraints, row.response, worse, "disobey")]
