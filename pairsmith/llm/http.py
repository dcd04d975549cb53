"""Posting to one URL of an OpenAI-compatible server.

This is aiohttp without the openai SDK, whose layers cost more CPU for each request than all the rest of a build. It
reads the variables that the SDK reads.
"""

import os
import urllib.request
from collections.abc import Mapping
from typing import NamedTuple

import aiohttp
from yarl import URL

from pairsmith.errors import RunStopped, UsageError
from pairsmith.llm.types import Fault, MaybeBilled, NotListening

CONNECT_SECONDS = 10
_IDLE_SECONDS = 4  # vLLM closes an idle connection after 5.


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes


class Endpoint:
    """Make it inside the running loop. `where` is its name in messages."""

    def __init__(self, base_url: str, path: str, key: str, timeout: float, where: str) -> None:
        base = URL(base_url)
        if base.scheme not in ("http", "https") or not base.host:
            raise UsageError(f"{where!r} is not a URL such as http://127.0.0.1:8000/v1")
        self._url = (base / path).with_query(base.query)
        self._timeout, self._where = timeout, where
        self._session = aiohttp.ClientSession(
            connector=_connector(base),
            headers=_headers(None if base.user else key),  # A user and password in the URL take the key's place.
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=timeout),
            proxy=_proxy(base),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def post(self, content: bytes) -> Answer:
        try:
            async with self._session.post(self._url, data=content) as response:
                return Answer(response.status, response.headers, await response.read())
        except (aiohttp.ClientError, TimeoutError) as error:
            raise connection_fault(error, self._where, self._timeout) from None

    async def close(self) -> None:
        await self._session.close()


def connection_fault(error: BaseException | None, where: str, timeout: float) -> Exception:
    """What an error of aiohttp's means for the request. It may be the cause of one of the SDK's."""
    while error:
        if isinstance(error, aiohttp.ClientSSLError):
            return RunStopped(
                f"No secure connection to {where} could be made. Check that it speaks https. If its certificate is "
                "from an authority of your own, name that one's in SSL_CERT_FILE."
            )
        if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
            return NotListening(f"the proxy that the environment names does not connect to {where}")
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            return NotListening(f"nothing is listening at {where}")
        if isinstance(error, TimeoutError):
            return MaybeBilled(f"{where} did not answer in {timeout:g} s")
        error = error.__cause__
    return Fault(f"{where} dropped the connection")


def _connector(url: URL) -> aiohttp.TCPConnector:
    """With no limit of its own: --concurrency is the limit."""
    if url.scheme == "http":
        return aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS)
    import httpx2  # It finds the system's certificates on macOS and Windows too.

    return aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=httpx2.create_ssl_context())


def _headers(key: str | None) -> dict[str, str]:
    headers = {
        "content-type": "application/json",
        "authorization": key and f"Bearer {key}",
        "openai-organization": os.environ.get("OPENAI_ORG_ID"),
        "openai-project": os.environ.get("OPENAI_PROJECT_ID"),
    }
    for name, _, value in (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()):
        headers[name.strip().lower()] = value.strip()
    return {name: value for name, value in headers.items() if value}


def _proxy(url: URL) -> str | None:
    """Looked up once. aiohttp's `trust_env` would do so for each request, on a thread."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
