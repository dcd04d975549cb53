"""The shell that DPO, IOPO and MAPL share: TRL's trainer, with rows of any number of sequences and shared prefixes."""

import inspect
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
import trl
from accelerate.utils import broadcast_object_list, is_peft_model, parse_flag_from_env, tqdm
from torch import Tensor
from trl.models import prepare_deepspeed
from trl.models.utils import disable_gradient_checkpointing
from trl.trainer.utils import use_adapter

from pairsmith.errors import UsageError
from pairsmith.schemas.base import digest
from pairsmith.trainers.job import flag
from pairsmith.trainers.loading import say
from pairsmith.trainers.offline import packing, scoring
from pairsmith.trainers.offline.configs import trl_loss_options
from pairsmith.trainers.rows import RowCounts, Term, length_limit, tokenise

REFERENCE_FORMAT = 1

# A value for each row, to log. NaN where the row has none.
Metrics = dict[str, Tensor]


def ranking(name: str, margin: Tensor) -> Metrics:
    """A margin, and the share of rows that it ranks rightly."""
    return {f"margins/{name}": margin, f"accuracies/{name}": (margin > 0).float().where(~margin.isnan(), torch.nan)}


class Tokenising:
    """Mix in before a TRL trainer: takes its own config class, and tokenises with `rows.tokenise`."""

    config_class: Any
    terms: Sequence[Term]
    _whole = False

    def __init__(self, *positional: Any, **named: Any) -> None:
        stock = next(base for base in type(self).__mro__ if base.__module__.startswith("trl."))
        given = inspect.signature(stock).bind(*positional, **named).arguments
        if given.get("args") is None:
            given["args"] = self.config_class(self.config_class.__name__.removesuffix("Config").lower())
        if not isinstance(given["args"], self.config_class):
            raise UsageError(f"{type(self).__name__} takes pairsmith's {self.config_class.__name__} as `args`.")
        self.row_counts: dict[str, RowCounts] = {}
        self._before_init(given)
        model = given["model"]
        if isinstance(model, str):  # TRL tokenises before it keeps the model, so its length limit is read apart.
            init = {"trust_remote_code": given["args"].trust_remote_code, **(given["args"].model_init_kwargs or {})}
            source = {name: init[name] for name in ("revision", "trust_remote_code") if name in init}
            self._limit = length_limit(given["args"], transformers.AutoConfig.from_pretrained(model, **source))
        else:
            self._limit = length_limit(given["args"], model.config)
        super().__init__(**given)

    def _before_init(self, given: dict[str, Any]) -> None:
        """Check or change the constructor's arguments."""

    def _tokenise(self, dataset: Any, tokenizer: Any, args: Any, split: str) -> Any:
        tokenizer = getattr(tokenizer, "tokenizer", tokenizer)
        rows, self.row_counts[split] = tokenise(
            dataset, self.terms, tokenizer, args, self._limit, split, whole=self._whole
        )
        return rows


class Slotted(Tokenising):
    """Adds the packing collator, and logs whatever a loss reports."""

    accelerator: Any
    args: Any
    model: Any
    _metrics: Any
    _collator: packing.Collator | None = None

    def _before_init(self, given: dict[str, Any]) -> None:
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
        share, config = self.args.share_prefix, self.model.config.get_text_config()
        obstacle = packing.obstacle(self.model, aux_loss=getattr(self, "aux_loss_enabled", False))
        if obstacle and share == "always":
            raise UsageError(f"--share-prefix always cannot be used: {obstacle}.")
        if obstacle and share == "auto":
            say(f"Prefixes are not shared: {obstacle}.")
        self.data_collator = self._collator = packing.Collator(
            pad_token_id=config.pad_token_id,
            share_prefix="never" if obstacle else share,
            hidden_size=config.hidden_size,
            window=packing.sliding_window(config),
            pad_to_multiple_of=self.args.pad_to_multiple_of,
        )

    def _prepare_dataset(self, dataset: Any, processing_class: Any, args: Any, dataset_name: str) -> Any:
        if "response_ids" in (dataset.column_names or ()):  # `evaluate` hands prepared datasets back.
            return dataset
        return self._tokenise(dataset, processing_class, args, dataset_name)

    def _set_signature_columns_if_needed(self) -> None:
        self._signature_columns = ["prompt_ids", "response_ids", "ref_logps"]

    @property
    def _mask_dtype(self) -> torch.dtype:
        """That of the attention scores, whose lowest value must not overflow in a cast."""
        return torch.bfloat16 if self.args.bf16 else torch.float16 if self.args.fp16 else self.model.dtype

    def _record(self, losses: Tensor, metrics: Metrics, batch: dict[str, Tensor]) -> None:
        mode = "train" if self.model.training else "eval"
        if mode == "eval":  # This replaces the Trainer's mean of batches, which counts the repeats below.
            metrics = {"loss": losses, **metrics}
        table = torch.stack([values.detach().float() for values in metrics.values()], dim=1)
        packed = table.new_full((len(table), 1), "subtree_ends" in batch)
        # Evaluation pads its last batch with repeats, which only `gather_for_metrics` drops.
        gather = self.accelerator.gather if mode == "train" else self.accelerator.gather_for_metrics
        for name, column in zip([*metrics, "packed"], gather(torch.cat([table, packed], 1)).T.cpu(), strict=True):
            if present := column[~column.isnan()].tolist():
                self._metrics[mode][name] += present

    def prediction_step(self: Any, model: Any, inputs: Any, prediction_loss_only: bool, ignore_keys: Any = None) -> Any:
        with torch.no_grad(), self.compute_loss_context_manager():
            return self.compute_loss(model, self._prepare_inputs(inputs)), None, None


