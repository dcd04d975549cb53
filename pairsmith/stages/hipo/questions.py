"""A question for a system prompt that comes with none, in code mode. Its aligned and its conflicting row share it."""

from random import Random

from pydantic import Field

from pairsmith.constraints.languages import pack_for
from pairsmith.constraints.text import occurrences
from pairsmith.errors import FinalReject, Reject
from pairsmith.pipeline.context import Context
from pairsmith.pipeline.recipe import Expect, stage
from pairsmith.prompts import Prompts
from pairsmith.schemas.base import Message, Record, user
from pairsmith.stages.hipo.rows import Setting


class UserMessage(Record):
    message: str = Field(min_length=1)


@stage(expect=lambda _: Expect(asks={"model": 0.5}, overhead=150, reply=40), changed_in="0.2.0")
async def write_question(row: Setting, context: Context) -> Setting:
    """By the teacher. If it gives nothing usable, the row goes on without one and gets a stock question."""
    if row.prompt[-1].role == "user":
        return row
    system = row.prompt[0].content or "\n".join(rule.text for rule in row.listed_rules)
    try:
        reply = await context.model.ask_json(context.prompts.render("hipo_question", system=system), UserMessage)
    except FinalReject:
        raise
    except Reject:
        return row
    question = reply.message.strip()
    return row if question in system else row.model_copy(update={"prompt": [*row.prompt, user(question)]})


def with_stock_question(prompt: list[Message], prompts: Prompts, seed: int) -> list[Message]:
    """One of the questions whose subjects the system prompt mentions most, or else one that names no subject."""
    system = prompt[0].content
    by_score: dict[float, list[str]] = {}
    pack = pack_for(system)
    stock = pack.phrases.questions or prompts.render("hipo_openers", language=pack.code).splitlines()
    for line in filter(str.strip, stock):
        subjects, _, questions = line.rpartition(" => ")
        mentions = sum(
            occurrences(form, system, whole=True) for word in subjects.split() for form in (word, f"{word}s")
        )
        by_score.setdefault(mentions if subjects else 0.5, []).extend(
            questions.split(" | ") if subjects else [questions]
        )
    return [*prompt, user(Random(seed).choice(by_score[max(by_score)]).strip())]
