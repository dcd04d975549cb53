"""HAIR's reward phase (algorithm 1), with its accuracy on the test split, and its hardness phase (algorithm 2)."""

import json
import math
import random
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import datasets
import peft
import torch
import transformers
import trl

from pairsmith.constraints import draft
from pairsmith.errors import UsageError
from pairsmith.schemas.base import seed_from
from pairsmith.stats import proportion
from pairsmith.trainers.job import Job
from pairsmith.trainers.loading import is_adapter, model_arguments, say
from pairsmith.trainers.online import formulas
from pairsmith.trainers.online.demonstrations import Demonstration, in_draft_form
from pairsmith.trainers.online.processes import divided, once
from pairsmith.trainers.online.reference import read_samples
from pairsmith.trainers.online.shadow import ShadowConfig, ShadowRewards, ShadowTrainer, reward_tokens
from pairsmith.trainers.online.similarity import Similarity
from pairsmith.trainers.online.workspace import Part, Workspace, free_memory, slug, write_rows
from pairsmith.trainers.options import configure
from pairsmith.trainers.tokens import check_template

ACCURACY_FORMAT = 1
_PAIRS = {"plain": "all pairs", "same_format": "samples in draft form", "same_steps": "answers under the same steps"}

Dealt = Mapping[str, list[Demonstration]]
Samples = Mapping[str, list[str]]


def reward_job(space: Workspace, folder: Path, adapter: Path | None = None) -> Job:
    config, base = space.config, space.config.reward_base or space.job.model
    if not config.reward_base and is_adapter(base):
        base = peft.PeftConfig.from_pretrained(base).base_model_name_or_path
    shared = {name: value for name, value in space.shared.items() if name != "model_revision" or not config.reward_base}
    lora = {"use_peft": True, "lora_target_modules": "all-linear", "lora_dropout": 0.0}
    options = lora | shared | (config.reward_options or {}) | {"num_train_epochs": 1, "use_peft": True}
    return space.job_for(folder, adapter or (Path(base).resolve() if Path(base).is_dir() else base), options)


def load_rewards(space: Workspace, adapters: Mapping[str, Path]) -> ShadowRewards:
    config, options = configure(reward_job(space, space.job.out), ShadowConfig)
    loading = {
        "dtype": options.dtype,
        "revision": options.model_revision,
        "trust_remote_code": config.trust_remote_code,
    }
    if (quantization := trl.get_quantization_config(options)) is not None:
        loading["quantization_config"] = quantization
    return ShadowRewards(adapters, space.config.device, **loading)


def trained_adapters(space: Workspace, categories: list[str]) -> dict[str, Path]:
    trained = space.need("reward")["adapters"]
    for category in categories:
        if category not in trained:
            raise UsageError(f"{space.folder('reward')} has no reward for {category!r}. Run --phase reward for it.")
    return {category: space.folder("reward") / trained[category] for category in categories}


def learn_rewards(space: Workspace, train: Dealt, test: Dealt) -> None:
    config, folder = space.config, space.folder("reward")
    drawn, samples = space.need("sample")["key"], read_samples(space)
    first = reward_job(space, folder)
    method = config.reward_objective, config.reward_beta, config.reward_epochs
    settings = first.model, sorted(first.options.items()), config.max_steps, method
    rows = {category: [row for row in train[category] if row.key in samples] for category in train}
    keys = {category: [row.key for row in rows[category]] for category in rows}
    phase = space.part(folder, (drawn, keys, config.reward_rounds), settings)
    if space.is_done(phase):
        return space.kept("reward")
    for category in rows:
        if not any(row.category == category for row in rows[category]):
            raise UsageError(f"No prompt of {category!r} has samples. Run --phase sample with the same data.")
    space.begin(phase)
    adapters: dict[str, Path] = {}
    for category in rows:
        inputs: object = drawn, keys[category]
        for number in range(1, config.reward_rounds + 1):
            part = space.part(folder / slug(category) / f"round-{number}", inputs, settings)
            if not space.is_done(part):
                say(f"reward: {category}, round {number} of {config.reward_rounds}, {len(rows[category]):,} prompts.")
                _round(space, part, category, rows[category], samples, adapters.get(category))
            adapters[category], inputs = part.folder, part.record["key"]
    _report_accuracy(folder, load_rewards(space, adapters), test, samples)
    space.finish(phase, adapters={category: str(path.relative_to(folder)) for category, path in adapters.items()})


def _rewards_of(rewards: ShadowRewards, category: str, texts: list[tuple[Demonstration, str]]) -> list[float]:
    return divided([(row.prompt, text) for row, text in texts], partial(rewards.score, category))


