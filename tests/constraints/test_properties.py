import itertools
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from pairsmith.constraints import KINDS, Hints, Kind, make_kind, says_nothing
from pairsmith.constraints.catalog import example_of

quick = settings(derandomize=True, database=None, deadline=None, max_examples=120)

BUILT_IN = [kind for kind in KINDS.values() if kind.is_built_in()]
PROMPT = "Is the harbour, by the market, where we write code to determine it?"
INSTANCES = list(
    dict.fromkeys(
        [
            *map(example_of, BUILT_IN),
            *(found for kind in BUILT_IN for found in itertools.islice(kind.candidates(Hints(Random(1), PROMPT)), 5)),
            make_kind("punctuation:avoid_mark", {"mark": "exclamation mark"}),
        ]
    )
)
EDITING = [instance for instance in INSTANCES if type(instance).edit is not Kind.edit]
CONFLICTS = [(a, b) for a, b in itertools.combinations(INSTANCES, 2) if a.conflict(b)]

PROSE = [
    "The tide turns at noon.", "Boats wait outside the wall!", "Sure!", "Let me know if you need more.",
    "This is **very** deep and *rather* cold.", "1. Light: a sunny window\n2. Water: damp soil", "- nets\n- ropes",
    "# Harbour notes", "Is it far?", "I hope this helps.", "***", "P.S. Bring a coat.", "好的。港口很深！", "🙂",
    "THE FLEET IS IN AND THE MARKET IS OPEN FOR ALL OF THE DAY.", "| a | b |\n|---|---|\n| 1 | 2 |", "Section 1",
]  # fmt: skip
PROTECTED = [
    '```java\nSystem.out.println("Hello!");\n```', "`git push --force`", "5! = 120", "2**3", "2 * 3 * 4", "$x_1 * Y!$",
    "https://Example.org/A_b*c!",
    '{"Name": "Ada", "ok": true}', "CO", "Ada Lovelace", "25 mA", "    x = a**b  # Power!",
]  # fmt: skip
GAPS = st.sampled_from([" ", "\n", "\n\n"])


@st.composite
def responses(draw, extra=()):
    pieces = draw(st.lists(st.sampled_from([*PROSE, *extra]), min_size=1, max_size=5))
    return "".join(piece + draw(GAPS) for piece in pieces).strip()


@quick
@given(responses(), st.sampled_from(PROTECTED), responses())
def test_an_edit_leaves_protected_text_unchanged(before, part, after):
    middle = f"\n\n{part}\n\n" if part.startswith(("```", "    ", "{")) else f"\n\nIt gives {part} in the end. "
    for kind in EDITING:
        edited = kind.apply(before + middle + after)
        assert edited is None or part in edited, kind


@quick
@given(responses(PROTECTED))
def test_no_text_clearly_meets_both_sides_of_a_conflict(text):
    met = {kind for kind in INSTANCES if kind.label(text)}
    assert [(a, b) for a, b in CONFLICTS if a in met and b in met] == []


@quick
@given(st.text() | st.text("*_`#<>[]()|\"'“.!?。\n\r -1aI", max_size=60) | responses(PROTECTED))
def test_no_checker_raises(text):
    for kind in INSTANCES:
        assert kind.label(text) in (kind.check(text), None)
        assert isinstance(kind.why(text), str)
        assert isinstance(kind.apply(text), str | None)
    assert isinstance(says_nothing(text, text[::-1]), str | None)
