"""Checkable constraints on both sides, with any conflict proved by the kinds themselves."""

from collections.abc import Sequence

from pairsmith.constraints import Kind
from pairsmith.constraints.compose import holds_with, kinds_of
from pairsmith.constraints.text import language_of
from pairsmith.errors import Reject
from pairsmith.pipeline.context import Context
from pairsmith.schemas.base import Verdict, user
from pairsmith.stages.hipo.rows import Sided, side_name
from pairsmith.stages.judging import CODE
from pairsmith.stages.picking import Picker, with_constraints


def add_constraints(row: Sided, context: Context) -> Sided:
    """Aligned and conflicting rows are drawn in the same way, but for one of the user's two constraints."""
    language = language_of(row.prompt[-1].content)
    prompt = row.prompt
    if prompt[-1].role != "user":
        prompt = [
            *prompt,
            user(context.rng.choice(context.prompts.render("hipo_openers", language=language).splitlines())),
        ]
    picker = Picker(context, prompt, language, row.split)
    present = kinds_of(row.system_constraints)

    rule, opposite = _opposites(picker, present)
    taken = [*present, rule, opposite]
    if (compatible := picker.pick(taken)) is None:
        raise Reject("no constraint kind suits the prompt")
    by_code = context.settings.mode == "code"
    second = opposite if row.conflict and by_code else picker.pick([*taken, compatible])
    asked = [compatible, second] if second else [compatible]
    context.rng.shuffle(asked)

    rules, demands = [picker.worded(rule)], [picker.worded(kind) for kind in asked]
    proof = Verdict(response="prompt", constraint=side_name(row.conflict), gate=True, passed=True, by=CODE)
    changes = {
        "prompt": with_constraints(with_constraints(prompt, rules, turn=0), demands),
        "system_constraints": row.system_constraints + rules,
        "user_constraints": demands,
        "verdicts": [*row.verdicts, proof] if by_code else row.verdicts,
        "chosen": "",  # The input's responses were not written for these constraints.
        "rejected": "",
    }
    return row.model_copy(update=changes)


def _opposites(picker: Picker, present: Sequence[Kind]) -> tuple[Kind, Kind]:
    """A rule for the system prompt, and a demand that cannot hold with it."""
    free = list(picker.free(present))
    for kind in free:
        # A system prompt stands before any request, so its rule may not draw on the user's words.
        rule = kind.derive(picker.rng, language=picker.language)
        if rule is None or not holds_with(rule, present):
            continue
        for other in free:
            if set(other.topics) & set(kind.topics) and (
                opposite := next(filter(rule.conflict, picker.options(other)), None)
            ):
                return rule, opposite
    raise Reject("no two conflicting constraint kinds suit the prompt")
