"""One run of a recipe, from the input to the shards and the manifest."""

import asyncio
import contextlib
import json
import math
import time
from collections.abc import Iterator
from functools import partial, reduce
from importlib.metadata import version
from operator import getitem
from pathlib import Path
from typing import Any

from pairsmith.errors import PairsmithError, UsageError
from pairsmith.llm import Session
from pairsmith.llm.fleet import SERVER_FAILED
from pairsmith.pipeline.context import Resources
from pairsmith.pipeline.folder import save_manifest
from pairsmith.pipeline.intake import Intake
from pairsmith.pipeline.progress import Progress, Watcher, share_done
from pairsmith.pipeline.quota import Quota
from pairsmith.pipeline.recipe import INPUT, Recipe
from pairsmith.pipeline.runner import Runner
from pairsmith.pipeline.spool import Rejection, Spool, Stored, extended, rejections_of
from pairsmith.pipeline.writer import write_config, write_table
from pairsmith.schemas.build import BuildSettings
from pairsmith.schemas.manifest import ConfigRecord, Manifest, ModelRecord, StageRecord
from pairsmith.schemas.models import Usage
from pairsmith.schemas.settings import flat_fields


async def run(
    recipe: Recipe, settings: BuildSettings, out: Path, scratch: Path, watcher: Watcher | None = None
) -> Manifest:
    """Returns the manifest for the caller to save last. A run that stops early saves its own, and raises."""
    with contextlib.closing(Spool(scratch / "rows.sqlite")) as spool:
        this = _Run(recipe, settings, out, scratch, spool)
        inputs = this.intake.load()
        cache, account = (settings.cache, str(out.resolve())) if settings.cache else (out / "cache.sqlite", "")
        try:
            async with Session(
                cache, concurrency=settings.in_flight, budget=settings.budget, account=account
            ) as session:
                await this.stream(Resources(settings, session), inputs, watcher)
        except (PairsmithError, asyncio.CancelledError) as error:
            if this.records:
                this.write_rejections(stopped=True)
                save_manifest(out, this.manifest("stopped", {}, str(error) or "Interrupted."))
            raise
        return this.write()


