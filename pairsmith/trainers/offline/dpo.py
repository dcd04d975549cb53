"""DPO, and the IOPO paper's DPO*, with each pair's prompt computed once."""

from dataclasses import dataclass
from typing import Any, Literal

import trl
from torch import Tensor
from trl.trainer.utils import global_then_local_main_first

from pairsmith.trainers.job import Job, flag
from pairsmith.trainers.loading import say
from pairsmith.trainers.merging import load_together
from pairsmith.trainers.offline import losses
from pairsmith.trainers.offline.configs import PolicyConfig, trl_loss_options
from pairsmith.trainers.offline.preference import Metrics, PolicyTrainer, Tokenising, skip_needless_reference
from pairsmith.trainers.options import configure
from pairsmith.trainers.rows import select_variant
from pairsmith.trainers.running import run_offline

_TERMS = [[("prompt", "chosen"), ("prompt", "rejected")]]


@dataclass
class DPOConfig(PolicyConfig):
    """TRL's `DPOConfig`, with `share_prefix`, and:

    Parameters:
        variant: `all` rows; `plain`, without IOPO's crossed pairs; or `star`, DPO*, the crossed pairs alone.
    """

    variant: Literal["all", "plain", "star"] = "all"


class DPOTrainer(PolicyTrainer):
    """Takes `trl.DPOTrainer`'s arguments, and logs under its names. For its other losses, use that class."""

    config_class = DPOConfig
    terms = _TERMS
    _tag_names = ["trl", "dpo", "pairsmith"]

    def _tokenise(self, dataset: Any, tokenizer: Any, args: Any, split: str) -> Any:
        return super()._tokenise(select_variant(dataset, "dpo", args.variant, split), tokenizer, args, split)

    def _loss(self, d: Tensor, logps: Tensor, lengths: Tensor) -> tuple[Tensor, Metrics]:
        chosen, rejected = (self.beta * d).unbind(1)
        return losses.preference(chosen, rejected), {
            "rewards/chosen": chosen,
            "rewards/rejected": rejected,
            "rewards/margins": chosen - rejected,
            "rewards/accuracies": chosen > rejected,
            "logps/chosen": logps[:, 0],
            "logps/rejected": logps[:, 1],
        }


class _TrlLossTrainer(Tokenising, trl.DPOTrainer):
    """TRL's own batches and losses (IPO, hinge and the rest), on the same checked tokens."""

    config_class = DPOConfig
    terms = _TERMS
    _tag_names = DPOTrainer._tag_names

    def _prepare_dataset(self, dataset: Any, processing_class: Any, args: Any, dataset_name: str) -> Any:
        dataset = select_variant(dataset, "dpo", args.variant, dataset_name)
        rows = self._tokenise(dataset, processing_class, args, dataset_name)
        with global_then_local_main_first():
            return rows.map(_as_pair, remove_columns=rows.column_names)

    def _precompute_ref_logps(self, dataset: Any, name: str, batch_size: int) -> Any:
        return super()._precompute_ref_logps(dataset, name, batch_size) if len(dataset) else dataset


def _as_pair(row: dict[str, Any]) -> dict[str, list[int]]:
    chosen, rejected = row["response_ids"]
    return {"prompt_ids": row["prompt_ids"][0], "chosen_ids": chosen, "rejected_ids": rejected}


def run(job: Job) -> None:
    splits = load_together(job.sources, "dpo")
    config, options = configure(job, DPOConfig)
    skip_needless_reference(job, config, len(splits["train"]))
    trainer: Any = DPOTrainer
    if (theirs := trl_loss_options(config)) and config.share_prefix != "always":
        say(f"Prefixes are not shared: {flag(theirs[0])} needs TRL's own batches.")
        trainer = _TrlLossTrainer
    run_offline(job, trainer, config, options, splits)
