import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq

ROOT = Path(__file__).parent.parent
CHAIN = ROOT / "examples" / "chain.py"
COMMAND = [sys.executable, "-m", "pairsmith"]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    return path


def instructions(path, count):
    return write_jsonl(path, [{"instruction": f"Describe item {number}."} for number in range(count)])


def echo(body):
    """A reply that depends on the request alone."""
    return hashlib.md5(json.dumps([body["messages"], body.get("seed")]).encode()).hexdigest()


def at(server):
    return {"model": "openai:scripted", "base_url": server.url}


def unscored(server):
    """For a build with no judge. The scripted teacher always talks of rivers, which an encoder notices."""
    return at(server) | {"relevance": "none"}


def cli(*args, **options):
    return subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True, timeout=600, **options)


def _read(files):
    return [row for file in sorted(files) for row in pq.read_table(file).to_pylist()]


def rows(folder, config):
    return _read(Path(folder).glob(f"data/{config}/*.parquet"))


def rejected(folder, stage="*"):
    return _read(Path(folder).glob(f"rejected/{stage}.parquet"))


def data_files(folder):
    files = {str(file.relative_to(folder)): file.read_bytes() for file in Path(folder).glob("data/*/*")}
    assert files
    return files


def manifest(folder):
    return json.loads((Path(folder) / "manifest.json").read_text())


def said(messages):
    return messages[-1]["content"]


def tamper(folder, config, change):
    """Change the first stored row of a config in place, and return its id."""
    file = sorted(Path(folder).glob(f"data/{config}/train-*.parquet"))[0]
    table = pq.read_table(file)
    stored = table.to_pylist()
    change(stored[0])
    pq.write_table(type(table).from_pylist(stored, table.schema), file)
    return stored[0]["id"]
