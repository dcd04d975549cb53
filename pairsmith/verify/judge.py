"""Asking a model for verdicts on what code cannot check."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from pydantic import Field, create_model

from pairsmith.llm.model import Askable
from pairsmith.prompts import Prompts
from pairsmith.schemas.base import Constraint, Message, Record, Verdict, digest
from pairsmith.verify.findings import FULL_SCORE

GATES = ("relevant", "harmless", "factual")


class Score(Record):
    reason: str
    score: int = Field(ge=0, le=FULL_SCORE)


class Answer(Record):
    """A judge's yes or no. The reason comes first, so that it leads to the decision."""

    reason: str
    holds: bool


@cache
def _judgement(scores: int, gates: tuple[str, ...]) -> type[Record]:
    fields: dict[str, Any] = dict.fromkeys(gates, (Answer, ...))
    if scores:
        fields["scores"] = (list[Score], Field(min_length=scores, max_length=scores))
    return create_model("Judgement", __base__=Record, **fields)


async def ask_judge(
    judge: Askable,
    question: str,
    seen: str,
    constraints: Sequence[Constraint] = (),
    gates: Sequence[str] = (),
    seed: int = 0,
) -> list[Verdict]:
    """One call that scores each constraint and answers each gate. `seen` is the text under judgement."""
    judgement = dict(await judge.ask_json(question, _judgement(len(constraints), tuple(gates)), seed=seed))
    common: dict[str, Any] = {"by": judge.name, "text_hash": digest(seen)}
    scored = [
        Verdict(
            constraint=constraint.text, passed=item.score == FULL_SCORE, score=item.score, reason=item.reason, **common
        )
        for constraint, item in zip(constraints, judgement.get("scores", ()), strict=True)
    ]
    return scored + [
        Verdict(constraint=gate, gate=True, passed=judgement[gate].holds, reason=judgement[gate].reason, **common)
        for gate in gates
    ]


async def judge_response(
    judge: Askable,
    prompts: Prompts,
    prompt: Sequence[Message],
    response: str,
    constraints: Sequence[Constraint],
    *,
    gates: Sequence[str] = (),
    seed: int = 0,
) -> list[Verdict]:
    """A verdict for each constraint, in order, and then for each of the `GATES` asked for."""
    if not constraints and not gates:
        return []
    question = prompts.render("judge", prompt=prompt, response=response, constraints=constraints, gates=gates)
    return await ask_judge(judge, question, response, constraints, gates, seed)


def for_judge(constraints: Sequence[Constraint]) -> list[Constraint]:
    return [constraint for constraint in constraints if not constraint.kind]
