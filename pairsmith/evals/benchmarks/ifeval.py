"""IFEval (arXiv 2311.07911), scored by the kinds that label pairs and reward rollouts, and M-IFEval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import AliasChoices, Field

from pairsmith.constraints import Kind, make_kind
from pairsmith.errors import Reject
from pairsmith.evals.benchmarks import m_ifeval
from pairsmith.evals.case import Case, Fields, Judging, Layout, Turns
from pairsmith.evals.results import Scored
from pairsmith.evals.settings import EvalSettings
from pairsmith.schemas.base import Constraint
from pairsmith.verify.code import meets

Checkable = Kind | m_ifeval.Instruction


class Instructions(Layout):
    instruction_id_list: list[str] = Field(min_length=1)
    arguments: list[dict[str, Any]] = Field(validation_alias=AliasChoices("kwargs"))

    def kinds(self) -> list[Kind]:
        return [make_kind(id, args) for id, args in self._given()]

    def _given(self) -> Iterator[tuple[str, dict[str, Any]]]:
        if len(self.arguments) != len(self.instruction_id_list):
            raise Reject("instruction_id_list and kwargs differ in length")
        return zip(self.instruction_id_list, self.arguments, strict=True)


class _Row(Instructions):
    prompt: Turns

    def checkables(self) -> list[Checkable]:
        return [
            m_ifeval.make_instruction(id, args) if id in m_ifeval.IDS else make_kind(id, args)
            for id, args in self._given()
        ]


def variants(response: str) -> list[str]:
    """For loose scoring: the response without its first line, its last or both, each with and without asterisks."""
    lines = response.split("\n")
    cut = [response, *("\n".join(part).strip() for part in (lines[1:], lines[:-1], lines[1:-1]))]
    return [text for text in dict.fromkeys([*cut, *(text.replace("*", "") for text in cut)]) if text.strip()]


def _is_met(kind: Checkable, text: str) -> bool:
    return meets(kind, text) if isinstance(kind, Kind) else kind.is_met_by(text)


def score_instructions(row: Scored, kinds: Sequence[Checkable], response: str) -> None:
    cut = variants(response)[1:]
    strict = [bool(response.strip()) and _is_met(kind, response) for kind in kinds]
    loose = [passed or any(_is_met(kind, text) for text in cut) for passed, kind in zip(strict, kinds, strict=True)]
    row.note(instruction_id_list=[kind.id for kind in kinds], strict=strict, loose=loose)
    row.scores |= {"prompt_strict": all(strict), "instruction_strict": [*strict]}
    row.scores |= {"prompt_loose": all(loose), "instruction_loose": [*loose]}


@dataclass(kw_only=True)
class IFEval(Case):
    expects = "IFEval's input_data.jsonl, with prompt, instruction_id_list and kwargs"
    judging = "none"
    evidence = ("strict", "loose")

    kinds: list[Checkable]

    @classmethod
    def parse(cls, fields: Fields, settings: EvalSettings) -> Iterator[Self]:
        row = _Row.model_validate(fields)
        kinds = row.checkables()
        yield cls(prompt=row.prompt, kinds=kinds, groups={"kind": [kind.id for kind in kinds]})

    def stated_constraints(self) -> Sequence[Constraint]:
        return [kind.constraint("") for kind in self.kinds if isinstance(kind, Kind)]

    async def score(self, row: Scored, response: str, judging: Judging) -> None:
        score_instructions(row, self.kinds, response)
