"""The public functions that join the rest."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pairsmith.datasets.audit import audit_build
from pairsmith.datasets.built import Built
from pairsmith.datasets.card import write_card
from pairsmith.datasets.report import write_report
from pairsmith.errors import CheckFailed
from pairsmith.llm import run_sync
from pairsmith.pipeline.folder import claimed, remove_stale_shards, save_manifest
from pairsmith.pipeline.plan import Plan, make_plan
from pairsmith.pipeline.progress import Watcher
from pairsmith.pipeline.recipe import Recipe
from pairsmith.pipeline.run import run
from pairsmith.schemas.build import BuildSettings
from pairsmith.schemas.manifest import Manifest
from pairsmith.schemas.settings import from_sources
from pairsmith.stages.recipes import BUILT_IN, find_recipe

Overrides = Mapping[str, Any] | Iterable[str]

_AUDITED = 5000  # Rows of each config that a build checks again. `audit` and `publish` check all.
_FLAGS = {
    "base_url": "model.base_urls",
    "judge_base_url": "judge.base_urls",
    "replicas": "model.replicas",
    "ray": "model.ray",
    "kinds": "kinds.files",
}


def _settings(config: Path | str | None, settings: Overrides, options: Mapping[str, Any]) -> BuildSettings:
    return from_sources(
        BuildSettings, config, settings, **{_FLAGS.get(name, name): value for name, value in options.items()}
    )


def build(
    recipe: str | Path | Recipe,
    out: Path | str,
    *,
    config: Path | str | None = None,
    settings: Overrides = (),
    watcher: Watcher | None = None,
    **options: Any,
) -> Manifest:
    """Build a dataset in `out`, or continue doing so.

    `options` are the command's flags (`input`, `model`, `base_url`, `limit`, `from_stage` and so on), `settings` its
    `--set` pairs as a mapping, and `config` its settings file. `watcher` is called with the progress twice a second.
    """
    chosen, out = _settings(config, settings, options), Path(out)
    found = find_recipe(recipe, chosen)

    async def work() -> Manifest:
        with claimed(out) as scratch:
            manifest = await run(found, chosen, out, scratch, watcher)
            manifest.built_in = recipe in BUILT_IN
            manifest.recipe_file = None if manifest.built_in or isinstance(recipe, Recipe) else str(recipe)
            _finish(Built(out, manifest))
        return manifest

    return run_sync(work())


def _finish(built: Built) -> None:
    """The card names the shards, so replacing it is the moment at which `load_dataset` sees the new build."""
    manifest = built.manifest
    checked = audit_build(built, _AUDITED) if manifest.status == "complete" else None
    if checked:
        write_card(built, checked)
    save_manifest(built.folder, manifest)
    if checked:
        remove_stale_shards(built.folder, manifest)
    if checked or not manifest.previous:
        write_report(built, checked)
    if manifest.message:
        raise CheckFailed(manifest.message)
    if checked and checked.false_rows:
        raise CheckFailed(f"{len(checked.false_rows)} rows have false labels. Run: pairsmith audit {built.folder}")


def plan(
    recipe: str | Path | Recipe,
    out: Path | str | None = None,
    *,
    config: Path | str | None = None,
    settings: Overrides = (),
    **options: Any,
) -> Plan:
    """What `build` would ask and cost, from the real input and from any trial in `out`. It calls no model."""
    chosen = _settings(config, settings, options)
    return make_plan(find_recipe(recipe, chosen), chosen, Path(out) if out else None)


def report(folder: Path | str, *, kinds: Sequence[Path | str] = ()) -> Path:
    """Write the build's report.html again."""
    built = Built.open(folder, kinds, unfinished=True)
    return write_report(built, audit_build(built) if built.manifest.status == "complete" else None)
