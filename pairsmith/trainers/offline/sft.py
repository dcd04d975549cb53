"""SFT, and the IOPO paper's SFT*: TRL's trainer, on tokens whose prompt-response boundary is checked."""

from dataclasses import dataclass
from typing import Any, Literal

import trl

from pairsmith.errors import UsageError
from pairsmith.trainers import upstream
from pairsmith.trainers.job import Job
from pairsmith.trainers.merging import load_together
from pairsmith.trainers.offline.configs import Common
from pairsmith.trainers.offline.passes import Batch, InPasses, Row, Size, without_rows
from pairsmith.trainers.offline.preference import Tokenising
from pairsmith.trainers.offline.runs import run_offline
from pairsmith.trainers.options import configure
from pairsmith.trainers.plan import TrainingPlan
from pairsmith.trainers.rows import RowCounts, select_variant


@dataclass
class SFTConfig(Common, trl.SFTConfig):
    """TRL's `SFTConfig`, and:

    Parameters:
        variant: `all` rows; `plain`, without those from IOPO's second prompts; or `star`, SFT*, with both prompts.
    """

    variant: Literal["all", "plain", "star"] = "all"


class SFTTrainer(InPasses, Tokenising, upstream.SFTTrainer, tags=["sft"]):
    """Takes `trl.SFTTrainer`'s arguments, and datasets with `prompt` and `completion`."""

    config_class = SFTConfig
    terms = [[("prompt", "completion")]]
    goes_in_passes = True
    router_aux_loss_coef: float

    def before_init(self, given: dict[str, Any]) -> None:
        super().before_init(given)
        if given.get("formatting_func") is not None:
            raise UsageError("pairsmith's SFTTrainer reads `prompt` and `completion`, and takes no `formatting_func`.")

    @classmethod
    def tokenised(cls, dataset: Any, tokenizer: Any, args: Any, limit: int | None, split: str) -> tuple[Any, RowCounts]:
        return super().tokenised(select_variant(dataset, "sft", args.variant, split), tokenizer, args, limit, split)

    def prepare_rows(self, dataset: Any, tokenizer: Any, args: Any, split: str) -> Any:
        if "input_ids" in (dataset.column_names or ()):
            return dataset
        rows = self.as_tokens(dataset, tokenizer, args, split)
        with upstream.global_then_local_main_first():
            return rows.map(_joined, remove_columns=rows.column_names, desc=f"Joining the {split} rows")

    def size_of(self, row: Row) -> Size:
        return Size(1, len(row.get("input_ids", ())))

    def get_batch_samples(self, epoch_iterator: Any, num_batches: int, device: Any) -> Any:
        """The Trainer counts a step's tokens only for some models. TRL's loss takes the count for any."""
        self.model_accepts_loss_kwargs = True
        return super().get_batch_samples(epoch_iterator, num_batches, device)

    def compute_loss(self, model: Any, inputs: Batch, *positional: Any, **named: Any) -> Any:
        """TRL divides by the whole step's tokens, so the passes add up. The experts' loss is a mean, and would not."""
        whole = self.router_aux_loss_coef
        self.router_aux_loss_coef *= self.share_of_rows
        try:
            return super().compute_loss(model, without_rows(inputs), *positional, **named)
        finally:
            self.router_aux_loss_coef = whole


def _joined(row: dict[str, Any]) -> dict[str, list[int]]:
    (prompt,), (response,) = row["prompt_ids"], row["response_ids"]
    return {"input_ids": prompt + response, "completion_mask": [0] * len(prompt) + [1] * len(response)}


def run(job: Job) -> TrainingPlan:
    splits = load_together(job.sources, "sft")
    return run_offline(job, SFTTrainer, *configure(job, SFTConfig), splits)
