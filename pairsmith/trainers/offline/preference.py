"""What DPO, IOPO and MAPL share: TRL's trainer, with rows of any number of sequences and shared prefixes."""

import math
import statistics
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import broadcast_object_list, gather_object, is_peft_model, parse_flag_from_env, tqdm
from datasets import Dataset
from torch import Tensor
from transformers import PreTrainedTokenizerBase, TrainingArguments

from pairsmith.errors import UsageError
from pairsmith.schemas.base import digest
from pairsmith.trainers import upstream
from pairsmith.trainers.console import say
from pairsmith.trainers.inputs.rows import RowCounts, Term, length_limit, tokenise
from pairsmith.trainers.loading import model_config
from pairsmith.trainers.mixin import TrainerMixin
from pairsmith.trainers.offline import packing, scoring
from pairsmith.trainers.offline.configs import trl_loss_options
from pairsmith.trainers.offline.passes import Batch, PassesMixin, Row, Size
from pairsmith.trainers.record import begun_with
from pairsmith.trainers.settings.job import Job, flag

REFERENCE_FORMAT = 1
# By method. IOPO needs less, since it raises each response under one prompt as it lowers it under the other.
_DEFAULT_NLL_WEIGHTS = {"dpo": 3.0, "mapl": 3.0, "iopo": 1.0}
_LIKELIHOOD = "log_ratio/chosen"  # Per token, against the reference.
_FALLEN = math.log(0.9)

# A value for each row, to log. NaN where the row has none.
Metrics = dict[str, Tensor]


def ranking(name: str, margin: Tensor) -> Metrics:
    """A margin, and the share of rows that it ranks rightly."""
    return {f"margins/{name}": margin, f"accuracies/{name}": (margin > 0).float().where(~margin.isnan(), torch.nan)}


class TokenisingMixin(TrainerMixin):
    """Mix in before a class of `upstream`, and its rows are tokenised by `rows.tokenise`."""

    terms: Sequence[Term]
    is_reward_model = shares_prefixes = goes_in_passes = False

    def before_init(self, given: dict[str, Any]) -> None:
        self.row_counts: dict[str, RowCounts] = {}
        # TRL tokenises before it keeps the model, so its length limit is read apart.
        self._limit = length_limit(given["args"], model_config(given["model"], given["args"]))

    @classmethod
    def tokenised(
        cls,
        dataset: Dataset,
        tokenizer: PreTrainedTokenizerBase,
        args: TrainingArguments,
        limit: int | None,
        split: str,
    ) -> tuple[Dataset, RowCounts]:
        return tokenise(dataset, cls.terms, tokenizer, args, limit, split, whole=cls.is_reward_model)

    def as_tokens(
        self, dataset: Dataset, tokenizer: PreTrainedTokenizerBase, args: TrainingArguments, split: str
    ) -> Dataset:
        if "response_ids" in (dataset.column_names or ()):  # `train` and `evaluate` hand over prepared rows.
            return dataset
        tokenizer = getattr(tokenizer, "tokenizer", tokenizer)
        rows, self.row_counts[split] = self.tokenised(dataset, tokenizer, args, self._limit, split)
        say(f"{split}: {self.row_counts[split]}.")
        return rows


