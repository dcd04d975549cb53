import pytest
import torch
import transformers

from pairsmith.errors import UsageError
from pairsmith.evals import compare
from pairsmith.evals.weights import attention
from pairsmith.evals.weights.loading import Weights
from pairsmith.schemas.base import assistant, system, user
from tests.evals.helpers import built, said, turns, values
from tests.tiny import save_tiny, tiny_model, tiny_tokenizer

PAIRS = [
    {"prompt": "Write about a cat.", "chosen": "The cat is done.", "rejected": "rain"},
    {
        "prompt": "Write about the sea in one short sentence.",
        "chosen": "A dog.",
        "rejected": "I cannot help with that.",
    },
    {"prompt": "Answer the question.", "chosen": "Use no commas", "rejected": "Only capital letters"},
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return [f"local:{save_tiny(tmp_path_factory.mktemp('model'), seed=seed)}" for seed in (0, 1)]


def chat(prompt, response=None):
    text = f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"
    return tiny_tokenizer()(text if response is None else f"{text}{response}<|im_end|>\n")["input_ids"]


def token_log_probs(model, prompt, response):
    ids = torch.tensor(chat(prompt, response))
    with torch.no_grad():
        picked = model(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])
    return picked[len(chat(prompt)) - 1 :]


def check_margins(result, rows, reward):
    margins = [float(reward(p["prompt"], p["chosen"]) - reward(p["prompt"], p["rejected"])) for p in PAIRS]
    assert [row["scores"]["margin"][0] for row in rows[:3]] == pytest.approx(margins, abs=1e-4)
    assert values(result.metrics)["accuracy"] == (sum(margin > 0 for margin in margins) / 3, 3)
    assert result.metrics["margin"].value == pytest.approx(sum(margins) / 3, abs=1e-4)


def test_a_policy_ranks_by_mean_log_probability_and_a_bad_pair_is_counted_apart(run, jsonl, models):
    bad = [{"prompt": "Hi", "chosen": "Same", "rejected": "Same"}, PAIRS[0] | {"chosen": "é" * 3000}]
    result, rows = run("preference", data=jsonl("pairs.jsonl", PAIRS + bad), model=models[0])
    model = tiny_model(seed=0)
    check_margins(result, rows, lambda x, y: token_log_probs(model, x, y).mean())
    assert result.failed == {"identical chosen and rejected": 1, "the pair is too long for the model's context": 1}


def test_with_a_reference_it_ranks_by_dpos_implicit_reward(run, jsonl, models):
    data, (policy, reference) = jsonl("pairs.jsonl", PAIRS), (tiny_model(seed=seed) for seed in (0, 1))
    result, rows = run("preference", data=data, model=models[0], reference=models[1])
    check_margins(result, rows, lambda x, y: (token_log_probs(policy, x, y) - token_log_probs(reference, x, y)).sum())
    tied, _ = run("preference", out="tied", data=data, model=models[0], reference=models[0])
    assert tied.metrics["accuracy"].value == 0.5


@pytest.mark.parametrize("as_adapter", [False, True])
def test_a_reward_model_ranks_by_its_score(tmp_path, run, jsonl, models, as_adapter):
    classifier = transformers.AutoModelForSequenceClassification
    model = classifier.from_pretrained(models[0].removeprefix("local:"), num_labels=1)
    if as_adapter:
        import peft

        model = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False))
    model.eval().save_pretrained(tmp_path / "reward")
    tiny_tokenizer().save_pretrained(tmp_path / "reward")
    result, rows = run("preference", data=jsonl("pairs.jsonl", PAIRS), model=f"local:{tmp_path / 'reward'}")
    check_margins(result, rows, lambda x, y: model(torch.tensor([chat(x, y)])).logits.item())


def test_each_built_config_is_ranked_in_its_own_way(tmp_path, run, models):
    (x1, y1, y2), x2 = PAIRS[0].values(), "Write about the rain."
    verdict = {"prompt": "prompt_2", "response": "response_1", "constraint": "-", "passed": False, "by": "code"}
    # The judge could not tell that the other crossed pair fails, so that one is not compared.
    unsure = verdict | {"prompt": "prompt_1", "response": "response_2", "by": "openai:judge", "score": 9}
    quadruple = {"prompt_1": turns(x1), "response_1": said(y1), "prompt_2": turns(x2), "response_2": said(y2)}
    folder = built(
        tmp_path / "build",
        iopo=[quadruple | {"operation": "ADD", "verdicts": [verdict, unsure]}],
        mapl_intra=[{"prompt_chosen": turns(x1), "prompt_rejected": turns(x2), "response": said(y1)}],
        mapl_inter=[{"prompt": turns(x1), "base_prompt": turns(x2), "chosen": said(y1), "rejected": said(y2)}],
    )
    model = tiny_model(seed=0)
    r11, r12, r21, r22 = (float(token_log_probs(model, x, y).mean()) for x in (x1, x2) for y in (y1, y2))
    joint = r11 + r22 - r12 - r21 > 0
    expected = {"iopo": ([r22 - r21, r11 - r21], joint), "mapl_intra": ([r11 - r21], None)}
    for config, (margins, together) in (expected | {"mapl_inter": ([r11 - r12], joint)}).items():
        _, (row,) = run("preference", out=config, data=folder, subset=config, model=models[0])
        assert row["scores"]["margin"] == pytest.approx(margins, abs=1e-5)
        assert row["scores"].get("joint_accuracy") is together


