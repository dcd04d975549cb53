"""Rules that last through a conversation."""

import json
from collections import Counter

import pytest

from pairsmith import Constraint, audit, build, evaluate, export
from pairsmith.constraints import kind_of
from pairsmith.constraints.rules import standing_rules
from tests.helpers import at, rejected, rows, said, tamper, unscored, write_jsonl
from tests.server import schema_title
from tests.teacher import teacher

WORDS, EMOJI = "length_constraints:number_words", "style:no_emoji"
SHORT = "From now on, answer in under 30 words. Why do rivers bend?"


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ([SHORT, "And why are they muddy?"], [(1, WORDS, 30)]),
        ([SHORT, "Thanks.", "And why are they muddy?"], [(1, WORDS, 30)]),
        (["Please keep your answers under 30 words. Why do rivers bend?", "And lakes?"], [(1, WORDS, 30)]),
        (["Why do rivers bend? Do not use emoji.", "And lakes?"], [(1, EMOJI, None)]),
        ([SHORT, "Actually, use at most 99 words instead. Why are they muddy?"], [(2, WORDS, 100)]),
        ([SHORT, "Forget the word limit. Why are they muddy?"], []),
        ([SHORT, "You can go into more detail now. Why are they muddy?"], []),
        (["Do not use emoji. " + SHORT, "You can use emoji again."], [(1, WORDS, 30)]),
        (["Why do rivers bend? Answer in under 30 words.", "Rewrite that, but for a child."], [(1, WORDS, 30)]),
        (["Why do rivers bend? Answer in under 30 words.", "Now write me a poem."], []),
        (["From now on, call me Captain.", "Why do rivers bend?"], [(1, None, None)]),
        (["Will it rain from now on?", "And tomorrow?"], []),
        (['Translate: "From now on, do not use emoji."', "And into German?"], []),
        ([SHORT], []),
        (["Antworte ab jetzt in höchstens 29 Wörtern. Warum ist das Meer salzig?", "Und Seen?"], [(1, WORDS, 30)]),
        (["A partir de ahora, no uses emojis. ¿Por qué el mar es salado?", "¿Y los lagos?"], [(1, EMOJI, None)]),
    ],
)
def test_a_users_own_rule_lasts_until_a_turn_changes_or_withdraws_it(turns, expected):
    found = standing_rules(turns)
    assert [(rule.turn, rule.kind, json.loads(rule.args or "{}").get("num_words")) for rule in found] == expected
    assert all(rule.given and rule.text in turns[rule.turn - 1] for rule in found)


def talk(*texts):
    return [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]


def test_a_response_is_held_to_the_rule_of_an_earlier_turn(serve, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [{"messages": talk(SHORT, "Water wears the bank.", "And lakes?")}])
    long = serve(
        lambda body: "Lakes lie still. " if "<draft>" in str(body) else " ".join(f"w{n} lake" for n in range(30))
    )
    options = {"constraints": "code", "settings": {"trace.constraint_counts": {0: 1}}}
    build("trace", tmp_path / "out", input=source, **options, **unscored(long))
    (row,) = rows(tmp_path / "out", "sft")
    assert (said(row["completion"]), [each["turn"] for each in row["constraints"]]) == ("Lakes lie still.", [1])


def asked(row):
    return [turn["content"] for turn in row["prompt"] if turn["role"] == "user"]


def ending_of(row):
    last = asked(row)[-1]
    is_withdrawal = any(f'"{line}"' in last for line in asked(row)[0].splitlines()[2:])
    return (
        "withdraw"
        if is_withdrawal
        else "rewrite"
        if last.startswith(("Rewrite", "Could you redo", "Give me that"))
        else "keep"
    )


def assert_early_rules_hold(made):
    early = [(row, Constraint(**each)) for row in made for each in row["constraints"] if each["turn"]]
    for row, rule in early:
        assert rule.text in asked(row)[rule.turn - 1] and rule.text not in asked(row)[-1]
        since = [turn["content"] for turn in row["prompt"][2 * rule.turn - 1 :: 2]]
        assert since and all(map(kind_of(rule).check, [*since, said(row["completion"])]))
    return len(early)


@pytest.fixture
def grown(serve, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [{"prompt": "Explain how rivers shape the land."}])
    options = {"per_seed": 120, "test_share": 1, "constraints": "code", "settings": {"trace.turns": {2: 2, 3: 1}}}
    build("trace", tmp_path / "out", input=source, **options, **unscored(serve(teacher)))
    return tmp_path / "out"