class PolicyTrainer(Slotted, trl.DPOTrainer):
    """A subclass names its `terms` and writes `_loss`."""

    _precompute_engine: Any

    def __init__(self, *positional: Any, **named: Any) -> None:
        super().__init__(*positional, **named)
        self._install_collator()

    def _before_init(self, given: dict[str, Any]) -> None:
        super()._before_init(given)
        if options := trl_loss_options(given["args"]):
            raise UsageError(f"{flag(options[0])} belongs to TRL's own DPO loss, which {self._name} here does not use.")
        args, lora = given["args"], given.get("peft_config") is not None or hasattr(given["model"], "peft_config")
        if lora and given.get("ref_model") is None and (args.fsdp or parse_flag_from_env("ACCELERATE_USE_FSDP")):
            # The reference is the policy without its adapter, and FSDP puts that on the GPUs only when training starts.
            args.precompute_ref_log_probs = False

    def _loss(self, d: Tensor, logps: Tensor, lengths: Tensor) -> tuple[Tensor, Metrics]:
        """Each row's loss, from its slots' log-ratios, log-probabilities and token counts."""
        raise NotImplementedError

    def _log_probs(self, model: Any, batch: dict[str, Tensor], **extra: Any) -> tuple[Tensor, Any]:
        # Only the packable models are known to take a mask as `logits_to_keep`.
        lean = self.accelerator.device.type in ("cpu", "mps") and not extra and not packing.obstacle(self.model)
        return scoring.log_probs(model, batch, self._mask_dtype, fused=not lean, **extra)

    def _compute_loss(self, model: Any, inputs: dict[str, Tensor], return_outputs: bool) -> Any:
        reference = inputs["ref_logps"] if self.precompute_ref_logps else self._reference(self.model, inputs)
        extra = {"output_router_logits": True} if self.aux_loss_enabled else {}
        logps, output = self._log_probs(model, inputs, **extra)
        losses, metrics = self._loss(logps - reference, logps, scoring.lengths(inputs))
        if self.aux_loss_enabled:
            losses = losses + self.router_aux_loss_coef * output.aux_loss
            metrics["aux_loss"] = output.aux_loss.expand(len(losses))
        self._record(losses, metrics, inputs)
        return (losses.mean(), output) if return_outputs else losses.mean()

    def _reference(self, policy: Any, batch: dict[str, Tensor]) -> Tensor:
        """From the reference model, or else from the policy as it was at the start."""
        start: Any = nullcontext()
        if self.ref_model is None and is_peft_model(self.model):
            adapted = self.accelerator.unwrap_model(self.model)
            start = use_adapter(adapted, adapter_name="ref" if "ref" in adapted.peft_config else None)
        unchecked = disable_gradient_checkpointing(self.model, self.args.activation_checkpointing_kwargs)
        with torch.no_grad(), unchecked, start, self.accelerator.autocast():
            return self._log_probs(policy if self.ref_model is None else self.ref_model, batch)[0]

    def _precompute_ref_logps(self, dataset: Any, name: str, batch_size: int) -> Any:
        """Adds `ref_logps`. They are kept in the output folder, so a resumed run does not pay for them again."""
        self._install_collator()
        if not len(dataset) or "ref_logps" in dataset.column_names:
            return dataset
        key = digest(dataset._fingerprint, self._precompute_model_hash, str(self._mask_dtype))
        path = Path(self.args.output_dir) / f"_reference-v{REFERENCE_FORMAT}-{key}.npy"
        # The first process decides for all. Under ZeRO-3 the hash sees no weights, so it proves nothing.
        usable = self.accelerator.is_main_process and path.exists() and not self.is_deepspeed_enabled
        values = broadcast_object_list([np.load(path) if usable else None])[0]
        if values is None:
            values = self._reference_of_all(dataset, name, batch_size)
            if self.accelerator.is_main_process:
                path.parent.mkdir(parents=True, exist_ok=True)
                np.save(draft := path.with_suffix(".part.npy"), values)
                draft.replace(path)
        return dataset.add_column("ref_logps", values.tolist(), new_fingerprint=digest(dataset._fingerprint, "ref"))

    def _reference_of_all(self, dataset: Any, name: str, batch_size: int) -> Any:
        policy = self.model
        if self.ref_model is None and self.is_deepspeed_enabled:  # The weights are sharded, and not yet placed.
            policy = self._precompute_engine = self._precompute_engine or prepare_deepspeed(policy, self.accelerator)
        loader = torch.utils.data.DataLoader(dataset, batch_size=batch_size, collate_fn=self.data_collator)
        batches = tqdm(self.accelerator.prepare(loader), desc=f"Reference, {name} rows", disable=self.args.disable_tqdm)
        training = self.model.training
        self.model.eval()
        parts = [self.accelerator.gather_for_metrics(self._reference(policy, batch)).cpu() for batch in batches]
        self.model.train(training)
        return torch.cat(parts).numpy()


def skip_needless_reference(job: Any, config: Any, rows: int) -> None:
    """A run that stops within its first epoch would compute the reference for rows that it never reaches."""
    batch = config.per_device_train_batch_size * config.gradient_accumulation_steps * config.world_size
    if "precompute_ref_log_probs" not in job.options and 0 < config.max_steps * batch < rows:
        config.precompute_ref_log_probs = False
