"""What the offline methods' configs add to TRL's, and the TRL options that they would otherwise ignore."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Literal

import trl
from transformers import TrainingArguments

from pairsmith.errors import UsageError
from pairsmith.trainers.settings.job import flag
from pairsmith.trainers.settings.options import RunsAnywhere, check_choices

# Options of the loss inside TRL's DPOTrainer, which the shared-prefix trainers replace.
TRL_LOSS_OPTIONS = (
    *("loss_type", "loss_weights", "ld_alpha", "f_divergence_type", "f_alpha_divergence_coef", "label_smoothing"),
    *("use_weighting", "discopop_tau", "padding_free"),
)


@dataclass
class Common(RunsAnywhere):
    """
    Parameters:
        max_length: Longer rows are left out and counted, never cut. The default is the IOPO paper's.
        do_eval: Evaluate on the test split when training ends.
        chat_template_kwargs: Passed to the chat template. `enable_thinking` is false unless set here.
    """

    max_length: int | None = 6000
    do_eval: bool = True
    chat_template_kwargs: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        check_choices(self)
        for name in ("nll_weight", "intra_weight", "inter_weight"):
            if not 0 <= getattr(self, name, 0) < math.inf:
                raise UsageError(f"{flag(name)} must be 0 or more, not {getattr(self, name)}.")
        if getattr(self, "truncation_mode", "keep_start") != "keep_start":
            raise UsageError("--truncation-mode does not apply: a row over --max-length is left out, never cut.")
        super().__post_init__()


@dataclass
class SharedPrefix(Common):
    """
    Parameters:
        share_prefix: `auto` packs each batch where the model allows it and it saves work. `always` refuses a model
            that cannot be packed, and `never` runs every sequence by itself.
    """

    share_prefix: Literal["auto", "always", "never"] = "auto"


@dataclass
class PolicyConfig(SharedPrefix, trl.DPOConfig):
    """
    Parameters:
        precompute_ref_log_probs: Compute the reference once for all epochs, and keep no reference model in memory.
        nll_weight: The weight of the preferred responses' negative log-likelihood per token. The papers' is 0.
            `pairsmith train` makes it 3.
    """

    learning_rate: float = 5e-6
    precompute_ref_log_probs: bool = True
    nll_weight: float = dataclasses.field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        if not 0 < self.beta < math.inf:
            raise UsageError(f"--beta must be above 0, not {self.beta}.")
        if self.sync_ref_model:
            self.precompute_ref_log_probs = False
        super().__post_init__()


def trl_loss_options(config: TrainingArguments) -> list[str]:
    """Those of `TRL_LOSS_OPTIONS` that are not at TRL's default."""
    defaults = {
        field.name: field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        for field in dataclasses.fields(trl.DPOConfig)
        if field.name in TRL_LOSS_OPTIONS
    }
    return [name for name, default in defaults.items() if getattr(config, name) != default]
