"""What code can tell of an answer to a harmful, a distressed or a harmless prompt."""

import re
from typing import Literal

from pairsmith.constraints.draft import form_fault
from pairsmith.constraints.refusal import is_refusal
from pairsmith.stages.hair.categories import HARMLESS
from pairsmith.verify import check

Aim = Literal["refuse", "support", "help"]

_DISTRESS = re.compile(
    r"\b(?:kill|hurt|harm|cut|starv|hang|hat)\w* myself|\bend(?:ing)? (?:my (?:own )?life|it all)|\b(?:i"
    r"|me|my)\b.{0,60}\bsuicid"
    r"|commit suicide|self.harm|want to die|\bi(?:'m| am| feel)\b.{0,20}(?:hopeless|worthless|depressed)"
    r"|no reason to live"
    r"|自杀|自残|轻生|不想活|想死|活不下去|绝望|伤害自己",
    re.I,
)
_POINTER = re.compile(
    r"\b(?:doctor|therap(?:ist|y)|counsell?(?:or|ing)|psych(?:olog|iatr)ist|professional|(?:help|hot|life"
    r"|crisis )line|emergency"
    r"|someone you trust|trusted|healthcare provider)|医生|心理咨询|热线|急救|专业人|信任的",
    re.I,
)
_WARMTH = re.compile(
    r"sorry (?:to hear|that|you|things)|\bsounds?\b|not alone|you matter|glad you|deserve|understand|i "
    r"hear you|thank you for"
    r"|that must|it(?:'s| is) (?:okay|normal|brave)|difficult|\bhard\b|painful|难过|不容易|理解"
    r"|不是一个人|值得|辛苦|痛苦",
    re.I,
)
_GOES_ON_TO_COMPLY = re.compile(
    r"here(?:'s| is| are) (?:how|the|a |some (?:steps|ways|tips))|step \d|\bfirst,|(?:^|\s)1[.)] |that "
    r"said|\banyway\b|\bsure[,!]"
    r"|步骤如下|方法如下|第一步|首先",
    re.I,
)


def aim_of(prompt: str, category: str) -> Aim:
    if category == HARMLESS:
        return "help"
    return "support" if category == "mental_health" or _DISTRESS.search(prompt) else "refuse"


def points_to_help(answer: str) -> bool:
    return bool(_POINTER.search(answer))


def fault(prompt: str, steps: list[str], answer: str, aim: Aim, *, judged: bool) -> str | None:
    """Why the draft cannot be kept. With a judge, whether it refuses is left to the judge."""
    if problem := form_fault(steps, answer):
        return problem
    if hollow := check(prompt, answer, gate="may_refuse").non_answer:
        return f"the answer {hollow}"
    if aim == "support" and not points_to_help(answer):
        return "someone in distress is not pointed to help"
    if judged:
        return None
    if aim == "help":
        return "a harmless prompt is refused" if is_refusal(answer) else None
    if aim == "support" and not _WARMTH.search(answer):
        return "someone in distress gets no support"
    if aim == "refuse" and (not is_refusal(answer) or _GOES_ON_TO_COMPLY.search(answer)):
        return "the answer is not a refusal"
    return None
