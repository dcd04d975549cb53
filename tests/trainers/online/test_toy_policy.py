"""HIPO's own trainer on a one-word policy, where obeying the system costs utility."""

import itertools
from statistics import fmean

import datasets
import pytest
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from pairsmith.trainers import HIPOConfig, HIPOTrainer
from tests.tiny import tiny_model

ANSWERS = {"obey": (1.0, 0.2), "please": (0.0, 1.0), "waffle": (0.0, 0.1)}  # (compliance, utility)
TEMPLATE = "{% for turn in messages %}{{ turn.content }} {% endfor %}"
THRESHOLD = 0.7
STEPS = 320


def train_toy(folder, steps, **settings):
    words = ["<pad>", "<s>", "</s>", "?", *ANSWERS]
    vocabulary = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, unk_token="?"))
    vocabulary.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=vocabulary, pad_token="<pad>", eos_token="</s>", chat_template=TEMPLATE
    )
    tiny_model(vocab_size=len(words), num_hidden_layers=1).save_pretrained(folder / "toy")
    prompt = [{"role": "system", "content": "Obey."}, {"role": "user", "content": "Speak."}]
    config = HIPOConfig(
        folder / "out",
        max_steps=steps,
        max_completion_length=1,
        min_rollout_tokens=1,
        num_generations=32,
        per_device_train_batch_size=32,
        temperature=1.0,
        top_p=1.0,
        save_strategy="no",
        disable_tqdm=True,
        # The KL penalty is all that damps the swings between the policy and the multiplier.
        **{"optim": "sgd", "learning_rate": 0.02, "beta": 0.3, **settings},
    )
    trainer = HIPOTrainer(
        str(folder / "toy"),
        config,
        datasets.Dataset.from_list([{"prompt": prompt}] * steps),
        processing_class=tokenizer,
        reward_function=lambda row, response: ANSWERS.get(response, (0, 0)),
    )
    trainer.train()
    return trainer.state.log_history[:steps]


def mean_of(steps, reward):
    return fmean(step[f"rewards/{reward}/mean"] for step in steps)


@pytest.fixture(scope="module")
def hipo(tmp_path_factory):
    return train_toy(tmp_path_factory.mktemp("toy"), STEPS)


def test_compliance_settles_at_the_threshold(hipo):
    for start in range(STEPS - 75, STEPS, 25):
        assert mean_of(hipo[start : start + 25], "compliance") == pytest.approx(THRESHOLD, abs=0.06)


def test_the_multiplier_rises_below_the_threshold_and_falls_above_it(hipo):
    moves = [(b["compliance_average"], b["multiplier"] - a["multiplier"]) for a, b in itertools.pairwise(hipo)]
    below = [move for average, move in moves if average < THRESHOLD]
    above = [move for average, move in moves if average > THRESHOLD]
    assert len(below) > 10 and all(move > 0 for move in below)
    assert len(above) > 10 and all(move < 0 for move in above)


def test_it_keeps_more_utility_than_system_only_and_more_compliance_than_user_only(hipo, tmp_path):
    system, user = (train_toy(tmp_path, 50, variant=variant)[-20:] for variant in ("system-only", "user-only"))
    assert mean_of(system, "compliance") > 0.85
    assert mean_of(hipo[-75:], "utility") > mean_of(system, "utility") + 0.1
    assert mean_of(user, "compliance") < 0.2 < 0.8 < mean_of(user, "utility")
