"""The second prompt: one constraint added, deleted or revised."""

from collections.abc import Iterator

from pydantic import Field

from pairsmith.constraints import Kind, kind_of
from pairsmith.constraints.compose import goes_with, kinds_of
from pairsmith.errors import Reject
from pairsmith.pipeline.context import Context
from pairsmith.pipeline.recipe import Expect, stage
from pairsmith.prompts.taxonomy import DIMENSIONS
from pairsmith.schemas.base import Constraint, Message, Record, Verdict
from pairsmith.schemas.configs import Operation
from pairsmith.stages.picking import Picker, with_constraints
from pairsmith.stages.trace.instructions import written
from pairsmith.stages.trace.rows import Answered
from pairsmith.verify import check
from pairsmith.verify.findings import clearly_fails
from pairsmith.verify.sampling import known_verdicts


class Perturbed(Answered):
    operation: Operation
    constraints_2: list[Constraint]
    crossed: list[Verdict]  # Of the first response, on what the second prompt adds.

    def prompt_2(self) -> list[Message]:
        return with_constraints(self.base(), self.constraints_2)

    def removed(self) -> list[Constraint]:
        return [constraint for constraint in self.constraints if constraint not in self.constraints_2]


class Change(Record):
    constraint: str = Field(min_length=1)


@stage(expect=lambda settings: Expect(0.9, {} if settings.mode == "code" else {"model": 0.5, "judge": 0.5}, 600, 60))
async def perturb(row: Answered, context: Context) -> Perturbed:
    strict = context.settings.iopo.strict
    operations: list[Operation] = ["REVISE"] if strict else ["ADD", "REVISE", "DELETE"]
    picker = Picker(context, row.base(), row.split)
    for operation in context.rng.sample(operations, len(operations)):
        if constraints := await _CHANGES[operation](row, picker, context):
            added = [constraint for constraint in constraints if constraint not in row.constraints]
            prompt_2 = with_constraints(row.base(), constraints)
            crossed = await known_verdicts(context.verifier, prompt_2, row.response.text, added)
            # After ADD only this crossed pair can fail, so a second response would be paid for in vain.
            if (strict or operation == "ADD") and not clearly_fails(crossed):
                raise Reject("the first response meets the changed prompt too", added[0].text)
            return Perturbed(**dict(row), operation=operation, constraints_2=constraints, crossed=crossed)
    raise Reject("no change to the constraints was found")


def changes_that_an_edit_meets(row: Perturbed, context: Context) -> Iterator[Perturbed]:
    """The row with other code constraints added in place of its change, each of which an edit can satisfy."""
    picker, present, text = Picker(context, row.base(), row.split), kinds_of(row.constraints), row.response.text
    if context.settings.mode != "code":  # Nothing has checked a new constraint against the teacher's.
        return
    for kind in picker.free(present):
        if (found := picker.derive(kind, present, breaks=[text])) and found.apply(text):
            added = picker.worded(found)
            crossed = check(row.prompt(), text, [added], gate="none").verdicts
            yield row.model_copy(
                update={"operation": "ADD", "constraints_2": [*row.constraints, added], "crossed": crossed}
            )


async def _add(row: Answered, picker: Picker, context: Context) -> list[Constraint] | None:
    mode = context.settings.mode
    if mode == "code" or (mode == "mixed" and context.rng.random() < 0.5 and picker.has_pack):
        kind = picker.pick(kinds_of(row.constraints), breaks=[row.response.text])
        return [*row.constraints, picker.worded(kind)] if kind else None
    unused = [name for name in DIMENSIONS if all(name != constraint.dimension for constraint in row.constraints)]
    return [*row.constraints, await _by_teacher(row, context, context.rng.choice(unused), None)]


async def _delete(row: Answered, picker: Picker, context: Context) -> list[Constraint] | None:
    """The second response has to break what is deleted, which it seldom does if that only rules something out."""
    demanding = [c for c in row.constraints if c.dimension not in ("value", "privacy", "exclusion", "negative_example")]
    first_sample = row.response.unedited or row.response.draft
    failed = {verdict.constraint for verdict in check("", first_sample, demanding, gate="none").failed}
    not_met_unasked = [constraint for constraint in demanding if first_sample and constraint.text in failed]
    if len(row.constraints) < 2:
        return None
    gone = context.rng.choice(not_met_unasked or demanding or row.constraints)
    return [constraint for constraint in row.constraints if constraint != gone]


async def _revise(row: Answered, picker: Picker, context: Context) -> list[Constraint] | None:
    for old in context.rng.sample(row.constraints, len(row.constraints)):
        if kind := kind_of(old):
            others = kinds_of(constraint for constraint in row.constraints if constraint != old)
            revised = _revised(kind, others, row.response.text, picker)
            new = picker.worded(revised) if revised else None
        else:
            new = await _by_teacher(row, context, old.dimension, old)
        if new:
            return [new if constraint == old else constraint for constraint in row.constraints]
    return None


def _revised(old: Kind, others: list[Kind], response: str, picker: Picker) -> Kind | None:
    """Other arguments, or an opposite kind. One that conflicts with the old is best: both crossed pairs then fail."""
    related = [type(old), *(kind for kind in picker.free(others) if set(kind.topics) & set(old.topics))]
    options = [
        option
        for kind in related
        for option in picker.options(kind, breaks=[response])
        if (kind is type(old) or option.conflict(old)) and goes_with(option, others)
    ]
    return next((option for option in options if option.conflict(old)), options[0] if options else None)


async def _by_teacher(row: Answered, context: Context, dimension: str, old: Constraint | None) -> Constraint:
    values = {"prompt": row.prompt(), "response": row.response.text, "dimension": DIMENSIONS.get(dimension), "old": old}
    change = await context.model.ask_json(context.prompts.render("perturb", **values), Change)
    return written(change.constraint, dimension, row)


_CHANGES = {"ADD": _add, "DELETE": _delete, "REVISE": _revise}
