"""Getting a response that passes every check, and one that really does not."""

import contextlib
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pairsmith.constraints.compose import kinds_of, repair
from pairsmith.errors import FinalReject, Reject
from pairsmith.llm.model import Askable
from pairsmith.schemas.base import Constraint, Message, Origin, Verdict, user
from pairsmith.verify.code import Gate, check
from pairsmith.verify.evidence import Response
from pairsmith.verify.findings import Findings, clearly_fails
from pairsmith.verify.judge import GATES
from pairsmith.verify.verifier import Verifier

Result = TypeVar("Result")
Screen = Callable[[str], Reject | None]

BEFORE_ITS_EDIT = "the chosen response before its edit"
_SPEAKS_OF_REVISING = re.compile(
    r"(?i)\b(?:revised|rewritten|corrected|updated|new|previous|earlier|last|original|my)"
    r" (?:draft|version|attempt)\b|</?draft>"
    r"|\b(?:revised|rewritten|corrected) (?:answer|response|reply)\b|修改后|草稿"
)


@dataclass(frozen=True)
class Sampling:
    """Who is asked for responses, who checks them, and what is done about a failure.

    In a recipe, `context.sampling()` gives the build's own, and `context.sampling(context.policy)` asks another model.
    """

    sampler: Askable
    verifier: Verifier
    attempts: int = 3  # Requests to the sampler for one response.
    revise: bool = True  # Show the sampler what its response failed. Code then edits only as a last resort.
    edit: bool = True


@dataclass(frozen=True)
class Target:
    """What a response is held to. `screen` is one more check by code, made before any judge is paid."""

    prompt: Sequence[Message]
    constraints: Sequence[Constraint]
    gate: Gate = "answer"
    judged_gates: Sequence[str] = GATES
    screen: Screen | None = None

    async def assess(self, verifier: Verifier, text: str) -> tuple[Findings, Reject | None]:
        if self.screen and (screened := self.screen(text)):
            found = check(self.prompt, text, self.constraints, gate=self.gate)
            return found, found.rejection(text) if found.non_answer or found.failed else screened
        found = await verifier.verify(
            self.prompt, text, self.constraints, gate=self.gate, judged_gates=self.judged_gates
        )
        return found, found.rejection(text)


async def good_response(
    sampling: Sampling,
    prompt: Sequence[Message],
    constraints: Sequence[Constraint],
    *,
    gate: Gate = "answer",
    judged_gates: Sequence[str] = GATES,
    screen: Screen | None = None,
) -> Response:
    """Sample, revise and edit until a response passes. If none does, the last failure is raised as a `Reject`."""
    target = Target(prompt, constraints, gate, judged_gates, screen)
    failures: list[tuple[str, list[Verdict]]] = []  # Real answers that broke a constraint.
    to_revise: list[tuple[str, list[Verdict]]] = []

    async def attempt(number: int) -> Response:
        draft, broken = to_revise.pop() if to_revise else ("", [])
        request = _revision_request(sampling, prompt, draft, broken) if draft else prompt
        text = await sampling.sampler.ask(request, seed=number)
        if draft and _SPEAKS_OF_REVISING.search(text) and not _SPEAKS_OF_REVISING.search(draft):
            raise Reject("the response speaks of its own revision", text[:300])
        found, rejection = await target.assess(sampling.verifier, text)
        if rejection is None:
            origin = Origin(how="sampled", model=sampling.sampler.name, note="revised by the model" if draft else "")
            return Response(text=text, origin=origin, verdicts=found.verdicts, draft=failures[0][0] if draft else "")
        if found.failed and not found.non_answer and not any(verdict.gate for verdict in found.failed):
            failures.append((text, found.failed))
            if sampling.revise:
                to_revise.append(failures[-1])
            elif edited := await edited_response(sampling, target, text):
                return edited
        raise rejection

    try:
        return await first_success(sampling.attempts, attempt)
    except FinalReject:
        raise
    except Reject:
        for text, _ in reversed(failures) if sampling.revise else ():
            if edited := await edited_response(sampling, target, text):
                return edited
        raise


def _revision_request(
    sampling: Sampling, prompt: Sequence[Message], draft: str, broken: Sequence[Verdict]
) -> list[Message]:
    request = sampling.verifier.prompts.render("revise", request=prompt[-1].content, draft=draft, failures=broken)
    return [*prompt[:-1], user(request)]


async def edited_response(sampling: Sampling, target: Target, sample: str) -> Response | None:
    """The sample after every natural edit that it needs, if there are any and it then passes."""
    text, edits = repair(sample, kinds_of(target.constraints)) if sampling.edit else (sample, [])
    if not edits or check(target.prompt, sample, target.constraints, gate=target.gate).non_answer:
        return None
    found, rejection = await target.assess(sampling.verifier, text)
    if isinstance(rejection, FinalReject):
        raise rejection
    origin = Origin(how="edited", model=sampling.sampler.name, note=", ".join(edits))
    edited = Response(text=text, origin=origin, verdicts=found.verdicts, unedited=sample)
    return None if rejection else edited


async def first_success(attempts: int, attempt: Callable[[int], Awaitable[Result]]) -> Result:
    """Make the attempts in turn. If all are rejected, the last one's reason stands."""
    for number in range(attempts - 1):
        try:
            return await attempt(number)
        except FinalReject:
            raise
        except Reject:
            continue
    return await attempt(attempts - 1)


async def known_verdicts(
    verifier: Verifier, prompt: Sequence[Message], text: str, constraints: Sequence[Constraint]
) -> list[Verdict]:
    """A verdict on every constraint, for a response that need not meet them. Without one, a `Reject`."""
    found = check(prompt, text, constraints, gate="none")
    if found.unchecked and not found.disputed:
        found = await verifier.verify(prompt, text, constraints, gate="none", judged_gates=(), stop_early=False)
    if doubt := found.doubt(text):
        raise doubt
    return found.verdicts


async def worse_response(
    sampling: Sampling,
    prompt: Sequence[Message],
    constraints: Sequence[Constraint],
    better: Response,
    ask_for: Callable[[], Sequence[Message]],
    must_break: Sequence[Constraint] | None = None,
) -> Response:
    """A response that clearly breaks one of `must_break`, by default any constraint.

    A failed sample on the way to `better` serves if there was one. Else `ask_for` gives a prompt to draw one.
    """
    texts = {constraint.text for constraint in (constraints if must_break is None else must_break)}

    def breaks(verdicts: Sequence[Verdict]) -> bool:
        return clearly_fails([verdict for verdict in verdicts if verdict.constraint in texts])

    async def failing(text: str, note: str) -> Response:
        found = check(prompt, text, constraints, gate="none")
        is_settled = breaks(found.verdicts) and not found.disputed
        verdicts = found.verdicts if is_settled else await known_verdicts(sampling.verifier, prompt, text, constraints)
        if not breaks(verdicts):
            raise Reject("the worse response breaks no constraint", text[:300])
        return Response(
            text=text, origin=Origin(how="sampled", model=sampling.sampler.name, note=note), verdicts=verdicts
        )

    async def attempt(number: int) -> Response:
        return await failing(await sampling.sampler.ask(ask_for(), seed=number), "drawn so as to comply worse")

    for paid_for, note in ((better.draft, "the draft of the chosen response"), (better.unedited, BEFORE_ITS_EDIT)):
        if paid_for:
            with contextlib.suppress(Reject):
                return await failing(paid_for, note)
    return await first_success(sampling.attempts, attempt)
