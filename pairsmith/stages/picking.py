"""Choosing code constraints that suit one prompt."""

from collections.abc import Iterator, Sequence
from functools import cache

from pairsmith.constraints import KINDS, Hints, Kind, select_kinds
from pairsmith.constraints.compose import free_kinds, holds_with
from pairsmith.constraints.demands import demands_of
from pairsmith.pipeline.context import Context
from pairsmith.schemas.base import Constraint, Language, Message, Split


@cache
def _pool(only: tuple[str, ...], hold_out: tuple[str, ...], _known: tuple[type[Kind], ...]) -> list[type[Kind]]:
    return select_kinds(only, hold_out)


class Picker:
    def __init__(self, context: Context, prompt: Sequence[Message], language: Language, split: Split) -> None:
        kinds = context.settings.kinds
        self.pool = _pool(tuple(kinds.only), tuple(kinds.hold_out), tuple(KINDS.values()))
        self.rng, self.language, self._split = context.rng, language, split
        self.prompt = "\n".join(turn.content for turn in reversed(prompt) if turn.role != "assistant")
        self._demands = demands_of(self.prompt)

    def free(self, beside: Sequence[Kind], *, with_arguments: bool = False) -> Iterator[type[Kind]]:
        """Kinds, in random order, that bear on nothing that the prompt or the other constraints do."""
        pool = [kind for kind in self.pool if kind.__pydantic_fields__] if with_arguments else self.pool
        return free_kinds(pool, beside, self._demands, self.language, self.rng)

    def derive(
        self, kind: type[Kind], beside: Sequence[Kind], meets: Sequence[str] = (), breaks: Sequence[str] = ()
    ) -> Kind | None:
        found = kind.derive(self.rng, meets=meets, breaks=breaks, prompt=self.prompt, language=self.language)
        return found if found and holds_with(found, beside) else None

    def pick(self, beside: Sequence[Kind], meets: Sequence[str] = (), breaks: Sequence[str] = ()) -> Kind | None:
        """One more constraint that can hold with the others, and that these responses meet and break."""
        return next(filter(None, (self.derive(kind, beside, meets, breaks) for kind in self.free(beside))), None)

    def options(self, kind: type[Kind], breaks: Sequence[str] = ()) -> Iterator[Kind]:
        hints = Hints(self.rng, self.prompt, self.language, breaks=breaks)
        return kind.candidates(hints) if kind.suits(hints) else iter(())

    def worded(self, kind: Kind) -> Constraint:
        return kind.constraint(kind.describe(self.rng, self.language, self._split))


def with_constraints(prompt: Sequence[Message], constraints: Sequence[Constraint], turn: int = -1) -> list[Message]:
    """The prompt with the constraints after one turn's text, so that prompts that differ in them share a prefix."""
    turns = list(prompt)
    if constraints:
        lines = "\n".join(constraint.text for constraint in constraints)
        turns[turn] = Message(role=turns[turn].role, content=f"{turns[turn].content}\n\n{lines}")
    return turns