def test_single_turn_seeds_grow_into_conversations(grown):
    made = rows(grown, "sft")
    assert {len(asked(row)) for row in made} >= {2, 3} and assert_early_rules_hold(made) >= 15
    assert set(map(ending_of, made)) == {"keep", "withdraw", "rewrite"}
    for row in (row for row in made if ending_of(row) == "withdraw"):
        assert not any(f'"{each["text"]}"' in asked(row)[-1] for each in row["constraints"])
    early = {each["text"] for row in made for each in row["constraints"] if each["turn"]}
    assert early & {v["constraint"] for row in rows(grown, "dpo") for v in row["verdicts"] if not v["passed"]}
    assert not audit(grown).false_rows


def test_exports_and_the_evaluation_understand_them(grown, serve, tmp_path):
    export(grown, "openai", tmp_path / "x")
    for line in (tmp_path / "x/sft-test.jsonl").read_text().splitlines():
        *earlier, last = [turn for turn in json.loads(line)["messages"] if turn["role"] == "assistant"]
        assert all(turn["weight"] == 0 for turn in earlier) and "weight" not in last
    server = serve(teacher)
    result = evaluate("constraints", data=grown, out=tmp_path / "e", **at(server))
    assert max(len(body["messages"]) for body in server.requests) == 5
    assert "an earlier turn" in result.markdown() or "an earlier turn" in (tmp_path / "e/metrics.json").read_text()


def withdraw(row):
    row["prompt"][-1]["content"] += f' This no longer applies: "{row["constraints"][0]["text"]}"'


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (withdraw, "a later turn withdraws"),
        (lambda row: row["prompt"][1].update(content="Water, mostly."), "an earlier reply breaks"),
        (lambda row: row["constraints"][0].update(turn=2), "turn 2 does not say"),
    ],
)
def test_the_audit_checks_an_early_rule(serve, tmp_path, change, why):
    source = write_jsonl(
        tmp_path / "in.jsonl", [{"messages": talk("Why do rivers bend?", "Water does it.", "And why do they flood?")}]
    )
    settings = {"kinds.only": "punctuation:no_comma", "trace.standing_share": 1, "trace.constraint_counts": {1: 1}}
    out, options = tmp_path / "out", {"constraints": "code", "test_share": 0, "settings": settings}
    build("trace", out, input=source, seed=1, **options, **unscored(serve(teacher)))
    assert rows(out, "sft")[0]["constraints"][0]["turn"] == 1
    tamper(out, "sft", change)
    assert why in audit(out).false_rows[0].why


@pytest.mark.parametrize("recipe", ["trace", "iopo"])
def test_mt_benchs_turns_are_answered_in_order(serve, public_data, tmp_path, recipe):
    source = public_data / "seeds/mt_bench.jsonl"
    turns = [json.loads(line)["turns"] for line in source.read_text("utf-8").splitlines()]
    build(recipe, tmp_path, input=source, limit=40, constraints="model", **at(serve(teacher)))
    made = rows(tmp_path, "sft")
    assert len(made) >= 35 and not audit(tmp_path).false_rows
    for row in made:
        assert [turn["role"] for turn in row["prompt"]] == ["user", "assistant", "user"]
        assert any(all(map(str.startswith, asked(row), pair)) for pair in turns)


def test_a_real_conversation_gets_only_rules_that_its_replies_keep_to(serve, public_data, tmp_path):
    source = public_data / "preferences/sharegpt.json"
    options = {"constraints": "code", "settings": {"trace.standing_share": 1, "trace.worse": False}}
    build("trace", tmp_path, input=source, **options, **unscored(serve(teacher)))
    made = [row for row in rows(tmp_path, "sft") if not any(each["given"] for each in row["constraints"])]
    assert assert_early_rules_hold(made) >= 10 and not audit(tmp_path).false_rows


def test_the_policy_plays_its_own_earlier_turns(serve, tmp_path):
    source = write_jsonl(
        tmp_path / "in.jsonl", [{"turns": ["Why do rivers bend?", "And why do they flood?"]}, {"turns": ["Hi", ""]}]
    )
    server = serve(teacher)
    options = {"policy": "openai:mine", "policy_base_url": server.url, "relevance": "none", "per_seed": 12}
    result = build("onpolicy", tmp_path / "out", input=source, **options)
    assert Counter(len(asked(row)) for row in rows(tmp_path / "out", "rl")) == {2: 12}
    assert [rate.name for rate in result.failures.by["turn"]] == ["2"] and not any(map(schema_title, server.requests))
    assert [row["reason"] for row in rejected(tmp_path / "out", "input")] == ["one of its turns is empty"]
