"""expected_verdicts.jsonl was written by a model that saw each kind's wordings and none of its code."""

import json
from pathlib import Path

import pytest

from pairsmith.constraints import KINDS, make_kind

LINES = Path(__file__).with_name("expected_verdicts.jsonl").read_text("utf-8").splitlines()
TABLE = [json.loads(line) for line in LINES]


@pytest.mark.parametrize("side", ["meets", "breaks"])
def test_every_kind_has_a_labelled_text_on_each_side(side):
    def has_one(row):
        unlabelled = {(row["meets"] + row["breaks"])[place] for place in row["unlabelled"]}
        return bool(set(row[side]) - unlabelled)

    assert {row["kind"] for row in TABLE if has_one(row)} == {id for id, kind in KINDS.items() if kind.is_built_in()}


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row["kind"])
def test_a_label_is_the_readers_verdict_or_there_is_none(row):
    """`unlabelled` lists the texts on which the kind abstains, so that it cannot pass by abstaining on more."""
    kind = make_kind(row["kind"], row["args"])
    assert kind.is_worded_as(row["wording"])
    expected = dict.fromkeys(row["meets"], True) | dict.fromkeys(row["breaks"], False)
    expected |= {(row["meets"] + row["breaks"])[place]: None for place in row["unlabelled"]}
    assert {text: kind.label(text) for text in expected} == expected


@pytest.mark.parametrize(
    ("id", "args", "text", "label"),
    [
        ("length_constraints:number_sentences", {"relation": "at least", "num_sentences": 2},
         "The price rose approx. 4 percent in Jan. of that year.", None),
        ("style:no_first_person", {}, "World War I ended in 1918.", None),
        ("style:no_first_person", {}, "After the war I went home.", False),
        ("detectable_content:number_placeholders", {"num_placeholders": 1}, "[Question] What is it?", None),
        ("detectable_content:number_placeholders", {"num_placeholders": 1}, "Open [your-api-host] first.", True),
        ("keywords:forbidden_words", {"forbidden_words": ["can't"]}, "You can’t go.", None),
        ("format:no_lists", {}, "Run this:\n```\n1. one\n2. two\n```", None),
        ("format:numbered_list", {"number": 2}, "Run this:\n```\n1. one\n2. two\n```", None),
    ],
)  # fmt: skip
def test_what_only_looks_like_the_thing_gets_no_false_label(id, args, text, label):
    assert make_kind(id, args).label(text) is label


@pytest.mark.parametrize(
    ("id", "args", "text", "why"),
    [
        ("length_constraints:number_words", {"relation": "less than", "num_words": 50}, "word " * 212, "212 words"),
        ("keywords:existence", {"keywords": ["tide", "moon"]}, "The tide turns.", 'lacks "moon"'),
        ("startend:end_question", {}, "Why? Nobody knows.", 'ends with "Why? Nobody knows."'),
    ],
)
def test_a_verdict_says_what_was_found(id, args, text, why):
    assert make_kind(id, args).why(text) == why
