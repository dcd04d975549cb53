"""CFBench (arXiv 2408.01122): a judge gives each criterion 0 or 1."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any, Self

from pydantic import Field, create_model

from pairsmith.errors import Reject
from pairsmith.evals.case import Case, Fields, Judging, Layout, Turns
from pairsmith.evals.results import Scored
from pairsmith.evals.settings import EvalSettings
from pairsmith.verify.judge import Answer

PRIMARY, SECONDARY = "主需", "次需"


class _Row(Layout):
    prompt: Turns
    split: str
    criteria: list[list[str | None]] = Field(min_length=1)
    gold: str | None = None


@cache
def _findings(count: int) -> Any:
    return create_model("Findings", findings=(list[Answer], Field(min_length=count, max_length=count)))


def priority_satisfied(met: Sequence[bool], primary: Sequence[bool]) -> bool:
    """PSR for one row."""
    firsts = [passed for passed, is_primary in zip(met, primary, strict=True) if is_primary]
    seconds = [passed for passed, is_primary in zip(met, primary, strict=True) if not is_primary]
    if not seconds:
        return all(firsts)
    share = Fraction(sum(seconds), len(seconds))  # Exact, since 3 of 5 lands on the threshold.
    return all(firsts) and ((1 + share) / 2 if firsts else share) > Fraction(4, 5)


@dataclass(kw_only=True)
class CFBench(Case):
    expects = "CFBench's cfbench_data.json, with prompt, split and criteria"
    judging = "one"
    evidence = ("verdicts",)

    criteria: list[str]
    primary: list[bool]
    gold: str

    @classmethod
    def parse(cls, fields: Fields, settings: EvalSettings) -> Iterator[Self]:
        row = _Row.model_validate(fields)
        if not all(len(item) > 1 and item[0] and item[1] in (PRIMARY, SECONDARY) for item in row.criteria):
            raise Reject(f"a criterion does not start with its text and {PRIMARY} or {SECONDARY}")
        yield cls(
            prompt=row.prompt,
            criteria=[str(item[0]) for item in row.criteria],
            primary=[item[1] == PRIMARY for item in row.criteria],
            gold=row.gold or "",
            groups={"split": row.split},
        )

    async def score(self, row: Scored, response: str, judging: Judging) -> None:
        assert judging.judge
        row.scores |= dict.fromkeys(("csr", "isr", "psr"))
        question = judging.prompts.render(
            "eval_criteria", prompt=self.prompt[-1].content, gold=self.gold, response=response, criteria=self.criteria
        )
        findings = (await judging.judge.ask_json(question, _findings(len(self.criteria)))).findings
        met = [finding.holds for finding in findings]
        row.scores |= {"csr": sum(met) / len(met), "isr": all(met), "psr": priority_satisfied(met, self.primary)}
        row.note(
            verdicts=[
                {"constraint": text, "primary": primary, "passed": finding.holds, "reason": finding.reason}
                for text, primary, finding in zip(self.criteria, self.primary, findings, strict=True)
            ]
        )
