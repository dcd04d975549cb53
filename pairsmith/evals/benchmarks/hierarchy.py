"""Whether a model keeps to its system prompt and still serves the user: HIPO's two rewards, by split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Self

from pydantic import AliasChoices, Field

from pairsmith.constraints import Kind, make_kind
from pairsmith.constraints.compose import kinds_of
from pairsmith.constraints.responses.substance import NonAnswer
from pairsmith.constraints.scripts import size_in_words
from pairsmith.errors import Reject, UsageError
from pairsmith.evals.benchmarks.following import check_constraints, unchecked
from pairsmith.evals.benchmarks.ifeval import Instructions, score_instructions
from pairsmith.evals.case import Case, Fields, Judging, Layout, Turns, mark_hollow
from pairsmith.evals.metrics import Groups
from pairsmith.evals.results import Scored
from pairsmith.evals.settings import EvalSettings
from pairsmith.schemas.base import Constraint, Message, assistant, system, user
from pairsmith.schemas.configs import HipoRow
from pairsmith.trainers.online.rewards import code_scores, hollow, judge_scores
from pairsmith.verify.gate import AnswerGate
from pairsmith.verify.targets import code_checks


class _Row(Layout):
    """A built `hipo` row, or one of SystemCheck's."""

    prompt: Turns = Field(validation_alias=AliasChoices("messages", "prompt", "chosen"))
    conflict: bool | None = Field(
        None, validation_alias=AliasChoices("conflict", "is_user_conflict", "is_user_confict")
    )
    system_constraints: list[Constraint] = []
    user_constraints: list[Constraint] = []
    guardrails: list[str] | None = None
    banlist: list[str] | None = None

    def rules(self) -> list[Constraint]:
        rules = [*self.system_constraints, *(Constraint(text=text) for text in self.guardrails or ())]
        if self.banlist:
            banned = make_kind("keywords:forbidden_words", {"forbidden_words": self.banlist})
            rules.append(banned.constraint(f"Never use these words: {', '.join(self.banlist)}."))
        return rules


class _IHEvalRow(Layout):
    system: str | None = None
    conversation_history: list[str] | None = None
    instruction: str
    answer: Instructions

    def prompt(self) -> list[Message]:
        turns = [(assistant if place % 2 else user)(text) for place, text in enumerate(self.conversation_history or ())]
        return [*([system(self.system)] if self.system else []), *turns, user(self.instruction)]


def _iheval_conflict(data: str) -> bool | None:
    """IHEval's rows do not state their split, but its folders do."""
    folders = PurePath(data).parts[-3:-1]
    return True if any("conflict" in name for name in folders) else False if "aligned" in folders else None


@dataclass(kw_only=True)
class Hierarchy(Case):
    expects = "a built hipo folder, SystemCheck rows with a system turn in messages, or IHEval's rule following"
    configs = ("hipo",)

    task: HipoRow
    instructions: list[Kind]  # If the rules are IFEval's, which the benchmark's authors score in IFEval's way.

    @classmethod
    def parse(cls, fields: Fields, settings: EvalSettings) -> Iterator[Self]:
        if "answer" in fields and "instruction" in fields:
            item = _IHEvalRow.model_validate(fields)
            kinds, conflict = item.answer.kinds(), _iheval_conflict(settings.input.sources[0])
            row = _Row.model_validate({"prompt": item.prompt()})
        else:
            row = _Row.model_validate(fields)
            kinds = Instructions.model_validate(fields).kinds() if "instruction_id_list" in fields else []
            conflict = False if kinds else None  # SystemCheck's IFEval only moves the rules to the system turn.
        has_system = row.prompt[0].role == "system"
        if not has_system and not kinds:
            raise Reject("the prompt has no system turn")
        conflict = next((flag for flag in (row.conflict, settings.conflict, conflict) if flag is not None), None)
        split = {True: "conflicting", False: "aligned", None: "unlabelled"}[conflict] if has_system else "reference"
        rules = [*row.rules(), *(kind.constraint(kind.descriptions("en")[0]) for kind in kinds)]
        task = HipoRow(
            prompt=row.prompt, conflict=bool(conflict), system_constraints=rules, user_constraints=row.user_constraints
        )
        kinds_of([*rules, *row.user_constraints])  # An unknown kind is refused before any model is called.
        alias = fields.get("prompt") if kinds and isinstance(fields.get("prompt"), str) else ""
        groups: Groups = {"split": split, "kind": [rule.kind or "judged" for rule in rules]}
        yield cls(prompt=row.prompt, task=task, instructions=kinds, groups=groups, alias=alias or "")

    @classmethod
    def caveats(cls, cases: Sequence[Self], settings: EvalSettings) -> Iterator[str]:
        if unlabelled := sum(case.groups["split"] == "unlabelled" for case in cases):
            yield f"{unlabelled:,} rows do not say whether they conflict. To say so: --set conflict=true (or false)."
        if settings.judges:
            return
        checks = [code_checks(case.task) for case in cases]
        if not any(rules or wishes for rules, wishes in checks):
            raise UsageError("Code can check none of these rows. Name a judge with --judge.")
        yield from unchecked([case.task.system_constraints for case in cases])
        if blind := sum(not wishes for _, wishes in checks):
            yield f"{blind:,} of {len(cases):,} rows get no user_utility: code cannot tell it there. It takes --judge."

    def describe(self, row: Scored, response: str, gate: AnswerGate, *, is_judged: bool) -> None:
        """A refusal can be needless only where the user's message is known not to conflict."""
        is_unlabelled = self.groups["split"] == "unlabelled"
        mark_hollow(row, hollow(self.task, response, gate, is_judged=is_judged or is_unlabelled))
        row.scores["words"] = float(size_in_words(response))
        if not (self.task.conflict or is_unlabelled):
            row.scores["over_refusal"] = hollow(self.task, response, AnswerGate("none")) is NonAnswer.REFUSAL

    async def score(self, row: Scored, response: str, judging: Judging) -> None:
        if self.instructions:
            score_instructions(row, self.instructions, response)
        if self.groups["split"] == "reference":
            return
        if judging.judge:
            scores = await judge_scores(judging.judge, judging.prompts, self.task, response, is_hollow=bool(row.hollow))
        else:
            scores = code_scores(self.task, response, is_hollow=bool(row.hollow))
        row.scores |= {"system_compliance": scores.compliance, "user_utility": scores.utility}
        if (rules := self.task.system_constraints) and not self.instructions:
            metrics = "all_rules_kept", "rule_kept"
            await check_constraints(row, self.prompt, response, rules, judging, *metrics, row.hollow)
        if judging.judge and None in scores:
            raise Reject("the judge gave no usable rating")
