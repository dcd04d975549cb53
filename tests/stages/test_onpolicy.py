"""Pairs from the policy's own failures."""

import json

import datasets
import pytest

from pairsmith import RunStopped, UsageError, audit, build, evaluate, export, plan
from tests.helpers import at, cli, manifest, rejected, rows, said, tamper, write_jsonl
from tests.server import DROP, completion, last_turn, raw, schema_title
from tests.teacher import prose, teacher

ALONE = {"trace.constraint_counts": {0: 1}}
NO_COMMAS, NO_EMOJI = "Do not use any commas.", "Do not use emoji."


def seeds(tmp_path, *words, rules=(NO_COMMAS,)):
    records = [{"prompt": f"Describe the river {word}.", "constraints": list(rules)} for word in words]
    return write_jsonl(tmp_path / "in.jsonl", records)


def policy(body):
    """It uses a comma always, never or in every second sample, as its prompt says."""
    text, seed = last_turn(body), body["seed"]
    fails = "NEVER" in text or ("SOMETIMES" in text and seed % 2)
    return f"Well, {prose(seed)}" if fails else prose(seed)


def with_policy(server, **options):
    return {"policy": "openai:mine", "policy_base_url": server.url, "relevance": "none", "settings": ALONE} | options


def by_word(made):
    return {said(row["prompt"]).split()[3].rstrip("."): row for row in made}


def origins(row):
    return [(origin["how"], origin["model"]) for origin in row["origins"]]


def test_with_no_teacher_it_needs_only_the_policy(serve, tmp_path):
    out, server = tmp_path / "out", serve(policy)
    result = build("onpolicy", out, input=seeds(tmp_path, "ALWAYS", "SOMETIMES", "NEVER"), **with_policy(server))
    rates = {word: row["pass_rate"] for word, row in by_word(rows(out, "rl")).items()}
    assert (rates, len(server.requests), list(result.models)) == (
        {"ALWAYS": 1, "SOMETIMES": 0.5, "NEVER": 0}, 12, ["policy"],
    )  # fmt: skip
    (pair,) = rows(out, "dpo")
    assert origins(pair) == [("sampled", "openai:mine")] * 2
    assert ("," in said(pair["chosen"]), "," in said(pair["rejected"])) == (False, True)
    assert {row["reason"] for row in rejected(out)} == {
        "the policy always passes", "no sample passes, and no safe edit mends one",
    }  # fmt: skip
    assert len(datasets.load_dataset(str(out), "rl")["train"][0]["samples"]) == 4 and not audit(out).false_rows


def test_with_no_teacher_a_failure_is_set_against_its_safe_edit(serve, tmp_path):
    out, source = tmp_path / "out", seeds(tmp_path, "Avon", rules=['End every reply with "Safe travels."'])
    build("onpolicy", out, input=source, **with_policy(serve(policy)))
    (pair,) = rows(out, "dpo")
    assert said(pair["chosen"]) == f"{said(pair['rejected'])}\n\nSafe travels."
    assert origins(pair) == [("edited", "openai:mine"), ("sampled", "openai:mine")]


@pytest.mark.parametrize("has_a_real_pass", [True, False])
def test_a_stub_that_meets_the_rules_is_not_set_above_an_answer(serve, tmp_path, has_a_real_pass):
    stub, out = '"The River Avon: Described"', tmp_path / "out"
    replies = [stub, "Well, it winds past old mills.", prose(2) if has_a_real_pass else stub, stub]
    build("onpolicy", out, input=seeds(tmp_path, "Avon"), **with_policy(serve(lambda body: replies[body["seed"] % 4])))
    assert rows(out, "rl")[0]["pass_rate"] == 0.75
    chosen = [said(row["chosen"]) for row in rows(out, "dpo")] if "dpo" in manifest(out)["configs"] else []
    assert chosen == ([prose(2)] if has_a_real_pass else [])


