import json

import pytest

from pairsmith.evals import evaluate


@pytest.fixture
def jsonl(tmp_path):
    def write(name, rows):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return path

    return write


@pytest.fixture
def run(tmp_path):
    """`evaluate`, which also gives the lines of rows.jsonl."""

    def call(benchmark, out="out", **options):
        result = evaluate(benchmark, out=tmp_path / out, **options)
        return result, [json.loads(line) for line in (tmp_path / out / "rows.jsonl").read_text("utf-8").splitlines()]

    return call


@pytest.fixture
def judged_by(serve):
    """The options that make a script the judge."""

    def options(script):
        return {"judge": "openai:judge", "judge_base_url": serve(script).url}

    return options
