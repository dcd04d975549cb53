"""SFT, and the IOPO paper's SFT*: TRL's trainer, on tokens whose prompt-response boundary is checked."""

from dataclasses import dataclass
from typing import Any, Literal

import trl
from trl.trainer.utils import global_then_local_main_first

from pairsmith.errors import UsageError
from pairsmith.trainers.job import Job
from pairsmith.trainers.merging import load_together
from pairsmith.trainers.offline.configs import Common
from pairsmith.trainers.offline.preference import Tokenising
from pairsmith.trainers.options import configure
from pairsmith.trainers.rows import select_variant
from pairsmith.trainers.running import run_offline


@dataclass
class SFTConfig(Common, trl.SFTConfig):
    """TRL's `SFTConfig`, and:

    Parameters:
        variant: `all` rows; `plain`, without those from IOPO's second prompts; or `star`, SFT*, with both prompts.
    """

    variant: Literal["all", "plain", "star"] = "all"


class SFTTrainer(Tokenising, trl.SFTTrainer):
    """Takes `trl.SFTTrainer`'s arguments, and datasets with `prompt` and `completion`."""

    config_class = SFTConfig
    terms = [[("prompt", "completion")]]
    _tag_names = ["trl", "sft", "pairsmith"]

    def _before_init(self, given: dict[str, Any]) -> None:
        if given.get("formatting_func") is not None:
            raise UsageError("pairsmith's SFTTrainer reads `prompt` and `completion`, and takes no `formatting_func`.")

    def _prepare_dataset(
        self, dataset: Any, processing_class: Any, args: Any, packing: bool, formatting_func: Any, dataset_name: str
    ) -> Any:
        if "input_ids" not in (dataset.column_names or ()):
            dataset = select_variant(dataset, "sft", args.variant, dataset_name)
            rows = self._tokenise(dataset, processing_class, args, dataset_name)
            if not len(rows):
                return rows
            with global_then_local_main_first():
                dataset = rows.map(_joined, remove_columns=rows.column_names, desc=f"Joining the {dataset_name} rows")
        return super()._prepare_dataset(dataset, processing_class, args, packing, None, dataset_name)


def _joined(row: dict[str, Any]) -> dict[str, list[int]]:
    (prompt,), (response,) = row["prompt_ids"], row["response_ids"]
    return {"input_ids": prompt + response, "completion_mask": [0] * len(prompt) + [1] * len(response)}


def run(job: Job) -> None:
    splits = load_together(job.sources, "sft")
    run_offline(job, SFTTrainer, *configure(job, SFTConfig), splits)