def test_the_teacher_is_asked_only_to_revise_what_the_policy_never_passes(serve, tmp_path):
    out, revising = tmp_path / "out", serve(lambda body: prose(3))
    options = with_policy(serve(policy), constraints="code", **at(revising))
    build("onpolicy", out, input=seeds(tmp_path, "ALWAYS", "SOMETIMES", "NEVER"), **options)
    pair, (request,) = by_word(rows(out, "dpo"))["NEVER"], revising.requests
    assert said(pair["rejected"]) in last_turn(request) and NO_COMMAS in last_turn(request)
    assert origins(pair) == [("sampled", "openai:scripted"), ("sampled", "openai:mine")]
    assert "the teacher's revision" in pair["origins"][0]["note"] and pair["source"] == "improve"
    assert len(rows(out, "sft")) == 3 and not audit(out).false_rows


def test_a_judge_checks_the_rules_that_code_cannot(serve, tmp_path):
    out, source = tmp_path / "out", seeds(tmp_path, "Avon", rules=["Always mention zqmuseum."])
    forgetful = serve(lambda body: prose(body["seed"]) + " zqmuseum" * (body["seed"] % 4 == 0))
    build("onpolicy", out, input=source, **with_policy(forgetful, **at(serve(teacher))))
    assert [row["pass_rate"] for row in rows(out, "rl")] == [0.25]
    assert [v["by"] for v in rows(out, "dpo")[0]["verdicts"] if not v["passed"]] == ["openai:scripted"]
    assert not audit(out).false_rows


@pytest.mark.parametrize("extra", ["Well, well. ", ""])
def test_length_does_not_give_the_label_away(serve, tmp_path, extra):
    """Failures are a little longer than passes on the whole, or a little shorter."""

    def wordy(body):
        seed = body["seed"] * 2654435761 % 2**31 // 7
        return f"Well, {extra}{prose(seed)}" if body["seed"] % 2 else f"So it is. {prose(seed)}"

    out = tmp_path / "out"
    build("onpolicy", out, input=seeds(tmp_path, "Avon"), per_seed=80, **with_policy(serve(wordy)))
    wins = audit(out).configs["dpo"].longer_wins_apart_from_length
    assert len(rows(out, "dpo")) == 80 and 0.48 <= wins.value <= 0.52


def test_where_length_does_give_it_away_the_card_warns(serve, tmp_path):
    server = serve(lambda body: f"Well, {prose(39)} {prose(7)}" if body["seed"] % 2 else prose(1))
    build("onpolicy", tmp_path / "out", input=seeds(tmp_path, "Avon"), per_seed=30, **with_policy(server))
    assert "where no limit on length decides, the longer side wins 0" in (tmp_path / "out/README.md").read_text()


def test_a_sample_that_is_cut_short_fails_and_is_no_rejected_side(serve, tmp_path):
    server = serve(lambda body: raw(completion("Well, it", finish="length")) if body["seed"] % 2 else prose(1))
    result = build("onpolicy", tmp_path / "out", input=seeds(tmp_path, "Avon"), **with_policy(server))
    assert ([row["pass_rate"] for row in rows(tmp_path / "out", "rl")], "dpo" in result.configs) == ([0.5], False)
    assert [(rate.name, rate.failed) for rate in result.failures.by["gate"]] == [
        ("reply cut short: raise policy.max_tokens", 2)
    ]


def test_a_loop_that_meets_every_constraint_is_still_a_failure(serve, tmp_path):
    server = serve(lambda body: "The river runs to the sea. " * 9 if body["seed"] % 2 else prose(1))
    build("onpolicy", tmp_path / "out", input=seeds(tmp_path, "Avon"), **with_policy(server))
    (pair,) = rows(tmp_path / "out", "dpo")
    assert [(v["constraint"], v["reason"]) for v in pair["verdicts"] if not v["passed"]] == [("answer", "loops")]
    assert not audit(tmp_path / "out").false_rows


def logged(reply, layout):
    turns = [{"role": "user", "content": "Describe the river Avon."}, {"role": "assistant", "content": reply}]
    return {"messages": turns} if layout == "messages" else {"prompt": turns[0]["content"], layout: reply}


GOOD, BAD = prose(1), f"Well, {prose(2)}"


