import json

import pytest

from pairsmith import CheckFailed, audit, build
from tests.helpers import ROOT, at, rows, said, tamper, unscored, write_jsonl
from tests.server import last_turn

LONG = "Otters swim in cold rivers, " + " ".join(f"past stone {number}," for number in range(20)) + " and eat fish."


def trace(tmp_path, server, kind, prompt="Describe an otter.", **settings):
    source = write_jsonl(tmp_path / "in.jsonl", [{"prompt": prompt}])
    options = {"input": source, "constraints": "code", "settings": {"kinds.only": kind, **settings}}
    build("trace", tmp_path / "out", **options, **unscored(server))
    return rows(tmp_path / "out", "dpo")[0]


def test_the_teacher_is_shown_what_failed_before_code_edits_anything(serve, tmp_path):
    server = serve(lambda body: "It has thick fur." if "<draft>" in last_turn(body) else "Sure! It has webbed feet.")
    row = trace(tmp_path, server, "style:no_pleasantries")
    assert 'Found: starts with "Sure! It has webbed feet."' in last_turn(server.requests[1])
    assert (said(row["chosen"]), said(row["rejected"])) == ("It has thick fur.", "Sure! It has webbed feet.")
    assert ([origin["how"] for origin in row["origins"]], len(server.requests)) == (["sampled", "sampled"], 2)


def test_code_edits_only_when_the_teacher_has_failed_to_revise(serve, tmp_path):
    server = serve(lambda body: "Sure! It has webbed feet.")
    row = trace(tmp_path, server, "style:no_pleasantries")
    assert (said(row["chosen"]), row["origins"][0]["how"], len(server.requests)) == ("It has webbed feet.", "edited", 3)


def test_a_teacher_too_weak_to_revise_need_not_be_asked_to(serve, tmp_path):
    server = serve(lambda body: "Sure! It has webbed feet.")
    row = trace(tmp_path, server, "style:no_pleasantries", **{"trace.revise": False})
    assert (said(row["chosen"]), len(server.requests)) == ("It has webbed feet.", 1)


def test_a_revision_that_speaks_of_itself_is_not_kept(serve, tmp_path):
    server = serve(
        lambda body: "My revised answer: it swims." if "<draft>" in last_turn(body) else "It swims, and dives."
    )
    with pytest.raises(CheckFailed, match="breaks a code constraint"):
        trace(tmp_path, server, "punctuation:no_comma")


@pytest.mark.parametrize("kind", ["startend:quotation", "change_case:english_capital", "punctuation:avoid_mark"])
def test_a_response_is_lost_rather_than_damaged(serve, tmp_path, kind):
    reply = 'There are 5! = 120 (or so) of them; why? It shows: `println("Hello")` is what you run.'
    with pytest.raises(CheckFailed, match="No row was kept"):
        trace(tmp_path, serve(lambda body: reply), kind)


def test_a_users_recipe_writes_a_dataset_that_can_be_audited(serve, tmp_path):
    server = serve(lambda body: LONG if "full detail" in last_turn(body) else "Otters swim and eat fish.")
    source, out = write_jsonl(tmp_path / "in.jsonl", [{"prompt": "Describe an otter."}]), tmp_path / "out"
    build(ROOT / "examples/checked_pairs.py", out, input=source, judge="none", constraints="code", **at(server))
    (row,) = rows(out, "dpo")
    assert [verdict["reason"] for verdict in row["verdicts"]] == ["5 words", "68 words"]
    assert json.loads(row["constraints"][0]["args"])["num_words"] == 40
    assert (audit(out).configs["dpo"].rows, audit(out).false_rows) == (1, [])
    id = tamper(out, "dpo", lambda row: row.update(chosen=row["rejected"], rejected=row["chosen"]))
    assert [row.id for row in audit(out).false_rows] == [id]
