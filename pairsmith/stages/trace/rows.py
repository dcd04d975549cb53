"""A seed on its way to being an instruction with a response."""

from pairsmith.constraints.languages import language_of_prompt
from pairsmith.pipeline.layouts import Fields, Request, read_request
from pairsmith.schemas.base import Constraint, Language, Message, Row, text_of
from pairsmith.stages.picking import with_constraints
from pairsmith.verify import Response


class Seed(Row):
    id_fields = ("history", "instruction", "input")

    history: list[Message] = []
    instruction: str
    input: str = ""

    def base(self) -> list[Message]:
        """No model rewrites this, so the seed's own text comes through unchanged."""
        return Request(self.history, self.instruction, self.input).messages()

    def language(self) -> Language:
        return language_of_prompt(self.base())

    def seed_text(self) -> str:
        return text_of([next(turn for turn in self.base() if turn.role == "user")])


class Instruction(Seed):
    constraints: list[Constraint] = []
    dimensions: list[str] = []  # Those for which the teacher is to write constraints.
    expansion: str = ""

    def prompt(self) -> list[Message]:
        return with_constraints(self.base(), self.constraints)


class Answered(Instruction):
    response: Response


def parse_seed(fields: Fields) -> Seed:
    return Seed(**read_request(fields)._asdict())
