"""OpenAI's Batch API. The cache records which file each request went out in, so a restart submits nothing twice."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Final

from pairsmith.errors import RunStopped
from pairsmith.llm.cache import Cache
from pairsmith.llm.openai import Amended, OpenAIBackend
from pairsmith.llm.types import Fault, Reply, Request

log = logging.getLogger("pairsmith")

_MOST_REQUESTS, _MOST_BYTES = 50_000, 190_000_000  # The API's limits on one file.
_QUIET = 2.0  # A file is sent once no request has joined it for this long.
_ENDPOINT: Final = "/v1/chat/completions"


@dataclass
class _Draft:
    lines: dict[str, bytes] = field(default_factory=dict)
    size: int = 0


class BatchBackend:
    def __init__(self, server: OpenAIBackend, cache: Cache, while_waiting: Callable[[], Awaitable[None]]) -> None:
        self._server, self._cache, self._while_waiting = server, cache, while_waiting
        self._draft: tuple[_Draft, asyncio.Task[str]] | None = None
        self._jobs: dict[str, asyncio.Task[dict[str, Any]]] = {}

    async def complete(self, request: Request) -> Reply:
        custom_id = f"{request.key}-{request.max_tokens}"
        fact = f"batch request {custom_id}"
        while True:
            body = self._server.body(request)
            file_id = self._cache.recall(fact) or await asyncio.shield(self._enlist(custom_id, body))
            line = (await asyncio.shield(self._job(file_id))).pop(custom_id, None)
            try:
                return self._reply(line, request, body)
            except Exception as error:
                self._cache.remember({fact: None})  # So that it goes out again, in a new file.
                if not isinstance(error, Amended):
                    raise

    def _reply(self, line: dict[str, Any] | None, request: Request, body: dict[str, Any]) -> Reply:
        response = (line or {}).get("response")
        if not response:
            raise Fault(f"the batch job ended without this request ({(line or {}).get('error')})")
        if response["status_code"] != 200:
            raise self._server.error(response["status_code"], json.dumps(response["body"]), {}, request, body)
        return self._server.reply(response["body"], request, body)

    def _enlist(self, custom_id: str, body: dict[str, Any]) -> "asyncio.Task[str]":
        line = json.dumps({"custom_id": custom_id, "method": "POST", "url": _ENDPOINT, "body": body}).encode()
        if (
            not self._draft
            or len(self._draft[0].lines) >= _MOST_REQUESTS
            or self._draft[0].size + len(line) > _MOST_BYTES
        ):
            draft = _Draft()
            self._draft = draft, asyncio.create_task(self._upload(draft))
        draft, uploaded = self._draft
        draft.lines[custom_id] = line
        draft.size += len(line) + 1
        return uploaded

    async def _upload(self, draft: _Draft) -> str:
        size = -1
        while size != draft.size:
            size = draft.size
            await asyncio.sleep(min(_QUIET, self._server.settings.batch_poll))
        if self._draft and self._draft[0] is draft:
            self._draft = None
        with self._server.translated_errors():
            content = b"\n".join(draft.lines.values())
            file = await self._server.client.files.create(file=("requests.jsonl", content), purpose="batch")
        self._cache.remember({f"batch request {custom_id}": file.id for custom_id in draft.lines})
        return file.id

    def _job(self, file_id: str) -> "asyncio.Task[dict[str, Any]]":
        job = self._jobs.get(file_id)
        if job is None or (job.done() and isinstance(job.exception(), Fault)):
            job = self._jobs[file_id] = asyncio.create_task(self._results(file_id))
        return job

    async def _batch_id(self, file_id: str) -> str:
        """The job that reads this file. It is looked for first, since a run may have died just after creating it."""
        client, fact = self._server.client, f"batch file {file_id}"
        if self._cache.recall(fact) == "creating":
            async for batch in client.batches.list(limit=100):
                if batch.input_file_id == file_id:
                    self._cache.remember({fact: batch.id})
                    break
        if self._cache.recall(fact) in (None, "creating"):
            self._cache.remember({fact: "creating"})
            batch = await client.batches.create(input_file_id=file_id, endpoint=_ENDPOINT, completion_window="24h")
            self._cache.remember({fact: batch.id})
            log.info("Submitted the batch job %s. It is safe to stop, and to run the same command later.", batch.id)
        return self._cache.recall(fact)

    async def _results(self, file_id: str) -> dict[str, Any]:
        """The lines of the job's output and error files, by `custom_id`."""
        client = self._server.client
        with self._server.translated_errors():
            batch_id = await self._batch_id(file_id)
            if batch_id == "failed":  # In an earlier run, which reported it.
                return {}
            while (batch := await client.batches.retrieve(batch_id)).status not in (
                "completed",
                "expired",
                "cancelled",
                "failed",
            ):
                await self._while_waiting()
                await asyncio.sleep(self._server.settings.batch_poll)
            if batch.status == "failed":
                self._cache.remember({f"batch file {file_id}": "failed"})
                why = batch.errors.data[0].message if batch.errors and batch.errors.data else "no reason given"
                raise RunStopped(f"The batch job {batch_id} failed: {why}. Run again to submit its requests anew.")
            files = [await client.files.content(id) for id in (batch.error_file_id, batch.output_file_id) if id]
        rows = (json.loads(line) for file in files for line in file.content.splitlines() if line.strip())
        return {row["custom_id"]: row for row in rows}

    async def release(self) -> None:
        for job in self._jobs.values():
            job.cancel()
        if self._draft:
            self._draft[1].cancel()
        await self._server.release()
