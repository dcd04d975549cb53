"""The TRACE taxonomy of constraints."""

import tomllib
from pathlib import Path
from typing import NamedTuple


class Dimension(NamedTuple):
    name: str
    type: str
    zh: str
    about: str


DIMENSIONS = {
    name: Dimension(name, type_, **entry)
    for type_, entries in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).items()
    for name, entry in entries.items()
}
