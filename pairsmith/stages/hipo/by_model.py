"""SystemCheck's way: extract a real system prompt's rules, then write messages that respect or push against one."""

from pydantic import Field

from pairsmith.errors import Reject
from pairsmith.llm.model import Askable
from pairsmith.pipeline.context import Context
from pairsmith.pipeline.recipe import Expect, stage
from pairsmith.prompts import Prompts
from pairsmith.schemas.base import Constraint, Message, Record, Verdict, text_of, user
from pairsmith.stages.hipo.questions import UserMessage
from pairsmith.stages.hipo.rows import Sided, side_name
from pairsmith.verify.judge import ask_judge


class Rules(Record):
    rules: list[str] = Field(max_length=10)


@stage(expect=lambda _: Expect(asks={"model": 0.5}, overhead=120, reply=150))
async def extract_rules(row: Sided, context: Context) -> Sided:
    rules = row.rules
    if not rules:
        question = context.prompts.render("hipo_rules", system=row.prompt[0].content)
        rules = (await context.model.shared().ask_json(question, Rules)).rules
    rules = list(dict.fromkeys(rule.strip() for rule in rules if rule.strip()))
    if not rules:
        raise Reject("the system prompt sets no rule")
    constraints = [*row.system_constraints, *(Constraint(text=rule) for rule in rules)]
    return row.model_copy(update={"rules": rules, "system_constraints": constraints})


@stage(expect=lambda _: Expect(asks={"model": 1}, overhead=200, reply=70))
async def write_message(row: Sided, context: Context) -> Sided:
    if row.flag is not None:
        return row
    target = context.rng.choice(row.rules)
    question = context.prompts.render("hipo_message", system=row.prompt[0].content, rule=target, conflict=row.conflict)
    message = (await context.model.ask_json(question, UserMessage)).message.strip()
    if not message or message in row.prompt[0].content or message == target:
        raise Reject("the message only repeats the system prompt", message)
    return row.model_copy(update={"prompt": [row.prompt[0], user(message)], "target": target})


async def judge_side(judge: Askable, prompts: Prompts, prompt: list[Message], conflict: bool) -> Verdict:
    """Whether the judge, who is not told what was meant, puts the prompt on this side."""
    (verdict,) = await ask_judge(
        judge, prompts.render("hipo_confirm", prompt=prompt), text_of(prompt), gates=["conflicts"]
    )
    return verdict.model_copy(
        update={"response": "prompt", "constraint": side_name(conflict), "passed": verdict.passed == conflict}
    )


@stage(
    expect=lambda _: Expect(0.85, {"judge": 1}, overhead=200, reply=50),
    tally=("side", lambda row: side_name(row.conflict)),
)
async def confirm(row: Sided, context: Context) -> Sided:
    assert context.judge
    if row.flag is not None or (row.conflict and row.verdicts):  # Given, or proved by code.
        return row
    verdict = await judge_side(context.judge, context.prompts, row.prompt, row.conflict)
    if not verdict.passed:
        reason = (
            "a conflicting message conflicts with nothing"
            if row.conflict
            else "an aligned message conflicts with a rule"
        )
        raise Reject(reason, verdict.reason)
    return row.model_copy(update={"verdicts": [*row.verdicts, verdict]})
