"""Loads the tokenizer, the model and the LoRA settings that a trainer is given."""

import sys
from pathlib import Path
from typing import Any

import peft
import transformers
import trl
from accelerate import PartialState
from trl.trainer.reward_trainer import suppress_seqcls_warning
from trl.trainer.utils import create_model_from_path

from pairsmith.errors import UsageError
from pairsmith.trainers.data import config_names, load_data, missing_config
from pairsmith.trainers.job import Job
from pairsmith.trainers.options import ModelOptions, usage_errors

# Programs written for 0.1 import all of these from here.
__all__ = ["config_names", "is_adapter", "load_base", "load_data", "missing_config", "model_arguments", "say"]


def say(message: str) -> None:
    """Tell the user, once however many processes there are."""
    if not PartialState._shared_state or PartialState().is_main_process:
        print(message, file=sys.stderr, flush=True)


def model_arguments(job: Job, config: Any, options: ModelOptions, *, reward: bool = False) -> dict[str, Any]:
    """`model`, `processing_class`, `peft_config` and `quantization_config`, as every TRL trainer takes them.

    The model stays a name, which TRL loads with `config.model_init_kwargs`, set here. A folder that holds a LoRA
    adapter is loaded, and that adapter goes on training.
    """
    if job.model.startswith(("openai:", "vllm:")):
        raise UsageError(f"`train` needs weights, not a server: give --model a folder or a Hub name, not {job.model}.")
    if job.model.startswith((".", "/")) and not Path(job.model).is_dir():
        raise UsageError(f"--model {job.model} is not a folder.")
    adapter = is_adapter(job.model)
    quantization = trl.get_quantization_config(options)
    for asked, name in ((quantization is not None, "A quantised model"), (job.merge, "--merge")):
        if asked and not (options.use_peft or adapter):
            raise UsageError(f"{name} needs LoRA. Add --use-peft.")
    source = {"revision": options.model_revision, "trust_remote_code": config.trust_remote_code}
    config.model_init_kwargs = {
        "dtype": options.dtype,
        "attn_implementation": options.attn_implementation,
        **source,
        **(config.model_init_kwargs or {}),
    }
    if reward:
        options.lora_task_type = "SEQ_CLS"
    with usage_errors(f"Cannot load --model {job.model}"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(job.model, **source)
        model = _load_adapter(job.model, config, quantization, reward) if adapter else job.model
    if options.chat_template_path:
        with usage_errors("Cannot read --chat-template-path"):
            tokenizer.chat_template = Path(options.chat_template_path).read_text(encoding="utf-8")
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    with usage_errors("Bad LoRA options"):
        lora = None if adapter else trl.get_peft_config(options)
    return {
        "model": model,
        "processing_class": tokenizer,
        "peft_config": lora,
        "quantization_config": None if adapter else quantization,
    }


def is_adapter(model: str) -> bool:
    return (Path(model) / "adapter_config.json").exists()


def load_base(adapter: str | Path, **kwargs: Any) -> Any:
    """The model that a saved LoRA adapter belongs on."""
    saved = peft.PeftConfig.from_pretrained(str(adapter))
    if saved.task_type != "SEQ_CLS":
        return create_model_from_path(saved.base_model_name_or_path, **kwargs)
    with suppress_seqcls_warning():  # The head is missing from the base, and comes with the adapter.
        classifier = transformers.AutoModelForSequenceClassification
        return create_model_from_path(saved.base_model_name_or_path, classifier, num_labels=1, **kwargs)


def _load_adapter(path: str, config: Any, quantization: Any, reward: bool) -> Any:
    if (peft.PeftConfig.from_pretrained(path).task_type == "SEQ_CLS") != reward:
        raise UsageError(f"The adapter in {path} is for another kind of model. Start from weights saved with --merge.")
    say(f"{path} holds a LoRA adapter, which goes on training with its own settings.")
    kwargs, config.model_init_kwargs = config.model_init_kwargs, None
    if quantization is not None:
        kwargs["quantization_config"] = quantization
    if config.world_size > 1:
        kwargs["device_map"] = None
    return peft.PeftModel.from_pretrained(load_base(path, **kwargs), path, is_trainable=True)
