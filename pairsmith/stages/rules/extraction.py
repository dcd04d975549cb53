"""The rules of a system prompt: what code can check by code's own reading, and the rest as the teacher lists them."""

from pydantic import Field

from pairsmith.constraints.languages import packs_for
from pairsmith.constraints.rules import MAX_JUDGED_RULES, given, is_conditional, read_rule, rules_in
from pairsmith.constraints.scripts import tokens
from pairsmith.constraints.text import COMMON
from pairsmith.errors import FinalReject, Reject
from pairsmith.pipeline.context import Context
from pairsmith.schemas.base import Constraint, Record


class Rules(Record):
    rules: list[str] = Field(max_length=MAX_JUDGED_RULES)


async def rules_of_system_prompt(text: str, context: Context, listed: list[str] | None = None) -> list[Constraint]:
    """The teacher is asked once for all the rows that share the prompt, unless the input has `listed` its rules.

    In `code` mode, or if the teacher gives nothing usable, each sentence is a rule.
    """
    by_code = rules_in(text)
    if not listed and context.settings.mode != "code" and not all(rule.kind for rule in by_code):
        listed = await _listed_by_teacher(text, context)
    if not listed:
        return by_code
    # A kind is never taken from the teacher's words, which may have lost a condition. They can only add one.
    limited = [rule for rule in listed if is_conditional(rule, packs_for(text))]
    checked = [rule for rule in by_code if rule.kind and not any(_share(rule.text, other) > 0.8 for other in limited)]
    known = {(rule.kind, rule.args) for rule in checked}
    rest = [rule for rule in listed if any((part.kind, part.args) not in known for part in read_rule(rule))]
    # What code could read but for its place in the prompt is a rule, whether or not the teacher lists it.
    known |= {(part.kind, part.args) for rule in listed for part in read_rule(rule)}
    for rule in (rule for rule in by_code if not rule.kind):
        is_left_out = any(part.kind and (part.kind, part.args) not in known for part in read_rule(rule.text))
        rest += [rule.text] if is_left_out and _share(rule.text, " ".join(listed)) < 0.6 else []
    return [*checked, *(given(rule) for rule in rest if not any(_share(rule, own.text) == 1 for own in checked))]


async def _listed_by_teacher(text: str, context: Context) -> list[str]:
    try:
        reply = await context.model.shared().ask_json(context.prompts.render("system_rules", system=text), Rules)
    except FinalReject:
        raise
    except Reject:
        return []
    return [rule.strip() for rule in reply.rules if _share(rule, text) >= 0.5]  # Any other was made up.


def _share(part: str, whole: str) -> float:
    """The share of one text's telling words that the other has."""
    words = set(tokens(part)) - COMMON or set(tokens(part))
    return len(words & set(tokens(whole))) / (len(words) or 1)
