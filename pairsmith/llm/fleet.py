"""A model's replicas, and the one layer that retries requests on them."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from pairsmith.errors import FinalReject, RunStopped
from pairsmith.llm.limits import Budget, Pace
from pairsmith.llm.types import Backend, Fault, Gone, MaybeBilled, NotListening, NotReady, RateLimited, Reply, Request
from pairsmith.schemas.models import ModelSettings

log = logging.getLogger("pairsmith")

SERVER_FAILED = "the server kept failing on this request"
_RATE_LIMIT_PATIENCE = 900  # Seconds of nothing but 429s.


@dataclass
class Replica:
    backend: Backend
    pace: Pace
    busy: int = 0
    answered: int = 0
    failures: int = 0  # Since its last answer.
    rests_until: float = 0.0


class Fleet:
    """Sends each request to the least busy replica that works."""

    def __init__(
        self, backends: Sequence[Backend], settings: ModelSettings, gate: asyncio.Semaphore, budget: Budget
    ) -> None:
        self.replicas = [Replica(backend, Pace(settings)) for backend in backends]
        self.has_answered = False  # From the cache too.
        self._settings, self._gate, self._budget = settings, gate, budget
        self._last_answer = time.monotonic()
        self._lost_in_a_row = 0

    async def send(self, request: Request, prices: ModelSettings, keep: Callable[[Reply | None, float], None]) -> Reply:
        """`keep` is called with each reply, or lost reply, and its cost, before another request takes its place."""
        started = time.monotonic()
        attempt = partial(self._attempt, request, prices, keep)
        try:
            return await attempt()  # Setting up retries is costly, and most requests need none.
        except Fault as fault:
            return await self._retry(attempt, fault, started)

    async def _retry(self, attempt: Callable[[], Awaitable[Reply]], first_fault: Fault, started: float) -> Reply:
        faults = 0
        uncounted = [first_fault]

        async def again() -> Reply:
            if uncounted:  # The first fault is counted and waited out like any other.
                raise uncounted.pop()
            return await attempt()

        def stop(state: RetryCallState) -> bool:
            nonlocal faults
            fault = _fault(state)
            if isinstance(fault, RateLimited):
                return time.monotonic() - max(started, self._last_answer) > _RATE_LIMIT_PATIENCE
            if isinstance(fault, NotReady | Gone):  # Not this request's doing. The run stops once all are gone.
                return False
            faults += 1
            never_there = all(replica.failures and not replica.answered for replica in self.replicas)
            return faults > self._settings.retries or (isinstance(fault, NotListening) and never_there)

        retrying = AsyncRetrying(retry=retry_if_exception_type(Fault), stop=stop, wait=_backoff, reraise=True)
        try:
            return await retrying(again)
        except Fault as fault:
            self._lost_in_a_row += 1
            server_is_up = type(fault) in (Fault, MaybeBilled) and self.has_answered
            if server_is_up and self._lost_in_a_row <= self._settings.most_lost:
                raise FinalReject(SERVER_FAILED, str(fault)) from None
            advice = " If it fails on these prompts alone, raise its setting most_lost." if server_is_up else ""
            raise RunStopped(
                f"{self._settings.spec}: {fault}. Replies so far are kept; run again to continue.{advice}"
            ) from None

    async def _attempt(
        self, request: Request, prices: ModelSettings, keep: Callable[[Reply | None, float], None]
    ) -> Reply:
        async with self._gate:
            most = prices.cost(request.most_prompt_tokens(), request.max_tokens) or 0.0
            await self._budget.hold(most)
            cost = 0.0
            try:
                reply = await self._ask(self._least_busy(), request)
                cost = prices.cost(reply.prompt_tokens, reply.completion_tokens) or 0.0
                keep(reply, cost)
                return reply
            except MaybeBilled:
                keep(None, cost := most)
                raise
            finally:
                self._budget.settle(most, cost)

    def _least_busy(self) -> Replica:
        now = time.monotonic()
        replica = min(
            self.replicas, key=lambda replica: (max(replica.rests_until, now), replica.busy, replica.answered)
        )
        if replica.rests_until == math.inf:
            raise RunStopped(f"Every replica of {self._settings.spec} has died. Run again to continue.")
        return replica

    async def _ask(self, replica: Replica, request: Request) -> Reply:
        replica.busy += 1
        try:
            await replica.pace.wait(request)
            reply = await replica.backend.complete(request)
        except RateLimited as fault:
            replica.pace.refused(fault.retry_after)
            raise
        except Fault as fault:
            self._rest(replica, fault)
            raise
        finally:
            replica.busy -= 1
        replica.pace.accepted()
        replica.answered += 1
        replica.failures, self._lost_in_a_row, self._last_answer = 0, 0, time.monotonic()
        return reply

    def _rest(self, replica: Replica, fault: Fault) -> None:
        """A replica that fails at once would always be the least busy, so it sits out for a while."""
        replica.failures += 1
        if replica.rests_until == math.inf:
            return
        is_absent = isinstance(fault, NotReady) or (isinstance(fault, NotListening) and self.replicas[1:])
        if isinstance(fault, Gone) or (is_absent and replica.failures == 1):
            log.warning("%s: %s.", self._settings.spec, fault)
        rest = math.inf if isinstance(fault, Gone) else min(30, replica.failures - 1)
        replica.rests_until = time.monotonic() + rest

    async def release(self, *, only_idle: bool = False) -> None:
        await asyncio.gather(
            *(replica.backend.release() for replica in self.replicas if not (only_idle and replica.busy))
        )


def _fault(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _backoff(state: RetryCallState) -> float:
    delay = min(5.0, 0.1 * 2 ** min(state.attempt_number, 10)) * random.uniform(0.5, 1)
    return delay + getattr(_fault(state), "retry_after", 0.0)
