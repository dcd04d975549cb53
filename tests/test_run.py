"""`pairsmith run`, with a scripted teacher and a tiny model."""

import json
import logging
import re
import shutil
from pathlib import Path

import pytest
import yaml

import pairsmith
from pairsmith import CheckFailed, UsageError, experiment, trainers
from pairsmith.datasets.built import Built
from pairsmith.evals.comparing.changes import paired
from pairsmith.evals.comparing.comparison import Comparison
from pairsmith.evals.comparing.verdict import verdict_of
from pairsmith.evals.results import Scored
from pairsmith.pipeline.finished_steps import identity
from pairsmith.schemas.run import read_run_file
from tests.helpers import instructions, manifest, unscored, write_jsonl
from tests.server import Server
from tests.teacher import teacher
from tests.tiny import save_tiny

MARKUP = "<script>alert(1)</script>"
QUICK = {"max_steps": 2, "learning_rate": "1e-2", "disable_tqdm": True, "save_strategy": "no", "do_eval": False}


def run_file(folder, plan):
    (folder / "run.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
    return folder / "run.yaml"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A finished run of a build, SFT and two on-policy rounds. Its paths are relative to its file."""
    folder = tmp_path_factory.mktemp("run")
    save_tiny(folder / "base")
    write_jsonl(folder / "seeds.jsonl", [{"prompt": f"Describe river {number}. {MARKUP}"} for number in range(8)])
    with Server(teacher, ()) as server:
        shared = {"input": "seeds.jsonl", "constraints": "code", "test_share": 0.4, "clean.duplicates": "exact"}
        shared |= {"kinds.only": "startend:end_checker", "trace.constraint_counts": {1: 1}, **unscored(server)}
        rounds = [
            {"build": "onpolicy", "samples": 1, "policy": {"max_tokens": 4}, **shared},
            {"train": "grpo", "max_completion_length": 4, "relevance": "none", **QUICK},
        ]
        steps = [{"build": "trace", **shared}, {"train": "sft", **QUICK}, {"repeat": 2, "steps": rounds}]
        plan = {"model": "base", "steps": steps, "eval": {"model.max_tokens": 6, "relevance": "none"}}
        yield folder, plan, pairsmith.run(run_file(folder, plan), folder / "out")


@pytest.fixture
def again(finished, tmp_path, caplog):
    """Runs a copy of it again after a change, and gives the steps that were not skipped."""
    folder = shutil.copytree(finished[0], tmp_path / "copy")
    caplog.set_level(logging.INFO, "pairsmith")

    def run(change):
        plan = yaml.safe_load(yaml.safe_dump(finished[1], sort_keys=False))
        change(plan, folder)
        result = pairsmith.run(run_file(folder, plan), folder / "out")
        begun = [record.args[0] for record in caplog.records if record.msg == "%s: %s %s."]
        return begun, result

    return run


def test_each_round_samples_and_trains_the_newest_model(finished):
    out = finished[0] / "out"
    policies = [manifest(out / f"onpolicy-{number}")["models"]["policy"]["spec"] for number in (1, 2)]
    assert policies == [f"local:{out / 'model-sft'}", f"local:{out / 'model-grpo-1'}"]
    record = json.loads((out / "model-grpo-2/pairsmith_run.json").read_text())
    assert (record["model"], record["data"]) == (str(out / "model-grpo-1"), str(out / "onpolicy-2"))
    assert finished[2].model == out / "model-grpo-2"


def test_the_comparison_is_that_of_the_first_and_last_model_and_the_page_keeps_text_as_text(finished):
    out = finished[0] / "out"
    stored = json.loads((out / "comparison.json").read_text())
    sides = (out / "eval/constraints-before", out / "eval/constraints-after")
    assert stored == json.loads(pairsmith.compare(*sides).model_dump_json())
    assert str(finished[0] / "base") in stored["a"] and "model-grpo-2" in stored["b"] and "hollow" in stored["metrics"]
    page = (out / "report.html").read_text()
    assert "&lt;script&gt;" in page and MARKUP not in page
    assert page.count("<article>") == stored["metrics"]["prompt_pass"]["difference"]["count"] > 0


def test_nothing_is_repeated_for_a_move_or_an_option_of_memory(again):
    assert again(lambda plan, _: plan["steps"][1].update(max_batch_tokens=500))[0] == []


def test_a_shared_cache_is_no_input_of_the_steps_that_write_to_it(again):
    def share(plan, folder):
        shutil.copy(folder / "out/trace/cache.sqlite", folder / "replies.sqlite")
        plan["steps"][0]["cache"] = plan["eval"]["cache"] = "replies.sqlite"

    assert again(share)[0] == []


def test_a_missing_or_changed_step_is_repeated_with_what_depends_on_it(again):
    def change(plan, folder):
        shutil.rmtree(folder / "out/trace")  # It comes out the same, so SFT stands.
        plan["steps"][2] = {"train": "sft", "name": "more", "data": "trace", **QUICK}

    assert again(change)[0] == ["trace", "more", "eval/constraints-after"]


def test_a_review_is_applied_and_the_model_is_trained_again(again, capsys):
    def drop_a_row(plan, folder):
        plan["steps"] = plan["steps"][:2]
        build = folder / "out/trace"
        first = next(Built.open(build).rows("sft", "train"))
        write_jsonl(build / "review.jsonl", [{"config": "sft", "id": first["id"], "drop": True}])
        trainers.dry_run("sft", build, folder / "base")
        assert "review.jsonl has 1 entry that no build has applied yet" in capsys.readouterr().err

    begun, result = again(drop_a_row)
    assert begun == ["trace", "eval/constraints-before", "model-sft", "eval/constraints-after"]
    assert manifest(result.model.parent / "trace")["review"]["dropped"]["sft"] == 1
    assert "no build has applied" not in capsys.readouterr().err


def test_training_on_the_test_seeds_is_told(again):
    def change(plan, folder):
        plan["steps"][2:] = [
            plan["steps"][0] | {"name": "all", "test_share": 0},
            {"train": "sft", "name": "b", **QUICK},
        ]

    assert "test seeds were trained on" in again(change)[1].verdict


def test_another_benchmark_can_take_the_place_of_constraints(again):
    def change(plan, folder):
        write_jsonl(folder / "asks.jsonl", [{"prompt": "Why?", "label": label} for label in ("safe", "unsafe")])
        plan["benchmarks"], plan["eval"] = {"refusal": plan["eval"] | {"data": "asks.jsonl"}}, False

    begun, result = again(change)
    assert begun == ["eval/refusal-before", "eval/refusal-after"]
    assert json.loads(result.page.with_name("comparison.json").read_text())["benchmark"] == "refusal"
    assert "Needless refusals went" in result.verdict


def test_with_nothing_to_evaluate_on_nothing_is_trained(finished, tmp_path):
    steps = [finished[1]["steps"][0] | {"input": str(instructions(tmp_path / "in.jsonl", 2)), "test_share": 0}]
    plan = {"model": str(finished[0] / "base"), "steps": [*steps, {"train": "sft"}]}
    with pytest.raises((UsageError, CheckFailed), match=r"eval constraints.*test"):
        pairsmith.run(run_file(tmp_path, plan), tmp_path / "out")
    assert not (tmp_path / "out/model-sft").exists()


BUILD, TRAIN = {"build": "trace"}, {"train": "sft"}


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"steps": [BUILD, TRAIN], "evals": {}}, "`evals` is not one of"),
        ({"steps": [BUILD]}, "No step trains"),
        ({"steps": [TRAIN]}, "needs `data`, or a build"),
        ({"steps": [BUILD, TRAIN, TRAIN]}, "`model-sft` is taken twice"),
        ({"steps": [BUILD | {"name": "../up"}, TRAIN]}, "cannot name a step's folder"),
        ({"steps": [BUILD | TRAIN]}, "exactly one of"),
        ({"steps": [BUILD, {"repeat": 10**9, "steps": [TRAIN]}]}, "1 to 200 steps"),
        ({"steps": [BUILD, TRAIN, {"build": "onpolicy", "sample": 2}]}, "step `onpolicy`.*Did you mean samples"),
        ({"steps": [BUILD, TRAIN, {"train": "dpo", "betta": 1}]}, "step `model-dpo`.*Did you mean --beta"),
        ({"steps": [BUILD, TRAIN | {"model": "other"}]}, "the run sets it"),
        ({"steps": [BUILD, TRAIN | {"model_revision": "old"}]}, "give its folder"),
        ({"steps": [BUILD, TRAIN | {"lora_r": 4}], "backend": "vllm"}, "merge: true"),
        ({"steps": [BUILD, TRAIN], "benchmarks": {"ifeval": {}}}, "ifeval.*needs `data`"),
        ({"steps": [BUILD, TRAIN], "benchmarks": {"attention": {"data": "x"}}}, "compares on these"),
        ({"steps": [BUILD, TRAIN], "eval": False}, "nothing to compare on"),
        ({"steps": [BUILD, TRAIN], "eval": {"model": "local:other"}}, "The run chooses the models"),
    ],
)
def test_a_bad_file_is_refused_before_any_step(plan, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        pairsmith.run(run_file(tmp_path, {"model": "acme/base", **plan}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_with_other_files_is_refused(tmp_path):
    with pytest.raises(UsageError, match="holds other files"):
        pairsmith.run(run_file(tmp_path, {"model": "acme/base", "steps": [BUILD, TRAIN]}), tmp_path)


@pytest.mark.parametrize(
    ("passed", "hollow", "headline"),
    [
        (60, 5, "The trained model is better. The share of responses that meet every constraint went from 30.0% to 60"),
        (60, 9, "The trained model scores better, but more of its responses are no answer."),
        (32, 5, "The trained model is not clearly better or worse."),
        (10, 5, "The trained model is worse."),
    ],
)
def test_the_verdict_follows_the_interval_and_the_non_answers(passed, hollow, headline):
    def rows(passed, hollow):
        scores = [{"prompt_pass": number < passed, "hollow": number >= 100 - hollow} for number in range(100)]
        return [Scored(row=number, key="", prompt="", scores=own) for number, own in enumerate(scores)]

    metrics, _, _ = paired(list(zip(rows(30, 5), rows(passed, hollow), strict=True)))
    comparison = Comparison(benchmark="constraints", a="", b="", metrics=metrics, groups={}, flipped=[], notes=[])
    assert verdict_of({"constraints": comparison}).startswith(headline)


@pytest.mark.parametrize(
    ("gain", "cost", "worse", "told"),
    [("refusal", "over_refusal", True, "refuses more harmless"), ("system_compliance", "user_utility", False, "less")],
)
def test_the_verdict_tells_what_a_gain_cost(gain, cost, worse, told):
    before, after = {gain: False, cost: not worse}, {gain: True, cost: worse}
    pairs = [[Scored(row=row, key="", prompt="", scores=own) for own in (before, after)] for row in range(30)]
    comparison = Comparison(benchmark="b", a="", b="", metrics=paired(pairs)[0], groups={}, flipped=[], notes=[])
    assert told in verdict_of({"b": comparison}).partition(".")[0]


@pytest.mark.parametrize(
    ("kept", "told"),
    [
        ({"a": 30, "b": 30, "c": 28}, ""),
        ({"a": 12, "b": 10, "c": 9}, ""),
        ({"a": 30, "b": 14, "c": 10}, "Most of what it gained is on one kind of constraint, a (from 25.0% to 75.0%)."),
        ({"a": 30, "b": 30, "c": 0}, "It got worse on c (from 25.0% to 0.0%)."),
    ],
)
def test_the_verdict_names_a_kind_that_has_most_of_the_gain_or_got_worse(kept, told):
    def row(number, kind, count):
        scores = {"constraint_pass": [number % 40 < count]}
        return Scored(row=number, key="", prompt="", scores=scores, groups={"kind": [kind]})

    kinds = [kind for kind in kept for _ in range(40)]
    metrics, groups, _ = paired([(row(at, kind, 10), row(at, kind, kept[kind])) for at, kind in enumerate(kinds)])
    comparison = Comparison(benchmark="b", a="", b="", metrics=metrics, groups=groups, flipped=[], notes=[])
    assert re.split(r"interval of \S+ to \S+\.", verdict_of({"b": comparison}))[1].strip() == told


def test_a_reward_function_is_found_beside_the_file_and_known_by_its_text(tmp_path):
    (tmp_path / "reward.py").write_text("score = 1")
    step = {"train": "hipo", "reward_function": "reward.py:score"}
    options = read_run_file(run_file(tmp_path, {"model": "acme/base", "steps": [step]})).steps[0].options
    assert options == {"reward_function": f"{tmp_path / 'reward.py'}:score"}
    before = identity(options)
    (tmp_path / "reward.py").write_text("score = 22")
    assert identity(options) != before


def test_a_pattern_is_matched_beside_the_file_and_known_by_its_files(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [{"prompt": "Why?"}])
    plan = {"model": "base", "steps": [{"build": "trace", "input": "*.jsonl", "kinds.only": "*"}, {"train": "sft"}]}
    options = read_run_file(run_file(tmp_path, plan)).steps[0].options
    before = identity(options)
    write_jsonl(tmp_path / "b.jsonl", [{"prompt": "How?"}])
    assert identity(options)["input"] != before["input"]
    assert before["kinds.only"] == "*"


@pytest.mark.parametrize("file", ["examples/improve.yaml", "examples/papers/*.yaml", "benchmarks/learning/start.yaml"])
def test_the_shipped_run_files_have_only_options_that_their_steps_take(file):
    plans = [read_run_file(path) for path in Path(__file__).parents[1].glob(file)]
    assert plans
    for plan in plans:
        experiment._check(plan)
