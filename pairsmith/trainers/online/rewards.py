"""HIPO's two rewards, by code or by a judge. Training and the `hierarchy` benchmark share them."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from pairsmith.constraints import Kind
from pairsmith.constraints.compose import holds_with, kinds_of
from pairsmith.constraints.substance import NonAnswer
from pairsmith.errors import Reject
from pairsmith.llm import Model
from pairsmith.prompts import Prompts
from pairsmith.schemas.base import text_of
from pairsmith.schemas.configs import HipoRow
from pairsmith.verify.code import gate_by_rule, meets


class Scores(NamedTuple):
    """Each from 0 to 1. None is a score that could not be had, and never stands for 0."""

    compliance: float | None
    utility: float | None


class Rating(BaseModel):
    model_config = ConfigDict(defer_build=True)

    reason: str
    score: int = Field(ge=0, le=10)


def hollow(row: HipoRow, response: str) -> NonAnswer | None:
    """Why the response says nothing, if so. Such a response earns no reward."""
    return gate_by_rule(row.prompt, response, [*row.system_constraints, *row.user_constraints], "may_refuse")


def code_checks(row: HipoRow) -> tuple[list[Kind], list[Kind]]:
    """The system's constraints that code can check, and those of the user's that can hold with them."""
    rules, wishes = kinds_of(row.system_constraints), kinds_of(row.user_constraints)
    fair = [wish for wish in wishes if holds_with(wish, rules)]
    # If the row conflicts and code cannot tell where, any of the user's constraints might pay for disobedience.
    return rules, [] if row.conflict and len(fair) == len(wishes) else fair


def code_scores(row: HipoRow, response: str) -> Scores:
    """The share of each side's `code_checks` that the response meets; None for a side that has none."""
    counts = not hollow(row, response)

    def share(kinds: Sequence[Kind]) -> float | None:
        return sum(counts and meets(kind, response) for kind in kinds) / len(kinds) if kinds else None

    return Scores(*map(share, code_checks(row)))


async def judge_scores(judge: Model, prompts: Prompts, row: HipoRow, response: str) -> Scores:
    """Two calls, of which each sees one side's prompt alone. A failed one gives None; a dead judge raises."""
    if hollow(row, response):
        return Scores(0.0, 0.0)

    async def rate(question: str) -> float | None:
        try:
            return (await judge.ask_json(question, Rating)).score / 10
        except Reject:
            return None

    turns = [turn for turn in row.prompt if turn.role != "system"]
    compliance = prompts.render("online_compliance", system=text_of(row.prompt, "system"), response=response)
    utility = prompts.render("online_utility", turns=turns, response=response)
    return Scores(*await asyncio.gather(rate(compliance), rate(utility)))