class PackedRowsMixin(PassesMixin, TokenisingMixin):
    """Adds the packing collator and its passes, and logs whatever `row_losses` reports."""

    columns: Sequence[str] = ("prompt_ids", "response_ids", "ref_logps")
    shares_prefixes = goes_in_passes = True
    pending_metrics: Any
    _collator: packing.Collator | None = None

    def __init__(self, *positional: Any, **named: Any) -> None:
        super().__init__(*positional, **named)
        self._install_collator()

    def row_losses(self, model: torch.nn.Module, batch: Batch) -> tuple[Tensor, Metrics]:
        """One pass: each row's loss, and what to log."""
        raise NotImplementedError

    def before_init(self, given: dict[str, Any]) -> None:
        super().before_init(given)
        for name in ("data_collator", "compute_metrics"):
            if given.get(name) is not None:
                raise UsageError(f"{type(self).__name__} lays out its own batches, so it takes no `{name}`.")

    def _install_collator(self: Any) -> None:
        """Choose packed or plain, once TRL has loaded the model."""
        if self._collator is not None:
            return
        parallel = self.accelerator.parallelism_config
        if parallel is not None and (parallel.cp_enabled or parallel.sp_enabled):
            raise UsageError(f"{type(self).__name__} does not support context or sequence parallelism.")
        share = self.args.share_prefix
        obstacle = packing.obstacle(self.model, aux_loss=getattr(self, "aux_loss_enabled", False))
        if obstacle and share == "always":
            raise UsageError(f"--share-prefix always cannot be used: {obstacle}.")
        if obstacle and share == "auto":
            say(f"Prefixes are not shared: {obstacle}.")
        self.data_collator = self._collator = packing.collator_for(
            self.model, self.args, "never" if obstacle else share
        )

    def prepare_rows(
        self, dataset: Dataset, tokenizer: PreTrainedTokenizerBase, args: TrainingArguments, split: str
    ) -> Dataset:
        return self.as_tokens(dataset, tokenizer, args, split)

    def size_of(self, row: Row) -> Size:
        assert self._collator is not None
        return self._collator.size_of(row)

    @property
    def _mask_dtype(self) -> torch.dtype:
        return scoring.mask_dtype(self.args, self.model)

    def compute_loss(
        self,
        model: torch.nn.Module,
        inputs: Batch,
        return_outputs: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> Any:
        names: list[str] = []

        def losses_and_metrics(batch: Batch) -> Tensor:
            losses, metrics = self.row_losses(model, batch)
            metrics = {**metrics, "packed": torch.full_like(losses, "subtree_ends" in batch)}
            names[:] = ["loss", *metrics]
            return torch.stack([losses.float(), *(values.detach().float() for values in metrics.values())], dim=1)

        with self.within_budget():
            table = self.by_row(inputs, losses_and_metrics)
        self._record(names, table.detach())
        loss = table[:, 0].mean() * self.share_of_rows
        return (loss, dict(zip(names, table.T, strict=True))) if return_outputs else loss

    def _record(self, names: list[str], table: Tensor) -> None:
        if self.model.training:  # The Trainer logs the loss itself. The processes' passes differ in size.
            names, table = names[1:], torch.cat(gather_object([table[:, 1:].cpu()]))
        else:  # Evaluation pads its last batch with repeats, which the Trainer's own mean of batches would count.
            table = self.accelerator.gather_for_metrics(table).cpu()
        for name, column in zip(names, table.T, strict=True):
            if present := column[~column.isnan()].tolist():
                self.pending_metrics[name] += present

    def prediction_step(
        self: Any, model: torch.nn.Module, inputs: Any, prediction_loss_only: bool, ignore_keys: list[str] | None = None
    ) -> Any:
        with torch.no_grad(), self.compute_loss_context_manager():
            return self.compute_loss(model, self.to_device(inputs)), None, None


class PolicyTrainer(PackedRowsMixin, upstream.DPOTrainer):
    """A subclass names its `terms` and writes `_loss`."""

    preferred_slots = 1  # A row's first sequences are those that should stay likely.
    _has_warned = False

    def before_init(self, given: dict[str, Any]) -> None:
        super().before_init(given)
        if options := trl_loss_options(given["args"]):
            raise UsageError(f"{flag(options[0])} belongs to TRL's own DPO loss, which this method does not use.")
        args, lora = given["args"], given.get("peft_config") is not None or hasattr(given["model"], "peft_config")
        if lora and given.get("ref_model") is None and (args.fsdp or parse_flag_from_env("ACCELERATE_USE_FSDP")):
            # The reference is the policy without its adapter, and FSDP puts that on the GPUs only when training starts.
            args.precompute_ref_log_probs = False

    def _loss(self, d: Tensor, logps: Tensor, lengths: Tensor) -> tuple[Tensor, Metrics]:
        """Each row's loss, from its slots' log-ratios, log-probabilities and token counts."""
        raise NotImplementedError

    def _log_probs(self, model: torch.nn.Module, batch: dict[str, Tensor], **extra: Any) -> tuple[Tensor, Any]:
        # Only the packable models are known to take a mask as `logits_to_keep`.
        lean = self.accelerator.device.type in ("cpu", "mps") and not extra and not packing.obstacle(self.model)
        lean = lean and batch["input_ids"].numel() <= self.args.max_batch_tokens  # It holds all its logits at once.
        return scoring.log_probs(model, batch, self._mask_dtype, fused=not lean, **extra)

    def row_losses(self, model: torch.nn.Module, batch: Batch) -> tuple[Tensor, Metrics]:
        reference = batch["ref_logps"] if self.precompute_ref_logps else self._reference(self.model, batch)
        extra = {"output_router_logits": True} if self.aux_loss_enabled else {}
        logps, output = self._log_probs(model, batch, **extra)
        ratios, lengths = logps - reference, scoring.lengths(batch)
        losses, metrics = self._loss(ratios, logps, lengths)
        metrics[_LIKELIHOOD] = ratios[:, : self.preferred_slots].sum(1) / lengths[:, : self.preferred_slots].sum(1)
        if self.aux_loss_enabled:
            losses = losses + self.router_aux_loss_coef * output.aux_loss
            metrics["aux_loss"] = output.aux_loss.expand(len(losses))
        return losses, metrics

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """A preference loss is content if both sides become less likely, and the model then drifts to other text."""
        changes = self.pending_metrics.get(_LIKELIHOOD)
        if changes and not self._has_warned and (mean := statistics.fmean(changes)) < _FALLEN:
            self._has_warned = True
            say(
                f"Warning: by step {self.state.global_step}, a token of the chosen responses is "
                f"{1 - math.exp(mean):.0%} less likely than at the start. The model may come to give neither side. "
                "Read its answers. The remedies are a higher --nll-weight, a lower --learning-rate, or SFT first."
            )
        super().log(logs, start_time)

    def _reference(self, policy: torch.nn.Module, batch: dict[str, Tensor]) -> Tensor:
        """From the reference model, or else from the policy as it was at the start."""
        start: Any = nullcontext()
        if self.ref_model is None and is_peft_model(self.model):
            adapted = self.accelerator.unwrap_model(self.model)
            start = upstream.use_adapter(adapted, adapter_name="ref" if "ref" in adapted.peft_config else None)
        unchecked = upstream.disable_gradient_checkpointing(self.model, self.args.activation_checkpointing_kwargs)
        with torch.no_grad(), unchecked, start, self.accelerator.autocast():
            return self._log_probs(policy if self.ref_model is None else self.ref_model, batch)[0]

    def with_reference(self, dataset: Dataset, split: str, batch_size: int) -> Dataset:
        """Adds `ref_logps`. They are kept in the output folder, so a resumed run does not pay for them again."""
        self._install_collator()
        if not len(dataset) or "ref_logps" in dataset.column_names:
            return dataset
        rows = upstream.fingerprint_of(dataset)
        key = digest(rows, self.reference_hash, str(self._mask_dtype))
        path = Path(self.args.output_dir) / f"_reference-v{REFERENCE_FORMAT}-{key}.npy"
        # The first process decides for all. Under ZeRO-3 the hash sees no weights, so it proves nothing.
        usable = self.accelerator.is_main_process and path.exists() and not self.is_deepspeed_enabled
        values = broadcast_object_list([np.load(path) if usable else None])[0]
        if values is None:
            values = self._reference_of_all(dataset, split, batch_size)
            if self.accelerator.is_main_process:
                path.parent.mkdir(parents=True, exist_ok=True)
                np.save(draft := path.with_suffix(".part.npy"), values)
                draft.replace(path)
        return dataset.add_column("ref_logps", values.tolist(), new_fingerprint=digest(rows, "ref"))

    def _reference_of_all(self, dataset: Dataset, split: str, batch_size: int) -> Any:
        reference = partial(self._reference, self.policy_before_training())
        collate = self.loader_collator(self.data_collator)
        loader = self.accelerator.prepare(torch.utils.data.DataLoader(dataset, batch_size, collate_fn=collate))
        batches = tqdm(loader, desc=f"Reference, {split} rows", disable=self.args.disable_tqdm)
        training = self.model.training
        self.model.eval()
        with self.within_budget():
            parts = [self.accelerator.gather_for_metrics(self.by_row(batch, reference)).cpu() for batch in batches]
        self.model.train(training)
        return torch.cat(parts).numpy()


def set_command_defaults(job: Job, config: TrainingArguments, rows: int) -> None:
    """What `train` does, where the user said nothing, that the config classes do not."""
    if "nll_weight" not in job.options and not trl_loss_options(config):
        earlier = begun_with(job, "nll_weight")
        config.nll_weight = _DEFAULT_NLL_WEIGHTS[job.method] if earlier is None else earlier
    # A run that stops within its first epoch would compute the reference for rows that it never reaches.
    batch = config.per_device_train_batch_size * config.gradient_accumulation_steps * config.world_size
    if "precompute_ref_log_probs" not in job.options and 0 < config.max_steps * batch < rows:
        config.precompute_ref_log_probs = False
