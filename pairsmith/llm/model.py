"""Asking a model: through the cache, for an answer or for validated JSON."""

import asyncio
import hashlib
import json
import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from pairsmith.constraints.reasoning import answer_in
from pairsmith.errors import Reject, Unfinished
from pairsmith.llm.cache import Cache
from pairsmith.llm.fleet import Fleet
from pairsmith.llm.types import Reply, Request
from pairsmith.schemas.base import Message, clean, clean_all, seed_from
from pairsmith.schemas.models import ModelSettings, Usage

Parsed = TypeVar("Parsed", bound=BaseModel)
Prompt = str | Sequence[Message]

JSON_ATTEMPTS = 3


class Askable(Protocol):
    """A model to ask: a `Model`, or a stage's `context.model`, `context.judge` or `context.policy`."""

    @property
    def name(self) -> str: ...

    async def ask(self, prompt: Prompt, *, seed: int = 0) -> str: ...

    async def ask_json(self, prompt: Prompt, shape: type[Parsed], *, seed: int = 0) -> Parsed: ...


class Model:
    """One model in one role. Get it from `Session.model`."""

    def __init__(
        self, settings: ModelSettings, role: str, revision: str, fleet: Fleet, cache: Cache, account: str
    ) -> None:
        self.settings, self.role, self.revision, self.fleet = settings, role, revision, fleet
        self.name = settings.spec or ""
        self.usage = Usage()
        self.sent = 0
        self._cache, self._account = cache, account
        self._in_flight: dict[str, asyncio.Event] = {}
        temperature = (0.0 if role == "judge" else 0.7) if settings.temperature is None else settings.temperature
        self._sampling: dict[str, Any] = {"temperature": temperature, **settings.extra_body}
        if settings.top_p is not None:
            self._sampling["top_p"] = settings.top_p
        if settings.thinking is not None:
            self._sampling["chat_template_kwargs"] = {"enable_thinking": settings.thinking}

    async def ask(
        self, prompt: Prompt, *, seed: int = 0, usage: Usage | None = None, keep_truncated: bool = False
    ) -> str:
        """The answer, without any reasoning. `keep_truncated` is for evaluation, which scores whatever came."""
        reply = await self._reply(prompt, seed, self._sampling, None, usage)
        return answer_in(reply.text) if keep_truncated else self._answer(reply)

    async def ask_json(
        self, prompt: Prompt, shape: type[Parsed], *, seed: int = 0, usage: Usage | None = None
    ) -> Parsed:
        """An answer that validates as `shape`. One that does not is asked for again, as a new sample."""
        sampling = self._sampling
        for attempt in range(JSON_ATTEMPTS):
            reply = await self._reply(
                prompt, seed_from(seed, attempt) if attempt else seed, sampling, _schema(shape), usage
            )
            try:
                return shape.model_validate(_json_in(self._answer(reply, may_be_empty=True)))
            except ValidationError as error:
                problem = "{loc}: {msg}".format_map(error.errors()[0])
            except (ValueError, RecursionError) as error:
                problem = f"not JSON: {error}"
            sampling = sampling | {"temperature": max(0.5, sampling["temperature"])}  # At 0 it would come again.
        raise Reject(f"the {self.role}'s replies did not match the schema", problem)

    def _answer(self, reply: Reply, *, may_be_empty: bool = False) -> str:
        answer = answer_in(reply.text)
        if reply.finish == "length":
            limit = f"the limit was {self.settings.token_limit}"
            raise Unfinished(f"reply cut short: raise {self.role}.max_tokens", limit, answer)
        if reply.finish == "content_filter":
            raise Unfinished("the server's content filter stopped the reply", text=answer)
        if not answer and not may_be_empty:
            raise Unfinished("the reply had no answer")
        return answer

    async def _reply(
        self, prompt: Prompt, seed: int, sampling: dict[str, Any], schema: dict[str, Any] | None, usage: Usage | None
    ) -> Reply:
        turns = [("user", prompt)] if isinstance(prompt, str) else [(turn.role, turn.content) for turn in prompt]
        messages = [{"role": role, "content": clean(content)} for role, content in turns]
        identity = json.dumps([self.name, self.revision, messages, sampling, schema, seed], sort_keys=True)
        key = hashlib.blake2b(identity.encode(), digest_size=16).hexdigest()
        request = Request(key, messages, seed, self.settings.token_limit, sampling, schema)

        while twin := self._in_flight.get(key):  # Equal requests share one reply, as they will on a rerun.
            await twin.wait()
        reply = self._cache.get(request)
        cached = reply is not None
        if reply is None:
            self._in_flight[key] = asyncio.Event()
            try:
                reply = await self.fleet.send(request, self.settings, partial(self._keep, request))
            finally:
                self._in_flight.pop(key).set()
        self.fleet.has_answered = True
        for meter in filter(None, (self.usage, usage)):
            meter.requests += 1
            meter.cached += cached
            meter.prompt_tokens += reply.prompt_tokens
            meter.completion_tokens += reply.completion_tokens
        return reply

    def _keep(self, request: Request, reply: Reply | None, usd: float) -> None:
        if reply is not None:
            self._cache.put(request, reply, self._account, usd)
            self.sent += 1
        elif usd:
            self._cache.charge(self._account, usd)


@lru_cache(maxsize=256)
def _schema(shape: type[BaseModel]) -> dict[str, Any]:
    return shape.model_json_schema()


def _json_in(text: str) -> Any:
    """The object in a reply, which may stand in a code fence or after a few words."""
    fence = None if text.startswith("{") else re.search(r"```(?:json)?\s*(?=\{)", text, re.I)
    value, _ = json.JSONDecoder(strict=False).raw_decode(text, fence.end() if fence else max(0, text.find("{")))
    return clean_all(value)
