import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pairsmith.constraints import make_kind
from tests.server import last_turn


def values(table):
    """Each metric's value and count."""
    return {name: (cell.value and pytest.approx(cell.value), cell.count) for name, cell in table.items()}


def own_values(result):
    """Those of the benchmark's own metrics, without the ones that any response has."""
    return values(result.own(result.metrics))


def turns(*texts, first="user"):
    roles = ["system"] * (first == "system") + ["user", "assistant"] * len(texts)
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


def said(text):
    return [{"role": "assistant", "content": text}]


def coded(kind, text=None, **args):
    return make_kind(kind, args).constraint(text or kind).model_dump()


def between(body, tag):
    """The texts that a judge was shown in a tag."""
    return re.findall(rf"<{tag}>\n(.*?)\n</{tag}>", last_turn(body), re.S)


def built(folder, **configs):
    """A folder laid out as a build, whose configs have these test rows."""
    card = ["---", "configs:"]
    for name, rows in configs.items():
        shard = f"data/{name}/test-00000-0.parquet"
        (folder / shard).parent.mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(rows), folder / shard)
        card += [f"- config_name: {name}", "  data_files:", "  - split: test", f"    path: {shard}"]
    (folder / "README.md").write_text("\n".join([*card, "---", ""]))
    (folder / ".pairsmith").mkdir()
    return folder
