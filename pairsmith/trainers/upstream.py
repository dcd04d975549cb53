import os
from collections.abc import Iterator
from contextlib import contextmanager

from transformers.integrations import deepspeed

_FSDP_LOADING = "FSDP_CPU_RAM_EFFICIENT_LOADING"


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
