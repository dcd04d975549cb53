"""`train grpo`."""

import json
import signal

import datasets
import pytest
import torch
import trl

from pairsmith import trainers
from pairsmith.errors import RunStopped, UsageError
from pairsmith.rewards import Reward
from pairsmith.trainers.running import Progress
from pairsmith.verify.gate import AnswerGate
from tests.teacher import teacher
from tests.trainers.online.data import constraint, script_rollouts, steps_of, write_config
from tests.trainers.online.test_hipo import judged, weights
from tests.trainers.sample_data import TOPICS, ask

QUICK = {"max_completion_length": 12, "learning_rate": 1e-2, "disable_tqdm": True, "relevance": "none"}
HAS_AN_E = constraint("keywords:letter_frequency", letter="e", let_frequency=2, let_relation="at least").model_dump()
FOR_A_JUDGE = HAS_AN_E | {"text": "Mention zqsalt.", "kind": None, "args": None}


def rl_rows(rule=HAS_AN_E):
    return [
        {"prompt": ask(f"Write about {topic}."), "constraints": [rule], "pass_rate": number / 3}
        for number, topic in enumerate(TOPICS[:4])
    ]


@pytest.fixture
def rl_dir(tmp_path):
    return write_config(tmp_path / "data", "rl", train=rl_rows(), test=rl_rows()[:2])


@pytest.fixture
def any_text_is_an_answer(monkeypatch):
    """Or a random model would earn 0 throughout, and learn nothing."""
    monkeypatch.setattr(AnswerGate, "non_answer", lambda *_, **__: None)


def test_rollouts_get_the_reward_on_their_answers(model_dir, tmp_path):
    replies = ["<think>e e</think>A tabby naps in warm hay.", "A tabby sleeps in the warm straw.", "e e e e e e e e"]
    config = trainers.GRPOConfig(tmp_path, num_generations=3, per_device_train_batch_size=3, relevance="none")
    trainer = trainers.GRPOTrainer(model_dir, config, datasets.Dataset.from_list(rl_rows()))
    script_rollouts(trainer, replies)
    trainer.model.train()
    trainer._generate_and_score_completions([trainer.train_dataset[0]] * 3)
    assert list(trainer._logs["rewards"]["constraint_reward"]) == [0, 1, 0]


@pytest.mark.parametrize(
    ("second", "expected"),
    [("A tabby naps in warm hay.", [0, 0, 1, 0]), ("A tabby sleeps in the warm straw.", [0] * 4)],
)
def test_a_policy_that_never_earns_a_reward_is_warned_of_once(model_dir, tmp_path, capsys, second, expected):
    config = trainers.GRPOConfig(tmp_path, num_generations=2, per_device_train_batch_size=2, relevance="none")
    trainer = trainers.GRPOTrainer(model_dir, config, datasets.Dataset.from_list(rl_rows()))
    script_rollouts(trainer, ["e e e e e e e e", second])
    trainer.model.train()
    warnings = []
    for _ in expected:
        trainer._generate_and_score_completions([trainer.train_dataset[0]] * 2)
        warnings.append(capsys.readouterr().err.count("no rollout earned a reward"))
    assert warnings == expected


def test_it_trains_to_the_weights_that_stock_trl_gives(model_dir, tmp_path, any_text_is_an_answer):
    data = datasets.Dataset.from_list(rl_rows())
    shared = {"max_steps": 3, "max_completion_length": 12, "learning_rate": 1e-2, "bf16": False, "use_cpu": True}
    ours = trainers.GRPOTrainer(model_dir, trainers.GRPOConfig(tmp_path, relevance="none", **shared), data)
    start = ours.model.lm_head.weight.clone()
    ours.train()
    stock = trl.GRPOTrainer(model_dir, Reward(relevance="none"), trl.GRPOConfig(tmp_path, **shared), data)
    stock.train()
    assert not torch.equal(ours.model.lm_head.weight, start)
    torch.testing.assert_close(ours.model.state_dict(), stock.model.state_dict())


def test_a_stopped_run_resumes_to_the_same_weights(model_dir, rl_dir, tmp_path, monkeypatch, any_text_is_an_answer):
    def step_begins(self, args, state, control, **_):
        if state.global_step == 4 and self.out.name == "broken":  # In the second epoch.
            signal.raise_signal(signal.SIGTERM)

    def train(name):
        return trainers.train("grpo", rl_dir, model_dir, tmp_path / name, max_steps=7, do_eval=True, **QUICK)

    monkeypatch.setattr(Progress, "on_step_begin", step_begins)
    unbroken = train("unbroken")
    with pytest.raises(RunStopped, match="step 5"):
        train("broken")
    torch.testing.assert_close(weights(train("broken")), weights(unbroken), atol=0, rtol=0)
    assert len({step["rewards/constraint_reward/mean"] for step in steps_of(tmp_path / "broken")}) > 1
    assert (unbroken / "training.png").read_bytes().startswith(b"\x89PNG")
    assert "eval_reward" in json.loads((unbroken / "eval_results.json").read_text())


def test_the_pass_rate_chooses_prompts(model_dir, rl_dir, tmp_path, capsys):
    trainers.train("grpo", rl_dir, model_dir, tmp_path / "out", max_steps=1, pass_rate="mixed", **QUICK)
    assert "keeps 2 of the 4 prompts" in capsys.readouterr().err


def test_a_hipo_build_trains_but_has_no_pass_rates(model_dir, hipo_dir, tmp_path):
    with pytest.raises(UsageError, match="`build onpolicy` measures them"):
        trainers.train("grpo", hipo_dir, model_dir, tmp_path, pass_rate="mixed", **QUICK)
    assert len(steps_of(trainers.train("grpo", hipo_dir, model_dir, tmp_path, max_steps=1, **QUICK))) == 1


def test_rules_that_code_cannot_check_need_a_judge(model_dir, tmp_path, serve, any_text_is_an_answer):
    data, server = write_config(tmp_path / "data", "rl", train=rl_rows(FOR_A_JUDGE)), serve(teacher)
    with pytest.raises(UsageError, match="name a --judge"):
        trainers.train("grpo", data, model_dir, tmp_path / "out", **QUICK)
    out = trainers.train("grpo", data, model_dir, tmp_path / "out", max_steps=1, **QUICK, **judged(server))
    assert len(server.requests) == 8 and steps_of(out)[0]["judgements/failed"] == 0
