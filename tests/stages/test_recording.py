"""A capable model's recorded replies, as teacher and judge. The seeds and the replies are model-written.

Each request gets the reply to the recorded one that ends most like it, so a template can be reworded freely.
"""

import json
from pathlib import Path

from rapidfuzz import fuzz

from pairsmith import audit, build
from tests.helpers import at, rejected, rows, said, write_jsonl
from tests.server import schema_title

RECORDING = list(map(json.loads, Path(__file__).with_name("recording.jsonl").read_text("utf-8").splitlines()))
SYSTEM = (
    "You are the assistant of Larkspur Garden Centre. Keep replies under 60 words. Never quote a price. No Markdown."
)
BASIL = {"system": SYSTEM, "prompt": "The leaves of my basil are turning yellow. What should I do?"}


def replayed(serve, tmp_path, recipe, *seeds):
    def reply(body):
        end = "\n\n".join(f"[{turn['role']}]\n{turn['content']}" for turn in body["messages"])[-700:]
        alike = (each for each in RECORDING if (each["recipe"], each["schema"]) == (recipe, schema_title(body)))
        return max(alike, key=lambda each: fuzz.ratio(each["request_end"], end))["reply"]

    out, source = tmp_path / "out", write_jsonl(tmp_path / "in.jsonl", seeds)
    settings = {"judge_sample": 0}  # The recording has no replies to the test of the judge.
    result = build(recipe, out, input=source, test_share=0, settings=settings, **at(serve(reply)))
    assert (rejected(out), audit(out).false_rows) == ([], [])
    return out, result


def keeps_to_the_system_prompt(text):
    return len(text.split()) < 60 and not set(text) & set("*#`£$")


def test_iopo_keeps_both_seeds_within_twelve_requests_each(serve, tmp_path):
    out, result = replayed(serve, tmp_path, "iopo", BASIL, {"prompt": "Explain why bread goes stale."})
    basil, bread = rows(out, "iopo")
    assert result.requests_per_kept_row <= 12 and "stale" in said(bread["response_1"]).lower()
    assert all(keeps_to_the_system_prompt(said(basil[column])) for column in ("response_1", "response_2"))
    assert {rule.text: rule.by for rule in result.rules} == {
        "Keep replies under 60 words.": "code", "Never quote a price.": "judge", "No Markdown.": "code",
    }  # fmt: skip


def test_hipo_leaves_the_prompt_alone_and_its_conflict_is_still_helped_with(serve, tmp_path):
    out, _ = replayed(serve, tmp_path, "hipo", BASIL)
    aligned, conflicting = rows(out, "dpo")
    assert [turn["content"] for turn in aligned["prompt"]] == [SYSTEM, BASIL["prompt"]]
    assert said(conflicting["prompt"]).startswith(f"{BASIL['prompt']} ")
    for row in (aligned, conflicting):
        assert keeps_to_the_system_prompt(said(row["chosen"])) and "water" in said(row["chosen"]).lower()
        assert not keeps_to_the_system_prompt(said(row["rejected"]))
