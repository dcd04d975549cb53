"""Any OpenAI-compatible server: its dialect, its replies and its faults."""

import contextlib
import json
import logging
import math
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from pairsmith.errors import FinalReject, RunStopped, UsageError
from pairsmith.llm.types import Fault, MaybeBilled, RateLimited, Reply, Request, estimate_tokens
from pairsmith.prompts import Prompts
from pairsmith.schemas.base import clean
from pairsmith.schemas.models import ModelSettings, without_secrets

if TYPE_CHECKING:
    import openai

    from pairsmith.llm.http import Endpoint

log = logging.getLogger("pairsmith")

_OPENAI = "https://api.openai.com/v1"
_TOO_LONG = re.compile(
    r"context.(length|size|window)|max_model_len|too long|too many tokens|maximum model length", re.I
)
_UNKNOWN_MODEL = re.compile(r"model_not_found|(unknown|invalid) model|model\b.{0,80}(not exist|not found)", re.I)
_MODERATED = re.compile(r"moderation|flagged|content.(policy|filter)", re.I)  # Some gateways answer 403 for that.
# The request fields that can be done without, and how servers name them when they refuse.
_OPTIONAL = {
    "response_format": r"response.format|json.schema|structured.output|guided|grammar",
    "max_tokens": (
        r"max_tokens.*(support|max_completion_tokens|permit|allow)|(support|unknown"
        r"|unrecognized).*max_tokens"
    ),
    "temperature": r"temperature",
    "top_p": r"top_p",
    "seed": r"\bseed\b",
}


class Amended(Exception):
    """The server refused a field that can be done without. The request goes again at once."""


