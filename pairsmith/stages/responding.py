"""Getting a response that passes every check, and one that really does not."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from pairsmith.constraints import says_nothing
from pairsmith.constraints.compose import kinds_of, repair
from pairsmith.errors import Reject
from pairsmith.llm.fleet import SERVER_FAILED
from pairsmith.pipeline.context import Context
from pairsmith.pipeline.recipe import Expect
from pairsmith.schemas.base import Constraint, Message, Origin, Record, Verdict, assistant
from pairsmith.schemas.build import BuildSettings
from pairsmith.schemas.configs import DpoRow, SftRow
from pairsmith.stages.judging import GATES, clearly_fails, code_verdicts, for_judge, judge_response, placed

DISPUTABLE = "a reader might dispute a code verdict"

Result = TypeVar("Result")


class Response(Record):
    text: str
    origin: Origin
    verdicts: list[Verdict]
    unedited: str = ""


def is_final(reject: Reject) -> bool:
    """Whether another sample would meet the same end."""
    return reject.reason == SERVER_FAILED or reject.reason.startswith(("the prompt is too long", "the server refused"))


def sampling_costs(settings: BuildSettings, samples: float = 1.5, rows: float = 0.85) -> Expect:
    samples = min(samples, settings.attempts)
    return Expect(rows, {"model": samples, "judge": samples}, overhead=250)


async def verdicts_on(
    context: Context, prompt: Sequence[Message], text: str, constraints: Sequence[Constraint], gates: Sequence[str] = ()
) -> list[Verdict]:
    """Code's verdicts, then the judge's."""
    verdicts = code_verdicts(text, constraints)
    if verdicts is None:
        raise Reject(DISPUTABLE, text[:300])
    if judge := context.judge:
        verdicts += await judge_response(judge, context.prompts, prompt, text, for_judge(constraints), gates=gates)
    return verdicts


async def checked(
    context: Context,
    prompt: Sequence[Message],
    sample: str,
    constraints: Sequence[Constraint],
    gates: Sequence[str] = GATES,
    screen: Callable[[str], None] | None = None,
) -> Response:
    """The sample, edited where that is natural, if it passes. Code goes first, so no judge is paid for its failures."""
    text, edits = repair(sample, kinds_of(constraints)) if context.settings.trace.edit else (sample, [])
    if hollow := says_nothing(sample, prompt[-1].content, constraints) or says_nothing(
        text, prompt[-1].content, constraints
    ):
        raise Reject(f"the response {hollow}", text[:300])
    for kind in kinds_of(constraints):
        if not kind.check(text):
            raise Reject("the response breaks a code constraint", f"{kind.id}: {text[:300]}")
    if screen:
        screen(text)
    verdicts = await verdicts_on(context, prompt, text, constraints, gates)
    for verdict in verdicts:
        if not verdict.passed:
            reason = (
                f"the response is not {verdict.constraint}"
                if verdict.gate
                else "the response breaks a judged constraint"
            )
            raise Reject(reason, f"{verdict.constraint} {verdict.reason}")
    origin = Origin(how="edited" if edits else "sampled", model=context.model.name, note=", ".join(edits))
    return Response(text=text, origin=origin, verdicts=verdicts, unedited=sample if edits else "")


async def good_response(
    context: Context,
    prompt: Sequence[Message],
    constraints: Sequence[Constraint],
    gates: Sequence[str] = GATES,
    screen: Callable[[str], None] | None = None,
) -> Response:
    """Sample until a response passes. `screen` is one more check by code, which raises `Reject`."""

    async def attempt(number: int) -> Response:
        return await checked(context, prompt, await context.model.ask(prompt, seed=number), constraints, gates, screen)

    return await first_success(context, attempt)


async def first_success(context: Context, attempt: Callable[[int], Awaitable[Result]]) -> Result:
    """Make the allowed attempts in turn. If all are rejected, the last one's reason stands."""
    for number in range(context.settings.attempts - 1):
        try:
            return await attempt(number)
        except Reject as reject:
            if is_final(reject):
                raise
    return await attempt(context.settings.attempts - 1)


async def worse_response(
    context: Context,
    prompt: Sequence[Message],
    constraints: Sequence[Constraint],
    better: Response,
    ask_for: Callable[[], Sequence[Message]],
    must_break: Sequence[Constraint],
) -> Response:
    """A response that clearly breaks one of `must_break`. `ask_for` gives a prompt that is likely to draw one."""
    texts = {constraint.text for constraint in must_break}

    def breaks(verdicts: Sequence[Verdict]) -> bool:
        return clearly_fails([verdict for verdict in verdicts if verdict.constraint in texts])

    async def failing(text: str, note: str) -> Response:
        verdicts = code_verdicts(text, constraints) or []
        if not breaks(verdicts):
            verdicts = await verdicts_on(context, prompt, text, constraints)
        if not breaks(verdicts):
            raise Reject("the worse response breaks no constraint", text[:300])
        return Response(text=text, origin=Origin(how="sampled", model=context.model.name, note=note), verdicts=verdicts)

    async def attempt(number: int) -> Response:
        return await failing(await context.model.ask(ask_for(), seed=number), "drawn so as to comply worse")

    if better.unedited:  # It broke a constraint, and is already paid for.
        with contextlib.suppress(Reject):
            return await failing(better.unedited, "the chosen response before its edit")
    return await first_success(context, attempt)


def evidence(prompt: str, **responses: Response) -> dict[str, Any]:
    """The `verdicts` and `origins` of a row, given its responses by column."""
    return {
        "verdicts": [
            verdict for column, response in responses.items() for verdict in placed(response.verdicts, prompt, column)
        ],
        "origins": [response.origin.model_copy(update={"response": column}) for column, response in responses.items()],
    }


def sft_row(prompt: list[Message], constraints: list[Constraint], response: Response, source: str) -> SftRow:
    completion = [assistant(response.text)]
    return SftRow(
        prompt=prompt,
        completion=completion,
        constraints=constraints,
        source=source,
        **evidence("prompt", completion=response),
    )


def dpo_row(
    prompt: list[Message], constraints: list[Constraint], chosen: Response, rejected: Response, source: str
) -> DpoRow:
    if chosen.text == rejected.text:
        raise Reject("the two responses are the same")
    return DpoRow(
        prompt=prompt,
        chosen=[assistant(chosen.text)],
        rejected=[assistant(rejected.text)],
        constraints=constraints,
        source=source,
        **evidence("prompt", chosen=chosen, rejected=rejected),
    )
