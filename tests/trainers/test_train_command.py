"""`pairsmith train` as a user runs it."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
import yaml
from accelerate.commands.config.config_args import load_config_from_file
from safetensors.torch import load_file

from pairsmith import trainers
from pairsmith.cli.main import main
from pairsmith.errors import RunStopped
from pairsmith.trainers.running import Progress
from tests.tiny import CHATML, save_tiny
from tests.trainers.launch import on_two_processes
from tests.trainers.sample_data import ask, write_build

QUICK = ["--max-steps", "2", "--learning-rate", "1e-2", "--per-device-train-batch-size", "4", "--disable-tqdm"]
EXAMPLES = Path(__file__).parents[2] / "examples" / "accelerate"


@pytest.fixture
def run(model_dir, build_dir, tmp_path, monkeypatch, capsys):
    """Returns the exit status and stderr. Later flags override earlier ones."""

    def run(method, *flags):
        data = [] if "--data" in flags else ["--data", build_dir]
        place = [*data, "--model", model_dir, "--out", tmp_path / "out"]
        monkeypatch.setattr(sys, "argv", ["pairsmith", "train", method, *map(str, [*place, *QUICK, *flags])])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().err

    return run


def logits(folder):
    with torch.no_grad():
        return transformers.AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([[1, 50, 60, 70]])).logits


def read(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize(
    "command",
    [
        "sft --variant star",
        "sft --packing --max-length 256",
        "dpo --variant plain --bf16",
        "dpo --loss-type ipo sft --loss-weights 1 0.5",
        "dpo --sync-ref-model --ref-model-sync-steps 1",
        "iopo --variant input-only --gradient-checkpointing --eval-strategy steps --eval-steps 1",
        "iopo --lora-r 4 --lora-target-modules all-linear --report-to none",
        "iopo --use-peft --load-in-4bit --merge",
        "mapl --intra-weight=0.5",
    ],
)
def test_the_result_loads_and_has_changed(run, tmp_path, model_dir, command):
    if "4bit" in command:
        pytest.importorskip("bitsandbytes")
    status, errors = run(*command.split())
    out = tmp_path / "out"
    assert status == 0, errors
    assert (logits(out) - logits(model_dir)).abs().max() > 1e-3
    assert transformers.AutoTokenizer.from_pretrained(out).chat_template == CHATML
    assert read(out / "eval_results.json")["eval_loss"] > 0
    card = (out / "README.md").read_text()
    assert f"pairsmith train {command.split()[0]}" in card
    assert "rows used" in card
    assert "None" not in card


def test_4_bit_training_is_the_same_on_a_cpu_with_avx512_bf16(run, tmp_path, monkeypatch):
    layers = pytest.importorskip("bitsandbytes.nn.modules")
    for has_it in (False, True):
        monkeypatch.setattr(layers, "has_avx512bf16", lambda has_it=has_it: has_it)
        flags = ["--use-peft", "--load-in-4bit", "--merge", "--eval-strategy", "steps", "--eval-steps", "1"]
        status, errors = run("iopo", *flags, "--out", tmp_path / str(has_it))
        assert status == 0, errors
    assert torch.equal(logits(tmp_path / "False"), logits(tmp_path / "True"))


@pytest.mark.parametrize("flags", [[], ["--use-peft"]])
def test_the_reward_model_loads_as_a_classifier_and_gives_the_margin_that_was_logged(run, tmp_path, flags):
    assert run("mapl", "--reward-model", *flags)[0] == 0
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "out")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    margins = []
    for topic in ("snow", "a bell", "maps"):
        sides = [f"IT IS {topic.upper()}.", f"it is {topic}, and that is all."]
        chats = [[*ask(f"Write about {topic}."), {"role": "assistant", "content": side}] for side in sides]
        chosen, rejected = model(**tokenizer.apply_chat_template(chats, padding=True, return_tensors="pt")).logits
        margins.append((chosen - rejected).item())
    assert sum(margins) / 3 == pytest.approx(read(tmp_path / "out/eval_results.json")["eval_margins/pref"], abs=1e-4)


def test_merged_weights_equal_the_adapter_and_a_folder_never_keeps_an_older_kind(run, tmp_path):
    out = tmp_path / "out"
    assert run("iopo", "--use-peft")[0] == 0
    adapted = logits(out)
    assert run("iopo", "--use-peft", "--merge")[0] == 0
    assert not (out / "adapter_config.json").exists()
    torch.testing.assert_close(logits(out), adapted, atol=1e-5, rtol=0)
    torch.testing.assert_close(logits(out / "adapter"), adapted)
    assert run("iopo", "--use-peft")[0] == 0
    assert not (out / "model.safetensors").exists()


def test_an_adapter_goes_on_training_with_itself_as_the_reference(run, tmp_path):
    assert run("sft", "--use-peft", "--out", tmp_path / "sft")[0] == 0
    assert run("dpo", "--model", tmp_path / "sft", "--logging-steps", "1", "--merge")[0] == 0
    assert read(tmp_path / "out/trainer_state.json")["log_history"][0]["rewards/margins"] == pytest.approx(0, abs=1e-4)
    assert (logits(tmp_path / "out") - logits(tmp_path / "sft")).abs().max() > 1e-3


@pytest.mark.parametrize(
    ("command", "weight"), [("dpo", 3), ("mapl", 3), ("iopo", 1), ("dpo --nll-weight 0", 0), ("dpo --loss-type ipo", 0)]
)
def test_each_method_has_its_own_nll_weight(run, tmp_path, command, weight):
    assert run(*command.split())[0] == 0
    assert read(tmp_path / "out/pairsmith_run.json")["nll_weight"] == weight


def test_flags_override_the_config_file(run, tmp_path):
    (tmp_path / "run.yaml").write_text("beta: 25e-2\nmax-steps: 9\nsave_strategy: no\nlr_scheduler_kwargs: {}\n")
    assert run("iopo", "--config", tmp_path / "run.yaml", "--no-do-eval")[0] == 0
    args = torch.load(tmp_path / "out/training_args.bin", weights_only=False)
    assert (args.beta, args.max_steps, args.save_strategy) == (0.25, 2, "no")
    assert not (tmp_path / "out/eval_results.json").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("ppo", "Choose one of: sft, dpo, iopo, mapl"),
        ("iopo --lerning-rate 1", "Did you mean --learning-rate?"),
        ("iopo --max-steps many", "--max-steps cannot be 'many'"),
        ("iopo --max-steps", "--max-steps needs a value"),
        ("iopo --variant both", "'input-only'"),
        ("iopo --method dpo", "cannot be given that way"),
        ("iopo --beta 0", "--beta must be above 0"),
        ("iopo --per-device-train-batch-size 0", "must be above 0"),
        ("iopo --lr-scheduler-type wavy", "wavy"),
        ("iopo --loss-type ipo", "TRL's own DPO loss"),
        ("iopo --max-length 12", "Raise --max-length"),
        ("iopo --merge", "Add --use-peft"),
        ("iopo --lora-target-modules nothing", "nothing"),
        ("iopo --judge openai:x", "calls no judge"),
        ("iopo --resume-from-checkpoint", "no checkpoint"),
        ("iopo --config absent.yaml", "Cannot read --config"),
        ("iopo --data ./absent", "neither a folder nor"),
        ("iopo --model ./absent", "not a folder"),
        ("iopo --model vllm:x", "needs weights"),
        ("sft --reward-model", "no option --reward-model"),
        ("mapl --inter-weight -1", "--inter-weight must be 0 or more"),
    ],
)
def test_bad_usage_gets_one_line(run, command, message):
    status, errors = run(*command.split())
    assert status == 2
    assert errors.splitlines()[-1].startswith("error: ")
    assert message in errors.splitlines()[-1]


@pytest.mark.parametrize(("method", "recipe"), [("sft", "trace"), ("iopo", "iopo"), ("mapl", "mapl")])
def test_data_without_the_methods_config_names_the_recipe(run, tmp_path, method, recipe):
    status, errors = run(method, "--data", write_build(tmp_path / "data", ["dpo"]))
    assert status == 2
    assert f"pairsmith build {recipe}" in errors


def test_a_build_without_a_test_split_trains(run, tmp_path):
    data = write_build(tmp_path / "data", test=False)
    assert run("mapl", "--data", data)[0] == 0
    assert "no test rows" in run("mapl", "--data", data, "--eval-strategy", "epoch")[1]


def test_a_broken_template_is_refused_before_training_and_can_be_replaced(run, tmp_path):
    model = save_tiny(tmp_path / "model", template=CHATML.replace("\n{% endif %}", "\n<think>{% endif %}"))
    (tmp_path / "chat.jinja").write_text(CHATML)
    for method in ("sft", "iopo"):
        status, errors = run(method, "--model", model, "--out", tmp_path / method)
        assert (status, "boundary" in errors, list((tmp_path / method).glob("*"))) == (2, True, [])
        assert run(method, "--model", model, "--chat-template-path", tmp_path / "chat.jinja")[0] == 0


def test_a_run_that_diverges_saves_no_model(run, tmp_path):
    status, errors = run("sft", "--learning-rate", "1e30", "--max-steps", "4", "--logging-steps", "1")
    assert (status, "diverged" in errors) == (1, True)
    assert not (tmp_path / "out/model.safetensors").exists()


def test_other_peoples_folders_are_left_alone(run, tmp_path, build_dir, model_dir):
    other = save_tiny(tmp_path / "other")
    assert [run("sft", "--out", out)[0] for out in (build_dir, model_dir, other)] == [2, 2, 2]
    torch.testing.assert_close(logits(other), logits(model_dir))


@pytest.mark.parametrize(
    ("method", "options"),
    [("sft", {}), ("iopo", {}), ("mapl", {"use_peft": True}), ("mapl", {"reward_model": True})],
)
def test_a_stopped_run_continues_to_the_weights_of_an_unbroken_one(
    model_dir, build_dir, tmp_path, monkeypatch, method, options
):
    steps = []

    def weights(name, **more):
        steps.clear()
        settings = {"max_steps": 7, "per_device_train_batch_size": 2, "learning_rate": 1e-2, "disable_tqdm": True}
        out = trainers.train(method, build_dir, model_dir, tmp_path / name, **settings, **options, **more)
        return load_file(next(out.glob("*.safetensors")))

    def step_begins(self, args, state, control, **_):
        steps.append(state.global_step)
        if state.global_step == 2 and self.out.name == "broken":
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Progress, "on_step_begin", step_begins)
    unbroken = weights("unbroken")
    with pytest.raises(RunStopped, match="step 3"):
        weights("broken")
    for name, more in (("broken", {}), ("named", {"resume_from_checkpoint": tmp_path / "broken/checkpoint-3"})):
        torch.testing.assert_close(weights(name, **more), unbroken, atol=0, rtol=0)
        assert steps == [3, 4, 5, 6]


def test_two_processes_give_the_loss_of_one(model_dir, build_dir, tmp_path):
    jobs = {"sft": {}, "iopo": {}, "mapl": {}, "mapl-reward": {"reward_model": True, "share_prefix": "always"}}
    # With these, the two processes would need different numbers of passes, and some rows go in pieces.
    budgets = {"sft": 84, "iopo": 190, "mapl": 150, "mapl-reward": 8192}
    shared = {"data": build_dir, "model": model_dir, "max_steps": 4, "learning_rate": 3e-3, "logging_steps": 1}
    shared["use_cpu"] = True
    # Starting the processes takes most of the time, so one launch runs all the jobs.
    (tmp_path / "jobs.py").write_text(
        "import transformers\nfrom pairsmith.trainers import train\n"
        "transformers.Trainer.end = lambda self: None\n"
        f"for name, options in {jobs!r}.items():\n"
        f"    options['max_batch_tokens'] = {budgets!r}[name]\n"
        f"    train(name[:4], out='two-' + name, per_device_train_batch_size=2, **{shared!r}, **options)\n"
    )
    on_two_processes(tmp_path, "jobs.py")
    for name, options in jobs.items():
        one = trainers.train(name[:4], out=tmp_path / name, per_device_train_batch_size=4, **shared, **options)
        two = tmp_path / f"two-{name}"
        logs = [read(out / "trainer_state.json")["log_history"][:4] for out in (one, two)]
        assert read(two / "trainer_state.json")["train_batch_size"] == 2
        assert logs[0][0]["loss"] != pytest.approx(logs[0][3]["loss"], abs=1e-3)
        for alone, together in zip(*logs, strict=True):
            names = [name for name in alone if name.startswith(("loss", "margins", "epoch"))]
            assert [together[name] for name in names] == pytest.approx([alone[name] for name in names], abs=1e-4)
        losses = [read(out / "eval_results.json")["eval_loss"] for out in (one, two)]
        assert losses[1] == pytest.approx(losses[0], abs=0.1 if name == "sft" else 1e-4)  # TRL's is a mean of means.


@pytest.mark.parametrize(("name", "kind"), [("fsdp", "FSDP"), ("zero3", "DEEPSPEED")])
def test_accelerate_reads_the_sharding_configs(name, kind):
    path = EXAMPLES / f"{name}.yaml"
    assert load_config_from_file(str(path)).distributed_type == kind
    assert yaml.safe_load(path.read_text())["mixed_precision"] == "bf16"


def test_the_package_and_the_help_load_without_torch():
    code = "import sys, pairsmith.trainers, pairsmith.cli.train; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
