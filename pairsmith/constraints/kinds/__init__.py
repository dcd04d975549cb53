"""The built-in kinds. Importing a module registers its kinds."""

from pairsmith.constraints.kinds import edges, keywords, language, layout, length, markup, punctuation, style

__all__ = ["edges", "keywords", "language", "layout", "length", "markup", "punctuation", "style"]
