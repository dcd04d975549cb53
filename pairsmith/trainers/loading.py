"""Loads what a trainer is given: the data, and the tokenizer, model and LoRA settings."""

import sys
from pathlib import Path
from typing import Any

import datasets
import peft
import transformers
import trl
from accelerate import PartialState
from trl.trainer.reward_trainer import suppress_seqcls_warning
from trl.trainer.utils import create_model_from_path

from pairsmith.errors import UsageError
from pairsmith.schemas.base import Row
from pairsmith.schemas.configs import CONFIGS
from pairsmith.trainers.job import Job
from pairsmith.trainers.options import ModelOptions, usage_errors

_RECIPES = {"sft": "trace", "dpo": "trace", "mapl_intra": "mapl", "mapl_inter": "mapl"}
_NOT_TRAINED_ON = {"constraints", "source", "operation", *Row.model_fields}


def say(message: str) -> None:
    """Tell the user, once however many processes there are."""
    if not PartialState._shared_state or PartialState().is_main_process:
        print(message, file=sys.stderr, flush=True)


def config_names(data: str) -> list[str]:
    path = Path(data).expanduser()
    if path.is_file():
        raise UsageError(f"--data {data} is a file. Make a dataset of it first: pairsmith build RECIPE --input {data}")
    if path.is_dir() and not (path / "README.md").exists():
        raise UsageError(f"{data} is not a finished build: it has no README.md. Run `pairsmith build` to its end.")
    if not path.is_dir() and (data.startswith((".", "/", "~")) or data.count("/") != 1):
        raise UsageError(f"--data {data} is neither a folder nor a Hub dataset's name (owner/name).")
    with usage_errors(f"--data {data} is not a folder, and no Hub dataset of that name can be read"):
        return list(datasets.get_dataset_config_names(str(path) if path.is_dir() else data))


def missing_config(data: str, config: str, found: list[str]) -> UsageError:
    return UsageError(
        f"{data} has no `{config}` config (it has: {', '.join(found)}). "
        f"Make one with: pairsmith build {_RECIPES.get(config, config)} --out DIR"
    )


def load_data(data: str, config: str) -> datasets.DatasetDict:
    """One config of a built folder or a Hub dataset. It has a `train` split, and may have a `test` split."""
    names = config_names(data)
    if config not in names and names != ["default"]:
        raise missing_config(data, config, names)
    try:
        splits = datasets.load_dataset(str(Path(data).expanduser()), config if config in names else "default")
    except (ValueError, OSError, datasets.exceptions.DatasetsError) as error:
        cause = " ".join(str(error.__cause__ or error).split())[:300]
        raise UsageError(f"Cannot load `{config}` from {data}: {cause}. If it is a build, run it again.") from error
    if "train" not in splits:
        raise UsageError(f"The `{config}` config of {data} has no train split (it has: {', '.join(splits)}).")
    if config not in names:  # Any dataset with the right columns will do.
        needed = {name for name, field in CONFIGS[config].model_fields.items() if field.is_required()}
        needed = {name for name in needed - _NOT_TRAINED_ON if not name.startswith("constraints")}
        if not needed <= set(splits["train"].column_names):
            raise missing_config(data, config, names)
    return splits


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