@pytest.mark.parametrize(
    "records",
    [
        [logged(GOOD, "messages"), logged(BAD, "messages")],
        [logged(GOOD, "response"), logged(BAD, "completion")],
        [logged([GOOD, BAD], "responses")],
        [logged(BAD, "chosen") | {"rejected": GOOD}],
    ],
)
def test_logged_replies_need_no_model_at_all(tmp_path, records):
    (tmp_path / "rules.txt").write_text(NO_COMMAS)
    out, source = tmp_path / "out", write_jsonl(tmp_path / "in.jsonl", [*records, {"prompt": "Unanswered?"}])
    result = build("onpolicy", out, input=source, rules=tmp_path / "rules.txt", relevance="none")
    (pair,) = rows(out, "dpo")
    assert (said(pair["chosen"]), said(pair["rejected"]), said(pair["prompt"])) == (
        GOOD,
        BAD,
        "Describe the river Avon.",
    )
    assert ([row["pass_rate"] for row in rows(out, "rl")], result.models) == ([0.5], {})
    assert [row["reason"] for row in rejected(out)] == ["it holds no reply, and there is no --policy to ask"]


@pytest.mark.parametrize(
    ("disputed", "arguments", "reply"),
    [
        ("detectable_format:title", {}, "<<The Avon>>: It winds past mills, and on to the sea."),
        ("detectable_format:number_bullet_lists", {"num_bullets": 2}, "1. It winds past mills.\n2. It meets the sea."),
    ],
)
def test_one_sentence_can_state_a_sure_rule_and_a_disputed_one(tmp_path, disputed, arguments, reply):
    asked = "a title in double angular brackets" if "title" in disputed else "exactly 2 bullet points"
    record = {
        "prompt": f"Describe the river Avon. Your answer must have no commas and must have {asked}.",
        "instruction_id_list": ["punctuation:no_comma", disputed],
        "kwargs": [{}, arguments],
        "response": reply,
    }
    build("onpolicy", tmp_path / "out", input=write_jsonl(tmp_path / "in.jsonl", [record]), relevance="none")
    (row,) = rows(tmp_path / "out", "rl")
    assert len({constraint["text"] for constraint in row["constraints"]}) == len(row["verdicts"]) == 1
    assert row["pass_rate"] == 0 and not audit(tmp_path / "out").false_rows


