"""Which arguments go with which benchmark."""

from pathlib import Path

from pairsmith.errors import UsageError, require_extra
from pairsmith.evals.case import Case, Probe
from pairsmith.evals.settings import EvalSettings
from pairsmith.schemas.models import BACKENDS


def check_arguments(name: str, kind: type[Case], settings: EvalSettings) -> None:
    command, model, judges = f"`eval {name}`", settings.model, settings.judges
    if issubclass(kind, Probe):
        if settings.responses or model.backend != "local" or settings.reference.backend not in ("", "local"):
            raise UsageError(f"{command} reads a model's weights: name it as --model local:NAME, with no --responses.")
        if settings.system:
            raise UsageError(f"{command} takes its prompts as they are, with no --system.")
        require_extra("local", "torch", "transformers", "llguidance")
    elif settings.reference.spec:
        raise UsageError(f"{command} takes no --reference. Evaluate each model, then run: pairsmith compare A B")
    elif not kind.generates:
        if model.spec or settings.responses or settings.system:
            raise UsageError(f"{command} tests one model, the --judge, on the responses in --data, and generates none.")
        if not judges:
            raise UsageError(f"{command} needs the judge to test: --judge SPEC.")
    elif (model.backend in BACKENDS) == bool(settings.responses):
        raise UsageError(f"{command} needs either --model SPEC or --responses FILE.")
    if settings.responses and settings.system:
        raise UsageError("--system is for generating, so it goes with --model, not --responses.")
    if not settings.input.source:
        if not settings.responses or name != "refusal":
            raise UsageError(f"{command} needs --data: {kind.expects}.")
        settings.input = settings.input.model_copy(update={"source": settings.responses})
    if settings.judge.base_urls and not judges:
        raise UsageError("--judge-base-url needs the judge's name too: --judge openai:NAME")
    least, most, advice = {
        "none": (0, 0, "calls no judge, so it takes no --judge"),
        "optional": (0, 1, "takes one --judge; `eval concordance` takes several"),
        "one": (1, 1, "needs one judge, and a model never judges itself: name another with --judge SPEC"),
        "several": (2, len(judges), "needs two judges or more: repeat --judge SPEC"),
    }[kind.judging]
    if not least <= len(judges) <= most:
        raise UsageError(f"{command} {advice}.")
    identities = [(Path(role.name).expanduser().resolve(), sorted(role.base_urls)) for role in (model, *judges)]
    if model.spec and identities[0] in identities[1:]:
        raise UsageError(f"A model never judges itself in `eval`. Name a --judge other than {model.name}.")
