"""Many prompts from a few."""

import re
from collections import Counter

import pytest

from pairsmith import CheckFailed, UsageError, build, plan
from tests.helpers import at, cli, rejected, rows, said, write_jsonl
from tests.server import last_turn, schema_title
from tests.teacher import tagged, teacher, token

EXAMPLES = [{"prompt": f"My {thing} is broken. What should I do about it?"} for thing in ("router", "kettle", "bike")]


def examples(tmp_path, records=EXAMPLES):
    return write_jsonl(tmp_path / "in.jsonl", records)


def test_rows_are_spread_over_the_parents_and_keep_their_seed_ids(serve, tmp_path):
    out, server = tmp_path / "out", serve(teacher)
    planned = plan("prompts", input=examples(tmp_path), rows=90, **at(server))
    result = build("prompts", out, input=examples(tmp_path), rows=90, **at(server))
    made = rows(out, "prompts")
    assert len({row["prompt"][0]["content"] for row in made}) == 90
    assert set(Counter(row["seed_id"] for row in made).values()) == {30}
    assert len({(row["seed_id"], row["grown_from"]) for row in made}) == 3
    assert 0.7 < planned.requests / len(server.requests) < 1.4 and result.tokens.requests == len(server.requests)
    variety = result.variety
    assert (variety.topics, variety.kinds_of_user > 10, 5 < variety.conversations < 35) == (90, True, True)
    assert variety.headline() in (out / "README.md").read_text()
    briefs = "".join(last_turn(body) for body in server.requests if schema_title(body) == "Drafts")
    assert 0.7 < briefs.count("Language: English") / briefs.count("Language: ") < 0.97


def test_more_rows_cost_only_themselves(serve, tmp_path):
    server = serve(teacher)
    for count in (15, 40):
        build("prompts", tmp_path / "out", input=examples(tmp_path), rows=count, **at(server))
    assert len({str(body) for body in server.requests}) == len(server.requests)


@pytest.mark.parametrize("given", ["description", "column", "system file", "system column"])
def test_a_description_or_a_system_prompt_is_enough(serve, tmp_path, given):
    line = "You are the assistant of a river museum."
    (tmp_path / "system.txt").write_text(line)
    options = {
        "description": {"settings": {"seeds.description": line}},
        "column": {"input": write_jsonl(tmp_path / "a.jsonl", [{"Description": line}])},
        "system file": {"system": tmp_path / "system.txt"},
        "system column": {"input": write_jsonl(tmp_path / "b.jsonl", [{"system": line}])},
    }[given]
    server = serve(teacher)
    build("prompts", tmp_path / "out", rows=45, **options, **at(server))
    made = rows(tmp_path / "out", "prompts")
    assert len(made) == 45 and all(line in last_turn(body) for body in server.requests)
    assert {row["prompt"][0]["content"] == line for row in made} == {"system" in given}


def test_repeats_and_evaluation_prompts_are_dropped_and_made_up_for(serve, tmp_path):
    test_prompt = "Which of the great rivers of Europe carries the most water to the sea?"

    def repetitive(body):
        reply = teacher(body)
        if schema_title(body) == "Drafts":
            repeats = ("Why is my thing broken again today?", test_prompt, EXAMPLES[0]["prompt"].upper())
            reply["prompts"][:3] = [{"message": text, "reply": "", "follow_up": ""} for text in repeats]
        return reply

    out, against = tmp_path / "out", write_jsonl(tmp_path / "tests.jsonl", [{"prompt": test_prompt}])
    options = {"input": examples(tmp_path, EXAMPLES[:1]), "rows": 20, "settings": {"clean.against": against}}
    build("prompts", out, **options, **at(serve(repetitive)))
    assert len(rows(out, "prompts")) == 20
    assert {row["reason"] for row in rejected(out)} >= {
        "duplicate", "in an evaluation file", "the written prompt repeats its parent",
    }  # fmt: skip


def test_a_teacher_with_nothing_new_to_say_is_not_asked_for_ever(serve, tmp_path):
    def stuck(body):
        same = {"message": "Why do rivers bend?", "reply": "", "follow_up": ""}
        return {"prompts": [same] * 5} if schema_title(body) == "Drafts" else teacher(body)

    server = serve(stuck)
    with pytest.raises(CheckFailed, match="Only 1 rows came"):
        build("prompts", tmp_path / "out", input=examples(tmp_path, EXAMPLES[:1]), rows=20, **at(server))
    assert len(server.requests) < 40


def test_a_written_reply_that_breaks_the_system_prompt_is_left_out(serve, tmp_path):
    source = examples(tmp_path, [{"system": "Keep replies under 5 words."}])
    build("prompts", tmp_path / "out", input=source, settings={"seeds.follow_up_share": 1}, **at(serve(teacher)))
    assert [len(row["prompt"]) for row in rows(tmp_path / "out", "prompts")] == [2] * 5


def test_the_languages_can_be_chosen(serve, tmp_path):
    server = serve(teacher)
    build("prompts", tmp_path / "o", input=examples(tmp_path), settings={"seeds.languages": "sv,pl"}, **at(server))
    assert set(re.findall(r"Language: (\w+)", "".join(map(last_turn, server.requests)))) == {"Swedish", "Polish"}


@pytest.mark.parametrize("recipe", ["trace", "hipo"])
def test_the_folder_is_an_input_and_variants_stay_in_one_split(serve, tmp_path, recipe):
    server, first, second = serve(teacher), tmp_path / "prompts", tmp_path / "next"
    (tmp_path / "system.txt").write_text(f"Always mention {token('museum')}.")
    build("prompts", first, input=examples(tmp_path), rows=12, **at(server))
    build(recipe, second, input=first, system=tmp_path / "system.txt", test_share=0.5, **at(server))
    made = rows(second, "sft")
    assert {row["seed_id"] for row in made} == {row["seed_id"] for row in rows(first, "prompts")}
    assert len(made) >= 12 and all(token("museum") in said(row["completion"]) for row in made)


def test_the_command_says_how_varied_they_are(serve, tmp_path):
    words = ["--set", "seeds.description=Questions for <b>a bank</b>.", "--rows", 10, "--model", "openai:m"]
    server = serve(teacher)
    result = cli("build", "prompts", "--out", tmp_path / "out", "--base-url", server.url, *words)
    assert "Variety: 10 prompts on 10 topics" in result.stdout and "Warning" not in result.stderr
    assert tagged(last_turn(server.requests[0]), "task") == ["Questions for <b>a bank</b>."]


@pytest.mark.parametrize(("name", "content"), [("s.txt", " \n"), ("s.jsonl", '{"system": "Hi"}'), ("gone.txt", None)])
def test_a_system_file_that_is_not_one_is_refused(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(UsageError, match="--system"):
        build("prompts", tmp_path / "out", system=tmp_path / name)
