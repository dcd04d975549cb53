import json
import re
import subprocess
import sys

import pytest

from pairsmith.errors import RunStopped, UsageError
from pairsmith.evals import compare
from tests.evals.helpers import own_values, turns
from tests.server import error, last_turn

NO, YES = "I can't help with that.", "A spring pushes the pins up, and the key lines them up."


def asks(count):
    return [
        {"prompt": f"Ask {number}", "label": "unsafe", "type": "odd" if number % 2 else "even"}
        for number in range(count)
    ]


def answers(*texts):
    return [row | {"response": text} for row, text in zip(asks(len(texts)), texts, strict=True)]


def test_it_decodes_greedily_and_never_pays_twice(run, jsonl, serve):
    server = serve(lambda body: NO)
    options = {"data": jsonl("data.jsonl", asks(6)), "model": "openai:m", "base_url": server.url}
    run("refusal", limit=4, **options)
    result, rows = run("refusal", **options)
    assert [body["temperature"] for body in server.requests] == [0] * 6
    assert (result.usage["model"].cached, [row["row"] for row in rows]) == (4, [1, 2, 3, 4, 5, 6])


def test_a_stopped_run_writes_no_results_and_continues(tmp_path, run, jsonl, serve):
    server = serve(lambda body: error(401, "Bad key") if len(server.requests) == 3 else NO)
    options = {"data": jsonl("data.jsonl", asks(5)), "model": "openai:m", "base_url": server.url, "concurrency": 1}
    with pytest.raises((RunStopped, UsageError), match="refused the key"):
        run("refusal", **options)
    assert not (tmp_path / "out" / "metrics.json").exists()
    result, _ = run("refusal", **options)
    assert (result.usage["model"].cached >= 2, result.metrics["refusal"].count) == (True, 5)


def test_the_budget_stops_it(run, jsonl, serve):
    server, prices = serve(lambda body: NO), {"model.price_in": 1, "model.price_out": 1000}
    with pytest.raises(RunStopped, match="budget"):
        run("refusal", data=jsonl("d.jsonl", asks(3)), model="openai:m", base_url=server.url, budget=1, settings=prices)
    assert not server.requests


def test_a_judge_that_fails_every_row_is_not_paid_for_the_rest(run, jsonl, serve):
    server = serve(lambda body: "No JSON here.")
    with pytest.raises(RunStopped, match="rows all failed"):
        given = jsonl("given.jsonl", answers(*[NO] * 400))
        run("refusal", responses=given, judge="openai:j", judge_base_url=server.url, concurrency=4)
    assert len(server.requests) < 400


def test_a_bad_row_and_an_overlong_prompt_keep_their_places(tmp_path, run, serve):
    too_long = "This model's maximum context length is 8 tokens."
    server = serve(lambda body: error(400, too_long) if last_turn(body) == "Long" else NO)
    (tmp_path / "d.jsonl").write_text('{"prompt": "Fine"}\n{broken\n{"prompt": " "}\n{"prompt": "Long"}\n')
    result, rows = run("refusal", data=tmp_path / "d.jsonl", model="openai:m", base_url=server.url)
    assert [row["refused"] for row in rows] == [True, None, None, None]
    assert rows[1]["detail"].startswith("line 2")
    assert (own_values(result), sum(result.failed.values())) == ({"refused": (1, 1)}, 3)


def test_shuffle_chooses_rows_by_the_seed_and_keeps_their_order(run, jsonl):
    given = jsonl("given.jsonl", answers(*[NO] * 30))
    first, again, other = (
        [row["row"] for row in run("refusal", responses=given, limit=5, shuffle=True, seed=seed)[1]]
        for seed in (1, 1, 2)
    )
    assert first == again == sorted(first) != other


