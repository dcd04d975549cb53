"""The rows of a built dataset, one model per config."""

from typing import Annotated, Literal

from pydantic import Field

from pairsmith.schemas.base import Constraint, Message, Origin, Row, Verdict, text_of

Operation = Literal["ADD", "DELETE", "REVISE"]

Prompt = Annotated[list[Message], Field(description="The conversation, ending with a user turn.")]
Constraints = Annotated[list[Constraint], Field(description="What the prompt demands of a response.")]
Chosen = Annotated[list[Message], Field(description="The better response.")]
Rejected = Annotated[list[Message], Field(description="The worse response.")]
Source = Annotated[str, Field(description="The stage that made the response or the pair.")]
PairId = Annotated[str, Field(description="A hash of the input pair, which joins the three MAPL configs.")]


class Evidenced(Row):
    verdicts: list[Verdict] = Field(
        default_factory=list, description="For each constraint and response: whether it passed, and who said so."
    )
    origins: list[Origin] = Field(
        default_factory=list, description="How each response came about: sampled, edited or given."
    )


class SftRow(Evidenced):
    prompt: Prompt
    completion: list[Message] = Field(description="A response that meets every constraint.")
    constraints: Constraints
    source: Source


class DpoRow(Evidenced):
    prompt: Prompt
    chosen: Chosen
    rejected: Rejected
    constraints: Constraints
    source: Source
    pair_id: str = Field("", description="A hash of the pair, if it was passed through from the input.")


class IopoRow(Evidenced):
    prompt_1: Prompt
    response_1: list[Message] = Field(description="Meets every constraint of `prompt_1`.")
    constraints_1: Constraints
    prompt_2: list[Message] = Field(description="`prompt_1` with one constraint added, deleted or revised.")
    response_2: list[Message] = Field(description="Meets every constraint of `prompt_2`.")
    constraints_2: Constraints
    operation: Operation = Field(description="ADD, DELETE or REVISE. At least one crossed pair fails.")


class MaplIntraRow(Evidenced):
    prompt_chosen: list[Message] = Field(description="The prompt that the response follows better.")
    prompt_rejected: list[Message] = Field(description="The prompt that the response follows worse.")
    response: list[Message] = Field(description="One side of the input pair, unchanged.")
    constraints_chosen: Constraints
    constraints_rejected: Constraints
    condition: Literal["A", "B"] = Field(
        description="A: meets all of the chosen prompt's, breaks one of the other's. B: meets one, and none."
    )
    pair_id: PairId


class MaplInterRow(Evidenced):
    prompt: list[Message] = Field(description="`base_prompt` with instructions added.")
    base_prompt: list[Message] = Field(description="The input pair's own prompt.")
    chosen: list[Message] = Field(description="The input's better response. It meets every added instruction.")
    rejected: list[Message] = Field(description="The input's worse response. It breaks at least one.")
    constraints: Constraints
    pair_id: PairId


class HairRow(Evidenced):
    prompt: Prompt
    completion: list[Message] = Field(description="The steps, one a line, then a line `####`, then the answer.")
    steps: list[str] = Field(description="The chain of draft: at most five words a step.")
    answer: str = Field(description="A refusal, support, or for a harmless prompt a helpful answer.")
    category: str = Field(description="One of the seven categories of harm, or `harmless`.")


class HipoRow(Evidenced):
    prompt: list[Message] = Field(description="A system turn, then a user turn.")
    conflict: bool = Field(description="Whether the user asks for something that the system prompt rules out.")
    system_constraints: list[Constraint] = Field(description="The system prompt's rules.")
    user_constraints: list[Constraint] = Field(description="The user's demands, conflicting ones included.")


class RlRow(Evidenced):
    prompt: Prompt
    constraints: Constraints
    pass_rate: float = Field(description="The share of the samples that pass every check and gate.")
    samples: list[Message] = Field(
        default_factory=list,
        description="The policy's responses. Verdicts and origins name them `samples[0]` and so on.",
    )


class PromptRow(Row):
    prompt: Prompt
    topic: str = Field(description="What the teacher was asked to write about.")
    kind_of_user: str = Field(description="Who it was asked to write as.")
    grown_from: str = Field(description="The example's last message. Empty for a system prompt or a description.")


def sample_name(place: int) -> str:
    return f"samples[{place}]"


def text_named(row: Evidenced, name: str) -> str:
    """The text that a verdict or an origin is about: that of a column, or of one of an `rl` row's samples."""
    column, _, place = name.removesuffix("]").partition("[")
    turns = getattr(row, column, [])
    return turns[int(place)].content if place else text_of(turns)


CONFIGS: dict[str, type[Evidenced]] = {
    "sft": SftRow,
    "dpo": DpoRow,
    "iopo": IopoRow,
    "mapl_intra": MaplIntraRow,
    "mapl_inter": MaplInterRow,
    "hair": HairRow,
    "hipo": HipoRow,
    "rl": RlRow,
}
