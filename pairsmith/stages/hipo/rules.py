"""The rules that a row's system prompt sets."""

from collections.abc import Sequence

from pairsmith.constraints import kind_of
from pairsmith.constraints.rules import passage_that_states
from pairsmith.errors import Reject
from pairsmith.pipeline.context import Context
from pairsmith.pipeline.recipe import Expect, Stage, stage
from pairsmith.stages.hipo.rows import Sided
from pairsmith.stages.rules import Rule, bound_by_rules, checkable


def extract_rules_under(rules: Sequence[Rule]) -> Stage:
    """The stage `extract_rules`, for a build whose `--rules` are these."""

    @stage(
        expect=lambda settings: Expect(asks={"model": 0 if settings.mode == "code" else 0.5}, overhead=200, reply=120),
        changed_in="0.2.0",
    )
    async def extract_rules(row: Sided, context: Context) -> Sided:
        return await with_rules(row, rules, context)

    return extract_rules


async def with_rules(row: Sided, rules: Sequence[Rule], context: Context) -> Sided:
    """A rule that nothing can check is counted as unchecked, and is not among the row's constraints."""
    own = [
        Rule(text=passage_that_states(kind, each.text) if kind else each.text, kind=each.kind, args=each.args)
        for each, kind in zip(row.system_constraints, map(kind_of, row.system_constraints), strict=True)
    ]
    # The user's turn may repeat a rule, which the system turn has to state all the same.
    (system, *_), found = await bound_by_rules(
        row.prompt[:1], [*own, *row.listed_rules, *rules], context, of_system_prompt=row.rules
    )
    if not found and context.settings.mode != "code":
        raise Reject("the system prompt sets no rule")
    changes = {
        "prompt": [system, *row.prompt[1:]],
        "rules": list(dict.fromkeys(rule.text for rule in found)),
        "system_constraints": checkable(found, context),
        "listed_rules": [],
    }
    is_changed = system != row.prompt[0]  # Then the input's responses were written under other rules.
    return row.model_copy(update=changes | ({"chosen": "", "rejected": ""} if is_changed else {}))