class _Run:
    def __init__(self, recipe: Recipe, settings: BuildSettings, out: Path, scratch: Path, spool: Spool) -> None:
        self._recipe, self._settings, self._out, self._scratch, self._spool = recipe, settings, out, scratch, spool
        self._route = recipe.route(settings)
        self._resumes = self._route[0].name != INPUT
        self._previous = Manifest.read(out).finished() if (out / "manifest.json").exists() else None
        self._quota = Quota(settings.rows, recipe, spool) if settings.rows else None
        self.records: list[StageRecord] = []
        if self._resumes and not settings.input.source:
            table = str(self._stage_table(self._route[0].name))
            settings = settings.model_copy(update={"input": settings.input.model_copy(update={"source": table})})
        source = Path(settings.input.source or "").resolve()
        rewritten = [self._stage_table(stream.name).resolve() for stream in self._route[self._resumes :]]
        if (
            source in rewritten
            or (out / "data").resolve() in source.parents
            or (settings.input.source and source == out.resolve())
        ):
            raise UsageError(
                f"This run would overwrite its input, {settings.input.source}. Copy that, or change --out."
            )
        self.intake = Intake(recipe, self._route[0], settings, spool)

    def _stage_table(self, name: str) -> Path:
        return self._out / "stages" / f"{name}.parquet"

    async def stream(self, resources: Resources, inputs: int, watcher: Watcher | None) -> None:
        self._resources, settings = resources, self._settings
        slow = {stream.name for stream in self._route[1:] if stream.stage and stream.stage.is_async}
        for role in resources.roles if slow else ():
            if getattr(settings, role).spec or (role == "judge" and settings.model.spec):
                resources.model(role)  # So that a wrong name or a missing price shows before any work.
        prefix: int | None = math.ceil(settings.rows / settings.per_seed) if settings.rows else inputs
        taken = 0
        while prefix and taken < inputs:
            taken = min(prefix, inputs)
            self._spool.clear()
            runner = Runner(self._route, resources, self._spool)
            self.records = runner.records
            self._store_unreadable(runner.input)
            with self._watched(watcher, taken, slow):
                await runner.run(self.intake.rows(taken))
            prefix = self._quota.next_prefix(taken) if self._quota else None

    def _store_unreadable(self, record: StageRecord) -> None:
        for line, reject, stored in self.intake.unreadable():
            self._spool.reject(record.name, extended(b"", record.rejected), reject, stored, line=line)
            record.rows_in = record.rejected = record.rejected + 1
            record.reasons[reject.reason] = record.reasons.get(reject.reason, 0) + 1

    @contextlib.contextmanager
    def _watched(self, watcher: Watcher | None, inputs: int, slow: set[str]) -> Iterator[None]:
        started = time.monotonic()

        def tell() -> None:
            if watcher:
                share = share_done(self.records, inputs, slow)
                left = (time.monotonic() - started) * (1 - share) / share if share else None
                watcher(Progress(self.records, self._usage(), self._resources.session.budget.spent, left))

        async def keep_telling() -> None:
            while True:
                tell()
                await asyncio.sleep(0.5)

        task = asyncio.create_task(keep_telling())
        try:
            yield
        finally:
            task.cancel()
            tell()

    def _usage(self, role: str | None = None) -> Usage:
        return sum(
            (usage for record in self.records for name, usage in record.usage.items() if role in (None, name)), Usage()
        )

    def write(self) -> Manifest:
        carried, written = self.intake.carried, self._route[self._resumes :]
        for stream in written:
            write_table(
                self._spool.read([stream.name]), stream.row_type, carried, self._scratch, self._stage_table(stream.name)
            )
        configs = {} if self._settings.until else self._write_configs()
        self.write_rejections()
        if not self._resumes and not self._settings.until:
            for stale in set(self._out.glob("stages/*.parquet")) - {
                self._stage_table(stream.name) for stream in written
            }:
                if stale.stem in {record.name for record in (self._previous.stages if self._previous else ())}:
                    stale.unlink()
        if self._settings.until:
            return self.manifest("until", {})
        if not configs:
            return self.manifest("stopped", {}, self._why_nothing())
        kept = next(iter(configs.values())).rows
        short = self._quota and kept < self._quota.wanted
        return self.manifest(
            "complete", configs, f"The input ran out at {kept:,} rows. Add more, or raise --per-seed." if short else ""
        )

    def _write_configs(self) -> dict[str, ConfigRecord]:
        if self._quota:
            self._quota.choose()
            self.records.append(self._quota.record)
        configs = {}
        for name, streams in self._recipe.configs.items():
            rows: Iterator[Stored] = self._spool.read([stream.name for stream in streams])
            if self._quota:
                rows = filter(partial(self._quota.keeps, name), rows)
            record = write_config(name, rows, streams[0].row_type, self.intake.carried, self._scratch, self._out)
            if record.rows:
                configs[name] = record
            elif name == self._recipe.main_config and set(streams) & set(self._route):
                break
        return configs

    def _why_nothing(self) -> str:
        main = set().union(*(stream.ancestry() for stream in self._recipe.configs[self._recipe.main_config]))
        emptied = [record for record in self.records if record.rows_in and not record.kept]
        record = next((record for record in emptied if self._recipe.streams.get(record.name) in main), self.records[-1])
        return f"No row was kept: the stage {record.name} rejected all {record.rows_in:,}. Top reasons: {record.top_reasons()}."

    def write_rejections(self, *, stopped: bool = False) -> None:
        for old in self._out.glob("rejected/*.parquet"):
            old.unlink()
        for record in self.records:
            rows = self._spool.read([rejections_of(record.name)])
            if stopped and SERVER_FAILED in record.reasons:  # It was the server that failed, not these rows.
                record.rejected -= record.reasons.pop(SERVER_FAILED)
                rows = (row for row in rows if json.loads(row.json)["reason"] != SERVER_FAILED)
            if record.rejected:
                write_table(rows, Rejection, (), self._scratch, self._out / "rejected" / f"{record.name}.parquet")

    def manifest(self, status: Any, configs: dict[str, ConfigRecord], message: str = "") -> Manifest:
        models = {}
        for role, model in self._resources.models.items():
            usage, counts = self._usage(role), [replica.answered for replica in model.fleet.replicas]
            cost = model.settings.cost(usage.prompt_tokens, usage.completion_tokens)
            models[role] = ModelRecord(
                spec=model.name, revision=model.revision, usage=usage, cost=cost, requests_per_replica=counts
            )
        models = {
            role: models[role]
            for role in self._resources.roles
            if role in models and (models[role].usage.requests or role == "model")
        }
        costs, usage = [model.cost for model in models.values()], self._usage()
        main = next(iter(configs), self._recipe.main_config)
        kept = configs[main].rows if configs else 0
        for record in self.records:
            record.reasons = dict(sorted(record.reasons.items(), key=lambda item: (-item[1], item[0])))
            record.yields = dict(
                sorted(record.yields.items(), key=lambda item: (item[0].isdigit() and int(item[0]), item[0]))
            )
        return Manifest(
            pairsmith_version=version("pairsmith"),
            recipe=self._recipe.name,
            status=status,
            message=message,
            notes=self._recipe.notes,
            settings=self._settings.model_dump(mode="json"),
            changed_settings=_changed(self._settings),
            models=models,
            stages=self.records,
            main_config=main,
            configs=configs,
            tokens=usage,
            cost=None if None in costs else sum(filter(None, costs)),
            spent=self._resources.session.budget.spent,
            requests_per_replica=models["model"].requests_per_replica if "model" in models else [],
            requests_per_kept_row=usage.requests / kept if kept else None,
            tokens_per_kept_row=usage.tokens / kept if kept else None,
            previous=None if status == "complete" else self._previous,
        )


def _changed(settings: BuildSettings) -> dict[str, Any]:
    stored = settings.model_dump(mode="json")
    values = {name: reduce(getitem, name.split("."), stored) for name, _ in flat_fields(BuildSettings)}
    return {name: values[name] for name, field in flat_fields(BuildSettings) if values[name] != field.default}
