"""Loads one config of a built folder or a Hub dataset."""

from pathlib import Path

import datasets

from pairsmith.datasets.built import Built
from pairsmith.datasets.review.entries import unapplied_notice
from pairsmith.errors import UsageError
from pairsmith.pipeline.folder import REVIEW_FILE
from pairsmith.schemas.base import Row
from pairsmith.stages.methods import CONFIGS, METHODS
from pairsmith.trainers.console import say
from pairsmith.trainers.settings.options import usage_errors

_RECIPES = {config: name for name, method in METHODS.items() for config in method.configs}
NOT_TRAINED_ON = {"constraints", "source", "operation", "pass_rate", *Row.model_fields}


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


def warn_of_unapplied_review(data: str) -> None:
    """Rows that the user has marked to drop would otherwise be trained on without a word."""
    folder = Path(data).expanduser()
    is_reviewed = (folder / REVIEW_FILE).exists() and (folder / "manifest.json").exists()
    if is_reviewed and (notice := unapplied_notice(Built.open(folder, unfinished=True))):
        say(f"Warning: {data} holds the rows of its last build, but its {notice}")


def missing_config(data: str, config: str, found: list[str]) -> UsageError:
    return UsageError(
        f"{data} has no `{config}` config (it has: {', '.join(found)}). "
        f"Make one with: pairsmith build {_RECIPES.get(config, 'trace')} --out DIR"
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
        needed = {name for name in needed - NOT_TRAINED_ON if not name.startswith("constraints")}
        if not needed <= set(splits["train"].column_names):
            raise missing_config(data, config, names)
    return splits