def _round(
    space: Workspace, part: Part, category: str, rows: list[Demonstration], samples: Samples, adapter: Path | None
) -> None:
    """Train against samples of eq. 4's policy, as the reward stood when the round began."""
    config = space.config
    texts = [(row, text) for row in rows for text in samples[row.key]]
    scores = iter(_rewards_of(load_rewards(space, {category: adapter}), category, texts) if adapter else [])
    free_memory()
    rng = random.Random(seed_from(config.seed, category, part.folder.name))
    pairs = []
    for row in rows:
        pool = torch.tensor([next(scores, 0.0) for _ in samples[row.key]])
        if not pool.isnan().all():
            weights = formulas.policy_weights(pool.nan_to_num(-math.inf), config.reward_beta).tolist()
            pairs += [(row, text) for text in rng.choices(samples[row.key], weights, k=config.reward_epochs)]

    def make() -> ShadowTrainer:
        args, options = configure(job, ShadowConfig)
        arguments = model_arguments(job, args, options, reward=True)
        tokenizer = arguments["processing_class"]
        check_template(tokenizer, boundary=False)
        source = {"revision": options.model_revision, "trust_remote_code": args.trust_remote_code}
        shape = arguments["model"].config if adapter else transformers.AutoConfig.from_pretrained(job.model, **source)
        limit = getattr(shape.get_text_config(), "max_position_embeddings", None)
        encoded = [
            [reward_tokens(tokenizer, row.prompt, side, limit) for side in (row.text, text)] for row, text in pairs
        ]
        usable = [{"chosen_ids": a, "rejected_ids": b} for a, b in encoded if a and b]
        if len(usable) < len(pairs):
            say(f"reward: {len(pairs) - len(usable):,} pairs left out (too long, or refused by the chat template).")
        if not usable:
            raise UsageError(f"The reward model can read no pair of {category!r}. Name another --reward-base.")
        objective: dict[str, Any] = {"objective": config.reward_objective, "beta": config.reward_beta}
        return ShadowTrainer(args=args, train_dataset=datasets.Dataset.from_list(usable), **objective, **arguments)

    job = reward_job(space, part.folder, adapter)
    space.train(part, job, make)


def _opponents(row: Demonstration, samples: list[str]) -> dict[str, list[str]]:
    """What a demonstration is ranked against. Under its own steps, only the answer can tell the two apart."""
    steps, own = draft.split(row.text)
    answers = [draft.split(text)[1] or text for text in samples]
    return {
        "plain": [text for text in samples if text != row.text],
        "same_format": [text for text in samples if text != row.text and in_draft_form(text)],
        "same_steps": [draft.render(steps, answer) for answer in answers if steps and answer.strip() and answer != own],
    }


def _report_accuracy(folder: Path, rewards: ShadowRewards, test: Dealt, samples: Samples) -> None:
    """The unit is the prompt, since its samples share one demonstration. A tie counts as half."""
    wins: dict[tuple[str | None, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for category, rows in test.items():
        contests = [
            (row, kind, text)
            for row in rows
            for kind, texts in _opponents(row, samples.get(row.key, [])).items()
            for text in texts
        ]
        scores = _rewards_of(rewards, category, [(row, side) for row, _, text in contests for side in (row.text, text)])
        for (row, kind, _), ours, theirs in zip(contests, scores[::2], scores[1::2], strict=True):
            for scope in (None, category) if not math.isnan(ours - theirs) else ():
                wins[scope, kind][row.key].append((ours > theirs) + (ours == theirs) / 2)

    def accuracy(scope: str | None) -> dict[str, Any]:
        return {
            kind: proportion(sum(map(fmean, wins[scope, kind].values())), len(wins[scope, kind])) for kind in _PAIRS
        }

    for kind, estimate in accuracy(None).items():
        say(f"reward: test accuracy on {_PAIRS[kind]}: {estimate.percent()}")
    report = {"format": ACCURACY_FORMAT, "all": accuracy(None), "categories": {name: accuracy(name) for name in test}}
    text = json.dumps(report, indent=2, default=dict)
    once(lambda: (folder / "accuracy.json").write_text(text, encoding="utf-8"))


def measure_hardness(space: Workspace, train: Dealt, similarity: Similarity) -> None:
    """Each prompt's hardness under the reference. GRPO-S measures its own, against means that start from these."""
    config = space.config
    inputs = space.need("reward")["key"], list(train)
    part = space.part(space.folder("hardness"), inputs, (config.encoder, space.job.judge, config.keep_gaps))
    if space.is_done(part):
        return space.kept("hardness")
    samples, rewards = read_samples(space), load_rewards(space, trained_adapters(space, list(train)))
    space.begin(part)
    lines, means = [], {}
    for category in train:
        pairs = [(row, samples[row.key][0]) for row in train[category] if row.key in samples]
        scores = torch.tensor(_rewards_of(rewards, category, [(row, row.text) for row, _ in pairs] + pairs))
        gaps = scores[: len(pairs)] - scores[len(pairs) :]
        if gaps.isnan().all():
            raise UsageError(f"No prompt of {category!r} has a sample to score. Run --phase sample with the same data.")
        measured = divided([(row.text, text) for row, text in pairs], similarity.distances)
        distances = torch.tensor([distance for distance, _ in measured])
        if unsplit := sum(failed for _, failed in measured):
            say(f"hardness: the judge failed to split {unsplit:,} pairs, and the rule stood in.")
        means[category] = {"distance": distances.mean().item(), "gap": gaps.nanmean().item()}
        data = formulas.data_hardness(distances, means[category]["distance"])
        model = formulas.model_hardness(gaps, config.keep_gaps).item()
        say(f"hardness: {category}: data {data.min():.2f} to {data.max():.2f}, model {model:.2f}.")
        for (row, _), distance, gap, own in zip(pairs, distances.tolist(), gaps.tolist(), data.tolist(), strict=True):
            values = {"distance": distance, "gap": None if math.isnan(gap) else gap, "data": own, "model": model}
            lines.append({"category": category, "key": row.key, "prompt": row.prompt, **values})
    once(lambda: write_rows(part.folder / "hardness.jsonl", lines))
    space.finish(part, means=means)
