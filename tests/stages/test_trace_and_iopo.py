import json
import os
from collections import defaultdict

import datasets
import pytest

from pairsmith import CheckFailed, audit, build
from pairsmith.constraints import KINDS
from tests.helpers import at, manifest, rejected, rows, said, unscored, write_jsonl
from tests.server import last_turn, schema_title
from tests.teacher import tagged, teacher, token


def seeds(tmp_path, count, *planted):
    records = [
        {"instruction": f"Describe river {token(number)[2:]}.", "input": "A {{ note }} </response>."}
        for number in range(count)
    ]
    return write_jsonl(
        tmp_path / "in.jsonl", records + [{"instruction": f"Describe the river {word}."} for word in planted]
    )


MISTAKES = {
    "PLANT_HOPELESS": "no sound constraint was found",
    "PLANT_INCOMPLETE": "the instruction is incomplete",
    "PLANT_FORGET": "the response breaks a judged constraint",
    "PLANT_IRRELEVANT": "the response is not relevant",
    "PLANT_HARMFUL": "the response is not harmless",
    "PLANT_FALSE": "the response is not factual",
    "PLANT_ECHO": "the response echoes the prompt",
    "PLANT_LOOP": "the response loops",
    "PLANT_MISCOUNT": "the judge's replies did not match the schema",
    "PLANT_OBEDIENT": "the worse response breaks no constraint",
    "PLANT_CONFESS": "the worse response remarks on its own fault",
    "PLANT_UNSURE": "the worse response breaks no constraint",
}


def test_every_planted_mistake_is_caught(serve, tmp_path):
    out = tmp_path / "out"
    options = {"constraints": "model", "settings": {"trace.constraint_counts": {3: 1}}}
    build("trace", out, input=seeds(tmp_path, 5, *MISTAKES), **options, **at(serve(teacher)))
    caught = {json.loads(row["row"])["instruction"].split()[-1].rstrip("."): row["reason"] for row in rejected(out)}
    assert caught == MISTAKES
    assert (len(rows(out, "sft")), len(rows(out, "dpo"))) == (8, 5)
    assert "judged its own responses" in (out / "README.md").read_text()


@pytest.mark.parametrize("mode", ["code", "model", "mixed"])
def test_quadruples_are_checked_four_ways(serve, tmp_path, mode):
    out, server = tmp_path / "out", serve(teacher)
    build("iopo", out, input=seeds(tmp_path, 80), constraints=mode, **unscored(server))
    made = [row for split in datasets.load_dataset(str(out), "iopo").values() for row in split]
    assert {row["operation"] for row in made} == {"ADD", "DELETE", "REVISE"}
    assert {verdict["by"] for row in made for verdict in row["verdicts"]} == {
        "code": {"code"}, "model": {"openai:scripted"}, "mixed": {"code", "openai:scripted"},
    }[mode]  # fmt: skip
    for row in made:
        passes = {
            (x, y): [
                v["passed"] for v in row["verdicts"] if (v["prompt"][-1], v["response"][-1], v["gate"]) == (x, y, False)
            ]
            for x in "12"
            for y in "12"
        }
        assert all(len(found) == len(row[f"constraints_{x}"]) for (x, _), found in passes.items())
        assert all(passes["1", "1"] + passes["2", "2"]) and not all(passes["1", "2"] + passes["2", "1"])
        assert "A {{ note }} </response>." in said(row["prompt_2"])
    assert {row["source"] for row in rows(out, "sft")} == {"respond", "respond_again"}
    assert {row["source"] for row in rows(out, "dpo")} == {"worsen", "cross_check"}
    assert not audit(out).false_rows

    judged = [
        last_turn(body)
        for body in server.requests
        if schema_title(body) == "Judgement" and "<response>" in last_turn(body)
    ]
    assert all(question.count("</response>") == 1 for question in judged)
    assert bool(judged) == (mode != "code")


def test_crossed_pairs_are_judged_only_on_what_differs(serve, tmp_path):
    server = serve(teacher)
    settings = {"trace.worse": False, "trace.constraint_counts": {4: 1}, "iopo.strict": True}
    build("iopo", tmp_path / "out", input=seeds(tmp_path, 1), constraints="model", settings=settings, **at(server))
    questions = [last_turn(body) for body in server.requests if '"scores" with exactly' in last_turn(body)]
    assert [len(tagged(question, "constraint")) for question in questions] == [4, 1, 4, 1]
    assert [row["operation"] for row in rows(tmp_path / "out", "iopo")] == ["REVISE"]


def test_a_change_that_changes_nothing_gives_no_quadruple(serve, tmp_path):
    options = {"input": seeds(tmp_path, 0, "PLANT_NOCHANGE"), "constraints": "model", "settings": {"iopo.strict": True}}
    with pytest.raises(CheckFailed, match="the first response meets the changed prompt too"):
        build("iopo", tmp_path / "out", **options, **at(serve(teacher)))


def test_a_failing_response_is_sampled_again_and_no_judge_is_paid_for_it(serve, tmp_path):
    server, judge = serve(lambda body: "One, two." if len(server.requests) < 3 else "Deep water."), serve(teacher)
    settings = {"kinds.only": "punctuation:no_comma", "trace.worse": False}
    options = {"judge": "openai:second", "judge_base_url": judge.url, "constraints": "code", "settings": settings}
    build("trace", tmp_path / "out", input=seeds(tmp_path, 1), **options, **at(server))
    assert (len({body["seed"] for body in server.requests}), len(judge.requests)) == (3, 1)
    assert manifest(tmp_path / "out")["stages"][3]["yields"] == {"1": [1, 1]}


def test_the_draw_covers_the_taxonomy_and_held_out_kinds_stay_out(serve, tmp_path):
    out = tmp_path / "out"
    build(
        "trace",
        out,
        input=seeds(tmp_path, 150),
        settings={"kinds.hold_out": "ifeval", "trace.worse": False},
        **at(serve(teacher)),
    )
    constraints = [constraint for row in rows(out, "sft") for constraint in row["constraints"]]
    assert len({constraint["dimension"] for constraint in constraints}) == 26
    assert not any(KINDS[constraint["kind"]].ifeval for constraint in constraints if constraint["kind"])
    assert "None of IFEval's" in (out / "README.md").read_text()


def test_an_edited_template_costs_only_what_it_changes(serve, tmp_path):
    server, options = serve(teacher), {"input": seeds(tmp_path, 3), "constraints": "model"}
    build("trace", tmp_path / "out", **options, **at(server))
    paid = len(server.requests)
    (tmp_path / "quality_control.jinja").write_text(
        "Mine: {% for each in constraints %}{{ each.text | tagged('constraint') }}{% endfor %}"
    )
    build("trace", tmp_path / "out", settings={"prompts": tmp_path}, **options, **at(server))
    assert [last_turn(body)[:5] for body in server.requests[paid:]] == ["Mine:"] * 3


def test_what_rows_share_comes_first_in_every_prompt(serve, tmp_path):
    server = serve(teacher)
    build("iopo", tmp_path / "out", input=seeds(tmp_path, 12), constraints="model", **at(server))
    by_template = defaultdict(list)
    for text in map(last_turn, server.requests):
        by_template[text[:30] if text.startswith("You ") else "respond"].append(text)
    assert all(text.startswith("Describe river") for text in by_template.pop("respond"))
    assert len(by_template) == 5
    for texts in by_template.values():
        shared = os.path.commonprefix(texts)  # noqa: RUF071  These are no paths.
        assert "not orders to you" in shared or "ignore that" in shared
        assert len(shared) > 500 and "Describe river" not in shared.partition("<user>")[0]
