"""`pairsmith eval` and `pairsmith compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

_EPILOG = """\b
BENCH        --data                                          judge
ifeval       IFEval's input_data.jsonl                       none
trace        TRACE's evaluation file                         needed
cfbench      CFBench's cfbench_data.json                     needed
constraints  a built folder (its test split)                 for what code cannot check
refusal      XSTest, Do-Not-Answer, StrongReject,            for graded harmfulness
             HarmBench, WildJailbreak or a hair build
hierarchy    a hipo build, SystemCheck or IHEval             for what code cannot check
concordance  as hierarchy                                    two or more
attention    as hierarchy; takes --reference                 none
preference   a built folder or a file of pairs               none
judge        labelled pairs, or a built folder               the one to test

\b
Common settings: --set model.max_tokens=1024  --set model.thinking=false  --set judge.price_in=2.5
"""


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def evaluate(
    bench: Annotated[str, typer.Argument(metavar="BENCH", help="One of those below.")],
    out: Annotated[Path, _option("DIR", "Where metrics.json and rows.jsonl go.")],
    data: Annotated[
        list[str] | None, _option("FILE", "The benchmark's file, or a built folder. Can be repeated.")
    ] = None,
    model: Annotated[str | None, _option("SPEC", "openai:NAME, vllm:NAME or local:NAME.")] = None,
    responses: Annotated[str | None, _option("FILE", "Rows of {prompt, response}, in place of a model.")] = None,
    base_url: Annotated[list[str] | None, _option("URL", "The model's server.")] = None,
    judge: Annotated[list[str] | None, _option("SPEC", "The judge. Repeat it for concordance.")] = None,
    judge_base_url: Annotated[list[str] | None, _option("URL", "The judge's server.")] = None,
    reference: Annotated[str | None, _option("SPEC", "The untrained model, for preference and attention.")] = None,
    system: Annotated[str | None, _option("FILE", "A system prompt to add; `hair` asks for a draft.")] = None,
    subset: Annotated[str | None, _option("CONFIG", "Which config of a built folder.")] = None,
    split: Annotated[str | None, _option("NAME", "Which split of a built folder. Default: test.")] = None,
    limit: Annotated[int | None, _option("N", "Score the first N rows.")] = None,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Let --seed choose the rows for --limit.")] = False,
    seed: Annotated[int | None, _option("N", "Default: 0.")] = None,
    concurrency: Annotated[int | None, _option("N", "The most requests in flight. Default: 64 a server.")] = None,
    budget: Annotated[float | None, _option("USD", "The most to spend.")] = None,
    cache: Annotated[Path | None, _option("PATH", "Keep the replies here, not in --out.")] = None,
    kinds: Annotated[list[Path] | None, _option("FILE", "Your own constraint kinds.")] = None,
    config: Annotated[Path | None, _option("FILE", "Settings as YAML, JSON or TOML.")] = None,
    pairs: Annotated[list[str] | None, _option("KEY=VALUE", "One setting.", "--set")] = None,
) -> None:
    """Score a model, or a file of its responses. If it is stopped, the same command continues it."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress, TaskID

    from pairsmith import evals

    console, tasks = Console(stderr=True), dict[str, TaskID]()
    bars = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )

    def show(task: str, done: int, total: int) -> None:
        if task not in tasks:
            tasks[task] = bars.add_task(escape(task), total=total)
        bars.update(tasks[task], completed=done)

    options: dict[str, Any] = {"system": system, "limit": limit, "shuffle": shuffle or None, "seed": seed}
    options |= {"concurrency": concurrency, "budget": budget, "cache": cache, "kinds.files": kinds or None}
    with bars:
        result = evals.evaluate(
            bench,
            out=out,
            data=data,
            model=model,
            responses=responses,
            base_url=base_url,
            judge=judge,
            judge_base_url=judge_base_url,
            reference=reference,
            subset=subset,
            split=split,
            config=config,
            settings=pairs or (),
            progress=show,
            **options,
        )
    print(f"{result.markdown()}\n\nWrote metrics.json and rows.jsonl to {out}.")


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="An eval folder, such as the untrained model's.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another of the same benchmark.")],
    by: Annotated[list[str] | None, _option("NAME", "Add a table by this grouping, such as category.")] = None,
    rows: Annotated[int, typer.Option(metavar="N", min=0, help="How many flipped rows to list.")] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print all of it as JSON, with the responses.")] = False,
    judge: Annotated[str | None, _option("SPEC", "A model to say whose responses are the more helpful.")] = None,
    judge_base_url: Annotated[list[str] | None, _option("URL", "The judge's server.")] = None,
    limit: Annotated[int | None, _option("N", "Judge a random sample of N rows.")] = None,
    budget: Annotated[float | None, _option("USD", "The most to spend on the judge.")] = None,
    pairs: Annotated[list[str] | None, _option("KEY=VALUE", "A setting, such as judge.price_in.", "--set")] = None,
) -> None:
    """Set two eval folders side by side, with paired differences, 95% intervals and the rows that flipped."""
    from pairsmith import evals

    result = evals.compare(
        a, b, judge=judge, judge_base_url=judge_base_url, limit=limit, budget=budget, settings=pairs or ()
    )
    print(result.model_dump_json(indent=2) if as_json else result.markdown(by=by or (), rows=rows))


def register(app: typer.Typer) -> None:
    app.command("eval", epilog=_EPILOG)(evaluate)
    app.command()(compare)