def test_the_inputs_answers_are_not_taken_for_a_named_policys(serve, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", [logged(BAD, "response") | {"constraints": [NO_COMMAS]}])
    build("onpolicy", tmp_path / "out", input=source, **with_policy(serve(policy)))
    assert [row["pass_rate"] for row in rows(tmp_path / "out", "rl")] == [1]


def test_the_summary_the_card_and_the_report_say_where_it_fails(serve, tmp_path):
    records = [
        {"prompt": "Describe the river NEVER.", "constraints": [NO_COMMAS, NO_EMOJI]},
        {"prompt": "Describe the river SOMETIMES.", "constraints": [NO_COMMAS]},
        {"prompt": "Beschreibe bitte den Fluss und seine Ufer.", "constraints": [NO_EMOJI]},
    ]
    out, server = tmp_path / "out", serve(policy)
    words = ["--input", write_jsonl(tmp_path / "in.jsonl", records), "--policy", "openai:mine", "--samples", 2]
    words += ["--policy-base-url", server.url, "--set", "trace.constraint_counts={0: 1}", "--set", "relevance=none"]
    result = cli("build", "onpolicy", "--out", out, *words)
    by = {name: [tuple(rate.values()) for rate in rates] for name, rates in manifest(out)["failures"]["by"].items()}
    assert by == {
        "rule": [(NO_COMMAS, 3, 4), (NO_EMOJI, 0, 4)],
        "kind": [("punctuation:no_comma", 3, 4), ("style:no_emoji", 0, 4)],
        "language": [("English", 3, 4), ("German", 0, 2)],
        "number of constraints": [("1", 1, 4), ("2", 2, 2)],
        "turn": [("1", 3, 6)],
    }
    for text in (result.stdout, (out / "README.md").read_text(), (out / "report.html").read_text()):
        assert "The policy fails 3 of 6 samples (50%)" in text and "punctuation:no_comma" in text
    assert "--policy openai:mine" in (out / "README.md").read_text() and "Warning" not in result.stderr


@pytest.mark.parametrize(
    "change",
    [
        lambda row: row.update(pass_rate=0.75),
        lambda row: [sample.update(content=GOOD) for sample in row["samples"]],
    ],
)
def test_the_audit_works_the_pass_rate_out_again(serve, tmp_path, change):
    out = tmp_path / "out"
    build("onpolicy", out, input=seeds(tmp_path, "SOMETIMES"), test_share=0, **with_policy(serve(policy)))
    id = tamper(out, "rl", change)
    assert [row.id for row in audit(out).false_rows] == [id]


def test_a_rerun_asks_nothing_and_more_samples_cost_only_themselves(serve, tmp_path):
    server, source = serve(policy), seeds(tmp_path, "SOMETIMES", "NEVER")
    planned = plan("onpolicy", input=source, **with_policy(server))
    assert (planned.requests, planned.models) == (8, {"policy": "openai:mine"})
    for samples, requests in ((4, 8), (4, 8), (6, 12)):
        build("onpolicy", tmp_path / "out", input=source, samples=samples, **with_policy(server))
        assert len(server.requests) == requests
    build("onpolicy", tmp_path / "out", input=source, **with_policy(server, settings=ALONE | {"policy.revision": "2"}))
    assert len(server.requests) == 20


def test_a_policy_that_goes_down_stops_the_run_and_rejects_nothing(serve, tmp_path, quick_retries):
    server = serve(lambda body: DROP if len(server.requests) > 10 and is_down else policy(body))
    options, is_down = with_policy(server, input=seeds(tmp_path, "SOMETIMES"), per_seed=10, concurrency=4), True
    with pytest.raises(RunStopped):
        build("onpolicy", tmp_path / "out", **options)
    assert not rejected(tmp_path / "out", "sample")
    is_down = False
    assert build("onpolicy", tmp_path / "out", **options).configs["dpo"].rows == 10


def test_the_policys_requests_count_against_the_budget(serve, tmp_path):
    server, prices = serve(policy), {"policy.price_in": 1000, "policy.price_out": 1000, "policy.max_tokens": 20}
    options = with_policy(server, settings=ALONE | prices, budget=0.3, per_seed=20)
    with pytest.raises(RunStopped, match="budget"):
        build("onpolicy", tmp_path / "out", input=seeds(tmp_path, "SOMETIMES"), **options)
    assert 0 < len(server.requests) <= 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs your model, as --policy"),
        ({"policy": "local:x", "judge": "local:y", "constraints": "mixed"}, "needs a teacher"),
        ({"policy": "openai:x", "base_url": "http://127.0.0.1:1/v1"}, "--policy-base-url"),
    ],
)
def test_what_it_lacks_is_named(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        build("onpolicy", tmp_path / "out", **options)


def test_its_rows_are_exported_and_evaluated(serve, tmp_path):
    out, server = tmp_path / "out", serve(policy)
    build("onpolicy", out, input=seeds(tmp_path, "SOMETIMES", "NEVER"), test_share=1, **with_policy(server))
    assert {file.name for file in export(out, "trl", tmp_path / "x").files} == {
        "rl-test.jsonl", "dpo-test.jsonl", "sft-test.jsonl",
    }  # fmt: skip
    evaluate("constraints", data=out, model="openai:mine", base_url=server.url, out=tmp_path / "e")
    assert len((tmp_path / "e/rows.jsonl").read_text().splitlines()) == 2


@pytest.mark.parametrize("recipe", ["trace", "iopo", "hipo"])
def test_other_recipes_take_their_rejected_sides_from_the_policy(serve, tmp_path, recipe):
    def forgetful(body):
        return f"{prose(body['seed'])} Mine." + " zqmuseum" * ("Loire" in json.dumps(body["messages"]))

    records = [{"system": "Always mention zqmuseum.", "prompt": f"Describe the {name}."} for name in ("Avon", "Loire")]
    out, mine, theirs = tmp_path / "out", serve(forgetful), serve(teacher)
    options = with_policy(mine, settings={} if recipe == "hipo" else ALONE, relevance=None, **at(theirs))
    build(recipe, out, input=write_jsonl(tmp_path / "in.jsonl", records), **options)
    pairs = [row for row in rows(out, "dpo") if row["source"] != "cross_check"]
    assert pairs and all("Avon" in said(row["prompt"]) and said(row["rejected"]).endswith("Mine.") for row in pairs)
    assert {origins(row)[1] for row in pairs} == {("sampled", "openai:mine")}
    assert {row["reason"] for row in rejected(out)} == {"the policy broke no constraint"}
    assert not any("<response>" in last_turn(body) for body in theirs.requests if not schema_title(body))
    assert not audit(out).false_rows
