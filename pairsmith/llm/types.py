"""What passes between a model and its backends."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol


@dataclass(frozen=True, slots=True)
class Request:
    key: str
    messages: list[dict[str, str]]
    seed: int
    max_tokens: int
    sampling: dict[str, Any]  # temperature, top_p and the user's extra fields, as OpenAI's API names them.
    schema: dict[str, Any] | None = None

    def most_prompt_tokens(self) -> int:
        """An upper bound: no token is shorter than a byte, and a chat template adds a few to each turn."""
        return 64 + sum(len(turn["content"].encode()) + 16 for turn in self.messages) + 2 * len(str(self.schema or ""))

    def likely_prompt_tokens(self) -> int:
        return sum(estimate_tokens(turn["content"]) for turn in self.messages)


def estimate_tokens(text: str) -> int:
    """About four bytes of English, or one Chinese character and a bit, to a token."""
    return len(text.encode()) // 4 + 1


class Reply(NamedTuple):
    text: str
    finish: str
    prompt_tokens: int
    completion_tokens: int


class Fault(Exception):
    """A server's passing fault. The request is tried again, and nothing is cached."""


class MaybeBilled(Fault):
    """The server may have done the work, but the reply was lost."""


class RateLimited(Fault):
    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class NotListening(Fault):
    pass


class NotReady(Fault):
    """A replica that is still waiting for room. The request goes to another, and has used none of its retries."""


class Gone(Fault):
    """A replica that pairsmith started has died, and will not be back."""


class Backend(Protocol):
    async def complete(self, request: Request) -> Reply: ...

    async def release(self) -> None:
        """Give up connections, processes and GPUs. A later request takes them up again."""
