"""Testing a judge on constraints whose true verdicts code has proved."""

from collections.abc import Iterator
from typing import NamedTuple

from pairsmith.llm.model import Askable
from pairsmith.prompts import Prompts
from pairsmith.schemas.base import Constraint, Message, Verdict, digest
from pairsmith.schemas.configs import Evidenced
from pairsmith.verify.evidence import checked_text
from pairsmith.verify.findings import CODE
from pairsmith.verify.judge import judge_response


class Proved(NamedTuple):
    """A response, and code's verdicts on it."""

    prompt: list[Message]
    response: str
    verdicts: list[Verdict]

    @property
    def has_failure(self) -> bool:
        return not all(verdict.passed for verdict in self.verdicts)

    def key(self) -> str:
        return digest(self.prompt, self.response)


def proved_responses(row: Evidenced) -> Iterator[Proved]:
    by_place: dict[tuple[str, str], list[Verdict]] = {}
    for verdict in row.verdicts:
        if not verdict.gate:
            by_place.setdefault((verdict.prompt, verdict.response), []).append(verdict)
    for (prompt, response), verdicts in by_place.items():
        # One sentence of a system prompt can hold several rules. It is proved broken by any, and met only by all.
        broken = {each.constraint: each for each in verdicts if each.by == CODE and not each.passed}
        judged = {each.constraint for each in verdicts if each.by != CODE}
        met = {each.constraint: each for each in verdicts if each.constraint not in judged}
        if proved := list((met | broken).values()):
            yield Proved(getattr(row, prompt), checked_text(row, response), proved)


async def judged_again(judge: Askable, prompts: Prompts, proved: Proved) -> list[Verdict]:
    """The judge's verdict on each of the constraints, asked for just as in a build."""
    constraints = [Constraint(text=verdict.constraint) for verdict in proved.verdicts]
    return await judge_response(judge, prompts, proved.prompt, proved.response, constraints)
