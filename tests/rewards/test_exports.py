"""From a build to an RL trainer."""

import re

import datasets
import pyarrow.parquet as pq
import pytest

from pairsmith import UsageError, build, export
from pairsmith.rewards import Reward
from tests.helpers import ROOT, cli, rows, said, unscored
from tests.server import Server
from tests.stages.test_onpolicy import NO_COMMAS, policy, seeds, with_policy
from tests.teacher import shaped, teacher
from tests.tiny import save_tiny


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """Its prompts have pass rates of 1, 0.5 and 0."""
    folder = tmp_path_factory.mktemp("measured")
    source = seeds(folder, "ALWAYS", "SOMETIMES", "NEVER", rules=[NO_COMMAS, "Be warm."])
    with Server(policy) as server:
        build("onpolicy", folder / "out", input=source, test_share=0, **with_policy(server))
    return folder / "out"


@pytest.mark.parametrize(
    ("recipe", "configs"),
    [("iopo", {"sft", "dpo"}), ("mapl", {"mapl_inter"}), ("hipo", {"sft", "dpo", "hipo"})],
)
def test_both_forms_give_equal_scores_on_an_export(serve, tmp_path, recipe, configs):
    options = {} if recipe == "mapl" else {"constraints": "code", **unscored(serve(teacher))}
    build(recipe, tmp_path / "out", limit=6, **options)
    export(tmp_path / "out", "trl", tmp_path / "trl")
    files = export(tmp_path / "out", "verl", tmp_path / "verl").files
    assert {file.stem.split("-")[0] for file in files} == configs
    reward, seen = Reward(relevance="none"), set()
    for file in files:
        trl = datasets.Dataset.from_json(str(tmp_path / "trl" / f"{file.stem}.jsonl"), cache_dir=tmp_path / "cache")
        verl = pq.read_table(file).to_pylist()
        replies = [shaped(41 * number) for number in range(len(verl))]
        truths = [row["reward_model"]["ground_truth"] for row in verl]
        scores = reward(prompts=list(trl["prompt"]), completions=replies, constraints=list(trl["constraints"]))
        assert scores == [reward.compute_score("", *pair) for pair in zip(replies, truths, strict=True)]
        assert [row["extra_info"]["index"] for row in verl] == list(range(len(verl)))
        seen.update(scores)
    assert len(seen) > 1


def test_a_chosen_response_earns_1_and_a_rejected_one_less(measured):
    (pair,) = rows(measured, "dpo")
    sides = [pair["chosen"], pair["rejected"]]
    assert Reward(relevance="none")([pair["prompt"]] * 2, sides, [pair["constraints"]] * 2) == [1, 0]


@pytest.mark.parametrize(("wanted", "kept"), [("mixed", ["SOMETIMES"]), ("0-0.5", ["NEVER", "SOMETIMES"])])
def test_the_pass_rate_chooses_prompts(measured, tmp_path, wanted, kept):
    export(measured, "verl", tmp_path, pass_rate=wanted)
    exported = [row for file in tmp_path.glob("rl-*.parquet") for row in pq.read_table(file).to_pylist()]
    assert sorted(re.search("river (\\w+)", said(row["prompt"]))[1] for row in exported) == kept
    assert exported[0]["reward_model"]["style"] == "rule"


@pytest.mark.parametrize(
    ("wanted", "message"), [("0.6-0.9", "None of the 3"), ("50", "takes `mixed`"), ("1-0", "takes")]
)
def test_a_pass_rate_that_fits_nothing_is_refused(measured, tmp_path, wanted, message):
    with pytest.raises(UsageError, match=message):
        export(measured, "trl", tmp_path, pass_rate=wanted)
    assert not list(tmp_path.iterdir())


def test_the_command_says_how_many_rows_need_a_judge(measured, tmp_path):
    printed = cli("export", measured, "--format", "trl", "--out", tmp_path).stdout
    assert "rl-train.jsonl: 3 rows, of which 3 have constraints that only a judge can check\n" in printed


def test_the_example_in_the_manual_runs_in_stock_trl(measured, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiny(tmp_path / "HuggingFaceTB/SmolLM2-135M-Instruct")  # A folder of that name is found before the Hub.
    monkeypatch.setattr("pairsmith.rewards.ENGLISH_ENCODER", "none")
    export(measured, "trl", "exported", pass_rate="mixed")
    names = {}
    exec(re.search("```python\n(.*?)```", (ROOT / "docs/rewards.md").read_text(), re.S)[1], names)
    assert "rewards/constraint_reward/mean" in names["trainer"].state.log_history[-1]
