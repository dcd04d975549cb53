"""The built-in kinds. Importing a module registers its kinds."""

from pairsmith.constraints.kinds import (
    address,
    choices,
    edges,
    explaining,
    keywords,
    language,
    layout,
    length,
    markup,
    punctuation,
    style,
    writing_systems,
)

__all__ = [
    "address",
    "choices",
    "edges",
    "explaining",
    "keywords",
    "language",
    "layout",
    "length",
    "markup",
    "punctuation",
    "style",
    "writing_systems",
]
