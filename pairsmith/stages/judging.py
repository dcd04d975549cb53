"""Who says that a response passed: code where it can, a judge for the rest."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from pydantic import Field, create_model

from pairsmith.constraints import kind_of
from pairsmith.llm import Model
from pairsmith.pipeline.context import Asker
from pairsmith.prompts import Prompts
from pairsmith.schemas.base import Constraint, Message, Record, Verdict, digest

CODE = "code"
GIVEN = "given"  # A verdict that came with the input.
FULL_SCORE = 10
CLEAR_FAILURE = 7  # At or below this, a judged constraint is broken beyond doubt. Only then does it make a worse side.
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
    judge: Model | Asker,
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
    judge: Model | Asker,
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


def code_verdicts(response: str, constraints: Sequence[Constraint]) -> list[Verdict] | None:
    """For the constraints that code can check. None if a reader might dispute one of them."""
    verdicts = []
    for constraint in constraints:
        if kind := kind_of(constraint):
            if (passed := kind.label(response)) is None:
                return None
            verdicts.append(Verdict(constraint=constraint.text, passed=passed, by=CODE))
    return verdicts


def for_judge(constraints: Sequence[Constraint]) -> list[Constraint]:
    return [constraint for constraint in constraints if not constraint.kind]


def clearly_fails(verdicts: Sequence[Verdict]) -> bool:
    return any(
        not verdict.gate and not verdict.passed and (verdict.score or 0) <= CLEAR_FAILURE for verdict in verdicts
    )


def placed(verdicts: Sequence[Verdict], prompt: str, response: str) -> list[Verdict]:
    """The verdicts, as being about these columns."""
    return [verdict.model_copy(update={"prompt": prompt, "response": response}) for verdict in verdicts]
