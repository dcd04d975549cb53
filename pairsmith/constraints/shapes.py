"""The shapes that most kinds have: a count within bounds, or a pattern that must or must not occur."""

import bisect
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Literal, Self

from pairsmith.constraints.kind import NONE, SOME, Hints, Kind, Span
from pairsmith.schemas.base import Language

Relation = Literal["at least", "less than"]

_RELATIONS = {
    "en": {"at least": "at least", "less than": "fewer than"},
    "zh": {"at least": "不少于", "less than": "少于"},
}


class Counted(Kind):
    """At least `number` of something. Subclasses give `number` an alias where IFEval has a name for it."""

    number: int

    quantity: ClassVar[str]
    steps: ClassVar[Sequence[int]] = (1, 2, 3, 4, 5)  # The numbers that a person would ask for.
    typical: ClassVar[Sequence[int]] = (2, 3)  # Those to ask for when there is no response to go by.

    def count(self, text: str) -> int:
        raise NotImplementedError

    def other_counts(self, text: str) -> Iterable[int]:
        """What a reader who counts in another fair way would get."""
        return ()

    def span(self) -> Span:
        return self.number, math.inf

    def allows(self, count: int) -> bool:
        low, high = self.span()
        return low <= count <= high

    def check(self, text: str) -> bool:
        return self.allows(self.count(text))

    def is_clear(self, text: str) -> bool:
        return set(map(self.allows, self.other_counts(text))) <= {self.check(text)}

    def limits(self) -> dict[str, Span]:
        return {self.quantity: self.span()}

    def slots(self, language: Language) -> dict[str, object]:
        return super().slots(language) | {"s": "" if self.number == 1 else "s"}

    @classmethod
    def subjects(cls, hints: Hints) -> Iterable[dict[str, Any]]:
        """The arguments that say what is counted, for the kinds that have any."""
        return ({},)

    @classmethod
    def with_number(cls, number: int, hints: Hints, subject: dict[str, Any]) -> Iterator[Self]:
        yield cls(number=number, **subject)

    @classmethod
    def candidates(cls, hints: Hints) -> Iterator[Self]:
        for subject in cls.subjects(hints):
            counter = next(cls.with_number(cls.steps[-1], hints, subject))
            met, broken = [counter.count(text) for text in hints.meets], [counter.count(text) for text in hints.breaks]
            if set(met) & set(broken):
                continue
            places = [bisect.bisect(cls.steps, count) for count in met + broken]
            near = {step for place in places for step in cls.steps[max(0, place - 2) : place + 2]}
            for number in hints.shuffled(sorted(near) or cls.typical):
                for candidate in cls.with_number(number, hints, subject):
                    if all(map(candidate.allows, met)) and not any(map(candidate.allows, broken)):
                        yield candidate


class Exactly(Counted):
    def span(self) -> Span:
        return self.number, self.number


class Bounded(Counted):
    """At least, or less than, `number` of something."""

    relation: Relation

    def span(self) -> Span:
        return (self.number, math.inf) if self.relation == "at least" else (0, self.number - 1)

    def slots(self, language: Language) -> dict[str, object]:
        return super().slots(language) | {"relation": _RELATIONS[language][self.relation]}

    @classmethod
    def with_number(cls, number: int, hints: Hints, subject: dict[str, Any]) -> Iterator[Self]:
        # Nobody says "fewer than 1" for none, or "fewer than 2" for one.
        for relation in hints.shuffled(("at least", "less than") if number > 2 else ("at least",)):
            yield cls(number=number, relation=relation, **subject)


class Requires(Kind):
    pattern: ClassVar[re.Pattern[str]]
    # What a reader might take for the same thing. Where it and `pattern` disagree, the result is not clear.
    lookalike: ClassVar[re.Pattern[str] | None] = None
    quantities: ClassVar[tuple[str, ...]] = ()

    def check(self, text: str) -> bool:
        return bool(self.pattern.search(text))

    def is_clear(self, text: str) -> bool:
        return not self.lookalike or bool(self.lookalike.search(text)) == bool(self.pattern.search(text))

    def limits(self) -> dict[str, Span]:
        return dict.fromkeys(self.quantities, SOME)


class Forbids(Requires):
    prohibits = True

    def check(self, text: str) -> bool:
        return not super().check(text)

    def limits(self) -> dict[str, Span]:
        return dict.fromkeys(self.quantities, NONE)