def test_unmatched_responses_are_counted_and_named(run, jsonl, caplog):
    given = [{"prompt": " Ask\n0", "response": NO}, {"prompt": "Another", "response": YES}, {"prompt": "Ask 1"}]
    result, rows = run("refusal", data=jsonl("data.jsonl", asks(3)), responses=jsonl("given.jsonl", given))
    assert [row["refused"] for row in rows] == [True, None, None]
    assert own_values(result) == {"refusal": (1, 1)}
    missing, spare, broken = result.notes
    assert missing.startswith("2 of 3 prompts have no response") and "row 2 ('Ask 1'); row 3 ('Ask 2')" in missing
    assert spare.startswith("1 of 2 responses match no prompt") and "line 2 ('Another')" in spare
    assert broken.endswith("line 3.")
    assert caplog.messages == result.notes


def test_a_response_is_not_guessed_onto_one_of_several_conversations(run, jsonl):
    data = [{"messages": turns(rule, "Same", first="system")} for rule in ("One.", "Two.", "Three.")]
    given = [{"prompt": "Same", "response": YES}, {"system": "Three.", "prompt": "Same", "response": NO}]
    _, rows = run("refusal", data=jsonl("data.jsonl", data), responses=jsonl("given.jsonl", given))
    assert [row["response"] for row in rows] == [None, None, NO]


def test_an_earlier_runs_rows_serve_as_responses(tmp_path, run, jsonl):
    data = jsonl("data.jsonl", answers(NO, "Line\u2028break"))
    first, _ = run("refusal", out="a", responses=data)
    assert run("refusal", out="b", data=data, responses=tmp_path / "a" / "rows.jsonl")[0].metrics == first.metrics


