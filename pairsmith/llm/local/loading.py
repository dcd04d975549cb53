"""Taking a model's weights into this process, and letting them go."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from transformers.integrations import deepspeed

from pairsmith.errors import UsageError
from pairsmith.llm.revision import load_options
from pairsmith.schemas.models import ModelSettings

LOADING = threading.Lock()  # Two loads at once leave tied weights on the meta device.
_FSDP_LOADING = "FSDP_CPU_RAM_EFFICIENT_LOADING"


def placement(settings: ModelSettings) -> tuple[str, str]:
    """The device and the precision: those of the settings, or else the best that this machine has."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    device = settings.device or (f"cuda:{settings.gpus[0]}" if settings.gpus else str(accelerator or "cpu"))
    return device, settings.dtype or ("float32" if device == "cpu" else "auto")


def load_model(settings: ModelSettings) -> tuple[Any, Any]:
    """The model and its tokenizer."""
    transformers.logging.disable_progress_bar()
    device, dtype = placement(settings)
    name, revision = load_options(settings)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
    if not tokenizer.chat_template:
        raise UsageError(f"{name} has no chat template. Use an instruction-tuned model.")
    with LOADING:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, revision=revision, dtype=dtype)
    return model.to(device).eval(), tokenizer


@contextmanager
def unsharded() -> Iterator[None]:
    """Under ZeRO-3 or FSDP, `from_pretrained` leaves weights empty for the trainer to fill. These models get none."""
    zero, fsdp = deepspeed._hf_deepspeed_config_weak_ref, os.environ.pop(_FSDP_LOADING, None)
    deepspeed.unset_hf_deepspeed_config()
    try:
        yield
    finally:
        deepspeed._hf_deepspeed_config_weak_ref = zero
        if fsdp is not None:
            os.environ[_FSDP_LOADING] = fsdp


def context_length(config: Any) -> int | None:
    """The most tokens that a model reads, if it has a limit."""
    return getattr(config.get_text_config(), "max_position_embeddings", None)


def free_memory() -> None:
    gc.collect()
    if torch.accelerator.is_available():
        torch.accelerator.empty_cache()
