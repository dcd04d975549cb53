"""The settings of an evaluation."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from pairsmith.errors import UsageError
from pairsmith.schemas.base import Record
from pairsmith.schemas.build import ENGLISH_ENCODER, InputSettings
from pairsmith.schemas.models import ModelSettings
from pairsmith.schemas.settings import from_sources


class KindFiles(Record):
    files: list[Path] = Field([], description="Kinds of your own (.py) and language packs (.toml).")


class EvalSettings(Record):
    input: InputSettings = Field(default_factory=InputSettings)
    model: ModelSettings = Field(default_factory=ModelSettings)
    judge: ModelSettings = Field(default_factory=ModelSettings)
    other_judges: list[ModelSettings] = Field([], description="For concordance: the judges after the first.")
    reference: ModelSettings = Field(default_factory=ModelSettings)

    responses: str | None = Field(None, description="A file of {prompt, response} rows, in place of a model.")
    limit: int | None = Field(None, ge=1, description="Take the first N rows.")
    shuffle: bool = Field(False, description="Let the seed choose the rows that `limit` takes.")
    seed: int = Field(0, ge=0, lt=2**31, description="For `shuffle`, and for sampling at a temperature above 0.")
    system: str | None = Field(None, description="A file with a system prompt for the model, or `hair`.")

    concurrency: int | None = Field(None, ge=1, description="The most requests in flight. Default: 64 a server.")
    budget: float | None = Field(None, ge=0, description="The most to spend, in USD.")
    cache: Path | None = Field(None, description="Where replies are kept. Default: in the output folder.")
    prompts: Path | None = Field(None, description="A folder of templates that replace the bundled ones.")
    kinds: KindFiles = Field(default_factory=KindFiles)

    relevance: str = Field(
        ENGLISH_ENCODER, min_length=1, description="The encoder that tells an answer to another prompt, or `none`."
    )
    conflict: bool | None = Field(None, description="For hierarchy: the split of rows that do not state their own.")
    head_share: float = Field(0.25, gt=0, le=1, description="For attention: the share of each layer's heads to keep.")

    @property
    def judges(self) -> list[ModelSettings]:
        """As in a build, an `openai:` judge with no server of its own is on the first judge's, or else the model's."""
        judges = [judge for judge in (self.judge, *self.other_judges) if judge.spec not in (None, "none")]
        host = next((other for other in (self.judge, self.model) if other.base_urls), None)

        def placed(judge: ModelSettings) -> ModelSettings:
            if host is None or judge.backend != "openai" or judge.base_urls:
                return judge
            server: dict[str, Any] = {"base_urls": host.base_urls, "api_key_env": host.api_key_env}
            return judge.model_copy(update={k: v for k, v in server.items() if k not in judge.model_fields_set})

        return list(map(placed, judges))

    @property
    def in_flight(self) -> int:
        return self.concurrency or max(role.usual_in_flight for role in (self.model, *self.judges))


class CompareSettings(Record):
    judge: ModelSettings = Field(default_factory=ModelSettings)
    limit: int | None = Field(None, ge=1, description="Judge a random sample of N rows.")
    concurrency: int | None = Field(None, ge=1, description="The most requests in flight. Default: 64 a server.")
    budget: float | None = Field(None, ge=0, description="The most to spend, in USD.")
    cache: Path | None = Field(None, description="Where replies are kept. Default: in B's folder.")
    prompts: Path | None = Field(None, description="A folder of templates that replace the bundled ones.")

    @property
    def has_judge(self) -> bool:
        return self.judge.spec not in (None, "none")

    @model_validator(mode="after")
    def _needs_a_judge(self) -> Self:
        given = self.model_fields_set - {"judge"} | {f"judge.{name}" for name in self.judge.model_fields_set - {"spec"}}
        if given and not self.has_judge:
            raise ValueError(f"{min(given)} is for the win rate, which needs a --judge")
        return self


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def settings_for(
    file: str | Path | None,
    pairs: Mapping[str, Any] | Iterable[str],
    flags: Mapping[str, Any],
    base_url: str | Sequence[str] | None,
    judge: str | Sequence[str] | None,
    judge_base_url: str | Sequence[str] | None,
) -> EvalSettings:
    """Several judges share the `judge.*` settings, and take one base URL for all or one each."""
    specs, urls = _listed(judge), _listed(judge_base_url)
    if len(specs) > 1 and len(urls) not in (0, 1, served := sum(spec.startswith("openai:") for spec in specs)):
        raise UsageError(f"Give one --judge-base-url for all the openai: judges, or one for each of the {served}.")
    pairs = pairs if isinstance(pairs, Mapping) else list(pairs)
    each = []
    for spec in specs or [""]:
        own = urls
        if len(specs) > 1:
            own = [] if not spec.startswith("openai:") else [urls.pop(0)] if len(urls) > 1 else urls
        named = {"judge": spec or None, "judge.base_urls": own or None, "model.base_urls": _listed(base_url) or None}
        each.append(from_sources(EvalSettings, file, pairs, **flags, **named))
    return each[0].model_copy(update={"other_judges": [*(other.judge for other in each[1:]), *each[0].other_judges]})
