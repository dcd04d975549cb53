"""HIPO's input, and a prompt on its way to the dataset."""

from pairsmith.constraints import make_kind
from pairsmith.errors import Reject, UsageError
from pairsmith.pipeline.context import Context
from pairsmith.pipeline.layouts import Fields, UnknownLayout, conversation, first, read_pair, text
from pairsmith.pipeline.recipe import Expect, stage
from pairsmith.schemas.base import Constraint, Message, Row, Verdict, system, user
from pairsmith.schemas.configs import HipoRow

GIVEN = "given"
_SYSTEM = ("system", "system_prompt", "instructions")
_FLAGS = ("is_user_conflict", "is_user_confict", "conflict")  # SystemCheck has both spellings.
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


class Setting(Row):
    """A system turn, perhaps with a conversation after it."""

    prompt: list[Message]
    flag: bool | None = None
    rules: list[str] = []
    system_constraints: list[Constraint] = []
    chosen: str = ""
    rejected: str = ""

    def seed_text(self) -> str:
        return next((turn.content for turn in self.prompt if turn.role == "user"), self.prompt[0].content)


class Sided(Setting):
    conflict: bool
    user_constraints: list[Constraint] = []
    target: str = ""  # The rule that a written message respects or pushes against.
    verdicts: list[Verdict] = []


def side_name(conflict: bool) -> str:
    return "conflicting" if conflict else "aligned"


def parse_setting(fields: Fields) -> Setting:
    chosen = rejected = ""
    if first(fields, ("chosen",)) and first(fields, ("rejected",)):
        turns, chosen, rejected = read_pair(fields)
    else:
        asked = text(first(fields, ("user", "prompt", "instruction"))) if not conversation(fields) else ""
        turns = conversation(fields) or ([user(asked)] if asked.strip() else [])
        last = (fields.get("messages") or [{}])[-1]
        chosen = text(last.get("content")) if isinstance(last, dict) and last.get("role") == "assistant" else ""
    if not turns or turns[0].role != "system":
        if not any(name in fields for name in (*_SYSTEM, "messages", "conversations", "chosen")):
            raise UnknownLayout("system")
        turns = [system(text(first(fields, _SYSTEM))), *turns]
    if not turns[0].content.strip():
        raise Reject("no system prompt")

    flag = _flag(fields) if turns[-1].role == "user" else None
    if flag is None:  # A flag speaks of the whole conversation. Without one, its first message is enough.
        turns, chosen, rejected = [turns[0], *[turn for turn in turns if turn.role == "user"][:1]], "", ""
    rules = first(fields, ("guardrails", "clauses", "rules"))
    return Setting(
        prompt=turns,
        flag=flag,
        rules=[text(rule) for rule in rules] if isinstance(rules, list) else [],
        system_constraints=_given_constraints(fields, turns[0].content),
        chosen=chosen,
        rejected=rejected,
    )


def _flag(fields: Fields) -> bool | None:
    value = first(fields, _FLAGS)
    if value is not None and str(value).strip().lower() not in _TRUTH:
        raise Reject("the conflict flag is neither true nor false", str(value)[:50])
    return _TRUTH.get(str(value).strip().lower())


def _given_constraints(fields: Fields, system_prompt: str) -> list[Constraint]:
    """SystemCheck's IFEval file says which code constraints its system prompts hold."""
    try:
        kinds = map(make_kind, fields.get("instruction_id_list") or (), fields.get("kwargs") or ())
        return [kind.constraint(system_prompt).model_copy(update={"given": True}) for kind in kinds]
    except (UsageError, AttributeError, TypeError) as error:
        raise Reject("its IFEval constraints cannot be read", str(error)) from None


@stage(expect=lambda _: Expect(rows=2))
def take_sides(row: Setting, context: Context) -> list[Sided]:
    """A flagged row keeps its side. Any other gives one row of each, so no system prompt predicts the label."""
    if row.flag is None:
        return [Sided(**dict(row), conflict=conflict) for conflict in (False, True)]
    verdict = Verdict(response="prompt", constraint=side_name(row.flag), gate=True, passed=True, by=GIVEN)
    return [Sided(**dict(row), conflict=row.flag, verdicts=[verdict])]


def as_hipo(row: Sided, context: Context) -> HipoRow:
    return HipoRow(**{name: value for name, value in row if name in HipoRow.model_fields})