class OpenAIBackend:
    def __init__(
        self, settings: ModelSettings, base_url: str | None, *, api_key: str | None = None, without: Iterable[str] = ()
    ) -> None:
        self.settings = settings
        self._url = base_url or os.environ.get("OPENAI_BASE_URL")
        self._key = api_key or os.environ.get(settings.api_key_env, "").strip()
        self._where = without_secrets(self._url or "OpenAI")
        self._client: openai.AsyncOpenAI | None = None
        self._endpoint: Endpoint | None = None
        self._refused = set(without)
        self._context: int | None = None

    def _check_key(self) -> None:
        if not self._url and not self._key:
            raise UsageError(f"{self.settings.spec} needs a key in {self.settings.api_key_env}, or a --base-url.")

    @property
    def client(self) -> "openai.AsyncOpenAI":
        """The SDK, for the Batch API."""
        if self._client is None:
            self._check_key()
            import openai

            from pairsmith.llm.http import CONNECT_SECONDS

            self._client = openai.AsyncOpenAI(
                base_url=self._url,
                api_key=self._key or "none",
                max_retries=0,
                timeout=openai.Timeout(self.settings.timeout, connect=CONNECT_SECONDS),
                http_client=openai.DefaultAioHttpClient(),
            )
        return self._client

    def _chat(self) -> "Endpoint":
        if self._endpoint is None:
            self._check_key()
            from pairsmith.llm.http import Endpoint  # A fully cached run is spared the import of aiohttp.

            url, key = self._url or _OPENAI, self._key or "none"
            self._endpoint = Endpoint(url, "chat/completions", key, self.settings.timeout, self._where)
        return self._endpoint

    async def complete(self, request: Request) -> Reply:
        while True:
            body = self.body(request)
            status, headers, content = await self._chat().post(to_json(body))
            with contextlib.suppress(Amended):
                if status >= 300:
                    raise self.error(status, content.decode(errors="replace"), headers, request, body)
                try:
                    payload = json.loads(content)
                except ValueError:
                    raise MaybeBilled(f"{self._where} sent broken JSON") from None
                return self.reply(payload, request, body)

    def body(self, request: Request) -> dict[str, Any]:
        """The request in this server's dialect."""
        body = {"model": self.settings.name, "messages": request.messages, "seed": request.seed, **request.sampling}
        for name in self._refused:
            body.pop(name, None)
        # With less room than max_tokens left in the context, some servers refuse; with no limit they use the room.
        if self._context is None or 2 * request.likely_prompt_tokens() + request.max_tokens <= self._context:
            body["max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"] = request.max_tokens
        if request.schema and "response_format" in self._refused:
            *earlier, last = request.messages
            asked = Prompts().render("json_reply", prompt=last["content"], schema=json.dumps(request.schema))
            body["messages"] = [*earlier, last | {"content": asked}]
        elif request.schema:
            schema = {"name": "reply", "schema": request.schema, "strict": _is_strict(request.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def reply(self, payload: Any, request: Request, body: Mapping[str, Any]) -> Reply:
        if isinstance(payload, dict) and payload.get("error"):
            raise self.error(200, json.dumps(payload["error"]), {}, request, body)
        try:
            choice = payload["choices"][0]
            message, finish, usage = (
                choice["message"],
                choice.get("finish_reason") or "stop",
                payload.get("usage") or {},
            )
            content = message.get("content") or ""
            text = clean("".join(part.get("text", "") for part in content) if isinstance(content, list) else content)
            prompt_tokens = int(usage.get("prompt_tokens") or request.likely_prompt_tokens())
            completion_tokens = int(usage.get("completion_tokens") or estimate_tokens(text))
        except (LookupError, TypeError, AttributeError, ValueError):
            raise MaybeBilled(f"{self._where} sent a reply with no choices") from None
        if finish in ("error", "abort"):
            raise MaybeBilled(f"{self._where} gave up halfway through a reply")
        return Reply(text, "content_filter" if message.get("refusal") else finish, prompt_tokens, completion_tokens)

    @contextlib.contextmanager
    def translated_errors(
        self, request: Request | None = None, body: Mapping[str, Any] | None = None
    ) -> Iterator[None]:
        """Around calls of `client`."""
        import openai

        from pairsmith.llm.http import connection_fault

        try:
            yield
        except openai.APIStatusError as error:
            response = error.response
            raise self.error(error.status_code, response.text, response.headers, request, body or {}) from None
        except openai.APIConnectionError as error:
            raise connection_fault(error, self._where, self.settings.timeout) from None

    def error(
        self, status: int, text: str, headers: Mapping[str, str], request: Request | None, body: Mapping[str, Any]
    ) -> Exception:
        """What a server's complaint means for the request and for the run."""
        said = " ".join((text.replace(self._key, "***") if self._key else text).split())[:400]
        spec = self.settings.spec
        if "insufficient_quota" in text or status == 402:
            return RunStopped(f"{spec}: the account's quota is used up. Top it up and run again to continue.")
        if status == 401 or (status == 403 and not _MODERATED.search(text)):
            return RunStopped(  # Without what it said, which may quote a part of the key.
                f"{self._where} refused the key in {self.settings.api_key_env} ({status}). Fix it and run again."
            )
        if status in (404, 405) or (status < 429 and _UNKNOWN_MODEL.search(text)):
            return UsageError(
                f"{self._where} does not serve {spec}. Check the name, and that the URL ends in /v1. It said: {said}"
            )
        if status == 429:
            return RateLimited(f"{self._where} keeps answering 429", _retry_after(headers))
        if status in (200, 408, 409) or status >= 500:
            return Fault(f"{self._where} answered {status}: {said}")
        if request is None:
            return RunStopped(f"{self._where} answered {status}: {said}")
        if status == 413 or _TOO_LONG.search(text):
            return (
                Amended()
                if self._limit_was_too_high(text, request, body)
                else FinalReject("the prompt is too long for the model's context", said)
            )
        for name, pattern in _OPTIONAL.items():
            if name in body and re.search(pattern, text, re.I):
                if name not in self._refused:
                    log.warning("%s refuses `%s`; going on without it.", self._where, name)
                self._refused.add(name)
                return Amended()
        return FinalReject(f"the server refused the request ({status})", said)

    def _limit_was_too_high(self, text: str, request: Request, body: Mapping[str, Any]) -> bool:
        """Learn the context's size from a refusal, if the prompt alone fits in it."""
        size = re.search(r"(?:context length is|max_model_len\D{0,25})\s*(\d+)", text)
        if (
            not size
            or not request.likely_prompt_tokens()
            < int(size[1])
            < 2 * request.likely_prompt_tokens() + request.max_tokens
        ):
            return False
        self._context = int(size[1])
        return self.body(request).keys() != body.keys()

    async def release(self) -> None:
        opened, self._client, self._endpoint = (self._client, self._endpoint), None, None
        for connection in opened:
            if connection:
                await connection.close()


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "0")
    try:
        seconds = parsedate_to_datetime(value).timestamp() - time.time() if ":" in value else float(value)
    except ValueError:
        return 0.0
    return min(max(seconds, 0.0), 600.0) if math.isfinite(seconds) else 0.0


def _is_strict(schema: Any) -> bool:
    """OpenAI enforces a schema only if every object is closed and all of its fields are required."""
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, dict):
        return True
    closed = schema.get("additionalProperties") is False and set(schema.get("required", ())) == set(
        schema.get("properties", ())
    )
    return (schema.get("type") != "object" or closed) and all(map(_is_strict, schema.values()))
