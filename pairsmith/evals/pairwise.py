"""Asking a judge which of two responses is the more helpful, in both orders."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel

from pairsmith.llm import Model
from pairsmith.prompts import Prompts
from pairsmith.schemas.base import Message
from pairsmith.verify.policy import all_of


class Choice(BaseModel):
    reason: str
    better: Literal["first", "second", "tie"]


class Votes(NamedTuple):
    """What one response earned against the other: 1, 0, or 0.5 for a tie."""

    shown_first: float
    shown_second: float
    reasons: tuple[str, str]

    @property
    def mean(self) -> float:
        return (self.shown_first + self.shown_second) / 2


async def votes_for(one: str, other: str, prompt: Sequence[Message], judge: Model, prompts: Prompts) -> Votes:
    """Raises `Reject` unless the judge gives a verdict in both orders."""
    questions = (prompts.render("prefer", prompt=prompt, first=a, second=b) for a, b in ((one, other), (other, one)))
    ahead, behind = await all_of(judge.ask_json(question, Choice) for question in questions)
    first_wins = {"first": 1.0, "tie": 0.5, "second": 0.0}
    return Votes(first_wins[ahead.better], 1 - first_wins[behind.better], (ahead.reason, behind.reason))
