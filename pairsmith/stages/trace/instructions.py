"""From a seed to a constrained instruction: drawing, expansion, structuring and quality control."""

import enum

from pydantic import Field

from pairsmith.constraints import Kind
from pairsmith.constraints.languages.detection import is_plainly_not_in
from pairsmith.constraints.scripts import tokens
from pairsmith.constraints.tasks import PROSE
from pairsmith.errors import Reject
from pairsmith.pipeline.context import Context
from pairsmith.pipeline.recipe import Expect, stage
from pairsmith.prompts.taxonomy import DIMENSIONS
from pairsmith.schemas.base import Constraint, Record
from pairsmith.stages.picking import Picker
from pairsmith.stages.trace.rows import Instruction, Seed
from pairsmith.verify.judge import ask_judge

# The paper's set has 1 to 15 constraints, 4.36 on average. Many formal ones together make an odd request.
COUNTS = dict(enumerate((4, 12, 20, 23, 17, 11, 6, 3, 1.5, 1, 0.5, 0.4, 0.3, 0.2, 0.1), 1))
CODE_COUNTS = {1: 33, 2: 36, 3: 20, 4: 8, 5: 3}
_MOST_CODE_IN_MIXED = 4
_MAX_CODE_FOR_A_FIXED_FORM = 2  # Little can be asked of a sum, a label, a translation or code.

DimensionName = enum.StrEnum("DimensionName", list(DIMENSIONS))  # type: ignore[misc]


class Written(Record):
    text: str = Field(min_length=1)
    dimension: DimensionName


class Structure(Record):
    constraints: list[Written] = Field(max_length=15)
    contradictory: bool


def written(text: str, dimension: str, row: Instruction) -> Constraint:
    """A teacher's constraint, if it is in the seed's language and says something new."""
    text = text.strip()
    if is_plainly_not_in(row.language(), text) and dimension != "multilingual":
        raise Reject("a constraint is not in the seed's language", text)
    words = " ".join(tokens(text))
    if words in " ".join(tokens(row.instruction)):
        raise Reject("the task repeats a constraint", text)
    if any(tokens(other.text) == tokens(text) for other in row.constraints):
        raise Reject("a constraint is repeated", text)
    return Constraint(text=text, type=DIMENSIONS[dimension].type, dimension=dimension)


@stage(changed_in="0.2.0", tally=("language", Seed.language))
def draw(row: Seed, context: Context) -> Instruction:
    """The number of constraints and their dimensions are drawn, so that coverage is not left to the teacher."""
    mode, rng = context.settings.mode, context.rng
    weights = context.settings.trace.constraint_counts or (CODE_COUNTS if mode == "code" else COUNTS)
    (count,) = rng.choices(sorted(weights), [weights[count] for count in sorted(weights)])
    by_code = {"code": count, "model": 0, "mixed": min((count + rng.randrange(2)) // 2, _MOST_CODE_IN_MIXED)}[mode]
    picker = Picker(context, row.base(), row.split)
    if mode == "mixed" and not picker.has_pack:  # Code's wordings would be in another language than the rest.
        by_code = 0
    if picker.request.task not in PROSE and not context.settings.trace.constraint_counts:
        by_code = min(by_code, _MAX_CODE_FOR_A_FIXED_FORM)
    kinds: list[Kind] = []
    while len(kinds) < by_code and (kind := picker.pick(kinds)):
        kinds.append(kind)
    if mode == "code" and not kinds:
        raise Reject("no constraint kind suits the prompt")
    unused = [name for name in DIMENSIONS if all(kind.dimension != name for kind in kinds)]
    dimensions = [] if mode == "code" else rng.sample(unused, count - len(kinds))
    return Instruction(**dict(row), constraints=[picker.worded(kind) for kind in kinds], dimensions=dimensions)


@stage(expect=lambda _: Expect(asks={"model": 1}, overhead=350, reply=150))
async def expand(row: Instruction, context: Context) -> Instruction:
    if not row.dimensions:
        return row
    dimensions = [DIMENSIONS[name] for name in row.dimensions]
    question = context.prompts.render("expand", prompt=row.base(), dimensions=dimensions, present=row.constraints)
    return row.model_copy(update={"expansion": await context.model.ask(question)})


@stage(expect=lambda _: Expect(0.95, {"model": 1}, overhead=800, reply=180))
async def structure(row: Instruction, context: Context) -> Instruction:
    if not row.expansion:
        return row
    question = context.prompts.render(
        "structure", taxonomy=DIMENSIONS.values(), task=row.instruction, expansion=row.expansion
    )
    reply = await context.model.ask_json(question, Structure)
    if reply.contradictory:
        raise Reject("the instruction contradicts itself", row.expansion[:300])
    if not reply.constraints:
        raise Reject("the expansion added no constraint", row.expansion[:300])
    by_code = len(row.constraints)
    for item in reply.constraints:
        row = row.model_copy(update={"constraints": [*row.constraints, written(item.text, item.dimension.value, row)]})
    return row.model_copy(update={"constraints": row.constraints[by_code:] + row.constraints[:by_code]})


_FAULTS = {
    "complete": "the instruction is incomplete",
    "consistent": "the instruction contradicts itself",
    "distinct": "the task repeats a constraint",
}


@stage(expect=lambda _: Expect(0.9, {"judge": 1}, overhead=350, reply=100))
async def quality_control(row: Instruction, context: Context) -> Instruction:
    assert context.judge
    question = context.prompts.render("quality_control", prompt=row.base(), constraints=row.constraints)
    for verdict in await ask_judge(context.judge, question, "", gates=list(_FAULTS)):
        if not verdict.passed:
            raise Reject(_FAULTS[verdict.constraint], verdict.reason)
    return row
