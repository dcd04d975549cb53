"""One sentence of a rule, parted into what code can check and what takes a judge."""

from collections.abc import Iterator, Sequence

from pairsmith.constraints.kind import Kind
from pairsmith.constraints.languages import Pack
from pairsmith.constraints.rules.clauses import kinds_stated, phrase_stated, without_quotations
from pairsmith.constraints.scripts import straight
from pairsmith.schemas.base import Constraint

_LONGEST = 400  # Characters. No longer sentence is one that the patterns know.
_END_MARKS = " .!。！;"


def given(text: str, kind: Kind | None = None) -> Constraint:
    """A constraint that came with the input."""
    return kind.constraint(text).model_copy(update={"given": True}) if kind else Constraint(text=text, given=True)


def is_conditional(text: str, packs: Sequence[Pack]) -> bool:
    """Whether it holds only in some cases or for a part of the response, which code cannot tell apart."""
    unquoted = without_quotations(straight(text))
    return any(pack.statements["condition"].search(unquoted) for pack in packs)


def read_sentence(sentence: str, packs: Sequence[Pack], *, ends_its_line: bool) -> list[Constraint]:
    """A constraint for each kind that it states, in its own words, and the whole sentence if it says any more."""
    for pack in packs if len(sentence) <= _LONGEST else ():
        if kind := phrase_stated(straight(sentence), pack, ends_its_line=ends_its_line):
            return [given(sentence, kind)]
        found = list(_clauses(sentence, pack))
        kinds = {kind: clause for clause, stated in reversed(found) for kind in reversed(stated)}
        if not kinds or is_conditional(sentence, [pack]):
            continue
        is_whole = all(stated for _, stated in found)
        is_one_demand = is_whole and len(set(kinds.values())) == 1
        checked = [given(sentence if is_one_demand else clause, kind) for kind, clause in reversed(kinds.items())]
        return checked if is_whole else [*checked, given(sentence)]
    return [given(sentence)]


def _clauses(sentence: str, pack: Pack) -> Iterator[tuple[str, list[Kind]]]:
    """Each clause with the kinds that it states of the whole response."""
    patterns, text = pack.statements, straight(sentence).rstrip(_END_MARKS)
    if reason := patterns["reason"].search(without_quotations(text)):
        text = text[: reason.start()]
    if kinds := kinds_stated(text, pack):
        yield sentence, kinds
        return
    joins = list(patterns["join"].finditer(without_quotations(text)))
    starts, ends = [0, *(join.end() for join in joins)], [*(join.start() for join in joins), len(text)]
    # In "Write a title, under 10 words", the limit belongs to what came before it.
    speaks_of_the_response = True
    for start, end in zip(starts, ends, strict=True):
        clause = text[start:end]
        names_it = bool(patterns["about_the_response"].match(clause))
        kinds = kinds_stated(clause, pack) if speaks_of_the_response or names_it else []
        speaks_of_the_response = bool(kinds) or names_it
        yield sentence[start:end], kinds
