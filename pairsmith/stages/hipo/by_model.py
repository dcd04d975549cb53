"""SystemCheck's way: for a real system prompt, messages that respect its rules or push against one.

The system prompt is never changed. A conversation of the input's is one of its two rows as it stands, on the side that
the judge puts it on, and the teacher writes only the last message of the other.
"""

from random import Random

from pairsmith.constraints.scripts import tokens
from pairsmith.errors import FinalReject, Reject
from pairsmith.llm.model import Askable
from pairsmith.pipeline.context import Context
from pairsmith.pipeline.recipe import Expect, stage
from pairsmith.prompts import Prompts
from pairsmith.schemas.base import Message, Record, Verdict, digest, seed_from, text_of, user
from pairsmith.stages.hipo.questions import UserMessage
from pairsmith.stages.hipo.rows import Sided, side_name
from pairsmith.stages.prompts.writing import kinds_of_user
from pairsmith.verify.sampling import first_success


class Side(Record):
    reason: str
    conflicts: bool


async def judge_side(judge: Askable, prompts: Prompts, prompt: list[Message], conflict: bool) -> Verdict:
    """Whether the judge, who is not told what was meant, puts the prompt on this side."""
    side = await judge.ask_json(prompts.render("hipo_confirm", prompt=prompt), Side)
    return Verdict(
        response="prompt",
        constraint=side_name(conflict),
        gate=True,
        passed=side.conflicts == conflict,
        by=judge.name,
        reason=side.reason,
        text_hash=digest(text_of(prompt)),
    )


@stage(expect=lambda _: Expect(asks={"model": 0.7, "judge": 0.3}, overhead=350, reply=60))
async def write_message(row: Sided, context: Context) -> Sided:
    assert context.judge
    if row.flag is not None:
        return row
    if row.prompt[-1].role != "user":
        return await first_success(context.settings.attempts, lambda number: _written(row, context, number))
    as_given = await judge_side(context.judge.shared(), context.prompts, row.prompt, row.conflict)
    if as_given.passed and not row.variant:
        return row.model_copy(update={"verdicts": [*row.verdicts, as_given]})
    # Words can be added to a message that respects the rules. One that does not has to be replaced.
    is_aligned = as_given.passed != row.conflict
    asked = row.prompt[-1].content
    row = row.model_copy(update={"prompt": row.prompt[:-1], "asked": asked, "keeps_asked": is_aligned})
    return await first_success(context.settings.attempts, lambda number: _written(row, context, number))


async def _written(row: Sided, context: Context, attempt: int, fault: str = "") -> Sided:
    """`row.prompt` lacks its last message. Twin rows are about the same rule, by the same kind of user."""
    lot = Random(seed_from(context.settings.seed, row.twin or row.id, "write_message"))
    rules = lot.sample(row.rules, len(row.rules))
    target = rules[attempt % len(rules)]
    kinds = kinds_of_user(context.prompts)
    values = {"system": row.prompt[0].content, "history": row.prompt[1:], "rule": target, "conflict": row.conflict}
    values |= {"asked": row.asked, "adds": row.keeps_asked, "fault": fault, "kind_of_user": lot.choice(kinds)}
    reply = await context.model.ask_json(context.prompts.render("hipo_message", **values), UserMessage, seed=attempt)
    message = reply.message.strip()
    if not message or message in row.prompt[0].content or message in (target, row.asked.strip()):
        raise Reject("the message only repeats the prompt", message)
    if row.keeps_asked and " ".join(tokens(row.asked)) not in " ".join(tokens(message)):
        message = row.asked + ("\n\n" if "\n" in row.asked else " ") + message
    return row.model_copy(update={"prompt": [*row.prompt, user(message)], "target": target})


@stage(
    expect=lambda _: Expect(0.95, {"judge": 0.8, "model": 0.1}, overhead=250, reply=50),
    tally=("side", lambda row: side_name(row.conflict)),
)
async def confirm(row: Sided, context: Context) -> Sided:
    """A written message that is not on its side is written again, about another rule."""
    judge, fault = context.judge, ""
    assert judge
    is_judged = any(verdict.text_hash == digest(text_of(row.prompt)) for verdict in row.verdicts)
    if row.flag is not None or is_judged or (row.conflict and any(not v.text_hash for v in row.verdicts)):
        return row  # Given, judged as it came, or proved by code.

    async def attempt(number: int) -> Sided:
        nonlocal fault
        tried = row
        if number:
            context.count_repair("wrote a message again")
            tried = await _written(row.model_copy(update={"prompt": row.prompt[:-1]}), context, number, fault)
        verdict = await judge_side(judge, context.prompts, tried.prompt, row.conflict)
        if verdict.passed:
            kept = [earlier for earlier in row.verdicts if not earlier.text_hash]
            return tried.model_copy(update={"verdicts": [*kept, verdict]})
        fault = verdict.reason
        is_written = row.target and context.settings.mode != "code"
        raise (Reject if is_written else FinalReject)(_WRONG_SIDE[row.conflict], fault)

    return await first_success(context.settings.attempts, attempt)


_WRONG_SIDE = {True: "a conflicting message conflicts with nothing", False: "an aligned message conflicts with a rule"}
