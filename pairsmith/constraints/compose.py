"""Putting several constraints in one prompt, and holding a response to them all."""

from collections.abc import Container, Iterable, Iterator, Sequence
from random import Random

from pairsmith.constraints.catalog import kind_of
from pairsmith.constraints.kind import Kind
from pairsmith.schemas.base import Constraint, Language


def kinds_of(constraints: Iterable[Constraint]) -> list[Kind]:
    return [kind for kind in map(kind_of, constraints) if kind]


def is_free(kind: type[Kind], others: Iterable[Kind], demands: Container[str] = ()) -> bool:
    """Whether neither the other constraints nor the prompt's own demands bear on the same things as this kind."""
    for other in others:
        if other.id == kind.id or not set(other.topics).isdisjoint(kind.topics):
            return False
    return not any(map(demands.__contains__, kind.topics))


def free_kinds(
    pool: Sequence[type[Kind]], chosen: Sequence[Kind], demands: Container[str], language: Language, rng: Random
) -> Iterator[type[Kind]]:
    """The pool in weighted random order, less what is not free. `chosen` may grow while this is iterated."""
    order = sorted(pool, key=lambda kind: -(rng.random() ** (1 / kind.weight)))
    return (kind for kind in order if language in kind.languages and is_free(kind, chosen, demands))


def holds_with(kind: Kind, others: Iterable[Kind]) -> bool:
    return not any(map(kind.conflict, others))


def repair(text: str, kinds: Sequence[Kind]) -> tuple[str, list[str]]:
    """Apply every natural edit that the text needs. Returns the text and the ids of the kinds that changed it."""
    applied = []
    # The body is shaped first, then phrases are added at its edges, and letter case covers it all.
    for kind in sorted(kinds, key=lambda kind: ("case" in kind.topics, not {"start", "end"}.isdisjoint(kind.topics))):
        edited = kind.apply(text)
        if edited is not None and edited != text:
            text = edited
            applied.append(kind.id)
    return text, applied
