import json

import pytest

from pairsmith import build
from tests.helpers import rejected, write_jsonl

LONG = (
    "Write a friendly letter to my new neighbours that introduces our family and invites them over for "
    "dinner next weekend"
)
CHINESE = "请写一封友好的信给我的新邻居，介绍一下我们全家，并且邀请他们下个周末来家里吃晚饭"
PASSAGE = " ".join(f"word{chr(97 + number % 26)}{chr(97 + number // 26)}" for number in range(200))


@pytest.fixture
def dropped(tmp_path):
    def dropped(*records, recipe="trace", until="deduplicate", **settings):
        source = write_jsonl(
            tmp_path / "in.jsonl", [{"prompt": record} if isinstance(record, str) else record for record in records]
        )
        build(recipe, tmp_path / "out", input=source, until=until, settings=settings)
        return rejected(tmp_path / "out")

    return dropped


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        (LONG, f"  {LONG.upper()}!", "duplicate"),
        (LONG, f"Please {LONG}. Thanks!", "near duplicate"),
        (LONG, LONG.replace("neighbours", "neighbors"), "near duplicate"),
        (LONG, LONG.replace("friendly", "warm"), "near duplicate"),
        (CHINESE, CHINESE.replace("晚饭", "晚餐") + "，谢谢", "near duplicate"),
    ],
)
def test_a_duplicate_is_stored_with_its_match(dropped, first, second, reason):
    (row,) = dropped(first, "Something else entirely.", second)
    assert (row["reason"], json.loads(row["row"])["instruction"]) == (reason, second)
    assert row["detail"].startswith("of row ")


@pytest.mark.parametrize(
    "records",
    [
        [f"{LONG}. Sign it {name}." for name in ("Ana", "Bo", "Cy", "Di")],
        [f"{CHINESE}，落款写{name}" for name in "甲乙丙"],
        ["Write a poem about cats", "Write a poem about dogs"],
        ["What is 2+2?", "What is 2*2?"],
        [f"{LONG} at 6", f"{LONG} at 7"],
        [{"instruction": question, "context": PASSAGE} for question in ("Who owns it?", "Who founded it?")],
        [{"system": PASSAGE, "prompt": prompt} for prompt in ("Hello", "Goodbye")],
        [{"system": system, "prompt": LONG} for system in ("Be brief.", "Be formal.")],
    ],
)
def test_distinct_prompts_that_share_much_are_kept(dropped, records):
    assert dropped(*records) == []


def test_pairs_are_duplicates_only_if_their_responses_match_too(dropped):
    pair = {"prompt": LONG, "chosen": "a", "rejected": "b"}
    assert (
        len(dropped(pair, pair | {"rejected": "c"}, pair | {"chosen": "b", "rejected": "a"}, pair, recipe="mapl")) == 1
    )


def test_evaluation_prompts_are_removed(dropped, tmp_path):
    tests = write_jsonl(tmp_path / "tests.jsonl", [{"prompt": prompt} for prompt in (LONG, CHINESE, "Why?")])
    prompts = [
        f"Hello. {LONG}. Be quick about it.",
        f"你好。{CHINESE}",
        "why",
        "Write a friendly letter to my bank.",
        "Why not?",
    ]
    found = dropped(*prompts, until="decontaminate", **{"clean.against": tests})
    assert [json.loads(row["row"])["instruction"] for row in found] == prompts[:3]
    assert "tests.jsonl, line 1" in found[0]["detail"]


def test_planted_ifeval_prompts_go_and_real_seeds_stay(dropped, public_data):
    ifeval = public_data / "ifeval/input_data.jsonl"
    planted = [json.loads(line)["prompt"].lower() + " Thanks." for line in ifeval.read_text().splitlines()[:60]]
    seeds = json.loads((public_data / "seeds/dolly.json").read_text())
    found = dropped(*seeds, *planted, until="decontaminate", **{"clean.against": ifeval})
    assert sorted(json.loads(row["row"])["instruction"] for row in found) == sorted(planted)