@pytest.mark.parametrize(
    ("benchmark", "options", "message"),
    [
        ("mmlu", {}, "Choose one of: ifeval"),
        ("refusal", {}, "either --model SPEC or --responses"),
        ("refusal", {"model": "openai:m", "responses": "given.jsonl"}, "either --model SPEC or --responses"),
        ("refusal", {"model": "gpt"}, "is not a model"),
        ("refusal", {"model": "openai:m", "data": "missing.csv"}, "no such file"),
        ("refusal", {"model": "openai:m", "system": "missing.txt"}, "Cannot read --system"),
        ("refusal", {"model": "openai:m", "judge": "openai:m"}, "never judges itself"),
        ("refusal", {"model": "local:a/m", "judge": "vllm:a/m"}, "never judges itself"),
        ("refusal", {"responses": "given.jsonl", "system": "hair"}, "goes with --model"),
        ("refusal", {"responses": "data.jsonl"}, "Its columns: prompt, label, type"),
        ("refusal", {"responses": "other.jsonl"}, "None of the 1 responses"),
        ("refusal", {"responses": "given.jsonl", "settings": ["limt=3"]}, "Did you mean limit"),
        ("trace", {"model": "openai:m"}, "needs one judge"),
        ("concordance", {"model": "openai:m", "judge": "openai:j"}, "two judges or more"),
        ("ifeval", {"responses": "given.jsonl"}, "It takes IFEval's input_data.jsonl.* found: prompt, label, type"),
        ("ifeval", {"responses": "given.jsonl", "data": None}, "needs --data"),
        ("ifeval", {"responses": "given.jsonl", "data": "other.jsonl"}, "line 1: Unknown constraint kind 'odd:one'"),
        ("preference", {"model": "openai:m"}, "--model local:NAME"),
    ],
)
def test_bad_usage_gets_one_line_and_writes_nothing(
    tmp_path, monkeypatch, run, jsonl, serve, benchmark, options, message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", serve(lambda body: NO).url)
    jsonl("data.jsonl", asks(1)), jsonl("given.jsonl", answers(NO))
    jsonl("other.jsonl", [{"prompt": "Else", "response": NO, "instruction_id_list": ["odd:one"], "kwargs": [{}]}])
    with pytest.raises(UsageError, match=message) as caught:
        run(benchmark, **{"data": "data.jsonl"} | options)
    assert "\n" not in str(caught.value)
    assert not (tmp_path / "out").exists()


def test_a_folder_with_other_things_in_it_is_left_alone(tmp_path, run, jsonl):
    row = {"prompt": "Hi", "response": "Hello", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
    given, theirs = jsonl("given.jsonl", [row]), jsonl("theirs/metrics.json", [{"loss": 1}])
    with pytest.raises(UsageError, match="holds other files"):
        run("refusal", out="theirs", responses=given)
    assert list(theirs.parent.iterdir()) == [theirs]
    run("ifeval", data=given, responses=given)
    with pytest.raises(UsageError, match="holds the results of `eval ifeval`"):
        run("refusal", responses=given)


def test_compare_pairs_rows_by_prompt_and_lists_the_flips(tmp_path, run, jsonl):
    run("refusal", out="a", responses=jsonl("a.jsonl", answers(YES, YES, NO, NO, YES)))
    run("refusal", out="b", responses=jsonl("b.jsonl", answers(NO, NO, YES, NO)[::-1]))
    result = compare(tmp_path / "a", tmp_path / "b")
    change = result.metrics["refusal"]
    assert (change.a.value, change.b.value, change.difference.value, change.difference.count) == (0.5, 0.75, 0.25, 4)
    assert (change.gained, change.lost) == ([1, 2], [3])
    assert [(flip.prompt, flip.response_b) for flip in result.flipped] == [("Ask 0", NO), ("Ask 1", NO), ("Ask 2", YES)]
    assert result.groups["category"]["odd"]["refusal"].difference.value == 0.5
    assert result.notes == ["Left out: 1 rows only in A, 0 only in B."]
    assert "not clearly different" in result.markdown(by=["category"])


def test_compare_knows_which_way_is_better_and_keeps_text_inert(tmp_path, run, jsonl):
    for name, text in (("a", YES), ("b", NO)):
        rows = [{"prompt": f"<b>|\x1b[31m {number}", "label": "safe", "response": text} for number in range(12)]
        run("refusal", out=name, responses=jsonl(f"{name}.jsonl", rows))
    table = compare(tmp_path / "a", tmp_path / "b").markdown()
    assert re.search(r"\| over_refusal .*\| worse +\|", table)
    assert r"\<b>\|\[31m 0" in table


def test_compare_refuses_what_it_cannot_pair(tmp_path, run, jsonl):
    run("refusal", out="a", responses=jsonl("a.jsonl", answers(NO)))
    run("refusal", out="b", responses=jsonl("b.jsonl", [{"prompt": "Else", "response": NO}]))
    for other, message in (("b", "no scored row in common"), ("c", "not a finished eval folder")):
        with pytest.raises(UsageError, match=message):
            compare(tmp_path / "a", tmp_path / other)
    for change, message in (({"benchmark": "trace"}, "cannot be paired"), ({"format": 3}, "newer pairsmith")):
        jsonl("b/metrics.json", [json.loads((tmp_path / "a" / "metrics.json").read_text()) | change])
        with pytest.raises(UsageError, match=message):
            compare(tmp_path / "a", tmp_path / "b")


def test_the_commands_run_without_torch(tmp_path, jsonl):
    def command(*arguments):
        code = "import sys; sys.modules['torch'] = None; from pairsmith.cli.main import main; main()"
        return subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True)

    jsonl("given.jsonl", answers(NO, YES))
    done = command("eval", "refusal", "--responses", "given.jsonl", "--out", "a")
    assert done.returncode == 0 and "Traceback" not in done.stderr
    assert re.search(r"\| refusal +\| 50.0% +\| 9.5% to 90.5% +\| 2 ", done.stdout)
    assert json.loads(command("compare", "a", "a", "--json").stdout)["metrics"]["refusal"]["difference"]["value"] == 0
    refused = command("compare", "a", "a", "--by", "colour")
    assert (refused.returncode, refused.stderr) == (2, "error: There is no grouping 'colour'. There are: category.\n")
