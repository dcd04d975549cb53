"""A seed on its way to being an instruction with a response."""

from typing import Self

from pairsmith.constraints.languages import language_of_prompt
from pairsmith.pipeline.layouts import Fields, Request, read_request
from pairsmith.schemas.base import Constraint, Language, Message, Record, Row, text_of
from pairsmith.stages.picking import with_constraints
from pairsmith.stages.rules import Rule, rules_in_columns
from pairsmith.verify import Response


class Seed(Row):
    id_fields = ("history", "instruction", "input")
    fields_outside_id = ("listed_rules",)

    history: list[Message] = []
    instruction: str
    input: str = ""
    listed_rules: list[Rule] = []  # From the row's columns, until `draw` makes constraints of them.

    def base(self) -> list[Message]:
        """No model rewrites this, so the seed's own text comes through unchanged."""
        return Request(self.history, self.instruction, self.input).messages()

    def language(self) -> Language:
        return language_of_prompt(self.base())

    def seed_text(self) -> str:
        return text_of([next(turn for turn in self.base() if turn.role == "user")])


class Dropped(Record):
    text: str
    reason: str


class Instruction(Seed):
    constraints: list[Constraint] = []  # The given rules, which the prompt states already, then the added ones.
    dimensions: list[str] = []  # Those that are offered to the teacher.
    teacher_count: int = 0  # How many of them it is to take. 0 is all.
    expansion: str = ""
    dropped: list[Dropped] = []

    def prompt(self) -> list[Message]:
        return with_constraints(self.base(), self.constraints)

    def given(self) -> list[Constraint]:
        return [constraint for constraint in self.constraints if constraint.given]

    def added(self) -> list[Constraint]:
        return [constraint for constraint in self.constraints if not constraint.given]

    def without(self, constraint: Constraint, reason: str) -> Self:
        left = [other for other in self.constraints if other != constraint]
        dropped = [*self.dropped, Dropped(text=constraint.text, reason=reason)]
        return self.model_copy(update={"constraints": left, "dropped": dropped})


class Answered(Instruction):
    response: Response


def parse_seed(fields: Fields) -> Seed:
    request = read_request(fields)
    return Seed(**request._asdict(), listed_rules=rules_in_columns(fields, request.messages()))