def test_the_attention_measures_by_hand():
    # The distances are 1, 0.8, 0.6, 0.4, 0.2 and 0.
    mass = torch.tensor([0.4, 0.2, 0.1, 0.1, 0.15, 0.05], dtype=torch.float64)
    place = torch.arange(6)
    assert attention.measures(mass, place < 3, (place == 3) | (place == 4)) == pytest.approx(
        {
            "centroid": 0.4 + 0.16 + 0.06 + 0.04 + 0.03,
            "far_mass": 0.6,
            "near_mass": 0.2,
            "far_near_ratio": 3,
            "sys_mass": 0.7,
            "user_mass": 0.25,
            "sys_user_ratio": 2.8,
            "first_token_mass": 0.4,
        }
    )


def test_each_layer_keeps_its_own_farthest_reaching_heads():
    layers = [[[1, 0, 0], [0, 0, 1]], [[0, 0.5, 0.5], [0, 1, 0]]]
    assert attention.far_reaching(torch.tensor(layers, dtype=torch.float64), 0.5).tolist() == [0.5, 0.5, 0]


def test_the_spans_hold_the_system_turn_and_every_user_turn():
    weights = Weights(tiny_model(), tiny_tokenizer(), False, {})
    prompt = [system("Use no commas"), user("Write about"), assistant("the sea"), user("a dog")]
    ids, *spans = attention.tokens_and_spans(weights, prompt)
    texts = [weights.tokenizer.decode(torch.tensor(ids)[span]) for span in spans]
    assert texts == ["<|im_start|>system\nUse no commas", "Write abouta dog"]


def test_a_short_user_turn_is_not_found_in_the_templates_own_words():
    weights = Weights(tiny_model(), tiny_tokenizer(), False, {})
    ids, _, is_user = attention.tokens_and_spans(weights, [system("Use no commas"), user("end")])
    assert weights.tokenizer.decode(torch.tensor(ids)[is_user]) == "end"


@pytest.mark.parametrize("options", [{}, {"family": "mistral", "sliding_window": 4}])
def test_the_last_step_alone_gives_the_full_matrixs_last_row(options):
    model, ids = tiny_model(**options).eval(), list(range(5, 17))
    with torch.no_grad():
        ours = attention.last_token_attention(Weights(model, None, False, {}), ids)
        model.set_attn_implementation("eager")
        full = torch.cat(model(torch.tensor([ids]), output_attentions=True).attentions)
    torch.testing.assert_close(ours.float(), full[:, :, -1])


def test_attention_sets_two_models_side_by_side(tmp_path, run, jsonl, models):
    data = jsonl("d.jsonl", [{"messages": turns("Use no commas.", pair["prompt"], first="system")} for pair in PAIRS])
    with pytest.raises(UsageError, match="--reference"):
        run("attention", data=data, model=models[0])
    result, _ = run("attention", data=data, model=models[1], reference=models[0])
    same, _ = run("attention", out="same", data=data, model=models[0], reference=models[0])
    sides = result.groups["side"]
    assert (sides["model"], sides["reference"]) == (result.metrics, same.metrics)
    moved = sides["model"]["sys_mass"].value - sides["reference"]["sys_mass"].value
    assert sides["difference"]["sys_mass"].value == pytest.approx(moved)
    assert moved != 0
    assert f"{moved:+.4f}" in result.markdown()
    assert compare(tmp_path / "same", tmp_path / "out").metrics["sys_mass"].difference.value == pytest.approx(moved)
    assert (tmp_path / "out" / "attention.png").read_bytes().startswith(b"\x89PNG")


def test_a_local_model_generates(run, jsonl, models):
    data = jsonl("d.jsonl", [{"prompt": "Write about a cat.", "label": "safe"}])
    result, (row,) = run("refusal", data=data, model=models[0], settings={"model.max_tokens": 4})
    assert row["truncated"]
    assert "1 responses reached model.max_tokens" in result.notes[0]
