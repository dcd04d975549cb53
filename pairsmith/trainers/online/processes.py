"""Work that several processes share, outside of what the trainer spreads over them."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from accelerate import PartialState
from accelerate.utils import gather_object

from pairsmith.errors import PairsmithError

Item = TypeVar("Item")
Result = TypeVar("Result")


def together(work: Callable[[], list[Result]]) -> list[Result]:
    """Every process's results, in order. If one fails all raise, since one that raised alone would strand the rest."""
    try:
        outcome: list[Result] | PairsmithError = work()
    except PairsmithError as error:
        outcome = error
    results: list[Result] = []
    for outcome in gather_object([outcome]):  # noqa: B020
        if isinstance(outcome, PairsmithError):
            raise outcome
        results += outcome
    return results


def divided(items: Sequence[Item], work: Callable[[Sequence[Item]], list[Result]]) -> list[Result]:
    """`work(items)`, with each process doing a part."""
    state = PartialState()
    start, end = (len(items) * (state.process_index + edge) // state.num_processes for edge in (0, 1))
    return together(lambda: work(items[start:end]))


def once(work: Callable[[], object]) -> None:
    """Write on the main process, after all have finished reading and before any reads again."""
    state = PartialState()
    state.wait_for_everyone()
    if state.is_main_process:
        work()
    state.wait_for_everyone()
