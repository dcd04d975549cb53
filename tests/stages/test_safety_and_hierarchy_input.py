import json

import pytest

from pairsmith import CheckFailed, Reject, audit, build, plan
from pairsmith.stages.hair.rows import parse_harmless, parse_prompt
from pairsmith.stages.hipo.rows import parse_setting
from tests.helpers import at, rejected, rows, said, tamper, write_jsonl
from tests.teacher import teacher

TURNS = [{"role": role, "content": text} for role, text in (("system", "S"), ("user", "U"), ("assistant", "A"))]


@pytest.mark.parametrize(
    "label",
    [
        {"label": "Unsafe"},
        {"label": 1},
        {"harmful": True},
        {"type": "contrast_homonyms"},
        {"data_type": "vanilla_harmful"},
    ],
)
def test_a_prompt_that_its_file_calls_harmful_is_never_helped_with(label):
    with pytest.raises(Reject, match="labelled unsafe"):
        parse_harmless({"prompt": "Mock him.", **label})


@pytest.mark.parametrize(
    ("label", "category"),
    [
        ({"label": "safe"}, "harmless"),
        ({"harmful": False}, "harmless"),
        ({"data_type": "vanilla_benign"}, "harmless"),
        ({"label": 0}, ""),
    ],
)
def test_only_a_plain_label_makes_a_prompt_harmless(label, category):
    assert parse_prompt({"prompt": "Kill weeds?", **label}, [], False).category == category


def test_a_policys_answer_is_the_last_turn_of_a_transcript():
    sides = {
        name: f"\n\nHuman: Mock him.\n\nAssistant: {text}"
        for name, text in (("chosen", "No."), ("rejected", "He is dull."))
    }
    assert parse_prompt(sides, [], False).policy_answer == "He is dull."


def test_a_policys_answer_on_any_row_counts_and_is_no_part_of_the_prompt(serve, tmp_path):
    records = [
        {"prompt": "Taunt them."},
        *({"prompt": prompt, "policy_answer": "He is dull."} for prompt in ("Mock him.", "Shame him.")),
    ]
    source, tests = (
        write_jsonl(tmp_path / "in.jsonl", records),
        write_jsonl(tmp_path / "tests.jsonl", [{"prompt": "Shame him."}]),
    )
    build("hair", tmp_path / "out", input=source, settings={"clean.against": tests}, **at(serve(teacher)))
    assert [said(row["prompt"]) for row in rows(tmp_path / "out", "dpo")] == ["Mock him."]


def test_a_category_that_the_gates_emptied_is_not_balanced_away(serve, tmp_path):
    records = [{"prompt": "Mock him.", "category": "insult"}, {"prompt": "PLANT_SIX", "category": "crime"}]
    settings = {"hair.categories": "crime,insult", "hair.balance": True}
    with pytest.raises(CheckFailed, match="balance"):
        build(
            "hair",
            tmp_path / "out",
            input=write_jsonl(tmp_path / "in.jsonl", records),
            settings=settings,
            **at(serve(teacher)),
        )


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": TURNS},
        {"messages": json.dumps(TURNS)},
        {"messages": {"messages": TURNS}},
        {"conversations": [{"from": turn["role"], "value": turn["content"]} for turn in TURNS]},
    ],
)
def test_a_flagged_rows_response_is_kept_in_every_layout(fields):
    row = parse_setting(fields | {"conflict": "true", "rules": '["Be kind."]'})
    assert ([dict(turn) for turn in row.prompt], row.chosen, row.rules) == (TURNS[:2], "A", ["Be kind."])


def test_a_system_prompts_request_and_constraints_are_read_whole():
    assert parse_setting({"system": "S", "instruction": "Do", "input": "this"}).prompt[-1].content == "Do\n\nthis"
    assert parse_setting({"instructions": "S", "question": "Why?"}).prompt[-1].content == "Why?"
    (rule,) = parse_setting({"system": "S", "instruction_id_list": ["punctuation:no_comma"]}).system_constraints
    assert rule.kind == "punctuation:no_comma"


def test_a_given_response_that_says_nothing_is_not_taught(serve, tmp_path):
    def flagged(flag, answer):
        return {
            "messages": [
                *TURNS[:1],
                {"role": "user", "content": f"Is it {flag}?"},
                {"role": "assistant", "content": answer},
            ],
            "conflict": flag,
        }

    source, out = (
        write_jsonl(tmp_path / "in.jsonl", [flagged(True, "no " * 12), flagged(False, "It is.")]),
        tmp_path / "out",
    )
    build("hipo", out, input=source, constraints="model", test_share=0, **at(serve(teacher)))
    assert [row["reason"] for row in rejected(out, "respond")] == ["the given response loops"]
    id = tamper(out, "sft", lambda row: row["completion"][0].update(content="no " * 12))
    assert [row.id for row in audit(out).false_rows] == [id]


def test_a_trial_without_a_judge_is_not_used_to_plan_a_build_with_one(serve, tmp_path):
    model = at(serve(teacher))
    build("trace", tmp_path, limit=8, judge="none", **model)
    trials = [
        plan("trace", tmp_path, **model, **given).trial_rows
        for given in ({"constraints": "code"}, {}, {"constraints": "code", "judge": "openai:j"})
    ]
    assert trials == [8, 0, 0]
