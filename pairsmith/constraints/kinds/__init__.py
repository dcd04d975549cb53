"""The built-in kinds. Importing a module registers its kinds."""

from pairsmith.constraints.kinds import (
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
)

__all__ = [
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
]
